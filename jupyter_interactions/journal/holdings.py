"""Which stored answers each cell has, so that it gets the same ones again and no other cell gets them."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .exchanges import Journal


class Held(NamedTuple):
    """What a cell has under one key. A job's own key has neither field, and nor has a mark."""

    exchange: str | None = None
    as_of: float | None = None
    """For a run over rows: they have the answers that they had at this time."""


class Holdings:
    """One notebook's part of the table. Its writes go with the journal's next transaction."""

    def __init__(self, journal: Journal, notebook: str) -> None:
        self._journal = journal
        self._notebook = notebook

    def of_cell(self, cell: str, is_same_cell: Callable[[str, str], bool]) -> dict[str, Held]:
        """By key. A cell that has not run in this notebook has what it had in the one that this is a copy of."""
        by_notebook: dict[str, dict[str, Held]] = defaultdict(dict)
        sql = "SELECT notebook, key, exchange, as_of FROM holdings WHERE cell = ? ORDER BY notebook = ? DESC, rowid DESC"
        for notebook, key, exchange, as_of in self._read(sql, cell, self._notebook):
            by_notebook[notebook][key] = Held(exchange, as_of)
        return next((held for notebook, held in by_notebook.items() if is_same_cell(cell, notebook)), {})

    def holders(self, request_hash: str) -> list[tuple[str, str]]:
        """Key and cell, for each sample of a request that a cell of this notebook has."""
        sql = "SELECT key, cell FROM holdings WHERE key > ?1 || '.' AND key < ?1 || '/' AND notebook = ?2"
        return self._journal.database.read(sql, request_hash, self._notebook)

    def hold(self, cell: str, key: str, held: Held) -> None:
        sql = "INSERT OR REPLACE INTO holdings VALUES (?, ?, ?, ?, ?)"
        self._journal.database.write_later((sql, (cell, self._notebook, key, *held)))

    def hold_exchanges(self, cell: str, ids: list[str]) -> None:
        sql = """INSERT OR REPLACE INTO holdings SELECT ?, ?, key, id, NULL
            FROM (SELECT id, key FROM exchanges UNION ALL SELECT id, key FROM received)
            WHERE id IN (SELECT value FROM json_each(?)) AND key != ''"""
        self._journal.database.write_later((sql, (cell, self._notebook, json.dumps(ids))))

    def release(self, cell: str, keys: Iterable[str]) -> None:
        sql = "DELETE FROM holdings WHERE cell = ? AND notebook = ? AND key = ?"
        self._journal.database.write(*[(sql, (cell, self._notebook, key)) for key in keys])

    def _read(self, sql: str, *values: str) -> list[Any]:
        database = self._journal.database
        if database.is_behind:
            database.write()
        return database.read(sql, *values)


def variable_mark(name: str) -> str:
    """The key which says that a cell attached this variable."""
    return f"variable {name}.1"


def cancelled_mark(job: str) -> str:
    """The key which says that the user cancelled a cell's job."""
    return f"cancelled {job}.1"
