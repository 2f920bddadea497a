"""The files that a managed agent made, listed and brought here."""

import io
import tarfile
from collections.abc import Awaitable, Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TypeVar

from ..api.agents import AgentsApi
from ..api.endpoint import Endpoint
from ..errors import InputError, ServiceError, did_you_mean
from ..prompts.attachment import check_size
from ..questions import YES_OR_NO, YES_OR_NO_PROMPT, Question
from ..session.session import Session
from ..steps import clip, plural
from .job import Job
from .sandbox import expired

LARGEST_DOWNLOAD = 2_000_000_000
T = TypeVar("T")


def _in_sandbox(session: Session, job: Job, action: Callable[[AgentsApi, str], Awaitable[T]]) -> T:
    job.turn()
    last = job.state.exchanges[-1] if job.state.exchanges else None
    if last is None or not last.environment:
        raise InputError(
            f"The job {job.id} has no sandbox.\nOnly @antigravity and custom managed agents make files."
        )
    id, model = last.environment, "scripted" if last.endpoint.startswith("scripted") else "gemini"
    try:
        return session.manage(Endpoint.choose(session.settings, model), lambda managed: action(managed, id))
    except ServiceError as error:
        raise (expired(id) if error.kind == "missing" else error) from None


def list_files(session: Session, job: Job) -> dict[str, int]:
    """Sizes by path."""
    entries = _in_sandbox(session, job, AgentsApi.files)
    return {
        str(entry.get("path") or entry.get("name")).strip("/"): int(entry.get("size_bytes") or 0)
        for entry in entries
        if str(entry.get("type")).lower() != "directory"
    }


def download(session: Session, job: Job, path: str, to: str) -> str:
    """Save a file or a folder, and say what was written."""
    sizes, wanted = list_files(session, job), path.strip("/")
    for name in (wanted, f"workspace/{wanted}"):
        if inside := {file: size for file, size in sizes.items() if f"{file}/".startswith(f"{name}/")}:
            break
    else:
        raise InputError(
            f"The sandbox has no {path}.{did_you_mean(wanted, sizes)}\n`%jobs files {job.id}` lists its files."
        )
    check_size(path, sum(inside.values()), LARGEST_DOWNLOAD, "a download", "Fetch a part of it.")
    data = _in_sandbox(session, job, lambda managed, id: managed.fetch(id, name))
    target, own_name, skipped = Path(to).expanduser(), PurePosixPath(name).name, 0
    if name not in inside:
        folder = target if to else Path(own_name)
        files, skipped = _unpacked(data, name)
    elif to and not target.is_dir() and not to.endswith(("/", "\\")):
        folder, files = target.parent, {target.name: data}
    else:
        folder, files = target, {own_name: data}
    safe = {file: content for file, content in files.items() if _stays_inside(folder, file)}
    skipped += len(files) - len(safe)
    _write(session, {folder / file: content for file, content in safe.items()})
    where = str(folder / next(iter(safe))) if len(safe) == 1 else f"{plural(len(safe), 'file')} in {folder}"
    return f"Saved {where}." + f" Left out {skipped}, as links or paths that leave the folder." * bool(
        skipped
    )


def _unpacked(data: bytes, folder: str) -> tuple[dict[str, bytes], int]:
    """An archive's regular files by their paths below `folder`, and how many links and devices it also has."""
    try:
        with tarfile.open(fileobj=io.BytesIO(data)) as archive:
            members = [member for member in archive if not member.isdir()]
            check_size(
                folder, sum(m.size for m in members), LARGEST_DOWNLOAD, "a download", "Fetch a part of it."
            )
            files = {
                member.name.removeprefix("./"): file.read()
                for member in members
                if member.isfile() and (file := archive.extractfile(member))
            }
    except tarfile.TarError as error:
        raise InputError(f"The folder's archive is damaged ({error}).\nDownload it again.") from None
    for prefix in (f"{folder}/", f"{PurePosixPath(folder).name}/"):
        if any(name.startswith(prefix) for name in files):
            return {name.removeprefix(prefix): content for name, content in files.items()}, len(
                members
            ) - len(files)
    return files, len(members) - len(files)


def _stays_inside(folder: Path, name: str) -> bool:
    parts = PureWindowsPath(name)  # which knows both kinds of slash
    return not (parts.anchor or ".." in parts.parts) and (folder / name).resolve().is_relative_to(
        folder.resolve()
    )


def _write(session: Session, files: dict[Path, bytes]) -> None:
    try:
        changed = [
            str(path) for path, content in files.items() if path.exists() and path.read_bytes() != content
        ]
        if changed:
            question = Question(
                "The download", "would overwrite:", "\n".join(changed), "", YES_OR_NO_PROMPT, YES_OR_NO
            )
            if (session.frontend.ask(question) or "").strip().lower() not in ("y", "yes"):
                raise InputError(
                    f"Nothing was saved, since {clip(', '.join(changed), 200)} would be overwritten.\nName another target."
                )
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be written: {error.strerror}.\nName another target."
        ) from None
