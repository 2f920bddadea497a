"""The files that a managed agent made, listed and brought here."""

import asyncio
import io
import tarfile
from collections.abc import Awaitable, Callable
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TypeVar

from ..api.agents import AgentsApi
from ..api.endpoint import Endpoint
from ..errors import InputError, SandboxGoneError, ServiceError, did_you_mean
from ..kernel_queue import Caller
from ..prompts.attachment import check_size
from ..questions import YES_OR_NO, YES_OR_NO_PROMPT, Question
from ..settings import path_of
from ..steps import clip, plural
from ..turn.context import TurnContext
from .job import Job
from .sandbox import elsewhere, expired

LARGEST_DOWNLOAD = 2_000_000_000
T = TypeVar("T")


async def _in_sandbox(context: TurnContext, job: Job, action: Callable[[AgentsApi, str], Awaitable[T]]) -> T:
    """The job has ended."""
    exchanges = job.state.exchanges
    if exchanges and exchanges[-1].origin != "journal":
        raise SandboxGoneError(
            f"The job {job.id} replayed from the {exchanges[-1].origin}, which does not hold its sandbox.\n"
            "Add --fresh to its cell to run it yourself."
        )
    if not exchanges or not exchanges[-1].environment:
        raise InputError(
            f"The job {job.id} has no sandbox.\nOnly @antigravity and custom managed agents make files."
        )
    id = exchanges[-1].environment
    endpoint = Endpoint.choose(context.settings, "gemini", context.connections.folder)
    if endpoint.identity != exchanges[-1].endpoint and str(exchanges[-1].endpoint).startswith("scripted"):
        endpoint = Endpoint.choose(context.settings, "scripted")
    if endpoint.identity != exchanges[-1].endpoint:
        raise elsewhere(id)
    try:
        return await action(await context.agents_api(endpoint), id)
    except ServiceError as error:
        if error.kind == "missing":
            raise expired(id) from None
        raise


async def list_files(context: TurnContext, job: Job) -> dict[str, int]:
    """Sizes by path."""
    entries = await _in_sandbox(context, job, AgentsApi.files)
    return {
        str(entry.get("path") or entry.get("name")).strip("/"): int(entry.get("size_bytes") or 0)
        for entry in entries
        if str(entry.get("type")).lower() != "directory"
    }


async def download(context: TurnContext, job: Job, path: str, to: str) -> str:
    """Save a file or a folder, and say what was written."""
    sizes, wanted = await list_files(context, job), path.strip("/")
    for name in (wanted, f"workspace/{wanted}"):
        if inside := {file: size for file, size in sizes.items() if f"{file}/".startswith(f"{name}/")}:
            break
    else:
        raise InputError(
            f"The sandbox has no {path}.{did_you_mean(wanted, sizes)}\n`%jobs files {job.id}` lists its files."
        )
    check_size(path, sum(inside.values()), LARGEST_DOWNLOAD, "a download", "Fetch a part of it.")
    data = await _in_sandbox(context, job, lambda api, id: api.fetch(id, name))
    target, own_name, skipped = path_of(to), PurePosixPath(name).name, 0
    if name not in inside:
        folder = path_of(to or own_name)
        files, skipped = await asyncio.to_thread(_unpacked, data, name)
    elif to and not target.is_dir() and not to.endswith(("/", "\\")):
        folder, files = target.parent, {target.name: data}
    else:
        folder, files = target, {own_name: data}
    safe = {file: content for file, content in files.items() if _stays_inside(folder, file)}
    skipped += len(files) - len(safe)
    await _write(context.caller, {folder / file: content for file, content in safe.items()})
    report = f"Saved {plural(len(safe), 'file')} in {folder}."
    if len(safe) == 1:
        report = f"Saved {folder / next(iter(safe))}."
    if skipped:
        report += f" Left out {skipped}, as links or paths that leave the folder."
    return report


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
    skipped = len(members) - len(files)
    for prefix in (f"{folder}/", f"{PurePosixPath(folder).name}/"):
        if any(name.startswith(prefix) for name in files):
            return {name.removeprefix(prefix): content for name, content in files.items()}, skipped
    return files, skipped


def _stays_inside(folder: Path, name: str) -> bool:
    parts = PureWindowsPath(name)  # which knows both kinds of slash
    return not (parts.anchor or ".." in parts.parts) and (folder / name).resolve().is_relative_to(
        folder.resolve()
    )


async def _write(caller: Caller, files: dict[Path, bytes]) -> None:
    try:
        changed = [
            str(path) for path, content in files.items() if path.exists() and path.read_bytes() != content
        ]
        if changed:
            question = Question(
                "The download", "would overwrite:", "\n".join(changed), "", YES_OR_NO_PROMPT, YES_OR_NO
            )
            if (await caller.ask(question) or "").strip().lower() not in ("y", "yes"):
                raise InputError(
                    f"Nothing was saved, since {clip(', '.join(changed), 200)} would be overwritten.\nName another target."
                )
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            await asyncio.to_thread(path.write_bytes, content)
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be written: {error.strerror}.\nName another target."
        ) from None
