"""Answers that came in a notebook's saved outputs.

The journal keeps them apart from the user's own, since running a cell clears its output, which may be the only copy.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..steps import Json
from .database import Database
from .exchanges import Journal
from .lines import Lines, as_text, is_whole
from .ownership import Owner

_OWN = "SELECT id FROM exchanges WHERE key != '' AND id IN {}"
_FORGOTTEN = "SELECT id FROM forgotten WHERE id IN {}"


class SavedLine(NamedTuple):
    """A line, with the id of the cell whose output held it."""

    cell: str
    chain: str
    line: Json


@dataclass
class Received:
    """One notebook's answers that are not the user's own."""

    all: Lines = field(default_factory=Lines)
    by_cell: dict[str, Lines] = field(default_factory=lambda: defaultdict(Lines))

    def index(self, cell: str, line: Json) -> None:
        self.all.index(line)
        self.by_cell[cell].index(line)


class NotebookAnswers(NamedTuple):
    """Those answers as the running cell sees them."""

    name: str
    own: Lines
    """The cell's. Another cell may have had another answer to the same request."""
    all: Lines
    places: dict[str, int]
    """For each exchange's id, the place of its cell, counted from 1."""


class ReceivedTable:
    """The journal's table of them."""

    def __init__(self, journal: Journal) -> None:
        self._database = journal.database

    def take_in(self, notebook: str, saved: list[SavedLine]) -> Received:
        """Keep the lines of a notebook's file. Gives them, over those that were kept from it before."""
        ids = [item.line["id"] for item in saved]
        own = self._among(_OWN, ids)
        saved = [item for item in saved if item.line["id"] not in own and is_whole(item.line)]
        received = Received()
        sql = "SELECT cell, line FROM received WHERE instr(owner, ?) = 1 ORDER BY rowid"
        for cell, text in self._database.read(sql, Owner.start_for(notebook)):
            received.index(cell, json.loads(text))
        forgotten = self._among(_FORGOTTEN, [item.line["id"] for item in saved])
        rows = []
        for cell, chain, line in saved:
            kept = received.by_cell[cell].by_key.get(line["key"], {})
            if kept.get("id") != line["id"] and line["id"] not in forgotten:
                rows.append((line["id"], str(Owner(notebook, chain)), cell, line["key"], as_text(line)))
            received.index(cell, line)
        self._insert(rows)
        return received

    def take_over(self, earlier: Database, notebook: str, new_name: str) -> None:
        """After `journal_dir` has changed. What proves to be the user's own is deleted from the earlier journal."""
        sql = "SELECT id, owner, cell, key, line FROM received WHERE instr(owner, ?) = 1 ORDER BY rowid"
        rows = earlier.read(sql, Owner.start_for(notebook))
        own = self._among(_OWN, [row[0] for row in rows])
        forgotten = self._among(_FORGOTTEN, [row[0] for row in rows])
        self._insert(
            [
                (id, str(Owner(new_name, Owner.parse(owner).chain)), *rest)
                for id, owner, *rest in rows
                if id not in own and id not in forgotten
            ]
        )
        if gone := own | forgotten:
            earlier.write(*[("DELETE FROM received WHERE id = ?", (id,)) for id in gone])

    def _insert(self, rows: Sequence[Sequence[str]]) -> None:
        if rows:
            self._database.write(
                *[("INSERT OR REPLACE INTO received VALUES (?, ?, ?, ?, ?)", row) for row in rows]
            )

    def _among(self, sql: str, ids: list[str]) -> set[str]:
        if not ids:
            return set()
        return {
            id
            for (id,) in self._database.read(sql.format("(SELECT value FROM json_each(?))"), json.dumps(ids))
        }
