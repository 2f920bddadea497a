"""Large files. A block names one by its hash; here it becomes a Files API address, or inline data."""

import asyncio
import base64
import hashlib
import io
from collections import defaultdict
from collections.abc import Container, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, ServiceError
from ..journal.exchanges import Journal
from ..journal.large_files import LargeFiles
from ..steps import Json, StepDict, size_label
from .state import TurnState

if TYPE_CHECKING:
    from ..api.client import Client

LARGEST_REQUEST = 70_000_000
"""Bytes of inline data. As base64, this nearly fills the service's 100 MB."""


SharedFiles = Mapping[int, Json]
"""For each inline block that is uploaded in place of being sent with every row, by its `id`: the same with its hash."""


def large_blocks(steps: list[StepDict], shared: SharedFiles) -> list[Json]:
    blocks: list[Json] = []
    for step in steps:
        if step["type"] == "user_input":
            blocks += [block for block in step["content"] if "sha256" in block or id(block) in shared]
    return blocks


class Uploads:
    """Sends each large file once, however many requests hold it."""

    def __init__(self, journal: Journal) -> None:
        self.paths: dict[str, Path] = {}
        """Where the files that this kernel attached lie, by hash."""
        self._files = LargeFiles(journal)
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def share(self, blocks: list[Json], client: "Client", state: TurnState) -> SharedFiles:
        """Upload these inline blocks. Where that fails, as at a gateway that takes no uploads, they stay inline."""
        shared = {}
        for block in blocks:
            data = base64.b64decode(block["data"])
            named = block | {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}
            try:
                await self._address(named, client, state)
            except ServiceError:
                state.wait("")
                break
            shared[id(block)] = named
        return shared

    async def resolve(
        self,
        steps: list[StepDict],
        client: "Client",
        state: TurnState,
        shared: SharedFiles,
        *,
        inline: bool,
        gone: Container[str] = (),
    ) -> list[StepDict]:
        """The steps as they are sent. A file whose address is among those that are `gone` is uploaded again."""
        blocks = large_blocks(steps, shared)
        if not blocks:
            return steps
        size = sum(block.get("size", 0) for block in blocks)
        if inline and size > LARGEST_REQUEST:
            raise InputError(
                f"This conversation's files take {size_label(size)}. Under --no-store and on Vertex they are never "
                f"uploaded, and a request holds {size_label(LARGEST_REQUEST)}.\nAttach less, or start afresh with --new."
            )
        sent: dict[int, Json] = {}
        for block in blocks:
            sent[id(block)] = {"type": block["type"], "mime_type": block["mime_type"]}
            if inline:
                path = await self._copy(block)
                sent[id(block)]["data"] = base64.b64encode(path.read_bytes()).decode()
            else:
                sent[id(block)]["uri"] = await self._address(
                    shared.get(id(block), block), client, state, gone
                )
        resolved = []
        for step in steps:
            if step["type"] == "user_input":
                step = step | {"content": [sent.get(id(block), block) for block in step["content"]]}
            resolved.append(step)
        return resolved

    async def _address(
        self, block: Json, client: "Client", state: TurnState, gone: Container[str] = ()
    ) -> str:
        hash = block["sha256"]
        async with self._locks[hash]:
            uri = self._files.address(hash, client.account)
            if uri is None or uri in gone:
                state.wait(f"Uploading {size_label(block['size'])}")
                file = (
                    io.BytesIO(base64.b64decode(block["data"]))
                    if "data" in block
                    else await self._copy(block)
                )
                uri = await client.upload(file, block["mime_type"])
                state.wait("")
                self._files.save_address(hash, client.account, uri)
            return uri

    async def _copy(self, block: Json) -> Path:
        return await asyncio.to_thread(self._files.copy_of, block["sha256"], self.paths.get(block["sha256"]))
