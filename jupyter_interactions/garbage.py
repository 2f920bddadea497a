"""Spares Python's garbage collector the passes that would find nothing, which take longer the more a kernel holds."""

import asyncio
import gc
from collections.abc import Iterator
from contextlib import contextmanager

MANY_OBJECTS = 10_000
MOST_YOUNG_PASSES = 500
"""Our passes keep Python from starting its own. So after this many in a row, one looks at all objects."""


@contextmanager
def no_collection() -> Iterator[None]:
    """For an import, or the reading of a large file, which makes many objects and frees few."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        if gc.get_count()[0] > MANY_OBJECTS:
            _treat_all_as_old()
        gc.enable()


def collect_young_soon() -> None:
    """Free the garbage that this task makes before its next wait, when that wait begins.

    Left alone, it would often grow old first, and then only a pass over all of the kernel's objects would free it.
    """
    if gc.isenabled():
        asyncio.get_running_loop().call_soon(_collect)


def _collect() -> None:
    gc.collect(0 if gc.get_count()[1] < MOST_YOUNG_PASSES else 2)


def _treat_all_as_old() -> None:
    """Or each would be looked at twice on its way there. It is left undone if the user has frozen objects."""
    if gc.get_freeze_count() < MANY_OBJECTS:  # Python 3.12 freezes a few itself
        gc.freeze()
        gc.unfreeze()
