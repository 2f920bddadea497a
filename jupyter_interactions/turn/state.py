"""What a turn has done so far. The engine writes it and signals each change; views read it."""

import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..journal.exchange import Exchange
from ..steps import Json, answer_text, estimate_tokens
from .costs import Spend

APPROVAL = "Waiting for approval"


@dataclass
class Progress:
    """Of a run over rows."""

    total: int
    done: int = 0
    failed: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    latest: deque[tuple[str, str, bool]] = field(default_factory=lambda: deque(maxlen=4))
    """A row, its result, and whether that is an error."""
    preview: list[list[Any]] = field(default_factory=list)
    """A header and the first rows, once the run has ended."""
    _origin: tuple[float, int] | None = None

    def start(self) -> None:
        self._origin = time.monotonic(), self.done

    @property
    def rate(self) -> float:
        """Rows a second, without those that were replayed."""
        return (
            (self.done - self._origin[1]) / max(time.monotonic() - self._origin[0], 0.001)
            if self._origin
            else 0
        )


@dataclass(eq=False)
class TurnState:
    model: str = ""
    source: str = ""
    format: str = "markdown"
    private: bool = False
    label: str = ""
    """The end of the footer: the chain's name, or the job's id."""
    status: str = "running"
    """Ends as completed, incomplete, failed, interrupted, cancelled or detached."""
    rounds: list[list[Json]] = field(default_factory=list)
    """Lists of steps: the model's and the tools', in turns."""
    answer: list[Json] = field(default_factory=list)
    """The round that holds the answer; text in the others was said on the way."""
    exchanges: list[Exchange] = field(default_factory=list)
    children: dict[str, "TurnState"] = field(default_factory=dict)
    """Subagents' transcripts, by the id of the call that started each."""
    attachments: list[tuple[str, str]] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)
    """What a job's tools printed."""
    notices: list[str] = field(default_factory=list)
    paid: Spend = field(default_factory=Spend)
    replayed: Spend = field(default_factory=Spend)
    replayed_from: float = 0.0
    not_repeated: dict[str, float] = field(default_factory=dict)
    """The replayed calls that acted outside the kernel, by id, each with the time at which it did."""
    replayed_code: list[tuple[str, bool]] = field(default_factory=list)
    """The code of replayed `run_python` calls, each with whether it ran now."""
    waiting: tuple[str, float] | None = None
    """Why nothing is happening, and the monotonic time at which that ends, or 0."""
    progress: Progress | None = None
    value: Any = None
    error: str = ""
    live: bool = False
    """Whether anything slow has begun. A replay never sets it, and so needs no widget."""
    version: int = 0
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    parent: "TurnState | None" = None
    listener: Callable[[], None] = lambda: None

    def changed(self) -> None:
        self.version += 1
        self.listener()
        if self.parent:
            self.parent.live |= self.live
            self.parent.changed()

    def child(self, call_id: str, model: str) -> "TurnState":
        self.children[call_id] = TurnState(model, parent=self)
        return self.children[call_id]

    def begin(self) -> None:
        self.live = True
        self.changed()

    def count_replay(self, exchange: Exchange) -> None:
        self.model, self.source = exchange.model, exchange.source
        self.replayed_from = max(self.replayed_from, exchange.created)
        self.replayed.add(exchange.usage, exchange.cost)

    def note(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self.changed()

    def wait(self, reason: str, seconds: float = 0) -> None:
        self.waiting = (reason, seconds and time.monotonic() + seconds) if reason else None
        self.changed()

    def end(self, status: str, error: str = "") -> None:
        if self.ended is None:
            self.status, self.error, self.waiting, self.ended = status, error, None, time.monotonic()
            self.changed()

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.started

    @property
    def steps(self) -> list[Json]:
        return [step for steps in self.rounds for step in steps]

    @property
    def text(self) -> str:
        return answer_text(self.answer)

    @property
    def kept_out(self) -> int:
        """The tokens of a subagent's context that its report does not carry back."""
        return max(0, self.exchanges[-1].usage.total - estimate_tokens(self.text)) if self.exchanges else 0

    @property
    def root(self) -> "TurnState":
        return self.parent.root if self.parent else self

    def family(self) -> list["TurnState"]:
        return [self, *(member for child in list(self.children.values()) for member in child.family())]

    def totals(self) -> tuple[Spend, Spend]:
        """What was paid and what was replayed, with subagents."""
        paid, replayed = Spend(), Spend()
        for member in self.family():
            paid.merge(member.paid)
            replayed.merge(member.replayed)
        return paid, replayed
