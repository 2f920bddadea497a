"""A tool, and one call of it."""

import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from ..journal.calls import Change, StoredCall
from ..journal.exchange import Exchange
from ..journal.lines import short_digest
from ..steps import Json, StepDict, digest
from .context import TurnContext
from .spec import RequestSpec
from .state import TurnState

DENIED = "The user denied this call. Do not try it in another way."
NOBODY_TO_APPROVE = "Denied: nobody is there to approve this call. Go on without it, and say so."
NOBODY_TO_ANSWER = "Nobody is there to answer. Choose what is most reasonable, and say so."
UNATTENDED = (NOBODY_TO_APPROVE, NOBODY_TO_ANSWER)
"""A call with one of these results did nothing, so a replay takes it up again."""

CELL_TOOLS = frozenset({"add_cell", "edit_cell"})
MCP_PREFIX = "mcp_"
"""How the name of each MCP server's tool starts."""

OnReplay = Literal["run again", "look-up", "read", "act", "own rule"]
"""What a replay does with a tool's call. A look-up and an act do not run. A read is compared with the earlier one.
A tool with its own rule runs, looks at `Call.earlier`, and may raise `KeepEarlierResult`."""


@dataclass
class EarlierCall:
    """How a replayed call ended when it last ran."""

    time: float
    digest: str
    result: StepDict | None
    """None if it comes from a recording, which holds only the digest."""
    saw: set[str]
    """The fingerprints of the files and variables that it read."""
    names: Collection[str] = ()
    """Their names, which a recording does not hold."""

    def gave(self, result: StepDict) -> bool:
        return short_digest(result) == self.digest


@dataclass
class Call:
    """One call of a tool."""

    id: str
    arguments: Json
    context: TurnContext
    spec: RequestSpec
    state: TurnState
    replayed: bool
    """Whether the model's call came from a stored answer."""
    step: StepDict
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
        assert self.first_exchange.key
        return self.first_exchange.key

    @property
    def first_exchange(self) -> Exchange:
        return next(member.exchanges[0] for member in self.state.root.family() if member.exchanges)

    @property
    def is_from_notebook(self) -> bool:
        """Whether its turn rests on a saved output, in which anyone may have hidden a call or an instruction."""
        return self.state.root.has_notebooks_answer

    @property
    def was_denied(self) -> bool:
        if self.earlier and self.earlier.result:  # the user may have added a reason
            return str(self.earlier.result["result"]).startswith(DENIED)
        return self.earlier is not None and self.earlier.gave(self.result(DENIED, True))

    def note_left_cells(self) -> None:
        """From now on a replay of this turn runs none of its calls: its cells run by themselves."""
        if not self.turn_left_cells():
            self.note_change(*self._cells_mark())
        self.state.root.left_cells = True

    def turn_left_cells(self) -> bool:
        replay, (name, fingerprint) = self.context.replay, self._cells_mark()
        return bool(replay.calls.changes_to(name) or replay.left_at(fingerprint))

    def result(self, content: str | list[Json], is_error: bool = False) -> StepDict:
        name = str(self.step.get("name"))
        return {
            "type": "function_result",
            "call_id": self.id,
            "name": name,
            "is_error": is_error,
            "result": content,
        }

    def repeats_an_act(self, tool: str) -> bool:
        """Whether an earlier run of this turn began the same act, which this run has not replayed."""
        if self.spec.fresh or self.exchange is None:
            return False
        this_run = {exchange.id for exchange in self.state.root.all_exchanges()}
        return bool(self.act or self.context.replay.calls.exchanges_that_did(self._act(tool)) - this_run)

    def begin_act(self, tool: str) -> None:
        """Journal the act before it is done, so that a crash cannot hide it."""
        if self.exchange:
            self.act = self._act(tool)
            self.context.replay.calls.put(self.exchange.id, self.position, StoredCall(time.time(), self.act))

    def note_change(self, name: str, fingerprint: str, *, outlives_kernel: bool = True) -> None:
        if self.exchange:
            replay, cell = self.context.replay, self.context.cell.key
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

    def _cells_mark(self) -> tuple[str, str]:
        name = f"cells of {self.first_exchange.id}"
        return name, digest(name)

    def _act(self, tool: str) -> str:
        return digest(self.turn, tool, self.arguments)


class KeepEarlierResult(Exception):
    """A replayed call did not run, so the result that it gave before stands."""


@dataclass(frozen=True)
class Tool:
    """A function that the model may call."""

    name: str
    description: str
    parameters: Json
    run: Callable[[Call], Awaitable[str | list[Json]]]
    sequential: bool = False
    """Whether a call waits for the calls before it in its round, and those after it wait for it."""
    on_replay: OnReplay = "run again"
    is_own: bool = False
    """Whether we wrote its declaration, so that keys hold only its name."""

    def declaration(self) -> Json:
        return {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }
