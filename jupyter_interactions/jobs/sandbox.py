"""The sandbox of a managed agent's request: a new one, or the one that the conversation already has."""

import asyncio
import hashlib
from pathlib import Path
from typing import TYPE_CHECKING

from ..api.agents import AgentsApi, fit_inline, inline_source
from ..errors import InputError, JobError, SandboxGoneError, ServiceError
from ..journal.exchange import Exchange
from ..journal.large_files import file_hash
from ..masking import holds_key, mask
from ..steps import Json
from ..turn.context import TurnContext
from ..turn.spec import RequestSpec, content_size
from ..turn.state import TurnState

if TYPE_CHECKING:
    from ..api.client import Client

LARGEST_MASKED = 50_000_000
"""Bytes. A larger file is uploaded from the disk, and so cannot have a key in it masked."""


def expired(id: str) -> SandboxGoneError:
    return SandboxGoneError(
        f"The sandbox {id} has expired, or belongs to another key, so its files are gone.\n"
        "Add --new to start in an empty one, or --fresh to the first of its cells to build it again."
    )


def elsewhere(id: str) -> JobError:
    return JobError(
        f"The sandbox {id} was made at another address, so nothing was sent.\n"
        "Restore the base URL that it was made with, or add --new to start in an empty one."
    )


async def prepare_sandbox(
    context: TurnContext, client: "Client", spec: RequestSpec, draft: Exchange, state: TurnState
) -> str | Json:
    """The request's `environment`. The settings list files by hash; their content is in `spec.files`."""
    wanted, managed = spec.settings["environment"], AgentsApi(client, context.settings.retries)
    earlier = [held for held in draft.lineage()[-2::-1] if held.settings.get("agent") == spec.model]
    if earlier and earlier[0].environment and earlier[0].endpoint != draft.endpoint:
        raise elsewhere(earlier[0].environment)
    if earlier and earlier[0].environment and draft.input[0]["type"] == "function_result":
        return earlier[0].environment
    rules = [held.settings["environment"].get("network") for held in (draft, *earlier)]
    network = next(({"network": rule} for rule in rules if rule), {})
    repositories = [source for source in wanted.get("sources", ()) if source["type"] == "repository"]
    hashes = {source["target"]: source.get("sha256") for source in wanted.get("sources", ())}
    if earlier:
        id = await _existing(managed, earlier, repositories)
    else:
        fields = dict(network)
        if fit_inline([content_size(content) for content in spec.files.values()]):
            inline = [
                inline_source(path, _read(content, hashes[path])) for path, content in spec.files.items()
            ]
            if repositories or inline:
                fields["sources"] = repositories + inline
            return {"type": "remote"} | fields
        if repositories:
            fields["sources"] = repositories
        id = await managed.new_environment(fields)
    for path, content in spec.files.items():
        state.wait(f"Uploading {path}")
        await managed.put(id, path, await asyncio.to_thread(_upload, content, hashes[path]))
    state.wait("")
    if network:
        return {"type": "remote", "environment_id": id} | network
    return id


async def _existing(managed: AgentsApi, earlier: list[Exchange], repositories: list[Json]) -> str:
    id = earlier[0].environment
    if id is None:
        raise expired("of the earlier answer")
    mounted = earlier[-1].settings["environment"].get("sources", ())
    if any(source not in mounted for source in repositories):
        raise InputError(
            "A repository can be mounted only as a sandbox is made.\nAdd --new, or remove --repo."
        )
    try:
        if (await managed.environment(id)).get("status") == "expired":
            raise expired(id)
    except ServiceError as error:
        if error.kind in ("missing", "denied"):
            raise expired(id) from None
        raise
    return id


def _read(content: bytes | Path, sha256: str) -> bytes:
    """A job starts after its cell has ended, so a file may no longer be what the request's key names."""
    if isinstance(content, bytes):
        return content
    if not content.is_file():
        raise _changed(content)
    data = content.read_bytes()
    if hashlib.sha256(data).hexdigest() != sha256:
        raise _changed(content)
    return data


def _upload(content: bytes | Path, sha256: str) -> bytes | Path:
    if isinstance(content, bytes) or not content.is_file() or content.stat().st_size <= LARGEST_MASKED:
        return mask(_read(content, sha256))
    if file_hash(content) != sha256:
        raise _changed(content)
    if holds_key(content):
        raise InputError(f"{content.name} holds the API key, so it was not sent.\nRemove the key from it.")
    return content


def _changed(path: Path) -> InputError:
    return InputError(
        f"{path.name} changed after the job's cell ran, so it was not sent.\nRun the cell again."
    )
