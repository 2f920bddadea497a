"""Deletes a chain from the server and from the journal's files."""

import asyncio
import json
import re
from collections import Counter
from functools import partial

from ..api.endpoint import Endpoint
from ..api.retry import with_retries
from ..errors import InteractionsError, ServiceError
from ..steps import clip, plural
from .database import Database, Statement
from .engine import all_of
from .scope import Scope

ROWS = "rows"
"""The name under which `--map` keeps its answers, apart from any conversation."""
_HASH = re.compile(r'"(?:\$blob|sha256)": ?"([0-9a-f]{64})"')


async def forget(scope: Scope, notebook: str, chain: str) -> list[str]:
    """Returns the lines of a report, which names whatever remains."""
    memory, database = scope.memory, scope.memory.journal.database
    doomed, shared = _exchanges(scope, notebook, chain)
    rows = database.read("SELECT id, remote, endpoint FROM exchanges")
    remotes = {remote: endpoint for id, remote, endpoint in rows if remote and id in doomed}
    remotes |= dict(database.read("SELECT remote, endpoint FROM strays WHERE owner = ?", memory.owner))
    remotes |= {
        held.remote: held.endpoint for held in memory.unsaved.values() if held.remote and held.id in doomed
    }
    left = await _delete_remote(scope, remotes)

    writes: list[Statement] = [("DELETE FROM exchanges WHERE id = ?", (id,)) for id in doomed]
    writes.append(("DELETE FROM turns WHERE notebook = ? AND chain = ?", (notebook, chain)))
    writes.append(("DELETE FROM strays WHERE owner = ?", (memory.owner,)))
    memory.unsaved.clear()
    cleaned = database.write(*writes)
    memory.keep_strays({remote: remotes[remote] for remote in left})
    cleaned = cleaned and _sweep(database) and database.compact()

    report = [
        f"Forgot the chain {chain}: {plural(len(doomed) * cleaned, 'request')} deleted from the journal, "
        f"{len(remotes) - len(left)} from the server."
    ]
    report += [
        f"Not deleted on the server: {count} ({cause}). Run `%chain forget {chain}` again to retry."
        for cause, count in Counter(left.values()).items()
    ]
    unfinished = len(database.read("SELECT key FROM pending WHERE owner = ?", memory.owner))
    remarks = {
        "Not deleted from the journal: it cannot be written.": not cleaned,
        f"Kept: {plural(shared, 'request')} that another chain or notebook also uses.": shared,
        f"Kept: {plural(unfinished, 'unfinished job')}. Cancel or finish them, then forget again.": unfinished,
        f"Kept: the answers of --map. `%chain forget {ROWS}` deletes them.": database.read(
            "SELECT 1 FROM exchanges WHERE owner = ? LIMIT 1", json.dumps([notebook, ROWS])
        ),
        "Kept: the damaged journals in the journal's folder.": any(database.folder.glob("damaged-*")),
        "Kept: the recording. Delete its lines yourself.": memory.recording,
        "Uploaded files expire on the server within 48 hours.": database.read(
            "SELECT 1 FROM uploads LIMIT 1"
        ),
    }
    return [
        *report,
        *(text for text, holds in remarks.items() if holds),
        "Outputs in the notebook stay until you clear them.",
    ]


def _exchanges(scope: Scope, notebook: str, chain: str) -> tuple[set[str], int]:
    """The chain's exchanges that nothing else needs, and how many others it has."""
    database = scope.memory.journal.database
    database.write()  # whatever could not be written earlier
    ours = {id for (id,) in database.read("SELECT id FROM exchanges WHERE owner = ?", scope.memory.owner)}
    previous = dict(database.read("SELECT id, previous FROM exchanges"))
    needed: set[str] = set()
    for their_notebook, their_chain, text in database.read("SELECT notebook, chain, data FROM turns"):
        turn = json.loads(text)
        if (their_notebook, their_chain) == (notebook, chain):
            ours.update(turn["exchanges"])
            continue
        for id in [turn["tip"], *turn["exchanges"]]:
            while id and id not in needed:
                needed.add(id)
                id = previous.get(id)
    ours &= previous.keys()
    return ours - needed, len(ours & needed)


async def _delete_remote(scope: Scope, remotes: dict[str, str]) -> dict[str, str]:
    """Returns the cause for each interaction that is still there."""
    endpoint = Endpoint.choose(scope.settings, "gemini")
    left: dict[str, str] = {}
    gate = asyncio.Semaphore(8)

    async def delete(remote: str, identity: str) -> None:
        try:
            if identity.startswith(
                ("local", "scripted")
            ):  # held in memory by a server that ends with its kernel
                return
            if identity != endpoint.identity or scope.settings.offline:
                left[remote] = "offline is set" if scope.settings.offline else "they are on another endpoint"
                return
            async with gate:
                await with_retries(
                    partial((await scope.client(endpoint)).delete, remote), scope.settings.retries
                )
        except InteractionsError as error:
            if not (isinstance(error, ServiceError) and error.kind == "missing"):
                left[remote] = clip(str(error).partition("\n")[0], 100)

    await all_of(*(delete(*item) for item in remotes.items()))
    return left


def _sweep(database: Database) -> bool:
    """Delete the blobs and files that nothing names any more."""
    with database.locked():
        texts = [
            *database.read("SELECT settings || input || answer FROM exchanges"),
            *database.read("SELECT data FROM turns"),
            *database.read("SELECT data FROM pending"),
        ]
        used = {hash for (text,) in texts for hash in _HASH.findall(text)}
        unused = [row for row in database.read("SELECT hash FROM blobs") if row[0] not in used]
        for file in database.folder.glob("files/*"):
            if re.fullmatch("[0-9a-f]{64}", file.name) and file.name not in used:
                file.unlink()
        return database.write(*[("DELETE FROM blobs WHERE hash = ?", row) for row in unused])
