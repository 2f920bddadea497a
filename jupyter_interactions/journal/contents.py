"""The journal as a whole: a listing of who stored what, deleting from it, and a check of the file."""

import json
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from ..errors import SetupError
from ..steps import StepDict, open_calls, plural, size_label
from .database import Statement
from .exchanges import Journal
from .formats import JOURNAL
from .ownership import Owner
from .pending import Pending
from .sent import SentInteraction

_EACH = "(SELECT value FROM json_each(?))"
_HASH = re.compile(r'"(?:\$blob|sha256)": ?"([0-9a-f]{64})"')


class ListedTurn(NamedTuple):
    """A stored turn, with the ids of its exchanges and of the last in its conversation."""

    id: str
    owner: Owner
    cell: str
    exchanges: list[str]
    tip: str | None


class ListedExchange(NamedTuple):
    """A stored exchange, without its text."""

    previous: str | None
    owner: Owner
    interaction_id: str | None
    endpoint: str
    has_sandbox: bool


class Contents:
    """What the journal holds. `%chain forget` chooses from it."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        database = journal.database
        if database.is_behind:
            database.write()
        self.turns: list[ListedTurn] = []
        for id, notebook, chain, cell, text in database.read(
            "SELECT id, notebook, chain, cell, data FROM turns"
        ):
            data = json.loads(text)
            self.turns.append(ListedTurn(id, Owner(notebook, chain), cell, data["exchanges"], data["tip"]))
        self.owners = [
            Owner.parse(owner) for (owner,) in database.read("SELECT DISTINCT owner FROM exchanges")
        ]
        """Those of the exchanges, which are too many to list."""
        self._exchanges: dict[str, ListedExchange | None] = {}
        self.strays = [
            SentInteraction(id, endpoint, Owner.parse(owner), None)
            for id, endpoint, owner in database.read("SELECT remote, endpoint, owner FROM strays")
        ]
        self.pending = [
            (Owner.parse(owner), Pending.from_json(journal.unpack(data)))
            for owner, data in database.read("SELECT owner, data FROM pending")
        ]
        self.received = [
            (id, Owner.parse(owner)) for id, owner in database.read("SELECT id, owner FROM received")
        ]
        self.has_uploads = bool(database.read("SELECT 1 FROM uploads LIMIT 1"))

    def exchange(self, id: str) -> ListedExchange | None:
        if id not in self._exchanges:
            self._exchanges[id] = None
            self._list("id = ?", id)
        return self._exchanges[id]

    def exchanges_of(self, owners: list[Owner]) -> set[str]:
        return self._list(f"owner IN {_EACH}", json.dumps(list(map(str, owners))))

    def named_by_others(self, interaction_ids: list[str], exchanges: set[str]) -> set[str]:
        """Those of the server's ids that an exchange other than these has."""
        sql = f"SELECT id, remote FROM exchanges WHERE remote IN {_EACH}"
        rows = self._journal.database.read(sql, json.dumps(interaction_ids))
        return {interaction_id for id, interaction_id in rows if id not in exchanges}

    def calls_of(self, tool: str, exchanges: set[str]) -> Iterator[StepDict]:
        sql = f"SELECT answer FROM exchanges WHERE id IN {_EACH} AND instr(answer, ?)"
        for (answer,) in self._journal.database.read(sql, json.dumps(list(exchanges)), tool):
            yield from open_calls(self._journal.unpack(answer)["steps"])

    def delete(
        self,
        turns: list[ListedTurn],
        exchanges: set[str],
        strays: set[str],
        received: list[tuple[str, Owner]],
    ) -> bool:
        """So that nothing of them stays in the journal's files. False if it cannot be written.

        Their ids stay, so that they are not taken in again from a notebook that still shows them.
        """
        writes: list[Statement] = []
        for id, owner in received:
            writes.append(("DELETE FROM received WHERE id = ? AND owner = ?", (id, str(owner))))
        sql = "INSERT OR IGNORE INTO forgotten SELECT value FROM json_each(?)"
        writes.append((sql, (json.dumps([*exchanges, *(id for id, _ in received)]),)))
        for id in exchanges:
            writes.append(("DELETE FROM exchanges WHERE id = ?", (id,)))
            writes.append(("DELETE FROM calls WHERE exchange = ?", (id,)))
            writes.append(("DELETE FROM changes WHERE exchange = ?", (id,)))
        sql = "DELETE FROM holdings WHERE exchange IN (SELECT value FROM json_each(?))"
        writes.append((sql, (json.dumps(list(exchanges)),)))
        for turn in turns:
            sql = (
                "DELETE FROM holdings WHERE cell = ? AND notebook = ? AND exchange IS NULL AND as_of IS NULL"
            )
            writes.append((sql, (turn.cell, turn.owner.notebook)))
            writes.append(("DELETE FROM turns WHERE id = ? AND notebook = ?", (turn.id, turn.owner.notebook)))
        writes += [("DELETE FROM strays WHERE remote = ?", (id,)) for id in strays]
        database = self._journal.database
        return database.write(*writes) and self._delete_unused() and database.compact()

    def _list(self, condition: str, value: str) -> set[str]:
        sql = "SELECT id, previous, owner, remote, endpoint, json_extract(answer, '$.environment') FROM exchanges"
        rows = self._journal.database.read(f"{sql} WHERE {condition}", value)
        for id, previous, owner, interaction_id, endpoint, sandbox in rows:
            self._exchanges[id] = ListedExchange(
                previous, Owner.parse(owner), interaction_id, endpoint, bool(sandbox)
            )
        return {row[0] for row in rows}

    def _delete_unused(self) -> bool:
        """The blobs and files that nothing names any more."""
        database = self._journal.database
        with database.locked():
            used: set[str] = set()
            sql = """SELECT settings || input || answer FROM exchanges UNION ALL SELECT data FROM turns
                UNION ALL SELECT data FROM pending UNION ALL SELECT result FROM calls WHERE result IS NOT NULL"""
            database.each(lambda row: used.update(_HASH.findall(row[0])), sql)
            unused = [row for row in database.read("SELECT hash FROM blobs") if row[0] not in used]
            for file in database.folder.glob("files/*"):
                if re.fullmatch("[0-9a-f]{64}", file.name) and file.name not in used:
                    file.unlink()
            return database.write(*[("DELETE FROM blobs WHERE hash = ?", row) for row in unused])


def describe_journal(path: Path) -> str:
    """For `doctor`. The file is opened read-only, so that nothing is upgraded or set aside."""
    if not path.exists():
        return "none in this folder yet"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as journal:
            (version,) = journal.execute("PRAGMA user_version").fetchone()
            if version > JOURNAL.version:
                raise SetupError(
                    f"It has format {version}, which is newer than this release. Upgrade jupyter-interactions."
                )
            (verdict,) = journal.execute("PRAGMA quick_check").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(verdict)
            (requests,) = journal.execute("SELECT count(*) FROM exchanges").fetchone()
            (jobs,) = journal.execute("SELECT count(*) FROM pending").fetchone()
    except sqlite3.DatabaseError as error:
        raise SetupError(
            f"It cannot be read ({error}). If it is damaged, the next turn sets it aside."
        ) from None
    size = size_label(path.stat().st_size)
    return f"format {version}, {plural(requests, 'request')}, {plural(jobs, 'unfinished job')}, {size}"
