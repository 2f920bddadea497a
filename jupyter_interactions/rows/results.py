"""What each row of one variant has got so far."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..errors import InputError
from ..journal.exchange import Exchange
from ..steps import clip, readable
from ..turn.progress import Progress, Tally
from ..turn.state import TurnState
from .fields import Fields
from .requests import RowRequests
from .template import BlankRow

Cells = tuple[Any, ...]


@dataclass
class RowResults:
    """A row waits until it is settled with cells or an error. The progress and the tally count it then."""

    requests: RowRequests
    fields: Fields
    state: TurnState
    progress: Progress
    tally: Tally
    hashes: list[str] = field(default_factory=list)
    """For each row."""
    waiting: dict[str, int] = field(default_factory=dict)
    """The first row of each request that has no result yet."""
    copies: Counter[str] = field(default_factory=Counter)
    """How many rows have each hash."""
    _by_hash: dict[str, Cells | str] = field(default_factory=dict)
    """Cells, or an error."""

    def add_row(self, hash: str) -> None:
        self.copies[hash] += 1
        self.waiting.setdefault(hash, len(self.hashes))
        self.hashes.append(hash)

    def column(self, name: str) -> list[Any]:
        """One field of every row's answer, once the run has ended."""
        place = list(self.fields.kinds).index(name)
        results = map(self._by_hash.__getitem__, self.hashes)
        return [None if isinstance(result, str) else result[place] for result in results]

    def errors(self) -> list[str | None]:
        results = map(self._by_hash.__getitem__, self.hashes)
        return [result if isinstance(result, str) else None for result in results]

    def groups(self) -> list[list[str]]:
        """The waiting rows, as they go into requests."""
        hashes = list(self.waiting)
        return [hashes[start : start + self.tally.pack] for start in range(0, len(hashes), self.tally.pack)]

    def cells_in(self, text: str) -> Cells | None:
        """None if the text is no answer."""
        if not text.strip():
            return None
        try:
            if self.requests.spec.parser:
                return self.fields.cells(self.requests.spec.parser.parse(text))
            return self.fields.cells(text)
        except ValueError:
            return None

    def settle(self, hash: str, result: Cells | str) -> None:
        progress, copies = self.progress, self.copies[hash]
        self._by_hash[hash] = result
        del self.waiting[hash]
        progress.done += copies
        if isinstance(result, str):
            progress.failed += copies
            self.tally.failed += copies
            progress.errors[clip(result, 160)] += copies

    def settle_unsendable(self, hash: str, error: InputError) -> None:
        if not isinstance(error, BlankRow):
            self.settle_and_show(hash, str(error).splitlines()[0])
            return
        self.settle(hash, tuple(None for _ in self.fields.kinds))
        self.progress.skipped += 1
        self.tally.skipped += 1

    def settle_answered(self, hash: str, cells: Cells, answer: Exchange) -> None:
        self.tally.note_answer(answer.model, answer.source, answer.created, self.copies[hash])
        self.settle_and_show(hash, cells)

    def settle_and_show(self, hash: str, result: Cells | str) -> None:
        label = self.requests.template.label(self.waiting[hash])
        self.settle(hash, result)
        if isinstance(result, str):
            self.progress.latest.append((label, clip(result, 100), True))
        else:
            self.progress.latest.append((label, clip(readable(list(result)), 100), False))
        self.state.changed()
