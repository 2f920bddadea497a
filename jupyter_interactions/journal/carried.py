"""The lines that a turn's output takes into the notebook's file, so that it replays wherever the file goes."""

from typing import TypedDict

from ..steps import Json
from .lines import HEADER, as_text

MOST_UNSHOWN = 500_000
"""The characters that an output may carry, beyond those of the answer that it shows."""
_SHORTEST_LINE = 520


class CarriedJson(TypedDict):
    """As an output's metadata holds it."""

    chain: str
    lines: list[str]
    """Those of a recording, with its header."""


class Carried:
    """Gathers one turn's lines, and gives up once they are too many."""

    def __init__(self, chain: str, *, is_recorded: bool) -> None:
        self.is_recorded = is_recorded
        """Whether a recording gets them as well."""
        self.is_too_large = False
        self._chain = chain
        self._lines: dict[str, str] = {}
        self._room = MOST_UNSHOWN

    def allow(self, shown: int) -> None:
        """Make room for an answer of this size, which the output shows."""
        self._room += shown

    def expect(self, count: int) -> None:
        """Give up at once if so many lines cannot fit."""
        if count * _SHORTEST_LINE > self._room:
            self._give_up()

    def add(self, line: Json) -> None:
        if line["id"] not in self._lines and not self.is_too_large:
            text = self._lines[line["id"]] = as_text(line)
            self._room -= len(text)
            if self._room < 0:
                self._give_up()

    def to_json(self) -> CarriedJson | None:
        if not self._lines:
            return None
        return {"chain": self._chain, "lines": [HEADER, *self._lines.values()]}

    def _give_up(self) -> None:
        self.is_too_large, self._lines = True, {}
