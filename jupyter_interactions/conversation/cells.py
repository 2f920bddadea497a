"""A notebook's cells, as the kernel knows them."""

from collections.abc import Sequence
from dataclasses import dataclass

CellKey = str | int
"""A cell's id. Where the front end gives none, every run counts as a new cell, and the run's number stands for it."""


def cell_id(key: CellKey) -> str | None:
    if isinstance(key, str):
        return key
    return None


@dataclass(frozen=True)
class CellInfo:
    """A code cell on the page, or in the saved notebook."""

    id: str
    prompts: bool = False
    """Whether it would add a turn to a chain."""
    shown: tuple[str, ...] = ()
    """The turns in its output."""
    source: str = ""
    """Its text, or at least the lines of it that prompt."""


@dataclass(frozen=True)
class RunningCell:
    """The cell that the kernel is running."""

    key: CellKey
    above: Sequence[CellInfo] | None = None
    """None without the extension."""
    fresh: bool = False
    """Whether Regenerate ran it."""
    source: str = ""
