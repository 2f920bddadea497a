"""Which turn a cell continues."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ..journal.exchange import Exchange
from .node import Node, NodeStore

MAIN = "main"


@dataclass(frozen=True)
class CellInfo:
    """A cell as the JupyterLab extension describes it."""

    id: str
    prompts: bool = False
    shown: tuple[str, ...] = ()
    """The turns in its output."""
    source: str = ""
    """Its text, or at least the lines of it that prompt."""


@dataclass(frozen=True)
class RunningCell:
    id: str
    """Starts with `#` if the front end gives none: every run is then a new cell."""
    above: Sequence[CellInfo] | None = None
    fresh: bool = False
    """Whether Regenerate ran it."""
    source: str = ""


class Tree:
    """Heads and links name cells, not turns, so a cell that runs again replaces its turns everywhere."""

    def __init__(self, store: NodeStore) -> None:
        self.store = store
        self.cell = RunningCell("#0")
        self.current = MAIN
        self.started = time.time()
        self.runs: dict[str, list[Node]] = {}
        """The turns of each cell's latest run."""
        self.asked: dict[str, str] = {}
        """The prompt that a cell last asked, while it shows another of its answers."""
        self._heads: dict[str, str] = {}
        self._follows: dict[tuple[str, str], str | None] = {}
        self._homes: dict[str, str] = {}
        self._undone: dict[str, list[str]] = {}
        self._deleted: set[str] = set()
        self._edited = False
        """Until a cell runs again or goes, nothing can be stale."""
        self.is_frozen = False
        """In a forked worker, every turn continues the one before the fork, whichever task came first."""

    def begin(self, cell: RunningCell, deleted: Sequence[str] = ()) -> None:
        self.cell = cell
        self._deleted.update(deleted)
        self._deleted.discard(cell.id)
        self._undone.pop(cell.id, None)
        self.asked.pop(cell.id, None)
        had, self.runs[cell.id] = self.runs.get(cell.id), []
        self._edited |= bool(had or deleted)
        if had:
            self.save(cell.id)

    def chain(self) -> str:
        """The chain of a turn here that names none."""
        for node in self._backwards(None):
            if node.kind == "use":
                return node.chain
        return MAIN if self.cell.above is not None else self._homes.get(self.cell.id, self.current)

    def enter(self, chain: str) -> None:
        """Fix this cell's place on the chain, the first time that it asks there."""
        self._homes.setdefault(self.cell.id, self.current)
        if (self.cell.id, chain) not in self._follows:
            self._follows[self.cell.id, chain] = self._heads.get(chain)
            self._heads[chain] = self.cell.id

    def parent(self, chain: str, keep: Callable[[Exchange], None]) -> Node | None:
        """The turn that a turn here continues. `keep` stores the exchanges that a deleted cell displaces."""
        return self._without_deleted(next((n for n in self.earlier(chain) if n.moves), None), keep)

    def earlier(self, chain: str) -> Iterator[Node]:
        """The chain's nodes before this point, nearest first."""
        return (node for node in self._backwards(chain) if node.chain == chain)

    def standing(self, order: Sequence[CellInfo] | None) -> list[Node]:
        """The turns that cells hold now."""
        if order is not None:
            return [node for cell in order for node in self.turns_of(cell) or ()]
        return [
            node for cell, nodes in list(self.runs.items()) if cell not in self._deleted for node in nodes
        ]

    def head(self, chain: str, order: Sequence[CellInfo] | None = None) -> Node | None:
        """The chain's last turn: in these cells, or above this one; else the last that ran."""
        if order is not None:
            nodes = (node for cell in reversed(order) for node in reversed(self.turns_of(cell) or []))
            return next((node for node in nodes if node.chain == chain and node.moves), None)
        if self.cell.above is not None:
            return next((node for node in self.earlier(chain) if node.moves), None)
        return self._latest(self._heads.get(chain), chain)

    def head_cell(self, chain: str) -> str | None:
        """The cell that a new cell would follow, whether or not it holds a turn."""
        return self._heads.get(chain)

    def chains(self) -> list[str]:
        return list({MAIN: 0} | {node.chain: 0 for nodes in list(self.runs.values()) for node in nodes})

    def add(self, node: Node) -> None:
        if self.is_frozen:
            self.store.save_turns([node.seal()])
            return
        self.runs.setdefault(node.cell, []).append(node.seal())
        if node.moves:
            self._heads[node.chain] = node.cell
        elif node.kind == "use":
            self.current = node.chain
        self.save(node.cell)

    def hold(self, node: Node) -> None:
        """Put a running job in this cell. It has no id until it is settled."""
        self.runs.setdefault(self.cell.id, []).append(node)

    def settle(self, node: Node, *, finished: bool) -> None:
        if finished:
            node.seal()
        for cell, nodes in list(self.runs.items()):
            if node in nodes:
                self.save(cell) if finished else nodes.remove(node)

    def save(self, cell: str) -> None:
        if not self.is_frozen:
            self.store.save_cell(cell, list(self.runs.get(cell, ())), self._undone.get(cell, []))

    def undo(self, node: Node) -> None:
        for cell, nodes in self.runs.items():
            if node in nodes:
                nodes.remove(node)
                self._undone.setdefault(cell, []).append(node.id)
                self.save(cell)

    def choose(self, cell: str, node: Node) -> None:
        """Make an earlier answer the cell's own."""
        self.runs[cell], self._edited = [node], True
        self.store.journal.prefer(node.exchanges)
        self.save(cell)

    def resume(self, last: Node) -> Node:
        """Take up an earlier kernel's conversation, and let its cells replace their turns when they run."""
        followed = None
        nodes = [node for node in last.path() if node.moves and not node.cell.startswith("#")]
        for cell in {node.cell: 0 for node in nodes if node.cell not in self.runs}:
            self.runs[cell] = [node for node in nodes if node.cell == cell]
            self._follows[cell, last.chain], self._homes[cell], followed = followed, last.chain, cell
        self.enter(last.chain)
        marker = replace(last, cell=self.cell.id, kind="new", parent=last, prompt="resumed", name=None)
        marker.exchanges, marker.tokens, marker.cost, marker.saved, marker.own_system = (
            [],
            0,
            0.0,
            False,
            None,
        )
        marker.pinned = self.cell.above is not None
        self.add(Node(self.cell.id, last.chain, "use"))
        self.add(marker)
        return marker

    def drop_chain(self, chain: str) -> None:
        for nodes in self.runs.values():
            nodes[:] = [node for node in nodes if node.chain != chain or node.kind == "use"]
        self.store.known = {id: node for id, node in self.store.known.items() if node.chain != chain}

    def unrun_above(self) -> int:
        """How many prompt cells just above have never been run."""
        count = 0
        for cell in reversed(self.cell.above or ()):
            nodes = self.turns_of(cell)
            if nodes and any(node.moves for node in nodes):
                break
            count += nodes is None and cell.prompts
        return count

    def turns_of(self, cell: CellInfo) -> list[Node] | None:
        """A cell's turns, from the journal if it has not run in this kernel."""
        unknown = cell.id not in self.runs and (cell.prompts or cell.shown)
        if unknown and (nodes := self.store.load_cell(cell.id, cell.shown)) is not None:
            self.runs.setdefault(cell.id, nodes)
        return self.runs.get(cell.id)

    def head_is_stale(self, chain: str) -> bool:
        """Whether the turn that this cell continues had another history than the cells before it now give."""
        expected: Node | None = None
        for node in self.earlier(chain) if self._edited or self.cell.above is not None else ():
            if node.moves:
                if expected and _tip(expected.parent) != _tip(node):
                    return True
                if node.pinned or node.kind == "new":
                    return False
                expected = node
        return expected is not None and expected.before is not None

    def stale(self, order: Sequence[CellInfo] | None) -> set[Node]:
        """The turns that would see another history if their cells ran now."""
        found: set[Node] = set()

        def check(nodes: list[Node], expected: Node | None) -> Node | None:
            for node in nodes:
                if node.kind in ("turn", "job") and not node.pinned:
                    seen = next((n for n in _ancestors(node) if n.kind != "job" or n is expected), None)
                    if expected in found or node.spliced or _tip(seen) != _tip(expected):
                        found.add(node)
                expected = node if node.moves else expected
            return expected

        if order is None:
            for (cell, chain), followed in list(self._follows.items()):
                if nodes := [node for node in self.runs.get(cell, ()) if node.chain == chain]:
                    check(nodes, self._latest(followed, chain))
        else:
            last: dict[str, Node | None] = {}
            for node in self.standing(order):
                last[node.chain] = check([node], last.get(node.chain))
        return found

    def _backwards(self, chain: str | None) -> Iterator[Node]:
        yield from reversed(self.runs.get(self.cell.id, []))
        if self.cell.above is not None:
            for cell in reversed(self.cell.above):
                yield from reversed(self.turns_of(cell) or [])
        elif chain is not None:
            yield from self._linked(self._follows.get((self.cell.id, chain), self._heads.get(chain)), chain)

    def _linked(self, cell: str | None, chain: str) -> Iterator[Node]:
        while cell is not None:
            if cell not in self._deleted:
                yield from reversed(self.runs.get(cell, []))
            cell = self._follows.get((cell, chain))

    def _latest(self, cell: str | None, chain: str) -> Node | None:
        return next((node for node in self._linked(cell, chain) if node.chain == chain and node.moves), None)

    def _without_deleted(self, last: Node | None, keep: Callable[[Exchange], None]) -> Node | None:
        """Turns of deleted cells drop out of the history, also from its middle."""
        above = self.cell.above
        if last is None or (above is None and not self._deleted):
            return last
        cells = {self.cell.id, *(cell.id for cell in above or ())}
        cells |= {node.cell for cell in above or () for node in self.runs.get(cell.id, ())}  # pasted cells
        path = last.path()
        path = path[max((n for n, node in enumerate(path) if node.pinned), default=0) :]
        base = path[0].parent
        for node in path:
            if node.cell in self._deleted if above is None else node.cell not in cells:
                continue
            if node.parent is not base:
                tip = base.tip if base else None
                for exchange in node.tip.lineage(since=node.before) if node.tip else ():
                    keep(tip := exchange.moved_to(tip))
                system = base.system if base and node.own_system is None else node.own_system
                node = replace(node, parent=base, tip=tip, system=system, spliced=True, saved=False).seal()
            base = node
        return base


def _tip(node: Node | None) -> str | None:
    return node.tip.id if node and node.tip else None


def _ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        node = node.parent
        yield node
