"""`%jobs` and its commands."""

from collections.abc import Callable

from ..conversation.restoring import state_of
from ..errors import InputError, InteractionsError, SandboxGoneError, did_you_mean
from ..jobs import downloads
from ..jobs.job import Job
from ..session import launching
from ..session.session import Session
from ..steps import plural, size_label
from ..views import markup
from ..views.jobs import jobs_bundle
from ..views.output import say, show

MOST_FILES = 200


def _known_ids(session: Session, word: str) -> list[str]:
    if isinstance(held := session.shell.user_ns.get(word), Job):
        return [held.id]
    return [id for id in session.jobs.ids() if id.startswith(word)]


def _full_id(session: Session, word: str) -> str:
    """From an id, its start, or the variable that holds the job."""
    found = _known_ids(session, word)
    if len(found) != 1:
        cause = f"There is no job {word}.{did_you_mean(word, session.jobs.ids())}"
        if found:
            cause = f"Several jobs start with {word}."
        raise InputError(
            f"{cause}\n`%jobs` lists them. One that finished before a restart returns when its cell is run."
        )
    return found[0]


def _job(session: Session, word: str) -> Job:
    return session.jobs.get(_full_id(session, word))


def _finished_job(session: Session, word: str) -> Job:
    job = _job(session, word)
    job.turn()
    return job


def _list(session: Session) -> None:
    if session.frontend.kind == "notebook" and session.jobs.running():
        session.cards.show_table()
    else:
        show(jobs_bundle(session.cards.rows()))


def _show(session: Session, id: str) -> None:
    if not _known_ids(session, id) and (node := session.tree.store.finished_job(id)):
        session.frontend.view(state_of(node), quiet=False).finish({"job": str(node.job)})
    else:
        launching.present(session, _job(session, id))


def _wait(session: Session, id: str = "") -> None:
    jobs = session.jobs.running()
    if id:
        jobs = [_job(session, id)]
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
    id = _full_id(session, id)
    outcome = session.run(lambda _: session.jobs.cancel(id))
    say(f"The job {id} {outcome}.")


def _files(session: Session, id: str) -> None:
    job = _finished_job(session, id)
    try:
        files = sorted(session.run(lambda context: downloads.list_files(context, job)).items())
    except SandboxGoneError as error:  # no later cell needs a listing, so Run All goes on
        say(str(error))
        return
    rows = [[path, size_label(size)] for path, size in files[:MOST_FILES]]
    show(
        markup.table_bundle(
            ["File", "Size"], rows, f"{plural(len(files), 'file')}. Fetch with: %jobs download {job.id} PATH"
        )
    )


def _download(session: Session, id: str, path: str, to: str = "") -> None:
    job = _finished_job(session, id)
    say(session.run(lambda context: downloads.download(context, job, path, to)))


COMMANDS: dict[str, Callable[..., None]] = {
    "": _list,
    "show": _show,
    "wait": _wait,
    "cancel": _cancel,
    "files": _files,
    "download": _download,
}
