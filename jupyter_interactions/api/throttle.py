"""Paces many requests as a whole: a 429 lowers their rate, a 503 their number, and both recover."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable

from ..errors import ServiceError
from .retry import LONGEST_WAIT

WIDEST = 128
FASTEST = 300.0
SLOWEST = 1 / 30
BREATH = 0.003
"""Seconds between two requests in which replies are read. The SDK holds the loop while it builds a request."""


class Throttle:
    def __init__(self, concurrency: int, rpm: int | None) -> None:
        self.concurrency = self._width = concurrency
        self._cap = min(FASTEST, rpm / 60) if rpm else FASTEST
        self._base = self._cap
        """Requests a second, as the last refusal left it."""
        self._flying = self._sent = self._served = 0
        self._cut = self._narrowed = time.monotonic()
        self._measured = False
        self._next = 0.0
        self._closed = False
        self._queue, self._landed = asyncio.Lock(), asyncio.Event()

    @property
    def rate(self) -> float:
        """It stays near what was last refused, and then climbs ever faster."""
        return min(self._cap, self._base * math.exp(min(20, (self._served / 80) ** 3)))

    async def run(self, send: Callable[[], Awaitable[None]]) -> None:
        async with self._queue:
            while self._flying >= self._width:
                self._landed.clear()
                await self._landed.wait()
            await asyncio.sleep(BREATH)
            while (pause := self._next - time.monotonic()) > 0:
                await asyncio.sleep(pause)
            if self._closed:
                await asyncio.Future()  # until the run cancels it
            started = time.monotonic()
            self._next, self._flying, self._sent = started + 1 / self.rate, self._flying + 1, self._sent + 1
        try:
            await send()
        except ServiceError as error:
            if error.kind == "busy":
                self._back_off(error, started)
            raise
        else:
            self._served, self._width = self._served + 1, min(self.concurrency, self._width + 1)
        finally:
            self._flying -= 1
            self._landed.set()

    async def close(self) -> None:
        """Send no more, and wait for the requests that have been sent."""
        self._closed = True
        while self._flying:
            self._landed.clear()
            await self._landed.wait()

    def _back_off(self, error: ServiceError, started: float) -> None:
        """Only a request that was sent after the last cut says anything new."""
        now = time.monotonic()
        if error.status == 429 and started >= self._cut:
            accepted, seconds = self._sent - 1, max(now - self._cut, 0.01)
            if self._measured and accepted >= 5:  # the quota was empty at both refusals, so this is its rate
                self._base = min(self.rate, accepted / seconds) * 0.92
            else:
                self._base = min(self.rate, self._sent / seconds if not self._measured else math.inf) * 0.6
            self._base = max(self._base, min(SLOWEST, self._cap))
            self._cut, self._measured, self._sent, self._served = now, True, 0, 0
            self._next = max(self._next, now + 1 / self._base)
        elif error.status != 429 and started >= self._narrowed:
            self._width, self._narrowed = max(1, min(self._width, self._flying) // 2), now
        self._next = max(self._next, now + min(error.wait or 0, LONGEST_WAIT))
