"""A turn's place in the tree, and how the journal stores it."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from ..journal.database import Statement
from ..journal.exchange import Exchange
from ..journal.exchanges import Journal
from ..journal.ownership import is_unnamed
from ..steps import Json, digest
from .cell_source import Restriction

_PLAIN = ("cell", "chain", "kind", "prompt", "own_system", "system", "private", "model", "pinned", "name", "agent",
          "exchanges", "tokens", "cost", "spliced", "job", "planning")  # fmt: skip
_RANDOM_ID = re.compile(r"[0-9a-f-]{8,}")


@dataclass(eq=False, repr=False)
class Node:
    cell: str
    chain: str
    kind: str
    """`turn` and `new` move the chain. `alone` and `job` do not. `use` selects the chain."""
    parent: "Node | None" = None
    tip: Exchange | None = None
    """The last exchange of the conversation up to here."""
    prompt: str = ""
    own_system: str | None = None
    system: str | None = None
    private: bool = False
    model: str | None = None
    """`local` or `scripted`, if `-m` chose it: the conversation then stays on this machine."""
    pinned: bool = False
    """Whether `--new` or `--after` chose the parent, so that the cells above do not matter."""
    name: str | None = None
    agent: str | None = None
    job: str | None = None
    planning: bool = False
    """Whether Deep Research answered with a plan, which its next job revises or accepts."""
    exchanges: list[str] = field(default_factory=list)
    tokens: int = 0
    cost: float | None = 0.0
    spliced: bool = False
    id: str = ""
    value: Any = None
    saved: bool = False
    restored: bool = False
    """Whether it comes from the journal, so that its cell has not run in this kernel."""

    def seal(self) -> "Node":
        cell = "" if self.cell.startswith("#") else self.cell
        place = [cell, self.chain, self.kind, self.parent and self.parent.id, self.tip and self.tip.id]
        self.id = digest(place, self.prompt, self.own_system, self.model, self.pinned)[:12]
        return self

    @property
    def restrictions(self) -> set[Restriction]:
        found: set[Restriction] = {"no_store"} if self.private else set()
        if self.model == "local":
            found.add("local")
        return found

    @property
    def moves(self) -> bool:
        return self.kind in ("turn", "new")

    @property
    def before(self) -> Exchange | None:
        """The exchange that this turn continues."""
        return self.parent.tip if self.parent else None

    def path(self) -> list["Node"]:
        nodes = [self]
        while nodes[-1].parent:
            nodes.append(nodes[-1].parent)
        return nodes[::-1]


class NodeStore:
    def __init__(self, journal: Journal, notebook: str, cells_run: Container[str] = ()) -> None:
        self.journal = journal
        self.notebook = notebook
        self._cells_run = cells_run
        self.known: dict[str, Node] = {}
        self._exchanges: dict[str, Exchange] = {}

    def owns(self, notebook: str, cell: str) -> bool:
        """A notebook whose name is not known owns only what its own kernel or its own cells stored."""
        if notebook == self.notebook:
            return True
        both_unnamed = is_unnamed(notebook) and is_unnamed(self.notebook)
        return both_unnamed and cell in self._cells_run and not cell.startswith("#")

    def is_same_cell(self, cell: str, notebook: str) -> bool:
        """Whether the cell with this id in that notebook is this one's, perhaps before a copy or a new name."""
        both_unnamed = is_unnamed(notebook) and is_unnamed(self.notebook)
        return notebook == self.notebook or both_unnamed or bool(_RANDOM_ID.fullmatch(cell))

    def save_cell(self, cell: str, nodes: list[Node], undone: list[str]) -> None:
        """Store the turns of a cell's latest run."""
        run = json.dumps({"turns": [node.id for node in nodes if node.id], "undone": undone})
        self.save_turns(
            nodes,
            ("INSERT OR REPLACE INTO cells VALUES (?, ?, ?, ?)", (cell, self.notebook, time.time(), run)),
        )

    def save_turns(self, nodes: list[Node], *also: Statement) -> None:
        writes: list[Statement] = []
        for last in nodes:
            node: Node | None = last
            while node and node.id and not node.saved:
                data = {name: getattr(node, name) for name in _PLAIN}
                data |= {"parent": node.parent and node.parent.id, "tip": node.tip and node.tip.id}
                row = (node.id, self.notebook, node.cell, node.chain, self.journal.pack(data, writes))
                sql = (
                    "INSERT INTO turns VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET data = excluded.data"
                )
                writes.append((sql, row))
                self.known[node.id], node.saved, node = node, True, node.parent
        self.journal.database.write(*writes, *also)

    def load(self, id: str) -> Node | None:
        """A turn of any notebook in this folder; None if it or one before it is gone."""
        rows: list[tuple[str, Json]] = []
        wanted: str | None = id
        try:
            while wanted and wanted not in self.known:
                data = self.journal.database.read("SELECT data FROM turns WHERE id = ?", wanted)[0][0]
                rows.append((wanted, self.journal.unpack(data)))
                wanted = rows[-1][1]["parent"]
            for row_id, data in reversed(rows):
                parent, tip = self.known.get(data["parent"]), self.journal.load(data["tip"], self._exchanges)
                plain = {name: data[name] for name in _PLAIN if name in data}
                self.known[row_id] = Node(
                    **plain, parent=parent, tip=tip, id=row_id, saved=True, restored=True
                )
        except LookupError:
            return None
        return self.known[id]

    def load_cell(self, cell: str, shown: tuple[str, ...]) -> list[Node] | None:
        """A cell's turns from before a restart; `shown` are those in its output. None if it never ran."""
        sql = "SELECT notebook, data FROM cells WHERE cell = ? ORDER BY notebook = ? DESC, used DESC"
        ids: list[str] | None = list(shown) or None
        for notebook, data in self.journal.database.read(sql, cell, self.notebook):
            run = json.loads(data)
            same_cell = shown or self.is_same_cell(cell, notebook)
            if same_cell and set(shown) <= {*run["turns"], *run["undone"]}:
                ids = run["turns"]
                break
        nodes = [node for id in ids or () if (node := self.load(id))]
        return nodes if nodes or ids == [] else None

    def latest(self, before: float) -> Node | None:
        """The last turn that this notebook made before that time."""
        sql = "SELECT notebook, cell, data FROM cells WHERE used < ? ORDER BY used DESC"
        for notebook, cell, data in self.journal.database.read(sql, before):
            for id in reversed(json.loads(data)["turns"]) if self.owns(notebook, cell) else ():
                if (node := self.load(id)) and node.kind == "turn":
                    return node
        return None

    def has_run(self, agent: str) -> bool:
        sql = "SELECT 1 FROM turns WHERE json_extract(data, '$.agent') = ? LIMIT 1"
        return bool(self.journal.database.read(sql, agent))

    def versions(self, cells: Container[str]) -> dict[str, list[str]]:
        """For those of the cells that have had several answers, the ids of them all, oldest first."""
        sql = """SELECT cell, id, json_extract(data, '$.parent') FROM turns
            WHERE cell IN (SELECT cell FROM turns GROUP BY cell HAVING count(*) > 1) AND cell NOT LIKE '#%'
            AND json_extract(data, '$.kind') IN ('turn', 'alone') AND json_extract(data, '$.tip') IS NOT NULL
            AND NOT json_extract(data, '$.spliced') ORDER BY rowid"""
        found: dict[str, dict[str, str | None]] = defaultdict(dict)
        for cell, id, parent in self.journal.database.read(sql):
            if cell in cells:
                found[cell][id] = parent
        firsts = {
            cell: [id for id, parent in ids.items() if parent not in ids] for cell, ids in found.items()
        }
        return {cell: ids for cell, ids in firsts.items() if len(ids) > 1}

    def notebooks_with(self, cells: Container[str]) -> set[str]:
        """The names under which these cells have run."""
        rows = self.journal.database.read("SELECT cell, notebook FROM cells")
        return {notebook for cell, notebook in rows if cell in cells and _RANDOM_ID.fullmatch(cell)}

    def take_over(self, old: str) -> None:
        """Give this notebook what it made under an earlier name, so that `resume` and `forget` find it."""
        new, writes = self.notebook, list[Statement]()
        for table in ("turns", "cells", "privacy", "changes"):
            writes.append((f"UPDATE OR IGNORE {table} SET notebook = ? WHERE notebook = ?", (new, old)))
            writes.append((f"DELETE FROM {table} WHERE notebook = ?", (old,)))
        starts = [json.dumps([name]).removesuffix("]") for name in (new, old)]
        for table in ("exchanges", "strays", "pending"):
            sql = f"UPDATE {table} SET owner = ?1 || substr(owner, length(?2) + 1) WHERE instr(owner, ?2) = 1"
            writes.append((sql, starts))
        sql = "UPDATE pending SET data = json_set(data, '$.notebook', ?) WHERE json_extract(data, '$.notebook') = ?"
        if self.journal.database.path.exists():
            self.journal.database.write(*writes, (sql, (new, old)))
