"""What a turn is given: the kernel's shared services, a way to send, and a way to reach the user."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..api.agents import AgentsApi
from ..api.endpoint import Endpoint
from ..api.throttle import Throttle
from ..errors import OfflineError
from ..journal.exchange import Exchange
from ..journal.replay import Replay
from ..kernel_queue import Caller
from ..settings import Interactions
from .budget import Budget, CostsSeen
from .connections import Connections
from .costs import Ledger
from .estimates import Estimator
from .samples import Samples
from .spec import Parser, RequestSpec
from .state import TurnState
from .uploads import SharedFiles, Uploads

if TYPE_CHECKING:
    from ..api.client import Client

T = TypeVar("T")


@dataclass
class CellRun:
    """One run of a cell, as its requests see it."""

    key: str
    """The cell's id; for a cell with none, a name that no other kernel uses."""
    source: str = ""
    is_below: Callable[[str], bool] = lambda _: False
    """Whether the cell with that key comes before this one, as far as the kernel knows."""
    costs: dict[tuple[str, bool], CostsSeen] = field(default_factory=dict)
    """By a request's settings, and whether its input is hard to estimate."""
    tables: Counter[str] = field(default_factory=Counter)
    """How often each run over rows has been started."""
    jobs: set[str] = field(default_factory=set)
    """The ids of the jobs that this run has started or taken up."""


class Sender(Protocol):
    """Gets the answer to one request: from a stream, a background job or a remote agent."""

    def is_unfinished(self, key: str) -> bool:
        """Whether a request with this key was sent earlier and is still running. Its answer then wins."""

    async def send(
        self, context: "TurnContext", spec: RequestSpec, draft: Exchange, state: TurnState
    ) -> None:
        """Fill the draft with its answer, and account for what it cost."""


@dataclass(frozen=True)
class TurnContext:
    """All that a turn uses besides its own request. Rows, jobs and subagents get this, and not the session."""

    settings: Interactions
    ledger: Ledger
    budget: Budget
    replay: Replay
    uploads: Uploads
    estimator: Estimator
    connections: Connections
    sender: Sender
    caller: Caller
    cell: CellRun
    samples: Samples
    approved: bool = False
    """`--yes`."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Questions from parallel calls queue here."""
    throttle: Throttle | None = None
    shared_files: SharedFiles = field(default_factory=dict)
    is_delegated: bool = False
    """Whether a model asked for this work, and not the user. Cells may then share its answers."""

    def next_key(self, request_hash: str) -> str:
        return self.samples.next_key(request_hash, may_share=self.is_delegated)

    async def client(self, endpoint: Endpoint) -> "Client":
        return await self.connections.connect(endpoint, self.caller)

    async def agents_api(self, endpoint: Endpoint) -> AgentsApi:
        if self.settings.offline:
            raise OfflineError(
                "Offline, and this needs the service.\nRun: %config Interactions.offline = False"
            )
        return AgentsApi(await self.client(endpoint), self.settings.retries)

    async def call(self, function: Callable[[], T], *, runs_user_code: bool) -> T:
        """On the kernel's thread if it must be, and else here, so that a job need not wait for a busy kernel."""
        if not runs_user_code:
            return function()
        result: T = await self.caller.call(function)
        return result

    async def parse(self, parser: Parser, text: str) -> Any:
        return await self.call(partial(parser.parse, text), runs_user_code=parser.runs_user_code)
