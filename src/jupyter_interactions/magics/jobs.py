"""`%jobs` and its commands."""

from collections.abc import Callable

from ..conversation.tree import MAIN
from ..errors import InputError, InteractionsError, did_you_mean
from ..runtime import downloads, launching
from ..runtime.job import Job
from ..runtime.state import Runtime
from ..steps import plural, size_label
from ..views import markup
from ..views.jobs import jobs_bundle
from ..views.output import say, show

MOST_FILES = 200


def _full_id(runtime: Runtime, word: str) -> str:
    """From an id, its start, or the variable that holds the job."""
    if isinstance(held := runtime.shell.user_ns.get(word), Job):
        return held.id
    ids = {*runtime.board.jobs, *runtime.board.orphans()}
    found = [id for id in ids if id.startswith(word)]
    if len(found) != 1:
        cause = (
            f"Several jobs start with {word}."
            if found
            else f"There is no job {word}.{did_you_mean(word, ids)}"
        )
        raise InputError(
            f"{cause}\n`%jobs` lists them. One that finished before a restart returns when its cell is run."
        )
    return found[0]


def _job(runtime: Runtime, word: str) -> Job:
    id = _full_id(runtime, word)
    requests = runtime.board.orphans().get(id)
    return launching.adopt(runtime, requests) if requests else runtime.board.jobs[id]


def _list(runtime: Runtime) -> None:
    if runtime.frontend.kind == "notebook" and runtime.board.running():
        runtime.board.show_table()
    else:
        show(jobs_bundle(runtime.board.rows()))


def _show(runtime: Runtime, id: str) -> None:
    launching.present(runtime, _job(runtime, id))


def _wait(runtime: Runtime, id: str = "") -> None:
    jobs = [_job(runtime, id)] if id else runtime.board.running()
    errors = []
    for job in jobs:
        try:
            job.turn(also=[other.visitor for other in jobs])
        except InteractionsError as error:
            errors.append(error)
            continue
        if runtime.frontend.kind != "notebook" or job.node is None:  # else its card has become its record
            launching.present(runtime, job)
    say(
        "\n".join(f"The job {job.id} has ended: {job.state}." for job in jobs)
        or "No job is running in this kernel."
    )
    if errors:
        raise errors[0]


def _cancel(runtime: Runtime, id: str) -> None:
    id, visitor = _full_id(runtime, id), runtime.visitor()
    if requests := runtime.board.orphans().get(id):
        outcome = runtime.run(
            launching.cancel_orphan(runtime, runtime.scope(MAIN, visitor), requests), visitor
        )
    else:
        (job := runtime.board.jobs[id]).cancel()
        outcome = "was cancelled" if job.state == "cancelled" else f"had already ended: {job.state}"
    say(f"The job {id} {outcome}.")


def _files(runtime: Runtime, id: str) -> None:
    files = sorted(downloads.list_files(runtime, job := _job(runtime, id)).items())
    rows = [[path, size_label(size)] for path, size in files[:MOST_FILES]]
    show(
        markup.table_bundle(
            ["File", "Size"], rows, f"{plural(len(files), 'file')}. Fetch with: %jobs download {job.id} PATH"
        )
    )


def _download(runtime: Runtime, id: str, path: str, to: str = "") -> None:
    say(downloads.download(runtime, _job(runtime, id), path, to))


COMMANDS: dict[str, Callable[..., None]] = {
    "": _list,
    "show": _show,
    "wait": _wait,
    "cancel": _cancel,
    "files": _files,
    "download": _download,
}
