"""Matches labels as people type them with the classes that answers have."""

import enum
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from ..errors import InputError
from ..steps import clip

_TRUTH = dict.fromkeys(("true", "t", "yes", "y", "1"), "1") | dict.fromkeys(
    ("false", "f", "no", "n", "0"), "0"
)
_WHOLE_NUMBER = re.compile(r"(-?\d+)\.0*")
_NO_WIDTH = dict.fromkeys(map(ord, "\ufeff\u200b"))


class Classes:
    """Gives each value its class's key. Case, spaces, a last full stop and ways to write 1 make no difference."""

    def __init__(self, answers: Iterable[Any], *, are_all: bool) -> None:
        """`answers` are the distinct ones. With `are_all`, no other class can exist."""
        given = [answer for answer in answers if _plain(answer)]
        self._is_binary = all(_plain(answer) in _TRUTH for answer in given)
        self.shown: dict[str, Any] = {}
        """By key: the class as the model writes it, or else as the user does."""
        for answer in given:
            first = self.shown.setdefault(self.key(answer), answer)
            if are_all and first != answer:
                raise InputError(
                    f"The classes {first!r} and {answer!r} cannot be told apart in typed labels.\nRename one."
                )
        self._are_all = are_all

    def key(self, value: Any) -> str:
        """Empty for a blank."""
        text = _plain(value)
        if self._is_binary:
            return _TRUTH.get(text, text)
        return text

    def add_labels(self, labels: Iterable[Any], column: str) -> list[Any]:
        """Gives those that no answer has. Where the classes are all known, such a label is refused."""
        unknown = {key: label for label in labels if (key := self.key(label)) and key not in self.shown}
        if unknown and self._are_all:
            raise InputError(
                f"The column {column} has labels that fit no class: {listed(list(unknown.values()))}.\n"
                f"Correct them, or leave them blank. The classes are {listed(list(self.shown.values()))}."
            )
        self.shown |= unknown
        return list(unknown.values())


def distinct(values: Iterable[Any], column: str) -> list[Any]:
    try:
        return list(dict.fromkeys(values))
    except TypeError:
        raise InputError(
            f"{column} holds lists or records, and only single labels can be scored.\n"
            "Give each class a column or field of its own."
        ) from None


def listed(values: Sequence[Any]) -> str:
    text = ", ".join(clip(repr(value), 40) for value in values[:10])
    if len(values) > 10:
        return f"{text} and {len(values) - 10:,} more"
    return text


def _plain(value: Any) -> str:
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or value != value:
        return ""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).translate(_NO_WIDTH).casefold().split())
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1]
    return text.removesuffix(".")
