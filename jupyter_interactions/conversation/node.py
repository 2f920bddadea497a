"""A turn's place in the tree."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ..api.wire import HttpCall
from ..journal.exchange import Exchange, id_of
from ..journal.turns import NO_ID
from ..steps import Json, digest
from ..turn.progress import Tally
from .cell_source import Restriction
from .cells import CellKey, cell_id

NodeKind = Literal["turn", "new", "alone", "job", "use"]
"""`turn` and `new` move the chain. `alone` and `job` do not. `use` selects the chain."""
MOVING = ("turn", "new")


@dataclass(eq=False, repr=False)
class Node:
    """A turn, or a `%chain` command that shapes the conversation. It is not changed once it is in the tree."""

    cell: CellKey
    chain: str
    kind: NodeKind
    parent: "Node | None" = None
    tip: Exchange | None = None
    """The last exchange of the conversation up to here."""
    prompt: str = ""
    own_system: str | None = None
    """The system instruction that this turn set."""
    system: str | None = None
    """The one that it ran under."""
    private: bool = False
    model: str | None = None
    """`local` or `scripted`, if `-m` chose it: the conversation then stays on this machine."""
    pinned: bool = False
    """Whether `--new` or `--after` chose the parent, so that the cells above do not matter."""
    name: str | None = None
    """The variable that `-o` bound."""
    agent: str | None = None
    job: str | None = None
    planning: bool = False
    """Whether Deep Research answered with a plan, which its next job revises or accepts."""
    left_cells: str | None = None
    """Set if it added or changed cells. It hashes the text of its own cell and its prompt."""
    exchanges: list[str] = field(default_factory=list)
    tokens: int = 0
    cost: float | None = 0.0
    spliced: bool = False
    """Whether it is a copy of a turn, with a deleted turn taken out of its history."""
    id: str | None = None
    """None until it has its answer."""
    value: Any = None
    parse: Callable[[str], Any] | None = None
    """What made that value from the answer's text. Neither is stored."""
    tallies: list[Tally] = field(default_factory=list)
    """For a run over rows, how each variant was asked and answered. It is not stored either."""
    wires: dict[str, list[HttpCall]] = field(default_factory=dict)
    """By exchange, what crossed the network when this kernel ran it. Nor is this."""
    restored: bool = False
    """Whether it comes from the journal, so that its cell has not run in this kernel."""

    def sealed(self) -> "Node":
        """The same node with its id."""
        place = [cell_id(self.cell) or "", self.chain, self.kind, self.parent_id, id_of(self.tip)]
        return replace(self, id=digest(place, self.prompt, self.own_system, self.model, self.pinned)[:12])

    @property
    def sealed_id(self) -> str:
        """The id of a node that is known to have one."""
        assert self.id
        return self.id

    @property
    def parent_id(self) -> str | None:
        if self.parent is None:
            return None
        return self.parent.id

    @property
    def before(self) -> Exchange | None:
        """The exchange that this turn continues."""
        return tip_of(self.parent)

    @property
    def own_exchanges(self) -> list[Exchange]:
        if self.tip is None:
            return []
        return self.tip.lineage(since=self.before)

    @property
    def restrictions(self) -> set[Restriction]:
        found: set[Restriction] = set()
        if self.private:
            found.add("no_store")
        if self.model == "local":
            found.add("local")
        return found

    @property
    def moves(self) -> bool:
        return self.kind in MOVING

    def ancestors(self) -> Iterator["Node"]:
        """Nearest first."""
        node = self.parent
        while node:
            yield node
            node = node.parent

    def path(self) -> list["Node"]:
        """From the first turn of its conversation to this one."""
        return [self, *self.ancestors()][::-1]

    def to_json(self) -> Json:
        return {
            "cell": stored_cell(self.cell),
            "chain": self.chain,
            "kind": self.kind,
            "parent": self.parent_id,
            "tip": id_of(self.tip),
            "prompt": self.prompt,
            "own_system": self.own_system,
            "system": self.system,
            "private": self.private,
            "model": self.model,
            "pinned": self.pinned,
            "name": self.name,
            "agent": self.agent,
            "job": self.job,
            "planning": self.planning,
            "left_cells": self.left_cells,
            "exchanges": self.exchanges,
            "tokens": self.tokens,
            "cost": self.cost,
            "spliced": self.spliced,
        }

    @classmethod
    def from_json(cls, id: str, data: Json, parent: "Node | None", tip: Exchange | None) -> "Node":
        cell = data["cell"]
        if re.fullmatch(rf"{NO_ID}\d+", cell):
            cell = int(cell.removeprefix(NO_ID))
        return cls(
            cell=cell,
            chain=data["chain"],
            kind=data["kind"],
            parent=parent,
            tip=tip,
            prompt=data["prompt"],
            own_system=data["own_system"],
            system=data["system"],
            private=data["private"],
            model=data["model"],
            pinned=data["pinned"],
            name=data["name"],
            agent=data["agent"],
            job=data.get("job"),
            planning=data.get("planning", False),
            left_cells=data.get("left_cells"),
            exchanges=data["exchanges"],
            tokens=data["tokens"],
            cost=data["cost"],
            spliced=data["spliced"],
            id=id,
            restored=True,
        )


def tip_of(node: Node | None) -> Exchange | None:
    if node is None:
        return None
    return node.tip


def stored_cell(cell: CellKey) -> str:
    """What the journal calls a cell."""
    return cell_id(cell) or f"{NO_ID}{cell}"
