"""Which turn a cell continues."""

import copy
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from .cells import CellInfo, CellKey, RunningCell, cell_id
from .node import MOVING, Node, stored_cell
from .splicing import Splicer, same_history
from .store import NodeStore

MAIN = "main"


class Tree:
    """All the turns of one kernel, and the cells that hold them.

    A chat is a list, but a notebook's cells are edited and run again, so its turns form a tree. Each turn names its
    parent, and the path from the root to a turn is the history that the model saw. A cell holds the turns of its
    latest run. A new turn continues the turns held by the cells before it: those above it on the page or,
    without the extension, those that it followed when it first ran.

    Run the cells A, B and C, then edit B and run it:

        a ── b ── c      A holds a, and C still holds c
        └─── b2          B now holds b2, and b is "replaced"

    c is now *stale*: its history has b, where the cells would give b2. When C runs again, it gets c2 under b2. Nothing
    is deleted, so undoing the edit finds b and c again, free. A new cell below C sees what the page shows: a, b2, and
    a *spliced* copy of c under b2.

    A *chain* is a named line of cells; the cells of other chains are passed over. Only the kernel's thread changes
    the tree.
    """

    def __init__(self, store: NodeStore) -> None:
        self.store = store
        self.cell = RunningCell(0)
        self.started = time.time()
        self.runs: dict[CellKey, list[Node]] = {}
        """The turns of each cell's latest run."""
        self.asked: dict[CellKey, str] = {}
        """The prompt that a cell last asked, while it shows another of its answers."""
        self.is_frozen = False
        """In a forked worker, every turn continues the one before the fork, whichever task came first."""
        self.on_change: Callable[[], None] = lambda: None
        self._undone: dict[CellKey, dict[str, str | None]] = {}
        """By cell: the turns that were taken from it, each with the cell that did so."""
        self._undos_in_run = 0
        self._deleted: set[CellKey] = set()
        self._never_ran: set[tuple[str, tuple[str, ...]]] = set()
        """The cells, with what they show, for which the journal was asked in vain."""
        self._seen_shown: dict[str, tuple[str, ...]] = {}
        """What each cell showed when that was last compared with what it holds."""
        self._page_loaded: Sequence[CellInfo] = ()
        """The last page whose cells were all looked for in the journal."""
        self._splicer = Splicer()
        self._edited = False
        """Until a cell runs again or goes, nothing can be stale."""

        # Without the extension, the order is that in which the cells first ran.
        self._chain_in_use = MAIN
        self._chain_of: dict[CellKey, str] = {}
        """The chain that was in use when a cell first asked."""
        self._heads: dict[str, CellKey] = {}
        """For each chain, the cell that a new cell would follow."""
        self._follows: dict[tuple[CellKey, str], CellKey | None] = {}
        """For a cell and a chain, the cell before it."""

    # Changing it

    def begin(self, cell: RunningCell, deleted: Sequence[str] = ()) -> None:
        """A cell starts to run, and gives up the turns of its last run."""
        self.cell, self._undos_in_run = cell, 0
        self._deleted.update(deleted)
        self._deleted.discard(cell.key)
        self._undone.pop(cell.key, None)
        self.asked.pop(cell.key, None)
        self._seen_shown.pop(stored_cell(cell.key), None)
        had = self.runs.get(cell.key)
        self.runs[cell.key] = []
        self._edited |= bool(had or deleted)
        if had:
            self._save(cell.key)

    def enter(self, chain: str) -> None:
        """Fix this cell's place on the chain, the first time that it asks there."""
        cell = self.cell.key
        self._chain_of.setdefault(cell, self._chain_in_use)
        if (cell, chain) not in self._follows:
            self._follows[cell, chain] = self._heads.get(chain)
            self._heads[chain] = cell

    def add(self, node: Node) -> Node:
        """Put a finished turn in its cell. Gives it with its id."""
        node = node.sealed()
        if self.is_frozen:
            self.store.save_turn(node)
            return node
        earlier = self.runs.setdefault(node.cell, [])
        follows_saved = bool(earlier and earlier[-1].id and earlier[0].id)
        earlier.append(node)
        if node.moves:
            self._heads[node.chain] = node.cell
        elif node.kind == "use":
            self._chain_in_use = node.chain
        if follows_saved:
            self.store.save_next_turn(node)
            self.on_change()
        else:
            self._save(node.cell)
        return node

    def held_by_cells(self) -> list[Node]:
        """Every turn of the cells before this one, in their order, and of this one."""
        cells: Iterable[CellKey] = [cell for cell in self.runs if cell not in self._deleted]
        if self.cell.above is not None:
            cells = [*(cell.id for cell in self.cell.above), self.cell.key]
        return [node for cell in cells for node in self.runs.get(cell, ())]

    def add_running_job(self, node: Node) -> None:
        self.runs.setdefault(self.cell.key, []).append(node)

    def end_job(self, running: Node, finished: Node | None) -> None:
        """Put a job's turn in place of the running one, or take that out if it has no answer."""
        holders = [cell for cell, nodes in list(self.runs.items()) if running in nodes]
        if finished is None:
            for cell in holders:
                self.runs[cell].remove(running)
            return
        if self.is_frozen:
            self.store.save_turn(finished)
        for cell in holders:
            self.runs[cell][self.runs[cell].index(running)] = finished
        for cell in {running.cell, *holders}:  # its own cell may have run again, and no longer hold it
            self._save(cell)

    def undo(self, chain: str) -> Node | None:
        """Take back the chain's last turn, and give it. A cell that runs again undoes nothing more."""
        this_cell, position = cell_id(self.cell.key), self._undos_in_run
        self._undos_in_run += 1
        if this_cell:
            earlier = map(self.store.load, self.store.tables.undone_by(this_cell, self.store.notebook))
            if len(undone := [node for node in earlier if node]) > position:
                return undone[position]
        head = self.head(chain)
        for cell, nodes in self.runs.items():
            if head and head in nodes:
                nodes.remove(head)
                self._undone.setdefault(cell, {})[head.sealed_id] = this_cell
                self._save(cell)
        return head

    def choose(self, cell: str, node: Node) -> None:
        """Make an earlier answer the cell's own."""
        self.runs[cell], self._edited = [node], True
        self._seen_shown.pop(cell, None)
        self.store.tables.journal.prefer(node.exchanges)
        self.store.adopt(cell, [node])
        self._save(cell)

    def resume(self, last: Node) -> Node:
        """Take up an earlier kernel's conversation, and let its cells replace their turns when they run."""
        chain, followed = last.chain, None
        nodes = [node for node in last.path() if node.moves and cell_id(node.cell)]
        for cell in dict.fromkeys(node.cell for node in nodes if node.cell not in self.runs):
            self.runs[cell] = [node for node in nodes if node.cell == cell]
            self._follows[cell, chain] = followed
            self._chain_of[cell] = chain
            followed = cell
        self.enter(chain)
        self.add(Node(self.cell.key, chain, "use"))
        marker = replace(
            last,
            cell=self.cell.key,
            kind="new",
            parent=last,
            prompt="resumed",
            name=None,
            own_system=None,
            exchanges=[],
            tokens=0,
            cost=0.0,
            pinned=self.cell.above is not None,
        )
        return self.add(marker)

    def drop_chain(self, chain: str) -> None:
        for nodes in self.runs.values():
            nodes[:] = [node for node in nodes if node.chain != chain or node.kind == "use"]
        self.store.known = {id: node for id, node in self.store.known.items() if node.chain != chain}
        self.on_change()

    def turns_of(self, cell: CellInfo) -> list[Node] | None:
        """A cell's turns, from the journal if it has not run in this kernel. None if it never ran."""
        is_unknown = cell.id not in self.runs and (cell.prompts or cell.shown)
        if is_unknown and (cell.id, cell.shown) not in self._never_ran:
            nodes = self.store.load_cell(cell.id, cell.shown)
            if nodes is None:
                self._never_ran.add((cell.id, cell.shown))
            else:
                self.runs[cell.id] = nodes
        return self.runs.get(cell.id)

    def follow_page(self, page: Sequence[CellInfo]) -> None:
        """A cell that shows other answers than it holds, as after a reload from disk or in a copy, now holds those."""
        for cell in page:
            if not cell.shown or self._seen_shown.get(cell.id) == cell.shown:
                continue
            self._seen_shown[cell.id] = cell.shown
            if cell.id in self.runs:
                is_own = {*cell.shown} <= {
                    *(node.id for node in self.runs[cell.id]),
                    *self._undone.get(cell.id, ()),
                }
            else:
                is_own = self.store.latest_run_has(cell.id, cell.shown)
            if not is_own and (nodes := self.store.load_cell(cell.id, cell.shown)):
                self.runs[cell.id] = nodes
                self.store.adopt(cell.id, nodes)

    def snapshot(self, page: Sequence[CellInfo]) -> "Tree":
        """A copy that another thread may ask about this page."""
        if page is not self._page_loaded:
            self.standing(page)
            self._page_loaded = page
        snapshot = copy.copy(self)
        snapshot.store = self.store.snapshot()
        snapshot.runs = self.runs.copy()  # a list that changes meanwhile is followed by another snapshot
        snapshot._never_ran = self._never_ran.copy()
        return snapshot

    # Asking it

    def holds_turns(self, cell: str) -> bool:
        return bool(self.runs.get(cell)) and cell not in self._deleted

    def is_new_on_page(self) -> bool:
        """Whether the extension knows the running cell, and it has never had a turn."""
        cell = cell_id(self.cell.key)
        return bool(
            cell and self.cell.above is not None and not self.store.tables.runs_of(cell, self.store.notebook)
        )

    def chain(self) -> str:
        """The chain of a turn here that names none."""
        for node in self._backwards(None):
            if node.kind == "use":
                return node.chain
        if self.cell.above is not None:
            return MAIN
        return self._chain_of.get(self.cell.key, self._chain_in_use)

    def chains(self) -> list[str]:
        used = [node.chain for nodes in list(self.runs.values()) for node in nodes]
        return list(dict.fromkeys([MAIN, *used]))

    def earlier(self, chain: str) -> Iterator[Node]:
        """The chain's nodes before this point, nearest first."""
        return (node for node in self._backwards(chain) if node.chain == chain)

    def parent(self, chain: str) -> Node | None:
        """The end of the history that a turn here continues."""
        if self.cell.above is not None:
            return self.conversation(chain)
        return self._without_deleted(_first_that_moves(self.earlier(chain), chain))

    def conversation(self, chain: str) -> Node | None:
        """The end of the chain's history: the answers that the cells above show, or else those that led to its head."""
        if self.cell.above is None:
            return self._without_deleted(self.head(chain))
        nodes = [*self.standing(self.cell.above), *self.runs.get(self.cell.key, ())]
        return self._splicer.join([node for node in nodes if node.chain == chain and node.kind in MOVING])

    def head(self, chain: str, page: Sequence[CellInfo] | None = None) -> Node | None:
        """The chain's last turn: on this page, or above this cell; else the last that ran."""
        if page is not None:
            return _first_that_moves(reversed(self.standing(page)), chain)
        if self.cell.above is not None:
            return _first_that_moves(self.earlier(chain), chain)
        return self._latest(self._heads.get(chain), chain)

    def head_cell(self, chain: str) -> CellKey | None:
        """The cell that a new cell would follow, whether or not it holds a turn."""
        return self._heads.get(chain)

    def standing(self, page: Sequence[CellInfo] | None) -> list[Node]:
        """The turns that cells hold now."""
        if page is not None:
            held = self.runs.get
            return [node for cell in page for node in held(cell.id) or self.turns_of(cell) or ()]
        return [
            node for cell, nodes in list(self.runs.items()) if cell not in self._deleted for node in nodes
        ]

    def unrun_above(self) -> int:
        """How many prompt cells just above have never been run."""
        count = 0
        for cell in reversed(self.cell.above or ()):
            nodes = self.turns_of(cell)
            if nodes and any(node.moves for node in nodes):
                break
            if nodes is None and cell.prompts:
                count += 1
        return count

    def head_is_stale(self, chain: str) -> bool:
        """Whether the turn that this cell continues had another history than the cells before it now give."""
        if not self._edited or self.cell.above is not None:  # with a page, it continues what the cells give
            return False
        later: Node | None = None
        for node in self.earlier(chain):
            if not node.moves:
                continue
            if later and not same_history(later.parent, node):
                return True
            if node.pinned or node.kind == "new":
                return False
            later = node
        return later is not None and later.before is not None

    def stale(self, page: Sequence[CellInfo] | None) -> set[Node]:
        """The turns that would see another history if their cells ran now."""
        found: set[Node] = set()

        def check(node: Node, expected: Node | None) -> Node | None:
            """Gives the turn that the next one should continue."""
            if node.kind in ("turn", "job") and not node.pinned:
                seen = next(
                    (other for other in node.ancestors() if other.kind != "job" or other is expected), None
                )
                if expected in found or node.spliced or not same_history(seen, expected):
                    found.add(node)
            return node if node.moves else expected

        if page is None:
            for (cell, chain), followed in list(self._follows.items()):
                expected = self._latest(followed, chain)
                for node in self.runs.get(cell, ()):
                    if node.chain == chain:
                        expected = check(node, expected)
        else:
            last: dict[str, Node | None] = {}
            for node in self.standing(page):
                last[node.chain] = check(node, last.get(node.chain))
        return found

    def _save(self, cell: CellKey) -> None:
        if not self.is_frozen:
            self.store.save_cell(cell, list(self.runs.get(cell, ())), self._undone.get(cell, {}))
            self.on_change()

    def _backwards(self, chain: str | None) -> Iterator[Node]:
        """The nodes before this point, nearest first. Without the extension, other cells are known only by chain."""
        before: Iterable[Node] = ()
        if self.cell.above is not None:
            before = reversed(self.standing(self.cell.above))
        elif chain is not None:
            before = self._linked(self._follows.get((self.cell.key, chain), self._heads.get(chain)), chain)
        return itertools.chain(reversed(self.runs.get(self.cell.key, [])), before)

    def _linked(self, cell: CellKey | None, chain: str) -> Iterator[Node]:
        """The nodes of a cell, of the cell that it followed, and so on."""
        while cell is not None:
            if cell not in self._deleted:
                yield from reversed(self.runs.get(cell, []))
            cell = self._follows.get((cell, chain))

    def _latest(self, cell: CellKey | None, chain: str) -> Node | None:
        return _first_that_moves(self._linked(cell, chain), chain)

    def _without_deleted(self, last: Node | None) -> Node | None:
        """Turns of deleted cells drop out of the history, also from its middle."""
        if last is None or not self._deleted:
            return last
        return self._splicer.join(node for node in last.path() if node.cell not in self._deleted)


def _first_that_moves(nodes: Iterable[Node], chain: str) -> Node | None:
    return next((node for node in nodes if node.chain == chain and node.moves), None)
