"""Recognises other libraries' objects. None of those libraries is a dependency, or is imported to find out."""

import sys
from importlib.util import find_spec
from typing import Any


def is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance`, for a library that the user may not have imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0].lstrip("_")


def first_installed(*libraries: str) -> str | None:
    return next((name for name in libraries if find_spec(name)), None)


def lacks(value: Any, method: str) -> bool:
    """Whether the value has only `object`'s version of that method."""
    return getattr(type(value), method) is getattr(object, method)
