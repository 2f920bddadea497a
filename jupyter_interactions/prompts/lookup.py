"""`name.attribute[key]` in a namespace. Nothing is ever called."""

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError, did_you_mean
from ..steps import clip

_NAME = r"[^\W\d]\w*"
# One step of a path: .attribute, [0], ['key'], ["key"], [name] or [start:stop].
_PART = re.compile(
    rf"""\.({_NAME})|\[(?:(-?\d{{1,18}})|'([^']*)'|"([^"]*)"|({_NAME})|(-?\d{{0,18}}):(-?\d{{0,18}}))\]"""
)
PATH = re.compile(rf"(?P<root>{_NAME})(?:{_PART.pattern})*")


def follow(path: str, names: Mapping[str, Any]) -> Any:
    """The value of a path that matches `PATH` and whose root is in `names`."""
    found = PATH.fullmatch(path)
    assert found
    value = names[found["root"]]
    for part in _PART.finditer(path, found.end("root")):
        attribute = part[1]
        try:
            if not attribute:
                value = value[_subscript(part, names)]
            elif isinstance(value, Mapping) and attribute in value:
                value = value[attribute]
            else:
                value = getattr(value, attribute)
        except Exception as error:  # a property or an index is the user's code
            hint = ""
            if attribute:
                hint = did_you_mean(attribute, dir(value))
            raise InputError(
                f"{path[: part.start()]} has no {part[0]} ({type(error).__name__}: {clip(str(error), 100)}).{hint}\n"
                "Correct it, or put it in backticks if it is only text."
            ) from None
    return value


def _subscript(part: re.Match[str], names: Mapping[str, Any]) -> Any:
    """What stands between a step's square brackets."""
    _, index, single_quoted, double_quoted, word, start, stop = part.groups()
    if word:  # a variable, as in an f-string; else a key, as in str.format
        return names.get(word, word)
    if index:
        return int(index)
    if start is not None:
        return slice(_bound(start), _bound(stop))
    if single_quoted is not None:
        return single_quoted
    return double_quoted


def _bound(digits: str) -> int | None:
    if not digits:
        return None
    return int(digits)
