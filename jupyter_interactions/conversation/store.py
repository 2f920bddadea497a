"""Saves one notebook's turns in the journal, and finds them again."""

import copy
import re
from collections import defaultdict
from collections.abc import Container
from contextlib import suppress

from ..journal.exchange import Exchange
from ..journal.exchanges import Journal
from ..journal.holdings import Holdings
from ..journal.ownership import is_unnamed
from ..journal.turns import StoredCell, StoredTurn, TurnTables
from ..steps import Json
from .cells import CellKey
from .node import Node, stored_cell

_RANDOM_ID = re.compile(r"[0-9a-f-]{8,}")
"""An id like those that Jupyter makes, which no unrelated notebook would have."""


class NodeStore:
    """A notebook's stored turns. `known` holds those that this kernel has saved or loaded."""

    def __init__(self, journal: Journal, notebook: str, cells_run: Container[CellKey] = ()) -> None:
        self.tables = TurnTables(journal)
        self.notebook = notebook
        self.known: dict[str, Node] = {}
        self._cells_run = cells_run
        self._exchanges: dict[str, Exchange] = {}

    def snapshot(self) -> "NodeStore":
        snapshot = copy.copy(self)
        snapshot.known = dict(self.known)
        return snapshot

    def owns(self, notebook: str, cell: str | None) -> bool:
        """A notebook whose name is not known owns only what its own kernel or its own cells stored."""
        if notebook == self.notebook:
            return True
        return self._both_unnamed(notebook) and cell is not None and cell in self._cells_run

    def is_same_cell(self, cell: str, notebook: str) -> bool:
        """Whether the cell with this id in that notebook is this one's, perhaps before a copy or a new name."""
        return notebook == self.notebook or self._both_unnamed(notebook) or bool(_RANDOM_ID.fullmatch(cell))

    def save_cell(self, cell: CellKey, nodes: list[Node], undone: dict[str, str | None]) -> None:
        """Store the turns of a cell's latest run."""
        ids = [node.id for node in nodes if node.id]
        self.tables.save(
            self.notebook, self._take_new(nodes), StoredCell(self.notebook, stored_cell(cell), ids, undone)
        )

    def save_turn(self, node: Node) -> None:
        """Store a turn that no cell holds."""
        self.tables.save(self.notebook, self._take_new([node]))

    def save_next_turn(self, node: Node) -> None:
        """Store a turn that follows others in its cell's run."""
        self.tables.add_to_cell(self.notebook, self._take_new([node]), _row(node))

    def save_job(self, node: Node) -> None:
        """Store a job that has just ended. It changes only the journal, so the background loop may call it."""
        unknown = [ancestor for ancestor in node.ancestors() if ancestor.id not in self.known]
        self.tables.add_to_cell(self.notebook, list(map(_row, [node, *unknown])), _row(node))

    def load(self, id: str) -> Node | None:
        """A turn of any notebook in this folder; None if it or one before it is gone."""
        rows: list[tuple[str, Json]] = []
        wanted: str | None = id
        while wanted and wanted not in self.known:
            data = self.tables.turn(wanted)
            if data is None:
                return None
            rows.append((wanted, data))
            wanted = data["parent"]
        for row_id, data in reversed(rows):
            try:
                tip = self.tables.journal.load(data["tip"], self._exchanges)
            except LookupError:
                return None
            self.known[row_id] = Node.from_json(row_id, data, self.known.get(data["parent"]), tip)
        return self.known.get(id)

    def exchanges_of(self, node: Node) -> list[Exchange]:
        """With those of its subagents, as far as the journal has them."""
        known = {exchange.id: exchange for exchange in node.own_exchanges}
        found = []
        for id in node.exchanges:
            with suppress(LookupError):
                found.append(self.tables.journal.load(id, known))
        for exchange in filter(None, found):
            exchange.wire = node.wires.get(exchange.id, [])
        return list(filter(None, found))

    def load_cell(self, cell: str, shown: tuple[str, ...]) -> list[Node] | None:
        """A cell's turns from before a restart; `shown` are those in its output. None if it never ran."""
        ids = list(shown)
        for run in self.tables.runs_of(cell, self.notebook):
            if (shown or self.is_same_cell(cell, run.notebook)) and set(shown) <= {*run.turns, *run.undone}:
                if not run.turns:
                    return []
                ids = run.turns
                break
        return [node for node in map(self.load, ids) if node] or None

    def latest_run_has(self, cell: str, turns: tuple[str, ...]) -> bool:
        """Whether the cell's last run in this very notebook gave these turns."""
        runs = [run for run in self.tables.runs_of(cell, self.notebook) if run.notebook == self.notebook]
        return any({*turns} <= {*run.turns, *run.undone} for run in runs)

    def adopt(self, cell: str, nodes: list[Node]) -> None:
        """Make these turns' answers the ones that the cell gets when it runs again."""
        exchanges = [id for node in nodes if node.cell == cell for id in node.exchanges]
        Holdings(self.tables.journal, self.notebook).hold_exchanges(cell, exchanges)

    def unsaved_splices(self, last: Node | None) -> list[Exchange]:
        """The exchanges of the copied turns at the end of a history, which the journal lacks."""
        exchanges: list[Exchange] = []
        while last and last.spliced and last.id not in self.known:
            exchanges += last.own_exchanges
            last = last.parent
        return exchanges

    def finished_job(self, job_start: str) -> Node | None:
        """By its id, or the start of that. A run over rows is not found, since its table is not stored."""
        id = self.tables.turn_of_job(job_start)
        if id is None:
            return None
        return self.load(id)

    def jobs_of(self, cell: str, agent: str) -> list[Node]:
        """The cell's finished jobs with that managed agent, latest first."""
        ids = [id for id, notebook in self.tables.jobs_of(cell, agent) if self.is_same_cell(cell, notebook)]
        return [node for node in map(self.load, ids) if node]

    def latest(self, before: float) -> Node | None:
        """The last turn that this notebook made before that time."""
        for run in self.tables.runs_before(before):
            if not self.owns(run.notebook, run.cell):
                continue
            for node in map(self.load, reversed(run.turns)):
                if node and node.kind == "turn":
                    return node
        return None

    def versions(self, cells: Container[str]) -> dict[str, list[str]]:
        """For those of the cells that have had several answers, the ids of them all, oldest first."""
        parents: dict[str, dict[str, str | None]] = defaultdict(dict)
        for cell, id, parent in self.tables.repeated_answers():
            if cell in cells:
                parents[cell][id] = parent
        found = {}
        for cell, turns in parents.items():
            first_turns = [id for id, parent in turns.items() if parent not in turns]
            if len(first_turns) > 1:
                found[cell] = first_turns
        return found

    def notebooks_with(self, cells: Container[str]) -> set[str]:
        """The names under which these cells have run."""
        places = self.tables.cell_places()
        return {notebook for cell, notebook in places if cell in cells and _RANDOM_ID.fullmatch(cell)}

    def _both_unnamed(self, notebook: str) -> bool:
        return is_unnamed(notebook) and is_unnamed(self.notebook)

    def _take_new(self, nodes: list[Node]) -> list[StoredTurn]:
        """The rows of these nodes and of those before them that are not known yet, which then are."""
        rows = []
        for last in nodes:
            node: Node | None = last
            while node and node.id and self.known.get(node.id) is not node:
                if node is not last and node.id in self.known:
                    break
                rows.append(_row(node))
                self.known[node.id] = node
                node = node.parent
        return rows


def _row(node: Node) -> StoredTurn:
    return StoredTurn(node.sealed_id, stored_cell(node.cell), node.chain, node.to_json())
