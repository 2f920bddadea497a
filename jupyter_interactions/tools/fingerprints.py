"""The fingerprint of a file or a variable: a digest that tells whether it has changed since a tool read it."""

import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..journal.large_files import file_hash
from ..prompts.objects import Encoding, encode
from ..steps import digest
from ..turn.tool import Call

_VARIABLE, _CELL = "variable:", "cell:"


def content_hash(path: Path) -> str | None:
    """None if there is no such file."""
    with suppress(OSError):
        if path.is_file():
            return file_hash(path)
    return None


def file_fingerprint(name: str, path: Path) -> str:
    return digest(name, content_hash(path))


def variable_key(name: str) -> str:
    """What a variable is called among the names of files."""
    return _VARIABLE + name


def cell_fingerprint(id: str, source: str) -> tuple[str, str]:
    """A cell's name among the names of files, and its fingerprint."""
    return _CELL + id, digest(_CELL, source.strip())


def variable_fingerprint(name: str, namespace: Mapping[str, Any]) -> str | None:
    """None if it is not defined. It covers what the model would be shown, which for a large table is a summary."""
    if name not in namespace:
        return None
    value = namespace[name]
    if callable(value) or inspect.ismodule(value) or hasattr(type(value), "_attached_"):
        return digest(name, type(value).__name__)
    if isinstance(value, os.PathLike):
        value = str(value)
    try:
        return digest(name, encode(name, value, Encoding(to_compare=True)).blocks)
    except InputError:
        return digest(name, id(value))


@contextmanager
def watching_files(call: Call, root: Path) -> Iterator[None]:
    """Notes which of the files that agents have read were changed in this block."""
    names = [name for name in call.context.replay.calls.watched() if not name.startswith((_VARIABLE, _CELL))]
    paths = {name: root / os.path.expanduser(name) for name in names if not name.endswith(".ipynb")}  # noqa: PTH111
    before = {name: _stamp(path) for name, path in paths.items()}
    try:
        yield
    finally:
        for name, path in paths.items():
            if _stamp(path) != before[name]:
                call.note_change(name, file_fingerprint(name, path))


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size, facts.st_ino
