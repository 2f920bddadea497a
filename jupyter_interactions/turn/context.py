"""What the turn loop is given: what to ask, the kernel's shared services, and a way to reach the user."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Container
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from ..api.endpoint import Endpoint
from ..api.throttle import Throttle
from ..journal.calls import Change, StoredCall
from ..journal.exchange import Exchange
from ..journal.pending import JobHandle
from ..questions import Question
from ..settings import Interactions
from ..steps import Json, digest
from .budget import Budget, CostsSeen
from .costs import Ledger
from .estimates import Estimator
from .state import TurnState
from .uploads import Uploads

if TYPE_CHECKING:
    from ..api.client import Client
    from ..journal.replay import Replay

DENIED = "The user denied this call. Do not try it in another way."
NOBODY_TO_APPROVE = "Denied: nobody is there to approve this call. Go on without it, and say so."
NOBODY_TO_ANSWER = "Nobody is there to answer. Choose what is most reasonable, and say so."
UNATTENDED = (NOBODY_TO_APPROVE, NOBODY_TO_ANSWER)
"""A call with one of these results did nothing, so a replay takes it up again."""

OnReplay = Literal["run again", "look-up", "read", "act", "own rule"]
"""What a replay does with a tool's call. A look-up and an act do not run. A read is compared with the earlier one.
A tool with its own rule runs, looks at `Call.earlier`, and may raise `KeepEarlierResult`."""


class Host(Protocol):
    """The kernel's thread, as the engine sees it."""

    async def call(self, function: Callable[[], Any]) -> Any:
        """Run the user's code there. An awaitable result is awaited."""

    async def ask(self, question: Question) -> str | None:
        """The user's reply, or None if nobody is there."""


class Ordinals:
    """Numbers identical requests, so that a sampling loop gets distinct answers."""

    def __init__(self, start: int = 0) -> None:
        self._start = start
        self._counts: Counter[str] = Counter()

    def next_key(self, request_hash: str) -> str:
        self._counts[request_hash] += 1
        return self._last_key(request_hash)

    def give_back(self, key: str) -> None:
        """After a failure, so that a retry in this cell is the one that replays."""
        request_hash = key.rpartition(".")[0]
        if key == self._last_key(request_hash):
            self._counts[request_hash] -= 1

    def _last_key(self, request_hash: str) -> str:
        return f"{request_hash}.{self._start + self._counts[request_hash]}"


@dataclass
class CellRun:
    """One run of a cell, as its requests see it."""

    id: str
    source: str = ""
    above: Container[str] = ()
    """The cells that come before it, as far as the kernel knows."""
    costs: dict[tuple[str, bool], CostsSeen] = field(default_factory=dict)
    """By a request's settings, and whether its input is hard to estimate."""


@dataclass
class TurnContext:
    settings: Interactions
    ledger: Ledger
    budget: Budget
    estimator: Estimator
    replay: "Replay"
    uploads: Uploads
    connect: Callable[[Endpoint, Host], Awaitable["Client"]]
    host: Host
    cell: CellRun
    ordinals: Ordinals
    approved: bool = False
    """`--yes`."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Questions from parallel calls queue here."""
    throttle: Throttle | None = None
    handle: JobHandle | None = None
    """Set in a job, whose requests run on the service."""

    async def client(self, endpoint: Endpoint) -> "Client":
        return await self.connect(endpoint, self.host)


@dataclass
class EarlierCall:
    """How a replayed call ended when it last ran."""

    time: float
    digest: str
    result: Json | None
    """None if it comes from a recording, which holds only the digest."""
    saw: set[str]
    """The fingerprints of the files and variables that it read."""
    names: Collection[str] = ()
    """Their names, which a recording does not hold."""

    def gave(self, result: Json) -> bool:
        return digest(result)[:12] == self.digest


@dataclass
class Call:
    """One call of a tool."""

    id: str
    arguments: Json
    context: TurnContext
    spec: "RequestSpec"
    state: TurnState
    replayed: bool
    """Whether the model's call came from the journal or a recording."""
    step: Json = field(default_factory=dict)
    exchange: Exchange | None = None
    """The answer that holds the call; None where the user addressed an agent."""
    position: int = 0
    earlier: EarlierCall | None = None
    act: str | None = None
    """Set if the call has begun to act outside the kernel, now or on an earlier run."""
    saw: dict[str, str] = field(default_factory=dict)
    """The tool notes here the fingerprint of each file or variable that it reads."""

    @property
    def turn(self) -> str:
        """The key of the turn's first request, which stays the same if the rest is asked again."""
        return next((member.exchanges[0].key for member in self.state.root.family() if member.exchanges), "")

    @property
    def was_denied(self) -> bool:
        return self.earlier is not None and self.earlier.gave(self.result(DENIED, True))

    def result(self, content: str | list[Json], is_error: bool = False) -> Json:
        name, id = str(self.step.get("name")), self.step.get("id")
        return {
            "type": "function_result",
            "call_id": id,
            "name": name,
            "is_error": is_error,
            "result": content,
        }

    def repeats_an_act(self, tool: str) -> bool:
        """Whether an earlier run of this turn began the same act, which this run has not replayed."""
        if self.spec.fresh or self.exchange is None:
            return False
        this_run = {exchange.id for member in self.state.root.family() for exchange in member.exchanges}
        return bool(self.act or self.context.replay.calls.exchanges_that_did(self._act(tool)) - this_run)

    def begin_act(self, tool: str) -> None:
        """Journal the act before it is done, so that a crash cannot hide it."""
        if self.exchange:
            self.act = self._act(tool)
            self.context.replay.calls.put(self.exchange.id, self.position, StoredCall(time.time(), self.act))

    def note_change(self, name: str, fingerprint: str, *, outlives_kernel: bool = True) -> None:
        if self.exchange:
            replay, cell = self.context.replay, self.context.cell.id
            change = Change(
                name, fingerprint, self.exchange.id, self.turn, replay.owner.notebook, cell, time.time()
            )
            replay.calls.add_change(change, outlives_kernel=outlives_kernel)

    def note_not_repeated(self) -> None:
        assert self.earlier
        if self.was_denied:
            self.state.note(
                f"{self.step.get('name')} was denied, and stays undone. --fresh asks the turn again."
            )
        else:
            self.state.not_repeated[self.id] = self.earlier.time

    def _act(self, tool: str) -> str:
        return digest(self.turn, tool, self.arguments)


class KeepEarlierResult(Exception):
    """A replayed call did not run, so the result that it gave before stands."""


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    run: Callable[[Call], Awaitable[str | list[Json]]]
    sequential: bool = False
    """Whether a call waits for the calls before it in its round, and those after it wait for it."""
    replay: OnReplay = "run again"

    def declaration(self) -> Json:
        return {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }


@dataclass(frozen=True)
class RequestSpec:
    """All of a turn's request but its input and parent. It is sent again in every round."""

    endpoint: Endpoint
    settings: Json
    tools: dict[str, Tool] = field(default_factory=dict)
    parse: Callable[[str], Any] | None = None
    """Text to value. Raises `ValueError` with a message for the model."""
    max_rounds: int = 20
    private: bool = False
    fresh: bool = False
    who: str = "The model"
    first_tool: str = ""
    files: dict[str, bytes | Path] = field(default_factory=dict)
    """For a managed agent's sandbox, by path."""
    likely_cost: float = 0.0
    """Dollars that a managed agent's run holds of the budget until its own cost is known."""
    attached: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each attached file or variable, by the first line of its block: its name and its fingerprint."""

    @property
    def model(self) -> str:
        return str(self.settings.get("model") or self.settings["agent"])

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.endpoint.identity, self.settings, self.private)

    def bare(self) -> "RequestSpec":
        """For a helper's own conversation: the same model, billing and privacy, and nothing else."""
        config = {
            k: v
            for k, v in self.settings.get("generation_config", {}).items()
            if k in ("seed", "thinking_summaries")
        }
        settings: Json = {
            name: self.settings[name] for name in ("model", "service_tier") if name in self.settings
        }
        settings |= {"generation_config": config} if config else {}
        return RequestSpec(self.endpoint, settings, private=self.private, fresh=self.fresh, who=self.who)

    def opening(self) -> "RequestSpec":
        """For a turn's first request, which must call `first_tool`."""
        if not self.first_tool:
            return self
        choice = {"tool_choice": {"allowed_tools": {"mode": "any", "tools": [self.first_tool]}}}
        config = self.settings.get("generation_config", {}) | choice
        return replace(self, settings=self.settings | {"generation_config": config})

    def request_hash(self, previous: Exchange | None, input: list[Json]) -> str:
        return digest(self.fingerprint, previous and previous.id, input)

    def draft(self, previous: Exchange | None, input: list[Json], key: str) -> Exchange:
        return Exchange(previous, input, self.endpoint.identity, self.settings, key)
