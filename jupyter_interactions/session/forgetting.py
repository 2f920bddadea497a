"""Deletes a chain from the server and from the journal's files, and says what is left."""

import asyncio
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..api.endpoint import Endpoint
from ..api.retry import with_retries
from ..errors import InputError, InteractionsError, ServiceError, did_you_mean
from ..journal.database import Database, Statement
from ..journal.ownership import Owner, is_unnamed
from ..steps import Json, clip, open_calls, plural
from ..threads import all_of
from ..turn.context import TurnContext

ROWS = "rows"
"""The name under which `--map` keeps its answers, apart from any conversation."""
UNCLAIMED = "--unclaimed"
"""In place of a chain's name: all that was stored by deleted notebooks, and by other kernels that had no name."""
_HASH = re.compile(r'"(?:\$blob|sha256)": ?"([0-9a-f]{64})"')


@dataclass
class _Turn:
    id: str
    owner: Owner
    cell: str
    exchanges: list[str]
    tip: str | None


@dataclass
class Forgetting:
    """One `%chain forget`."""

    context: TurnContext
    chain: str
    folder: Path
    owns: Callable[[str, str], bool]
    """Whether what a notebook stored for a cell is this notebook's."""
    forget_reply: Callable[[str, Json], None]
    _deleted_notebooks: dict[str, bool] = field(default_factory=dict)
    _turns: list[_Turn] = field(default_factory=list)
    _had_sandbox: bool = False

    @property
    def _database(self) -> Database:
        return self.context.replay.journal.database

    async def run(self, chains_in_use: list[str]) -> list[str]:
        """Gives the lines of a report."""
        replay, database = self.context.replay, self._database
        if database.is_behind:
            database.write()
        for id, notebook, chain, cell, text in database.read(
            "SELECT id, notebook, chain, cell, data FROM turns"
        ):
            data = json.loads(text)
            self._turns.append(_Turn(id, Owner(notebook, chain), cell, data["exchanges"], data["tip"]))
        rows = database.read("SELECT id, previous, owner, remote, endpoint FROM exchanges")
        previous = {id: parent for id, parent, *_ in rows}
        owners = {id: Owner.parse(owner) for id, _, owner, *_ in rows}
        strays = [
            (remote, at, Owner.parse(owner), "")
            for remote, at, owner in database.read("SELECT * FROM strays")
        ]
        strays += [
            (item.remote, item.endpoint, item.owner, item.cell) for item in replay.sent.of_this_folder()
        ]
        places = [(turn.owner, turn.cell) for turn in self._turns] + [
            (owner, cell) for *_, owner, cell in strays
        ]
        places += [(owner, "") for owner in set(owners.values())]
        self._check_name(
            {owner.chain for owner, cell in places if self.owns(owner.notebook, cell)}, chains_in_use
        )

        turns, ours, needed = self._choose(owners, previous)
        doomed = ours - needed
        kept_remotes = {remote for id, _, _, remote, _ in rows if id not in doomed} | self._running_remotes()
        remotes = {remote: at for id, _, _, remote, at in rows if remote and id in doomed}
        remotes |= {
            remote: at
            for remote, at, owner, cell in strays
            if self._is_wanted(owner, cell) and remote not in kept_remotes
        }
        left = await _delete_remote(self.context, remotes)
        replay.sent.drop(remotes.keys() - left.keys())
        cleaned = self._delete_stored(turns, doomed, remotes, set(left))

        unclaimed = any(self._is_unclaimed(owner, cell) for owner, cell in places) and self.chain != UNCLAIMED
        deleted = plural(len(doomed) if cleaned else 0, "request")
        counts = f"{deleted} deleted from the journal, {len(remotes) - len(left)} from the server."
        what = "what no notebook claims" if self.chain == UNCLAIMED else f"the chain {self.chain}"
        if not (doomed or remotes or ours):
            report = [f"Nothing was stored for {what}."]
        elif left or not cleaned or ours & needed:
            report = [f"Forgot only a part of {what}: {counts}"]
        else:
            report = [f"Forgot {what}: {counts}"]
        report += [
            f"Not deleted on the server: {count} ({cause}). Run `%chain forget {self.chain}` again to retry."
            for cause, count in Counter(left.values()).items()
        ]
        return report + self._remarks(cleaned, len(ours & needed), unclaimed)

    def _check_name(self, stored: set[str], in_use: list[str]) -> None:
        known = sorted({*stored, *in_use})
        if self.chain not in (*known, ROWS, UNCLAIMED):
            raise InputError(
                f"This notebook has no chain {self.chain}, so nothing was forgotten.{did_you_mean(self.chain, known)}\n"
                f"It has: {', '.join(known)}."
            )

    def _is_wanted(self, owner: Owner, cell: str) -> bool:
        if self.chain == UNCLAIMED:
            return self._is_unclaimed(owner, cell)
        return owner.chain == self.chain and self.owns(owner.notebook, cell)

    def _is_unclaimed(self, owner: Owner, cell: str) -> bool:
        if self.owns(owner.notebook, cell):
            return False
        return is_unnamed(owner.notebook) or self._is_deleted(owner.notebook)

    def _is_deleted(self, notebook: str) -> bool:
        """Whether its file is gone, and no other file shows its latest answer under a new name."""
        if notebook not in self._deleted_notebooks:
            gone = not (is_unnamed(notebook) or self.owns(notebook, "") or (self.folder / notebook).exists())
            self._deleted_notebooks[notebook] = gone and not self._was_renamed(notebook)
        return self._deleted_notebooks[notebook]

    def _was_renamed(self, notebook: str) -> bool:
        ids = [turn.id.encode() for turn in self._turns if turn.owner.notebook == notebook]
        known = {turn.owner.notebook for turn in self._turns} | {self.context.replay.owner.notebook}
        for path in (self.folder / notebook).parent.glob("*.ipynb") if ids else ():
            with suppress(OSError):
                if not known & {path.name, str(path)} and ids[-1] in path.read_bytes():
                    return True
        return False

    def _choose(
        self, owners: dict[str, Owner], previous: dict[str, str | None]
    ) -> tuple[list[_Turn], set[str], set[str]]:
        """The turns to delete, their exchanges, and the exchanges that other turns need."""

        def history(turn: _Turn, found: set[str]) -> set[str]:
            for id in [turn.tip, *turn.exchanges]:
                while id and id not in found:
                    found.add(id)
                    id = previous.get(id)
            return found

        turns, others = list[_Turn](), defaultdict[Owner, list[_Turn]](list)
        for turn in self._turns:
            (turns if self._is_wanted(turn.owner, turn.cell) else others[turn.owner]).append(turn)
        ours = {id for id, owner in owners.items() if self._is_wanted(owner, "")}
        ours.update(id for turn in turns for id in turn.exchanges)
        needed: set[str] = set()
        for owner, theirs in others.items():
            used: set[str] = set()
            for turn in theirs:
                history(turn, used)
            if used & ours and self._is_deleted(owner.notebook):  # a deleted copy's turns go with ours
                turns += theirs
                ours |= {id for id in used if owners.get(id) == owner}
            else:
                needed |= used
        return turns, ours & previous.keys(), needed

    def _running_remotes(self) -> set[str]:
        rows = self._database.read("SELECT value FROM pending, json_each(pending.data, '$.remotes')")
        return {remote for (remote,) in rows}

    def _delete_stored(
        self, turns: list[_Turn], doomed: set[str], remotes: dict[str, str], left: set[str]
    ) -> bool:
        replay, database = self.context.replay, self._database
        for id, answer in database.read("SELECT id, answer FROM exchanges WHERE instr(answer, 'ask_user')"):
            for call in open_calls(replay.journal.unpack(answer)["steps"]) if id in doomed else ():
                self.forget_reply(str(call.get("id")), call.get("arguments") or {})
        sql = "SELECT id FROM exchanges WHERE json_extract(answer, '$.environment') IS NOT NULL"
        self._had_sandbox = any(id in doomed for (id,) in database.read(sql))
        writes: list[Statement] = []
        for id in doomed:
            writes.append(("DELETE FROM exchanges WHERE id = ?", (id,)))
            writes.append(("DELETE FROM calls WHERE exchange = ?", (id,)))
            writes.append(("DELETE FROM changes WHERE exchange = ?", (id,)))
        for turn in turns:
            writes.append(("DELETE FROM turns WHERE id = ? AND notebook = ?", (turn.id, turn.owner.notebook)))
        writes += [("DELETE FROM strays WHERE remote = ?", (remote,)) for remote in remotes.keys() - left]
        replay.unsaved.clear()
        replay.calls.forget_all()
        cleaned = database.write(*writes)
        if self.chain != UNCLAIMED:
            replay.keep_strays({remote: remotes[remote] for remote in left})
        return cleaned and _sweep(database) and database.compact()

    def _remarks(self, cleaned: bool, shared: int, unclaimed: bool) -> list[str]:
        replay, database = self.context.replay, self._database
        pending = database.read("SELECT owner, json_extract(data, '$.cell') FROM pending")
        unfinished = sum(self._is_wanted(Owner.parse(owner), cell) for owner, cell in pending)
        rows = str(Owner(replay.owner.notebook, ROWS))
        remarks = {
            "Not deleted from the journal: it cannot be written.": not cleaned,
            f"Kept: {plural(shared, 'request')} that another chain or notebook also uses.": shared,
            f"Kept: {plural(unfinished, 'unfinished job')}. Cancel or finish them, then forget again.": unfinished,
            f"Kept: the answers of --map. `%chain forget {ROWS}` deletes them.": database.read(
                "SELECT 1 FROM exchanges WHERE owner = ? LIMIT 1", rows
            ),
            f"Kept: the turns of deleted notebooks, or of kernels that did not know their notebook's name. "
            f"`%chain forget {UNCLAIMED}` deletes them.": unclaimed,
            "Kept: the damaged journals in the journal's folder.": any(database.folder.glob("damaged-*")),
            "Kept: the recording. Delete its lines yourself.": replay.recording,
            "Uploaded files expire on the server within 48 hours.": database.read(
                "SELECT 1 FROM uploads LIMIT 1"
            ),
            "Sandboxes expire on the server after 7 idle days.": self._had_sandbox,
            "The notebook's outputs, exports and IPython's own history stay until you clear them.": True,
        }
        return [text for text, holds in remarks.items() if holds]


async def _delete_remote(context: TurnContext, remotes: dict[str, str]) -> dict[str, str]:
    """Returns the cause for each interaction that is still there."""
    endpoint = Endpoint.choose(context.settings, "gemini")
    left: dict[str, str] = {}
    gate = asyncio.Semaphore(8)

    async def delete(remote: str, identity: str) -> None:
        try:
            if identity.startswith(
                ("local", "scripted")
            ):  # held in memory by a server that ends with its kernel
                return
            if identity != endpoint.identity or context.settings.offline:
                left[remote] = (
                    "offline is set" if context.settings.offline else "they are on another endpoint"
                )
                return
            async with gate:
                await with_retries(
                    partial((await context.client(endpoint)).delete, remote), context.settings.retries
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
            *database.read("SELECT result FROM calls WHERE result IS NOT NULL"),
        ]
        used = {hash for (text,) in texts for hash in _HASH.findall(text)}
        unused = [row for row in database.read("SELECT hash FROM blobs") if row[0] not in used]
        for file in database.folder.glob("files/*"):
            if re.fullmatch("[0-9a-f]{64}", file.name) and file.name not in used:
                file.unlink()
        return database.write(*[("DELETE FROM blobs WHERE hash = ?", row) for row in unused])
