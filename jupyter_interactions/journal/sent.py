"""The ids of the interactions that the service stores, so that `%chain forget` finds them all.

Each is noted as soon as it is known, and in the user's data folder. So neither a killed kernel nor a deleted
journal loses one.
"""

import json
from dataclasses import dataclass
from pathlib import Path

from ..settings import data_folder
from .database import Database
from .formats import SENT
from .ownership import Owner


@dataclass(frozen=True)
class SentInteraction:
    """Something that the service stores for us."""

    id: str
    endpoint: str
    owner: Owner
    cell: str | None


class SentLog:
    """One folder's part of the user's list."""

    def __init__(self, folder: Path) -> None:
        self.database = Database(data_folder(), SENT)
        self._folder = str(folder.resolve())

    def add(self, id: str, endpoint: str, owner: Owner, cell: str) -> None:
        row = (id, endpoint, self._folder, owner.notebook, owner.chain, cell)
        self.database.write(("INSERT OR IGNORE INTO sent VALUES (?, ?, ?, ?, ?, ?)", row))

    def places(self) -> list[tuple[Owner, str]]:
        """The cells that have sent something, each with its notebook and chain."""
        sql = "SELECT DISTINCT notebook, chain, cell FROM sent WHERE folder = ?"
        return [
            (Owner(notebook, chain), cell) for notebook, chain, cell in self.database.read(sql, self._folder)
        ]

    def sent_from(self, places: list[tuple[Owner, str]]) -> list[SentInteraction]:
        sql = """SELECT remote, endpoint, notebook, chain, cell FROM sent WHERE folder = ? AND (notebook, chain, cell) IN
            (SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]') FROM json_each(?))"""
        wanted = json.dumps([[owner.notebook, owner.chain, cell] for owner, cell in places])
        return [
            SentInteraction(id, endpoint, Owner(notebook, chain), cell)
            for id, endpoint, notebook, chain, cell in self.database.read(sql, self._folder, wanted)
        ]

    def drop(self, ids: set[str]) -> None:
        if ids and self.database.path.exists():
            self.database.write(*[("DELETE FROM sent WHERE remote = ?", (id,)) for id in ids])

    def rename(self, old: str, new: str) -> None:
        if self.database.path.exists():
            sql = "UPDATE sent SET notebook = ? WHERE notebook = ? AND folder = ?"
            self.database.write((sql, (new, old, self._folder)))
