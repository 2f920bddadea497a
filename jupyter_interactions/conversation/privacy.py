"""Which restrictions a prompt is under: `--no-store`, `-m local`, both or neither.

A restriction belongs to the cell that says it, whether or not that cell has run or succeeded. It holds for the
prompts after it on the same chain, and a cell that ran under it keeps it when it is moved. Where the order of the
cells is not certain, a restriction holds if it does in any order that the kernel knows of.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..steps import digest
from .cell_source import Restriction, Statement, restrictions_in, statements_in
from .cells import CellInfo, CellKey, cell_id
from .privacy_records import CellRecord, Effects, Inherited, PrivacyStore, Records, effects_of, only_settings
from .tree import MAIN

SetBy = dict[tuple[str, Restriction], CellKey]
"""The restrictions in force, by chain, each with the cell that set it."""


@dataclass(frozen=True)
class Page:
    """A notebook's code cells, in order."""

    cells: Sequence[CellInfo]
    saved: float | None = None
    """When its file was saved; None for the live page."""


@dataclass
class KernelPrivacy:
    """What the kernel remembers. It outlasts `%reload_ext`."""

    records: Records = field(default_factory=dict)
    order: dict[CellKey, None] = field(default_factory=dict)
    """The cells in the order in which they first prompted in this kernel."""
    private_sources: set[str] = field(default_factory=set)
    loaded: set[tuple[Path, str]] = field(default_factory=set)
    """The journals and notebook names whose records have been read."""


class PrivacyRules:
    """Follows the cells as they run, and says what each prompt is under."""

    def __init__(
        self, store: PrivacyStore, memory: KernelPrivacy, saved_page: Callable[[], Page | None]
    ) -> None:
        self.store = store
        self._memory = memory
        self._records = memory.records
        self._saved_page = saved_page
        self._cell: CellKey = 0
        self._source, self._chain = "", MAIN
        self._live_page: Page | None = None
        self._effects_so_far: Effects = {}
        self._restrictions_so_far: set[Restriction] = set()
        self._inherited_so_far: list[Inherited] = []
        self._chains_prompted: set[str] = set()
        self._is_new = True
        memory.loaded.clear()
        self.is_frozen = False
        """In a forked worker, a prompt binds none after it."""

    def begin_cell(
        self, cell: CellKey, source: str, chain: str, page: Page | None, deleted: Iterable[str]
    ) -> None:
        self._cell, self._source, self._chain, self._live_page = cell, source, chain, page
        self._effects_so_far, self._restrictions_so_far, self._inherited_so_far = {}, set(), []
        self._chains_prompted = set()
        self._is_new = cell not in self._records
        for other in deleted:
            self._records.setdefault(other, CellRecord()).deleted = True
        if record := self._records.get(cell):
            record.deleted = False

    def note_source(self) -> None:
        """Before the cell runs, so that its restrictions hold even if the kernel dies in it."""
        self._load()
        if restrictions := restrictions_in(self._source):
            self._note(only_settings(self._written_effects()), restrictions)

    def apply(self, statement: Statement, chain: str, head_cell: CellKey | None = None) -> set[Restriction]:
        """Take in a prompt or command of the running cell, and give the restrictions that it is under."""
        self._record()
        self._chains_prompted.add(chain)
        inherited = [
            item
            for item in self._inherited(statement.chain, chain, head_cell)
            if item.restriction not in statement.lifts
        ]
        restrictions = {item.restriction for item in inherited}
        for (own_chain, restriction), is_set in self._effects_so_far.items():
            if own_chain == chain and is_set and restriction not in statement.lifts:
                restrictions.add(restriction)
        self._inherited_so_far += [item for item in inherited if item not in self._inherited_so_far]
        record = self._record()
        record.inherited += [item for item in inherited if item not in record.inherited]
        self._note({}, restrictions | statement.sets)
        return restrictions | statement.sets

    def pass_on(self, statement: Statement, chain: str) -> None:
        """Let a statement bind the prompts after it."""
        if self.is_frozen:
            return
        effects, _ = effects_of([statement], chain)
        self._effects_so_far |= effects
        self._note(effects, statement.sets)

    def note_private_text(self, restrictions: Iterable[Restriction]) -> None:
        self._note({}, restrictions)

    def end_cell(self, *, succeeded: bool) -> None:
        """Only a run that succeeded shows that an option was removed. A failure may be a typo in it."""
        prompts = [statement for statement in statements_in(self._source) if statement.is_prompt]
        if not succeeded and prompts:
            self.apply(prompts[0].without_lifts(), prompts[0].chain or self._chain)
        if succeeded and (record := self._records.get(self._cell)):
            chains_used = {chain for chain, _ in self._effects_so_far} | self._chains_prompted
            unreached = {
                key: True for key in only_settings(self._written_effects()) if key[0] not in chains_used
            }
            record.effects = unreached | self._effects_so_far
            record.inherited = list(self._inherited_so_far)
            record.restrictions = self._restrictions_so_far | restrictions_in(self._source)
            record.said, record.ran = _said(self._source), time.time()
        self.store.save(self._records)

    def restrictions_of(self, cell: CellKey) -> set[Restriction]:
        """Those that a cell's text is under."""
        return self._records.get(cell, CellRecord()).restrictions

    def is_private_source(self, source: str) -> bool:
        return source.strip() in self._memory.private_sources or bool(restrictions_in(source))

    def private_cells(self) -> set[str]:
        own = {
            cell
            for cell, record in list(self._records.items())
            if record.restrictions and isinstance(cell, str)
        }
        return own | self.store.private_cells()

    def _written_effects(self) -> Effects:
        return effects_of(statements_in(self._source), self._chain)[0]

    def _take(self, stored: Records) -> None:
        """Stored cells come first. What this kernel knows of a cell wins over what is stored."""
        if not stored:
            return
        own = dict(self._records)
        self._records.clear()
        self._records.update(stored)
        for cell, record in own.items():
            if cell in stored and record == CellRecord(deleted=record.deleted):
                stored[cell].deleted = record.deleted
            else:
                self._records[cell] = record
        self.store.require_row_for(stored)
        self._is_new = self._is_new and self._cell not in stored

    def _load(self) -> None:
        if self.store.place not in self._memory.loaded:
            self._take(self.store.load())
            self._memory.loaded.add(self.store.place)

    def _record(self) -> CellRecord:
        self._load()
        id = cell_id(self._cell)
        if id and id not in self._records:
            self._take(self.store.load_with(id))
        self._memory.order.setdefault(self._cell)
        return self._records.setdefault(self._cell, CellRecord())

    def _note(self, effects: Effects, restrictions: Iterable[Restriction]) -> None:
        record = self._record()
        self._restrictions_so_far.update(restrictions)
        record.restrictions |= self._restrictions_so_far
        record.effects |= only_settings(effects)
        record.ran = time.time()
        if self._restrictions_so_far:
            self._memory.private_sources.add(self._source.strip())
            self.store.save(self._records)

    def _inherited(self, named_chain: str | None, chain: str, head_cell: CellKey | None) -> list[Inherited]:
        """What the cells before this one pass on to a prompt, and what the cell keeps from earlier runs."""
        page = self._live_page or self._saved_page()
        written = page and any(restrictions_in(cell.source) for cell in page.cells)
        if not (written or any(record.restrictions for record in self._records.values())):
            return []
        effects, page_chain = self._effects_in_order(page)
        order = list(effects)
        sequences = [order[: order.index(self._cell)]]
        if self._live_page is None:
            ran = list(self._memory.order)
            if cell_id(self._cell) is None:  # with no ids, the cells of earlier kernels cannot be placed
                sequences = []
            sequences.append(ran[: ran.index(self._cell)])
            if self._is_new and head_cell is not None and head_cell in ran and head_cell != self._cell:
                sequences.append(ran[: ran.index(head_cell) + 1])
        chains = {chain, named_chain or page_chain or chain}
        found = self._kept(effects, named_chain)
        for sequence in sequences:
            for (own_chain, restriction), cell in set_by(sequence, effects).items():
                if own_chain in chains:
                    despite = _lifting(order, effects, (own_chain, restriction))
                    found.append(Inherited(restriction, named_chain, own_chain, cell, despite))
        settled = {restriction for own_chain, restriction in self._effects_so_far if own_chain == chain}
        latest = {
            (item.restriction, item.from_cell): item for item in found if item.restriction not in settled
        }
        return list(latest.values())

    def _effects_in_order(self, page: Page | None) -> tuple[dict[CellKey, Effects], str | None]:
        """The effects of each cell that still exists, and the chain that the page has in use at this cell."""
        known = {cell: record.effects for cell, record in self._records.items() if not record.deleted}
        if page is None:
            return known, None
        on_page: dict[CellKey, Effects] = {}
        chain, chain_here = MAIN, None
        for cell in page.cells:
            if cell.id == self._cell:
                chain_here = chain
            on_page[cell.id], chain = effects_of(statements_in(cell.source), chain)
            record = self._records.get(cell.id, CellRecord())
            if record.said == _said(cell.source) or (page.saved and record.ran > page.saved):
                on_page[cell.id] = record.effects
            else:
                on_page[cell.id] |= only_settings(record.effects)
            if page.saved and record.deleted:
                on_page[cell.id] = {}
        if page.saved is None and chain_here:
            self._follow_order(on_page)
            return on_page, chain_here
        # The file does not hold the cells that ran after it was saved. Others that it lacks are gone, unless its
        # ids are not the front end's, as in VS Code.
        unsaved = {
            cell: effects
            for cell, effects in known.items()
            if cell not in on_page and (cell == self._cell or self._records[cell].ran > (page.saved or 0))
        }
        if chain_here:
            return unsaved | on_page, chain_here
        if on_page.keys() & known.keys():
            return on_page | unsaved, None
        if any(restrictions_in(cell.source) for cell in page.cells):
            return known, None
        return unsaved, None

    def _follow_order(self, on_page: dict[CellKey, Effects]) -> None:
        """Remember the page's order, for a later kernel that has no extension."""
        for cell in on_page:
            if cell in self._records:
                self._records[cell] = self._records.pop(cell)
        for cell, record in self._records.items():
            record.deleted = cell not in on_page

    def _kept(self, effects: dict[CellKey, Effects], named_chain: str | None) -> list[Inherited]:
        """It lasts while its cell says so, unless a cell that lifts it has been put between the two."""
        order = list(effects)
        place = {cell: number for number, cell in enumerate(order)}
        lifting: dict[tuple[str, Restriction], list[CellKey]] = {}
        kept = []
        for cell, record in self._records.items():
            if cell not in place:
                continue
            for item in record.inherited:
                key = item.chain, item.restriction
                if key not in lifting:
                    lifting[key] = _lifting(order, effects, key)
                new = [other for other in lifting[key] if other not in item.despite]
                item.despite += [other for other in new if place[other] > place[cell]]
                if cell != self._cell or item.named_chain != named_chain:
                    continue
                still_set = effects.get(item.from_cell, {}).get(key)
                if still_set and not any(place[item.from_cell] < place[other] < place[cell] for other in new):
                    kept.append(item)
        return kept


def set_by(cells: Iterable[CellKey], effects: dict[CellKey, Effects]) -> SetBy:
    """What is in force after these cells."""
    state: SetBy = {}
    for cell in cells:
        for key, is_set in effects.get(cell, {}).items():
            if is_set:
                state[key] = cell
            else:
                state.pop(key, None)
    return state


def _lifting(
    order: list[CellKey], effects: dict[CellKey, Effects], key: tuple[str, Restriction]
) -> list[CellKey]:
    return [cell for cell in order if effects[cell].get(key) is False]


def _said(source: str) -> str:
    statements = statements_in(source)
    return digest(
        [[s.chain, sorted(s.sets), sorted(s.lifts), s.binds_chain, s.selects_chain] for s in statements]
    )[:8]
