"""The one retry policy: 429 and 503 only, since the service has then done no work that it could bill."""

import asyncio
import random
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
