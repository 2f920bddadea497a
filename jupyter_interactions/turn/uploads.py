"""Large files. A block names one by its hash; here it becomes a Files API address, or inline data."""

import asyncio
import base64
import hashlib
import shutil
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..journal.exchanges import Journal
from ..steps import Json, size_label
from .state import TurnState

if TYPE_CHECKING:
    from ..api.client import Client

LARGEST_REQUEST = 70_000_000
"""Bytes of inline data. As base64, this nearly fills the service's 100 MB."""
KEPT_SECONDS = 46 * 3600
"""The service keeps a file for 48 hours."""


def large_blocks(steps: list[Json]) -> list[Json]:
    return [
        block
        for step in steps
        if step["type"] == "user_input"
        for block in step["content"]
        if "sha256" in block
    ]


class Uploads:
    def __init__(self, journal: Journal) -> None:
        self.paths: dict[str, Path] = {}
        """Where the files that this kernel attached lie, by hash."""
        self._journal = journal
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve(
        self, steps: list[Json], client: "Client", state: TurnState, *, inline: bool, renew: bool
    ) -> list[Json]:
        blocks = large_blocks(steps)
        if not blocks:
            return steps
        if inline and (size := sum(block["size"] for block in blocks)) > LARGEST_REQUEST:
            raise InputError(
                f"This conversation's files take {size_label(size)}. Under --no-store and on Vertex they are never "
                f"uploaded, and a request holds {size_label(LARGEST_REQUEST)}.\nAttach less, or start afresh with --new."
            )
        sent: dict[int, Json] = {}
        for block in blocks:
            if inline:
                path = await asyncio.to_thread(self._kept, block["sha256"])
                where = {"data": base64.b64encode(path.read_bytes()).decode()}
            else:
                where = {"uri": await self._address(block, client, state, renew)}
            sent[id(block)] = {"type": block["type"], "mime_type": block["mime_type"]} | where
        return [
            step | {"content": [sent.get(id(block), block) for block in step["content"]]}
            if step["type"] == "user_input"
            else step
            for step in steps
        ]

    async def _address(self, block: Json, client: "Client", state: TurnState, renew: bool) -> str:
        hash, database = block["sha256"], self._journal.database
        async with self._locks[hash]:
            sql = "SELECT uri FROM uploads WHERE hash = ? AND account = ? AND expires > ?"
            if not renew and (rows := database.read(sql, hash, client.account, time.time())):
                return str(rows[0][0])
            state.wait(f"Uploading {size_label(block['size'])}")
            uri = await client.upload(await asyncio.to_thread(self._kept, hash), block["mime_type"])
            state.wait("")
            row = (hash, client.account, uri, time.time() + KEPT_SECONDS)
            database.write(("INSERT OR REPLACE INTO uploads VALUES (?, ?, ?, ?)", row))
            return uri

    def _kept(self, hash: str) -> Path:
        """The journal's copy, so that the history can be resent after the user's file has changed."""
        database = self._journal.database
        copy, original = database.folder / "files" / hash, self.paths.get(hash)
        if copy.is_file():
            return copy
        with suppress(OSError):
            if original and file_hash(original) == hash:
                with suppress(OSError):  # with no room for a copy, the original serves
                    database.write()
                    copy.parent.mkdir(exist_ok=True)
                    try:
                        return Path(shutil.copyfile(original, copy.with_suffix(".part"))).replace(copy)
                    finally:
                        copy.with_suffix(".part").unlink(missing_ok=True)
                return original
        raise InputError(
            "A large file in this conversation has changed or is gone.\nRun the cell that attaches it again."
        )


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
