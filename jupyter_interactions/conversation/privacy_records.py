"""What is remembered of each cell's privacy, and how the journal stores it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ..steps import Json
from .cell_source import RESTRICTIONS, Restriction, Statement
from .cells import CellKey
from .store import NodeStore

Effects = dict[tuple[str, Restriction], bool]
"""What a cell does to the prompts after it, by chain and restriction: True sets it, and False lifts it."""


def effects_of(statements: Iterable[Statement], chain: str) -> tuple[Effects, str]:
    """Their effects, given the chain in use before them; and the chain in use after them."""
    effects: Effects = {}
    for statement in statements:
        own_chain = statement.chain or chain
        if statement.selects_chain:
            chain = own_chain
        if statement.binds_chain:
            effects |= {(own_chain, restriction): False for restriction in statement.lifts}
            effects |= {(own_chain, restriction): True for restriction in statement.sets}
    return effects, chain


def only_settings(effects: Effects) -> Effects:
    return {key: True for key, is_set in effects.items() if is_set}


@dataclass
class Inherited:
    """A restriction that a cell ran under, and keeps if it is moved."""

    restriction: Restriction
    named_chain: str | None
    """The `-c` of the prompt that inherited it."""
    chain: str
    from_cell: CellKey
    despite: list[CellKey] = field(default_factory=list)
    """The cells that lift it for others, and are known not to lift it for this one."""


@dataclass
class CellRecord:
    """What one cell said about privacy when it ran, and what it ran under."""

    effects: Effects = field(default_factory=dict)
    inherited: list[Inherited] = field(default_factory=list)
    restrictions: set[Restriction] = field(default_factory=set)
    """Those that its own text is under."""
    said: str = ""
    """Hashes the statements in its text when it ran, to tell whether the page has changed since."""
    ran: float = field(default=0.0, compare=False)
    deleted: bool = False

    def to_json(self) -> Json:
        return {
            "effects": [
                [chain, restriction, is_set] for (chain, restriction), is_set in self.effects.items()
            ],
            "inherited": [
                [i.restriction, i.named_chain, i.chain, i.from_cell, i.despite] for i in self.inherited
            ],
            "restrictions": sorted(self.restrictions),
            "said": self.said,
            "ran": self.ran if self.restrictions else 0.0,
            "deleted": self.deleted,
        }

    @classmethod
    def from_json(cls, data: Json) -> "CellRecord":
        return cls(
            {(chain, restriction): is_set for chain, restriction, is_set in data["effects"]},
            [Inherited(*item) for item in data["inherited"]],
            set(data["restrictions"]),
            data["said"],
            data["ran"],
            data["deleted"],
        )


Records = dict[CellKey, CellRecord]
"""By cell, in the notebook's order as far as that is known."""


class PrivacyStore:
    """One row for each notebook that has had a private cell."""

    def __init__(self, turns: NodeStore) -> None:
        self._turns = turns
        self._saved: tuple[str, str] | None = None
        self._needs_row = False

    @property
    def place(self) -> tuple[Path, str]:
        return self._turns.tables.journal.database.path, self._turns.notebook

    def load(self) -> Records:
        notebook = self._turns.notebook
        if data := self._turns.tables.privacy_of(notebook):
            self._saved = notebook, data
            return _parse(data)
        return self._from_turns(notebook)

    def load_with(self, cell: str) -> Records:
        """The records of the notebook in which this cell last ran, such as the one that this is a copy of."""
        for notebook, data in self._turns.tables.privacy_rows(holding=json.dumps(cell)):
            if self._turns.is_same_cell(cell, notebook) and cell in (records := _parse(data)):
                return records
        for run in self._turns.tables.runs_of(cell, self._turns.notebook):
            if self._turns.is_same_cell(cell, run.notebook):
                return self._from_turns(run.notebook)
        return {}

    def require_row_for(self, records: Records) -> None:
        """A notebook that has had a restriction needs a row, also to say that it was removed."""
        self._needs_row |= any(record.restrictions for record in records.values())

    def save(self, records: Records) -> None:
        if not (self._needs_row or self._saved or [1 for record in records.values() if record.restrictions]):
            return
        stored: Records = {cell: record for cell, record in records.items() if isinstance(cell, str)}
        self.require_row_for(stored)
        if not (self._needs_row or self._saved):
            return
        row = self._turns.notebook, json.dumps({cell: record.to_json() for cell, record in stored.items()})
        if row != self._saved:
            self._saved = row
            self._turns.tables.save_privacy(*row)

    def private_cells(self) -> set[str]:
        """Of every notebook in the folder."""
        found = set()
        for _, data in self._turns.tables.privacy_rows():
            found |= {str(cell) for cell, record in _parse(data).items() if record.restrictions}
        return found

    def _from_turns(self, notebook: str) -> Records:
        """For a notebook with no row: its cells in the order of their first turns, with what those ran under."""
        latest = {turn.cell: turn for turn in self._turns.tables.turn_privacy(notebook)}
        records: Records = {}
        set_by: dict[tuple[str, Restriction], str] = {}
        for cell, (_, chain, moves, *flags) in latest.items():
            record = records[cell] = CellRecord()
            for restriction, applies in zip(RESTRICTIONS, flags, strict=True):
                key = chain, restriction
                if applies:
                    record.restrictions.add(restriction)
                if moves and applies and key in set_by:
                    record.inherited.append(Inherited(restriction, None, chain, set_by[key]))
                elif moves and applies:
                    record.effects[key], set_by[key] = True, cell
                elif moves and key in set_by:
                    record.effects[key] = False
                    del set_by[key]
        return records


def _parse(data: str) -> Records:
    return {cell: CellRecord.from_json(record) for cell, record in json.loads(data).items()}
