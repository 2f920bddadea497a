"""When to send again: after 429 and 503 only, since the service has then done no work that it could bill."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from ..errors import ServiceError
from ..logs import logger

LONGEST_WAIT = 120.0
T = TypeVar("T")


def backoff(attempt: int, asked: float | None = None) -> float:
    """Seconds to wait after failure number `attempt`, from 0: what the server asked for, else 1, 2, 4…"""
    if asked is not None:
        return asked
    return min(30.0, 2.0 ** min(attempt, 5)) * random.uniform(0.8, 1.2)


async def with_retries(
    send: Callable[[], Awaitable[T]], retries: int, waiting: Callable[[str, float], None] = lambda *_: None
) -> T:
    attempt = 0
    while True:
        try:
            return await send()
        except ServiceError as error:
            if error.kind != "busy" or attempt >= retries:
                raise
            pause = backoff(attempt, error.wait)
            if pause > LONGEST_WAIT:
                message = f"The service asks for a pause of {pause:.0f} s: {error.detail}\nRun the cell then."
                raise ServiceError(message, "quota", error.detail, pause) from None
            attempt += 1
            logger.info("Retry %d of %d in %.1f s, after status %s", attempt, retries, pause, error.status)
            waiting(f"{error.detail.rstrip('.')}. Retry {attempt} of {retries}", pause)
            await asyncio.sleep(pause)
            waiting("", 0)


async def wait_out(
    send: Callable[[], Awaitable[T]],
    patience: float,
    last_progress: Callable[[], float],
    waiting: Callable[[str, float], None],
) -> T:
    """For flex, which sheds load by design: try until nothing has been answered for `patience` seconds."""
    started = time.monotonic()
    attempts = itertools.count()
    while True:
        try:
            return await send()
        except ServiceError as error:
            if error.kind != "busy":
                raise
            left = max(started, last_progress()) + patience - time.monotonic()
            if left <= 0:
                message = (
                    f"Flex had no room for {patience:g} s: {error.detail}\n"
                    "Run the cell again later, remove --tier flex, or raise `%config Interactions.job_timeout`."
                )
                raise ServiceError(message, "quota", error.detail, status=error.status) from None
            pause = min(left, backoff(next(attempts), error.wait))
            waiting("Flex has no room. Next try", pause)
            await asyncio.sleep(pause)
            waiting("", 0)
