"""Reads a background interaction to its end, through cut streams, sleep and lost networks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..api.accumulator import StreamAccumulator
from ..api.retry import backoff
from ..errors import JobError, ServiceError
from ..settings import Interactions
from ..steps import estimate_tokens
from ..turn.state import TurnState

if TYPE_CHECKING:
    from ..api.client import Client

QUIET_SECONDS = 120.0
"""A stream that is silent for this long is opened again: after sleep, a dead socket looks like a quiet one."""
_REFUSALS = ("missing", "denied", "invalid", "key", "model", "credit", "billing")


@dataclass
class JobReader:
    """Follows one interaction by its id: it streams while it can, and else polls."""

    client: "Client"
    id: str
    settings: Interactions
    state: TurnState
    changed: Callable[[], None]

    async def follow(self, accumulator: StreamAccumulator) -> None:
        """Raises `JobError` if the interaction cannot be read, or is stuck."""
        misses = refusals = 0
        furthest, moved = (0, 0), time.monotonic()
        while not accumulator.done:
            streamed = await self._stream(accumulator)
            if accumulator.done:
                break
            if (reached := (len(accumulator.steps), estimate_tokens(accumulator.steps))) > furthest:
                furthest, moved, misses = reached, time.monotonic(), 0
            pause, reason = backoff(misses) / 4, ""
            misses += 1
            try:
                polled = await self.poll()
            except ServiceError as error:
                reason = "Reconnecting"
                if error.kind in _REFUSALS:
                    if refusals >= self.settings.retries:
                        raise self._lost(f"cannot be read. {str(error).splitlines()[0]}") from None
                    pause, refusals = backoff(refusals), refusals + 1
                pause = max(pause, error.wait or 0)
            else:
                refusals = 0
                if polled.done or not streamed:
                    accumulator.source = polled.source
                    accumulator.take(polled.interaction | {"steps": polled.steps})
                    self.changed()
                if not accumulator.done and time.monotonic() - moved > self.settings.job_timeout:
                    raise self._lost(f"is stuck: no progress in {self.settings.job_timeout:g} s") from None
            if not accumulator.done:
                self.state.wait(reason, pause)
                await asyncio.sleep(pause)
                self.state.wait("")

    async def complete(self, accumulator: StreamAccumulator, *wanted: str) -> None:
        """Ask for the fields that a stream may leave out. They are stored a moment after its last event."""
        for attempt in range(3):
            if accumulator.steps and all(map(accumulator.interaction.get, wanted)):
                return
            await asyncio.sleep(attempt)
            with suppress(ServiceError):
                polled = await self.poll()
                if polled.done:
                    fields = polled.interaction
                    if not accumulator.steps:
                        fields = fields | {"steps": polled.steps}
                    accumulator.take(fields)
                    return

    async def poll(self) -> StreamAccumulator:
        await self.client.get(
            self.id, polled := StreamAccumulator(), lambda: None, QUIET_SECONDS, stream=False
        )
        return polled

    async def _stream(self, accumulator: StreamAccumulator) -> bool:
        """Whether the service streams it. Any fault is left to the poll, which tells how things stand."""
        timeout = min(QUIET_SECONDS, self.settings.timeout, self.settings.job_timeout)
        try:
            await self.client.get(self.id, accumulator, self.changed, timeout, stream=True)
        except ServiceError as error:
            return error.kind not in _REFUSALS
        return True

    def _lost(self, cause: str) -> JobError:
        return JobError(
            f"The job's interaction {self.id} {cause.rstrip('.')}.\n"
            "Run the cell again to keep following it, or add --fresh to start another."
        )
