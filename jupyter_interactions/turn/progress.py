"""What a run over rows has done so far, for the views."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..steps import Json
from .costs import Spend

if TYPE_CHECKING:
    from ..scoring.scores import Scores


@dataclass
class Tally:
    """How one variant's rows were asked and answered, for its report."""

    variant: dict[str, Any]
    prompt: str
    """With its columns unfilled."""
    shared: list[Json]
    """The blocks that every request starts with."""
    settings: Json
    pack: int
    failed: int = 0
    skipped: int = 0
    asked: int = 0
    """The distinct rows that `spend` paid for."""
    rows_by_model: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By the model's version and its source."""
    spend: Spend = field(default_factory=Spend)
    """What they first cost, also where they replayed."""
    first: float | None = None
    last: float | None = None

    def note_answer(self, model: str, source: str, created: float, rows: int) -> None:
        self.asked += 1
        self.rows_by_model[model, source] += rows
        self.first, self.last = min(self.first or created, created), max(self.last or created, created)

    @property
    def cost_of_1000(self) -> float | None:
        if self.spend.cost is None or not self.asked:
            return None
        return self.spend.cost / self.asked * 1000


@dataclass
class Scored:
    """The scores for one `--gold`."""

    scores: "Scores"
    examples: list[list[list[Any]]]
    """For each run, its first disagreements: the row, the label and the answer."""


@dataclass
class Progress:
    """How far a run over rows has come. In a comparison, each row counts once for each variant."""

    total: int
    done: int = 0
    failed: int = 0
    skipped: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    latest: deque[tuple[str, str, bool]] = field(default_factory=lambda: deque(maxlen=4))
    """A row, its result, and whether that is an error."""
    tallies: list[Tally] = field(default_factory=list)
    is_fresh: bool = False
    """Whether the cell says `--fresh`, so that running it again would ask every row."""
    how_to_select_failed: str = ""
    preview: list[list[Any]] = field(default_factory=list)
    """A header and some rows, once the run has ended."""
    scored: list[Scored] = field(default_factory=list)
    _started: float | None = None
    _done_at_start: int = 0

    def start(self) -> None:
        self._started, self._done_at_start = time.monotonic(), self.done

    @property
    def rate(self) -> float:
        """Rows a second, without those that were replayed."""
        if self._started is None:
            return 0
        return (self.done - self._done_at_start) / max(time.monotonic() - self._started, 0.001)
