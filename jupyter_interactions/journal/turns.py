"""The journal's tables of turns, of the cells that hold them, and of those cells' privacy."""

import json
import time
from typing import NamedTuple

from ..steps import Json
from .database import Statement
from .exchanges import Journal
from .ownership import Owner

NO_ID = "#"
"""Starts the name under which a cell with no id is stored."""


class StoredTurn(NamedTuple):
    """A turn as it is stored. `conversation/node.py` says what `data` holds."""

    id: str
    cell: str
    chain: str
    data: Json


class StoredCell(NamedTuple):
    """A cell's latest run: the ids of its turns, and of those that were undone."""

    notebook: str
    cell: str
    turns: list[str]
    undone: dict[str, str | None]
    """Each with the id of the cell that undid it."""


class TurnPrivacy(NamedTuple):
    """What a stored turn ran under."""

    cell: str
    chain: str
    moves_chain: bool
    no_store: bool
    local: bool


class TurnTables:
    """Rows in and out. What they mean for a conversation is for `conversation/` to say."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def save(self, notebook: str, turns: list[StoredTurn], cell: StoredCell | None = None) -> None:
        writes = self._turn_writes(notebook, turns)
        if cell:
            run = json.dumps({"turns": cell.turns, "undone": list(cell.undone), "undone_by": cell.undone})
            writes.append(
                ("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?)", (cell.cell, notebook, time.time(), run))
            )
            writes.append(("DELETE FROM later_turns WHERE cell = ? AND notebook = ?", (cell.cell, notebook)))
        self.journal.database.write(*writes)

    def add_to_cell(self, notebook: str, turns: list[StoredTurn], last: StoredTurn) -> None:
        """Store turns, and add the last to its cell's run. That costs the same however many the run has."""
        used = """INSERT INTO cells VALUES (?1, ?2, ?3, json_object('turns', json_array(), 'undone', json_array()))
            ON CONFLICT DO UPDATE SET used = ?3"""
        later = """INSERT INTO later_turns SELECT ?1, ?2, coalesce(max(place), 0) + 1, ?3 FROM later_turns
            WHERE cell = ?1 AND notebook = ?2"""
        self.journal.database.write(
            *self._turn_writes(notebook, turns),
            (used, (last.cell, notebook, time.time())),
            (later, (last.cell, notebook, last.id)),
        )

    def turn(self, id: str) -> Json | None:
        for (data,) in self.journal.database.read("SELECT data FROM turns WHERE id = ?", id):
            return dict(self.journal.unpack(data))
        return None

    def runs_of(self, cell: str, own_notebook: str) -> list[StoredCell]:
        """In any notebook: this one's first, then the latest."""
        return self._cells("WHERE cell = ? ORDER BY notebook = ? DESC, used DESC", cell, own_notebook)

    def runs_before(self, moment: float) -> list[StoredCell]:
        return self._cells("WHERE used < ? ORDER BY used DESC", moment)

    def undone_by(self, cell: str, notebook: str) -> list[str]:
        """The turns that this cell undid, and whose own cells have not run since."""
        sql = """SELECT item.key FROM cells, json_each(cells.data, '$.undone_by') item
            WHERE notebook = ? AND item.value = ? ORDER BY used"""
        return [id for (id,) in self.journal.database.read(sql, notebook, cell)]

    def cell_places(self) -> list[tuple[str, str]]:
        """Each cell, with each notebook in which it ran."""
        return self.journal.database.read("SELECT cell, notebook FROM cells")

    def has_agent(self, agent: str) -> bool:
        sql = "SELECT 1 FROM turns WHERE json_extract(data, '$.agent') = ? LIMIT 1"
        return bool(self.journal.database.read(sql, agent))

    def turn_of_job(self, job_start: str) -> str | None:
        """The latest finished job whose id starts so."""
        sql = """SELECT id FROM turns WHERE instr(json_extract(data, '$.job'), ?) = 1
            AND json_extract(data, '$.tip') IS NOT NULL ORDER BY rowid DESC LIMIT 1"""
        for (id,) in self.journal.database.read(sql, job_start):
            return str(id)
        return None

    def jobs_of(self, cell: str, agent: str) -> list[tuple[str, str]]:
        """Id and notebook of the cell's finished jobs with that managed agent, latest first."""
        sql = "SELECT id, notebook FROM turns WHERE cell = ? AND json_extract(data, '$.agent') = ? ORDER BY rowid DESC"
        return self.journal.database.read(sql, cell, agent)

    def turns_that_left_cells(self, asked_as: str) -> list[tuple[str, str, str]]:
        """Id, cell and notebook, latest first."""
        sql = "SELECT id, cell, notebook FROM turns WHERE json_extract(data, '$.left_cells') = ? ORDER BY rowid DESC"
        return self.journal.database.read(sql, asked_as)

    def repeated_answers(self) -> list[tuple[str, str, str | None]]:
        """Cell, turn and parent, for the cells that have had several answers, oldest first."""
        sql = """SELECT cell, id, json_extract(data, '$.parent') FROM turns
            WHERE cell IN (SELECT cell FROM turns GROUP BY cell HAVING count(*) > 1) AND cell NOT LIKE '#%'
            AND json_extract(data, '$.kind') IN ('turn', 'alone') AND json_extract(data, '$.tip') IS NOT NULL
            AND NOT json_extract(data, '$.spliced') ORDER BY rowid"""
        return self.journal.database.read(sql)

    def turn_privacy(self, notebook: str) -> list[TurnPrivacy]:
        """For the cells that have ids, oldest first."""
        sql = """SELECT cell, chain, json_extract(data, '$.kind') IN ('turn', 'new'), json_extract(data, '$.private'),
            json_extract(data, '$.model') IS 'local' FROM turns WHERE notebook = ? AND cell NOT LIKE '#%'
            ORDER BY rowid"""
        return [TurnPrivacy(*row) for row in self.journal.database.read(sql, notebook)]

    def privacy_of(self, notebook: str) -> str | None:
        for (data,) in self.journal.database.read("SELECT data FROM privacy WHERE notebook = ?", notebook):
            return str(data)
        return None

    def privacy_rows(self, holding: str = "{") -> list[tuple[str, str]]:
        """Notebook and data, latest first, of the rows that hold this text."""
        sql = "SELECT notebook, data FROM privacy WHERE instr(data, ?) ORDER BY used DESC"
        return self.journal.database.read(sql, holding)

    def save_privacy(self, notebook: str, data: str) -> None:
        self.journal.database.write(
            ("INSERT OR REPLACE INTO privacy VALUES (?, ?, ?)", (notebook, time.time(), data))
        )

    def rename_notebook(self, old: str, new: str) -> None:
        """In every table, so that `resume` and `forget` find what was stored under the old name."""
        if not self.journal.database.path.exists():
            return
        writes: list[Statement] = []
        sql = "DELETE FROM later_turns WHERE notebook = ? AND cell IN (SELECT cell FROM cells WHERE notebook = ?)"
        writes.append((sql, (old, new)))
        for table in ("turns", "cells", "later_turns", "privacy", "changes", "holdings"):
            writes.append((f"UPDATE OR IGNORE {table} SET notebook = ? WHERE notebook = ?", (new, old)))
            writes.append((f"DELETE FROM {table} WHERE notebook = ?", (old,)))
        owner_starts = [Owner.start_for(name) for name in (new, old)]
        for table in ("exchanges", "strays", "pending", "received"):
            sql = f"UPDATE OR REPLACE {table} SET owner = ?1 || substr(owner, length(?2) + 1) WHERE instr(owner, ?2) = 1"
            writes.append((sql, owner_starts))
        sql = "UPDATE pending SET data = json_set(data, '$.notebook', ?) WHERE json_extract(data, '$.notebook') = ?"
        self.journal.database.write(*writes, (sql, (new, old)))

    def _turn_writes(self, notebook: str, turns: list[StoredTurn]) -> list[Statement]:
        sql = "INSERT INTO turns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data"
        writes: list[Statement] = []
        for turn in turns:
            data = self.journal.pack(turn.data, writes)
            writes.append((sql, (turn.id, notebook, turn.cell, turn.chain, data)))
        return writes

    def _cells(self, clause: str, *values: object) -> list[StoredCell]:
        rows = []
        later = """SELECT json_group_array(json_array(place, turn)) FROM later_turns
            WHERE cell = cells.cell AND notebook = cells.notebook"""
        sql = f"SELECT notebook, cell, data, ({later}) FROM cells {clause}"
        for notebook, cell, data, added in self.journal.database.read(sql, *values):
            run = json.loads(data)
            turns = dict.fromkeys([*run["turns"], *(turn for _, turn in sorted(json.loads(added)))])
            undone = dict.fromkeys(run["undone"]) | run.get("undone_by", {})
            rows.append(StoredCell(notebook, cell, list(turns), undone))
        return rows
