"""Lists, dictionaries and records as text. A value inside one that needs an encoder of its own is set aside."""

import dataclasses
import math
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set, ValuesView
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import Any

from .libraries import is_a, lacks, library_of

DEEPEST = 30
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_PLAIN_TYPES = (type(None), bool, int, float, complex, str, bytes, bytearray, range, Enum, type)
_PLAIN_LIBRARIES = ("datetime", "decimal", "fractions", "pathlib", "uuid", "numpy", "pandas", "re")
"""Their values' reprs hold all of them, tables and large arrays apart."""

Item = tuple[str, str, Any]
"""What is written before a value, what is added to its container's path to name it, and the value."""


@dataclass(frozen=True)
class Record:
    """Written as a dataclass of this name and these fields would be."""

    name: str
    fields: dict[str, Any]


@dataclass(frozen=True)
class LeftOut:
    """Stands for a value that is not sent."""

    what: str


@dataclass
class Outline:
    """A value's `repr`, with sets in order and no addresses, and what that text does not hold."""

    is_set_aside: Callable[[Any], bool]
    text: str = ""
    is_cut: bool = False
    set_aside: dict[str, Any] = field(default_factory=dict)
    """By the path that stands for each in the text."""
    left_out: Counter[str] = field(default_factory=Counter)
    bare: Counter[str] = field(default_factory=Counter)
    """The types of the values of which the text has only a repr, which may say little."""

    @classmethod
    def of(cls, name: str, value: Any, limit: float, is_set_aside: Callable[[Any], bool]) -> "Outline":
        """It stops once the text has passed `limit` characters."""
        outline, pieces, size = cls(is_set_aside), [], 0
        for piece in outline._write(value, name, ()):
            pieces.append(piece)
            size += len(piece)
            if size > limit:
                outline.is_cut = True
                break
        outline.text = "".join(pieces)
        return outline

    def _write(self, value: Any, path: str, outer: tuple[int, ...]) -> Iterator[str]:
        """`outer` are the ids of what holds the value."""
        if isinstance(value, _PLAIN_TYPES):
            yield repr(value)
        elif isinstance(value, LeftOut):
            self.left_out[value.what] += 1
            yield f"<{value.what}, left out>"
        elif outer and self.is_set_aside(value):
            while path in self.set_aside:  # two keys can have one repr
                path += "'"
            self.set_aside[path] = value
            yield f"<@{path}>"
        elif (container := _as_container(value)) is None:
            if library_of(value) not in _PLAIN_LIBRARIES:
                self.bare[type(value).__name__] += 1
            yield _bare_repr(value)
        elif id(value) in outer:
            yield "…"
        elif len(outer) > DEEPEST:
            self.left_out[f"what lies more than {DEEPEST} deep"] += 1
            yield "…"
        else:
            opening, items, closing = container
            yield opening
            separator, outer = "", (*outer, id(value))
            for label, step, item in items:
                yield separator + label
                yield from self._write(item, path + step, outer)
                separator = ", "
            yield closing


def _bare_repr(value: Any) -> str:
    if lacks(value, "__repr__"):
        return f"{type(value).__name__}()"
    return _ADDRESS.sub("", repr(value))


def _as_container(value: Any) -> tuple[str, Iterator[Item], str] | None:
    """The opening bracket, the items, and the closing bracket."""
    if record := _as_record(value):
        return f"{record.name}(", ((f"{key}=", f".{key}", item) for key, item in record.fields.items()), ")"
    if isinstance(value, Mapping):
        return "{", _entries(value), "}"
    if isinstance(value, Set):
        return "{", _numbered(sorted(value, key=repr)), "}"
    if isinstance(value, tuple):
        return "(", _numbered(value), ")"
    if isinstance(value, list | deque):
        return "[", _numbered(value), "]"
    if isinstance(value, ValuesView):
        return f"{type(value).__name__}([", _numbered(value), "])"
    return None


def _entries(mapping: Mapping[Any, Any]) -> Iterator[Item]:
    for key, item in mapping.items():
        text = Outline.of("", key, math.inf, lambda _: False).text
        yield f"{text}: ", f"[{text}]", item


def _numbered(items: Iterable[Any]) -> Iterator[Item]:
    return (("", f"[{number}]", item) for number, item in enumerate(items))


def _as_record(value: Any) -> Record | None:
    """A record, or an object that has attributes and no repr of its own."""
    name = type(value).__name__
    if isinstance(value, Record):
        return value
    if dataclasses.is_dataclass(value):
        shown = [field.name for field in dataclasses.fields(value) if field.repr]
        return Record(name, {key: getattr(value, key) for key in shown})
    if is_a(value, "pydantic", "BaseModel"):
        return Record(name, dict(value.__repr_args__()))
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return Record(name, value._asdict())
    if isinstance(value, SimpleNamespace):
        return Record("namespace", vars(value))
    if lacks(value, "__repr__"):
        public = {
            key: item for key, item in getattr(value, "__dict__", {}).items() if not key.startswith("_")
        }
        if public:
            return Record(name, public)
    return None
