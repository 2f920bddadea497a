"""Paces many requests as a whole: a 429 lowers their rate, a 503 their number, and both recover."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from ..errors import InteractionsError, ServiceError
from .retry import LONGEST_WAIT

WIDEST = 128
FASTEST = 300.0
SLOWEST = 1 / 30
MARGIN = 0.98
"""Of a rate that the service states, since its clock is not ours."""
BREATH = 0.003
"""Seconds between two requests in which replies are read. The SDK holds the loop while it builds a request."""


class RunStopped(InteractionsError):
    """A request was not sent, since another has ended the run."""


class Throttle:
    """The gate that the requests of one `--map` run pass through, in the order that they arrive.

    It limits how many are in flight and how many start in a second, and adapts both to the service's refusals."""

    def __init__(self, concurrency: int, rpm: int | None) -> None:
        self.concurrency = concurrency
        self._width = concurrency
        """How many may be in flight, as the last 503 and the answers since have left it."""
        self._top_rate = FASTEST
        if rpm:
            self._top_rate = min(FASTEST, rpm / 60)
        self._base_rate = self._top_rate
        """Requests a second, as the last 429 left it."""
        self.served_at = 0.0
        """The monotonic time of the latest answer."""
        self._in_flight = 0
        self._sent_since_slowing = 0
        self._served_since_slowing = 0
        self._slowed_at = self._narrowed_at = time.monotonic()
        self._has_slowed = False
        self._next_start = 0.0
        self.closed_by: InteractionsError | None = None
        self._queue = asyncio.Lock()
        self._landed = asyncio.Event()

    @property
    def rate(self) -> float:
        """It stays near what was last refused, and then climbs ever faster."""
        growth = math.exp(min(20, (self._served_since_slowing / 80) ** 3))
        return min(self._top_rate, self._base_rate * growth)

    async def run(self, send: Callable[[], Awaitable[None]]) -> None:
        """Send one request when its turn comes. A refusal is raised, for the caller to retry."""
        async with self._queue:
            await self._wait_for_turn()
            started = time.monotonic()
            self._next_start = started + 1 / self.rate
            self._in_flight += 1
            self._sent_since_slowing += 1
        try:
            await send()
        except ServiceError as error:
            if error.kind == "busy":
                self._back_off(error, started)
            raise
        else:
            self.served_at = time.monotonic()
            self._served_since_slowing += 1
            self._width = min(self.concurrency, self._width + 1)
        finally:
            self._in_flight -= 1
            self._landed.set()

    async def close(self, cause: InteractionsError) -> None:
        """Send no more, and wait for the requests that have been sent. Those that are waiting raise `RunStopped`."""
        self.closed_by = self.closed_by or cause
        while self._in_flight:
            await self._next_landing()

    async def _wait_for_turn(self) -> None:
        while self._in_flight >= self._width:
            await self._next_landing()
        await asyncio.sleep(BREATH)
        while (pause := self._next_start - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        if self.closed_by:
            raise RunStopped

    async def _next_landing(self) -> None:
        self._landed.clear()
        await self._landed.wait()

    def _back_off(self, error: ServiceError, started: float) -> None:
        """Only a request that was sent after the last cut says anything new."""
        now = time.monotonic()
        stated = (error.requests_a_minute or math.inf) / 60 * MARGIN
        if stated < self._top_rate:
            self._top_rate = self._base_rate = stated
            self._slowed_at, self._has_slowed = now, True
            self._sent_since_slowing = self._served_since_slowing = 0
        elif error.status == 429:
            if started >= self._slowed_at:
                self._slow_down(now)
        elif started >= self._narrowed_at:
            self._width = max(1, min(self._width, self._in_flight) // 2)
            self._narrowed_at = now
        self._next_start = max(self._next_start, now + min(error.wait or 0, LONGEST_WAIT))

    def _slow_down(self, now: float) -> None:
        seconds = max(now - self._slowed_at, 0.01)
        accepted = self._sent_since_slowing - 1
        if not self._has_slowed:
            rate = min(self.rate, self._sent_since_slowing / seconds) * 0.6
        elif accepted >= 5:  # the quota was empty at both refusals, so this is its rate
            rate = min(self.rate, accepted / seconds) * 0.92
        else:
            rate = self.rate * 0.6
        self._base_rate = max(rate, min(SLOWEST, self._top_rate))
        self._slowed_at = now
        self._has_slowed = True
        self._sent_since_slowing = 0
        self._served_since_slowing = 0
        self._next_start = max(self._next_start, now + 1 / self._base_rate)
