"""Holds spending to the budget: each request reserves its cost before it is sent."""

import asyncio
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Literal

from ..errors import BudgetError
from .costs import Ledger

OVERRUN = 1.1
"""A run stops early if its next request would, at the usual cost, pass the budget by more than this."""
TRUSTED_FOR_EACH_ANSWER = 8
"""Each answered request lets this many more of its kind reserve the cost seen, and not the worst case."""
WAITING = "Waiting for running requests, to stay within the budget"

RequestKind = Literal["prompt", "job", "managed agent"]


@dataclass
class CostsSeen:
    """What the requests of one cell's run with the same settings have cost, beyond their estimated input."""

    answered: int = 0
    total: float = 0.0
    highest: float = 0.0
    trusted: int = 0
    """The running requests that have reserved only this much."""

    def add(self, dollars: float) -> None:
        self.answered += 1
        self.total += dollars
        self.highest = max(self.highest, dollars)

    @property
    def usual(self) -> float:
        return self.total / max(1, self.answered)


@dataclass(eq=False)
class Reservation:
    """Dollars that one request holds of the budget."""

    kind: RequestKind
    least: float
    """Its estimated input; for a managed agent, its usual cost."""
    worst: float
    seen: CostsSeen
    longest_output: Callable[[], float] = lambda: 0.0
    """The cost of the longest output that its model has given in this kernel."""
    trusted: bool = False
    decision: "asyncio.Future[None] | None" = field(default=None, repr=False)


def _total(requests: list[Reservation]) -> float:
    """What they hold. Those that share their `seen` have one model and limit, and so one longest output."""
    total, beyond_input = 0.0, dict[int, float]()
    for request in requests:
        seen = request.seen
        if not request.trusted:
            total += max(request.worst, request.least + seen.highest)
            continue
        if id(seen) not in beyond_input:
            beyond_input[id(seen)] = max(seen.highest, request.longest_output())
        total += request.least + beyond_input[id(seen)]
    return total


class Budget:
    """Lets a request go when its reservation fits. One that has been sent is never stopped from here."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._running: set[Reservation] = set()
        self._waiting: dict[RequestKind, deque[Reservation]] = defaultdict(deque)

    @asynccontextmanager
    async def reserve(self, request: Reservation, on_wait: Callable[[str], None]) -> AsyncIterator[None]:
        """Waits for room. Raises `BudgetError` if there will be none."""
        request.decision = decision = asyncio.get_running_loop().create_future()
        self._waiting[request.kind].append(request)
        try:
            self._decide()
            if not decision.done():
                on_wait(WAITING)
                await decision
                on_wait("")
            decision.result()
            yield
        finally:
            decision.cancel()
            self._release(request)

    @asynccontextmanager
    async def hold(self, request: Reservation) -> AsyncIterator[None]:
        """For a job that an earlier kernel sent, which is running whether or not it fits."""
        self._running.add(request)
        try:
            yield
        finally:
            self._release(request)

    def _release(self, request: Reservation) -> None:
        if request in self._running:
            self._running.remove(request)
            request.seen.trusted -= request.trusted
        self._decide()

    def _decide(self) -> None:
        """Each kind has its own queue, so that a prompt does not stand behind jobs."""
        for kind in ("prompt", "job", "managed agent"):
            queue = self._waiting[kind]
            while queue and self._settle(queue[0]):
                queue.popleft()

    def _settle(self, request: Reservation) -> bool:
        """Let it go or refuse it. False if it must wait."""
        assert request.decision
        if request.decision.done():
            return True
        seen = request.seen
        request.trusted = seen.trusted < seen.answered * TRUSTED_FOR_EACH_ANSWER
        try:
            if not self._may_go(request):
                return False
        except BudgetError as error:
            request.decision.set_exception(error)
            return True
        seen.trusted += request.trusted
        self._running.add(request)
        request.decision.set_result(None)
        return True

    def _may_go(self, request: Reservation) -> bool:
        limit = self._ledger.budget
        if limit is None:
            return True
        spent = self._ledger.charged
        agents = {other for other in self._running if other.kind == "managed agent"}
        held = sum(agent.least for agent in agents)
        if request.kind == "managed agent":
            awaited, committed = self._running, spent
        else:  # an agent may run for an hour, so its usual cost counts as spent, and nothing waits for it
            awaited, committed = self._running - agents, spent + held
        if committed + _total([*awaited, request]) < limit:
            return True
        if spent + held + request.least >= limit:
            # The error ends the cell, so it waits for the cell's other requests, which are paid for.
            if any(other.kind == "prompt" for other in awaited):
                return False
            raise self._ledger.refusal(request.least, held)
        if awaited:
            return False
        if committed + request.least + request.seen.usual > limit * OVERRUN:
            raise self._ledger.refusal(request.least + request.seen.usual, held)
        return True
