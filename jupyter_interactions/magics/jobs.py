"""`%jobs` and its commands."""

from collections.abc import Callable

from ..conversation.tree import MAIN
from ..errors import InputError, InteractionsError, did_you_mean
from ..jobs import downloads
from ..jobs.job import Job
from ..session import launching
from ..session.session import Session
from ..steps import plural, size_label
from ..views import markup
from ..views.jobs import jobs_bundle
from ..views.output import say, show

MOST_FILES = 200


def _full_id(session: Session, word: str) -> str:
    """From an id, its start, or the variable that holds the job."""
    if isinstance(held := session.shell.user_ns.get(word), Job):
        return held.id
    ids = {*session.board.jobs, *session.board.orphans()}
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


def _job(session: Session, word: str) -> Job:
    id = _full_id(session, word)
    requests = session.board.orphans().get(id)
    return launching.adopt(session, requests) if requests else session.board.jobs[id]


def _list(session: Session) -> None:
    if session.frontend.kind == "notebook" and session.board.running():
        session.board.show_table()
    else:
        show(jobs_bundle(session.board.rows()))


def _show(session: Session, id: str) -> None:
    launching.present(session, _job(session, id))


def _wait(session: Session, id: str = "") -> None:
    jobs = [_job(session, id)] if id else session.board.running()
    errors = []
    for job in jobs:
        try:
            job.turn(also=[other.caller for other in jobs])
        except InteractionsError as error:
            errors.append(error)
            continue
        if session.frontend.kind != "notebook" or job.node is None:  # else its card has become its record
            launching.present(session, job)
    say(
        "\n".join(f"The job {job.id} has ended: {job.known_status}." for job in jobs)
        or "No job is running in this kernel."
    )
    if errors:
        raise errors[0]


def _cancel(session: Session, id: str) -> None:
    id, caller = _full_id(session, id), session.caller()
    if requests := session.board.orphans().get(id):
        outcome = session.run(
            launching.cancel_orphan(session, session.context(MAIN, caller), requests), caller
        )
    else:
        (job := session.board.jobs[id]).cancel()
        outcome = (
            "was cancelled" if job.known_status == "cancelled" else f"had already ended: {job.known_status}"
        )
    say(f"The job {id} {outcome}.")


def _files(session: Session, id: str) -> None:
    files = sorted(downloads.list_files(session, job := _job(session, id)).items())
    rows = [[path, size_label(size)] for path, size in files[:MOST_FILES]]
    show(
        markup.table_bundle(
            ["File", "Size"], rows, f"{plural(len(files), 'file')}. Fetch with: %jobs download {job.id} PATH"
        )
    )


def _download(session: Session, id: str, path: str, to: str = "") -> None:
    say(downloads.download(session, _job(session, id), path, to))


COMMANDS: dict[str, Callable[..., None]] = {
    "": _list,
    "show": _show,
    "wait": _wait,
    "cancel": _cancel,
    "files": _files,
    "download": _download,
}
