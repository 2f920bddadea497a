"""Reads a background interaction to its end, through cut streams, sleep and lost networks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..api.fold import Fold
from ..api.retry import backoff
from ..errors import JobError, ServiceError
from ..settings import Interactions
from ..steps import estimate_tokens
from .transcript import Transcript

if TYPE_CHECKING:
    from ..api.client import Client

QUIET_SECONDS = 120.0
"""A stream that is silent for this long is opened again: after sleep, a dead socket looks like a quiet one."""
_REFUSALS = ("missing", "denied", "invalid", "key", "model", "credit")


@dataclass
class Follower:
    client: "Client"
    id: str
    settings: Interactions
    transcript: Transcript
    changed: Callable[[], None]

    async def follow(self, fold: Fold) -> None:
        """Raises `JobError` if the interaction cannot be read, or is stuck."""
        misses = refusals = 0
        furthest, moved = (0, 0), time.monotonic()
        while not fold.done:
            streamed = await self._stream(fold)
            if fold.done:
                break
            if (reached := (len(fold.steps), estimate_tokens(fold.steps))) > furthest:
                furthest, moved, misses = reached, time.monotonic(), 0
            pause, reason = backoff(misses) / 4, ""
            misses += 1
            try:
                state = await self.poll()
            except ServiceError as error:
                reason = "Reconnecting"
                if error.kind in _REFUSALS:
                    if refusals >= self.settings.retries:
                        raise self._lost(f"cannot be read. {str(error).splitlines()[0]}") from None
                    pause, refusals = backoff(refusals), refusals + 1
                pause = max(pause, error.wait or 0)
            else:
                refusals = 0
                if state.done or not streamed:
                    fold.source = state.source
                    fold.take(state.interaction | {"steps": state.steps})
                    self.changed()
                if not fold.done and time.monotonic() - moved > self.settings.job_timeout:
                    raise self._lost(f"is stuck: no progress in {self.settings.job_timeout:g} s") from None
            if not fold.done:
                self.transcript.wait(reason, pause)
                await asyncio.sleep(pause)
                self.transcript.wait("")

    async def complete(self, fold: Fold, *wanted: str) -> None:
        """Ask for the fields that a stream may leave out. They are stored a moment after its last event."""
        for attempt in range(3):
            if fold.steps and all(map(fold.interaction.get, wanted)):
                return
            await asyncio.sleep(attempt)
            with suppress(ServiceError):
                state = await self.poll()
                if state.done:
                    fold.take(state.interaction | ({} if fold.steps else {"steps": state.steps}))
                    return

    async def poll(self) -> Fold:
        await self.client.get(self.id, state := Fold(), lambda: None, QUIET_SECONDS, stream=False)
        return state

    async def _stream(self, fold: Fold) -> bool:
        """Whether the service streams it. Any fault is left to the poll, which tells how things stand."""
        timeout = min(QUIET_SECONDS, self.settings.timeout, self.settings.job_timeout)
        try:
            await self.client.get(self.id, fold, self.changed, timeout, stream=True)
        except ServiceError as error:
            return error.kind not in _REFUSALS
        return True

    def _lost(self, cause: str) -> JobError:
        return JobError(
            f"The job's interaction {self.id} {cause.rstrip('.')}.\n"
            "Run the cell again to keep following it, or add --fresh to start another."
        )
