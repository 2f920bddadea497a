"""`name.attribute[key]` in a namespace. Nothing is ever called."""

import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError, did_you_mean
from ..steps import clip

_NAME = r"[^\W\d]\w*"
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
        attribute, index, single, double, word, start, stop = part.groups()
        try:
            if attribute:
                value = (
                    value[attribute]
                    if isinstance(value, Mapping) and attribute in value
                    else getattr(value, attribute)
                )
            elif word:  # a variable, as in an f-string; else a key, as in str.format
                value = value[names.get(word, word)]
            elif index is not None or start is not None:
                value = value[
                    int(index) if index else slice(int(start) if start else None, int(stop) if stop else None)
                ]
            else:
                value = value[double if single is None else single]
        except Exception as error:  # a property or an index is the user's code
            hint = did_you_mean(attribute, dir(value)) if attribute else ""
            raise InputError(
                f"{path[: part.start()]} has no {part[0]} ({type(error).__name__}: {clip(str(error), 100)}).{hint}\n"
                "Correct it, or put it in backticks if it is only text."
            ) from None
    return value
