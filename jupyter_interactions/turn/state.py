"""What a turn has done so far. The background loop writes it and signals each change; views read it."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..journal.carried import Carried
from ..journal.exchange import Exchange, Origin
from ..options import AnswerFormat
from ..steps import Json, StepDict, Usage, answer_text, estimate_tokens
from .costs import Spend
from .progress import Progress

APPROVAL = "Waiting for approval"
OUT_OF_DATE = "Out of date: this came from the web over 12 hours ago. --fresh asks again."

UNCHECKED = "Unchecked: the notebook cannot be read here, so its cells may have changed since this answer."

Status = Literal[
    "running", "completed", "incomplete", "failed", "interrupted", "cancelled", "detached", "dry run"
]


@dataclass(eq=False)
class TurnState:
    """One turn as it runs, with its subagents' states as children.

    The plan fills in the first group of fields. Once the turn runs, only the background loop changes any of them.
    """

    model: str = ""
    source: str = ""
    """Who answered: empty for Google."""
    format: AnswerFormat = "markdown"
    private: bool = False
    label: str = ""
    """The end of the footer: the chain's name, or the job's id."""
    attachments: list[tuple[str, str]] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    """The names of those attachments that are variables."""
    asked_as: str | None = None
    """For a turn that may leave cells: hashes the text of its own cell and its prompt."""
    progress: Progress | None = None
    variants: list["TurnState"] = field(default_factory=list)
    """The answers of a comparison, which are also its children."""
    heading: str = ""
    """What sets one of those apart."""
    carried: Carried | None = None
    """What its output takes into the notebook's file. None for a quiet or private turn."""
    parent: "TurnState | None" = None
    listener: Callable[[], None] = lambda: None

    # What the model and the tools did
    rounds: list[list[StepDict]] = field(default_factory=list)
    """Lists of steps: the model's and the tools', in turns."""
    answer: list[StepDict] = field(default_factory=list)
    """The round that holds the answer; text in the others was said on the way."""
    exchanges: list[Exchange] = field(default_factory=list)
    children: dict[str, "TurnState"] = field(default_factory=dict)
    """Subagents' states, by the id of the call that started each."""
    not_repeated: dict[str, float] = field(default_factory=dict)
    """The replayed calls that acted outside the kernel, by id, each with the time at which it did."""
    allowed: dict[str, str] = field(default_factory=dict)
    """Who allowed or denied each call, by its id."""
    shown_code: list[tuple[str, str]] = field(default_factory=list)
    """Code that the reader should see without opening a step, each piece with its heading."""
    charts: list[Json] = field(default_factory=list)
    """What `run_python` drew, as the data of outputs."""
    left_cells: bool = False
    """Whether it added or changed cells, now or when it first ran."""
    unplaced: list[str] = field(default_factory=list)
    """The sources that could not be put in the notebook, and are offered as a new cell."""
    stale: list[str] = field(default_factory=list)
    """What has changed since a turn left its cells."""
    printed: list[str] = field(default_factory=list)
    """What a job's tools printed."""
    notices: list[str] = field(default_factory=list)
    _passing_notices: list[str] = field(default_factory=list)

    # What it cost
    paid: Spend = field(default_factory=Spend)
    replayed: Spend = field(default_factory=Spend)
    replayed_from: float = 0.0
    """When the newest of the replayed answers was given."""
    has_notebooks_answer: bool = False
    """Whether one of them, or of its subagents', came from the notebook's saved outputs."""

    # How it stands
    status: Status = "running"
    waiting: tuple[str, float] | None = None
    """Why nothing is happening, and the monotonic time at which that ends, or 0."""
    live: bool = False
    """Whether anything slow has begun. A replay never sets it, and so needs no widget."""
    is_connecting: bool = False
    """Whether the SDK is being loaded for it. Its view then loads nothing, so that the request goes first."""
    version: int = 0
    started: float = field(default_factory=time.monotonic)
    ended: float | None = None
    value: Any = None
    error: str = ""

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

    def count_replay(self, answer: Json, origin: Origin) -> None:
        """Count a stored answer, as the journal holds it."""
        self.root.has_notebooks_answer |= origin == "notebook"
        self.model, self.source = answer["model"], answer["source"]
        self.replayed_from = max(self.replayed_from, answer["created"])
        self.replayed.add(Usage(**answer["usage"]), answer["cost"])
        self.replayed.seconds += answer["seconds"]
        if answer.get("expires") and answer["expires"] < time.time():
            self.root.note(OUT_OF_DATE)

    def note(self, text: str) -> None:
        if text not in self.notices:
            self.notices.append(text)
            self.changed()

    def note_while_running(self, text: str) -> None:
        """A notice that is no longer true once the turn has ended."""
        if self.ended is None:
            self._passing_notices.append(text)
            self.note(text)

    def wait(self, reason: str, seconds: float = 0) -> None:
        """Say what it waits for, and for how long if that is known. An empty reason ends the wait."""
        if not reason:
            self.waiting = None
        elif seconds:
            self.waiting = reason, time.monotonic() + seconds
        else:
            self.waiting = reason, 0
        self.changed()

    def end(self, status: Status, error: str = "") -> None:
        """`run_to_end` calls this. So does whoever stops a turn from outside, just before, and that status stands."""
        if self.ended is None:
            self.notices = [text for text in self.notices if text not in self._passing_notices]
            self.status, self.error, self.waiting, self.ended = status, error, None, time.monotonic()
            self.changed()

    @property
    def seconds(self) -> float:
        return (self.ended or time.monotonic()) - self.started

    @property
    def steps(self) -> list[StepDict]:
        return [step for steps in self.rounds for step in steps]

    @property
    def text(self) -> str:
        return answer_text(self.answer)

    @property
    def kept_out(self) -> int:
        """The tokens of a subagent's context that its report does not carry back."""
        if not self.exchanges:
            return 0
        return max(0, self.exchanges[-1].usage.total - estimate_tokens(self.text))

    @property
    def root(self) -> "TurnState":
        if self.parent is None:
            return self
        return self.parent.root

    def family(self) -> list["TurnState"]:
        """This state, and all below it."""
        members = [self]
        for child in list(self.children.values()):
            members += child.family()
        return members

    def all_exchanges(self) -> list[Exchange]:
        return [exchange for member in self.family() for exchange in member.exchanges]

    def answered_by(self) -> list[tuple[str, str]]:
        """Each model that has answered, with its source."""
        found = [
            (item.model, item.source) for member in self.family() for item in member.exchanges if item.model
        ]
        if self.progress:
            found += [who for tally in self.progress.tallies for who in list(tally.rows_by_model)]
        return list(dict.fromkeys(found)) or [(self.model, self.source)]

    def totals(self) -> tuple[Spend, Spend]:
        """What was paid and what was replayed, with subagents."""
        paid, replayed = Spend(), Spend()
        for member in self.family():
            paid.merge(member.paid)
            replayed.merge(member.replayed)
        return paid, replayed
