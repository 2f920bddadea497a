"""The sandbox of a managed agent's request: a new one, or the one that the conversation already has."""

import base64
from pathlib import Path
from typing import TYPE_CHECKING

from ..api.managed import Managed
from ..errors import InputError, JobError, ServiceError
from ..steps import Json
from .exchange import Exchange
from .scope import Recipe, Scope
from .transcript import Transcript

if TYPE_CHECKING:
    from ..api.client import Client

LARGEST_SOURCE = 700_000
LARGEST_SOURCES = 1_400_000
"""Bytes. As base64, these stay under the service's 1 MB for one inline source and 2 MB for all."""


def inline_source(target: str, data: bytes) -> Json:
    return {
        "type": "inline",
        "target": target,
        "content": base64.b64encode(data).decode(),
        "encoding": "base64",
    }


def fit_inline(sizes: list[int]) -> bool:
    return sum(sizes) <= LARGEST_SOURCES and max(sizes, default=0) <= LARGEST_SOURCE


def expired(id: str) -> JobError:
    return JobError(
        f"The sandbox {id} has expired, or belongs to another key, so its files are gone.\n"
        "Add --new to start in an empty one, or --fresh to the first of its cells to build it again."
    )


async def prepare_sandbox(
    scope: Scope, client: "Client", recipe: Recipe, draft: Exchange, transcript: Transcript
) -> str | Json:
    """The request's `environment`. In the recipe it lists files by hash; their content is in `recipe.files`."""
    wanted, managed = recipe.settings["environment"], Managed(client, scope.settings.retries)
    earlier = [held for held in draft.lineage()[-2::-1] if held.settings.get("agent") == recipe.model]
    if earlier and earlier[0].environment and draft.input[0]["type"] == "function_result":
        return earlier[0].environment
    rules = [held.settings["environment"].get("network") for held in (draft, *earlier)]
    network = next(({"network": rule} for rule in rules if rule), {})
    repositories = [source for source in wanted.get("sources", ()) if source["type"] == "repository"]
    if earlier:
        id = await _existing(managed, earlier, repositories)
    else:
        sizes = [len(c) if isinstance(c, bytes) else c.stat().st_size for c in recipe.files.values()]
        fields = network | ({"sources": repositories} if repositories else {})
        if fit_inline(sizes):
            sources = repositories + [inline_source(path, _read(c)) for path, c in recipe.files.items()]
            return {"type": "remote"} | network | ({"sources": sources} if sources else {})
        id = await managed.new_environment(fields)
    for path, content in recipe.files.items():
        transcript.wait(f"Uploading {path}")
        await managed.put(id, path, content)
    transcript.wait("")
    return {"type": "remote", "environment_id": id} | network if network else id


async def _existing(managed: Managed, earlier: list[Exchange], repositories: list[Json]) -> str:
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
        raise (expired(id) if error.kind in ("missing", "denied") else error) from None
    return id


def _read(content: bytes | Path) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()
