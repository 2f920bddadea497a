"""A `--map` prompt, filled from each row."""

import os
import re
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..prompts.addresses import attach_url
from ..prompts.attachment import LARGEST_TEXT, Attachment, check_size
from ..prompts.expand import Column, Expansion
from ..prompts.files import SUFFIXES, path_named
from ..prompts.insertions import formatted
from ..prompts.lookup import follow
from ..prompts.objects import encode
from ..prompts.tables import is_missing
from ..steps import Json, clip, text_block
from .table import Rows

MISSING = "(missing)"
_LIBRARIES = ("builtins", "datetime", "decimal", "pathlib", "numpy", "pandas", "polars", "PIL")
_URL = re.compile(r"https?://\S+")


def _names_a_file(value: str) -> bool:
    return "\n" not in value and (
        value[value.rfind(".") :].lower() in SUFFIXES or bool(_URL.fullmatch(value))
    )


def _is_a_file(value: Any) -> bool:
    is_path = isinstance(value, Path) or (isinstance(value, str) and _names_a_file(value))
    return is_path and os.path.isfile(path_named(str(value)))  # noqa: PTH113 (never raises)


class BlankRow(InputError):
    """A row that has nothing to ask about."""


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if type(value) is dict:
        return all(map(_is_blank, value.values()))
    return is_missing(value)


class Template:
    """Makes a row's blocks."""

    def __init__(self, expansion: Expansion, rows: Rows, paths: dict[str, Path]) -> None:
        """`paths` gains the large files that rows attach."""
        self._parts, self._paths = expansion.parts, paths
        self.count = rows.count
        self._folder = Path.cwd()
        """Where relative paths start, even if the kernel changes folder during the run."""
        self.text = repr(self._parts)
        """The prompt, with its columns unfilled."""
        self.written = "".join(
            part if isinstance(part, str) else f"{{{part.path or part.name}}}" for part in self._parts
        )
        """The same, for a reader."""
        self.attached = list(expansion.columns)
        names = [part.name for part in self._parts if isinstance(part, Column)] + self.attached
        if not names:
            example = "{item}"
            if rows.columns:
                example = f"{{{rows.columns[0]}}}, or {{item}} for the whole row"
            raise InputError(
                f"The prompt uses nothing of the row, so every row would get the same answer.\nInsert {example}."
            )
        for name in rows.hidden.intersection(names):
            raise InputError(
                f"The prompt uses {name}, which holds your labels, so the score would mean nothing. Nothing was sent.\n"
                "Take it out of the prompt."
            )
        self._values = {name: rows.values(name) for name in dict.fromkeys(names)}
        self._refuse_bare_paths()
        self._files = {name for name in self.attached if self._holds_files(name)}
        self.reads_pages = any(
            isinstance(value, str) and _URL.fullmatch(value) and not attach_url(value).blocks
            for name in self._files
            for value in self._values[name]
        )
        self.runs_user_code = any(map(_holds_users_objects, self._values.values()))
        """Whether turning a value into text may call a method of the user's, which needs the kernel's thread."""
        self._labels: list[str] = []
        if self.runs_user_code:
            self._labels = [self.label(row, 300) for row in range(rows.count)]

    def label(self, row: int, width: int = 80) -> str:
        """What the row holds, for the user."""
        if self._labels:
            return clip(self._labels[row], width)
        values = [column[row] for column in self._values.values()]
        return clip(
            " · ".join(MISSING if is_missing(value) else str(value)[:width] for value in values), width
        )

    def blocks(self, row: int) -> list[Json]:
        """The row's attachments, and last its prompt. Raises `InputError` for a row that cannot be sent."""
        given = {name: column[row] for name, column in self._values.items() if not is_missing(column[row])}
        if all(map(_is_blank, given.values())):
            raise BlankRow("This row is blank.")
        text = "".join([part if isinstance(part, str) else _inserted(part, given) for part in self._parts])
        check_size("This row's prompt", len(text), LARGEST_TEXT, "text", "")
        if not (self.attached or text.strip()):
            raise BlankRow("This row's prompt is blank.")
        attached = [block for name in self.attached for block in self._attachment(name, given).labelled()]
        return [*attached, text_block(text)]

    def _refuse_bare_paths(self) -> None:
        """A prompt that holds nothing of a row but a file's path was meant to send the file."""
        columns = {part for part in self._parts if isinstance(part, Column)}
        if self.attached or len(columns) != 1:
            return
        (column,) = columns
        first = self._values[column.name][:20]
        if not (column.path or column.spec) and first and all(map(_is_a_file, first)):
            raise InputError(
                f"{{{column.name}}} would send only each file's path, and not the file. Nothing was sent.\n"
                f"Write @{column.name} to send the file, or {{{column.name}!s}} for the path alone."
            )

    def _holds_files(self, name: str) -> bool:
        """The column decides, not the value: one review that reads `notes.txt` must not send that file."""
        texts = [value for value in self._values[name] if isinstance(value, str)]
        return sum(map(_names_a_file, texts)) * 2 > len(texts)

    def _attachment(self, name: str, given: dict[str, Any]) -> Attachment:
        value = given.get(name, MISSING)
        if name in given and name in self._files and isinstance(value, str):
            if not _names_a_file(value):
                raise InputError(f"Not sent: {clip(value, 60)!r} is not the path or address of a file.")
            if _URL.fullmatch(value):
                return Attachment(name, attach_url(value).blocks or [text_block(value)], "")
            value = path_named(value, self._folder)
        if isinstance(value, Path):
            if not (self._folder / value).exists():
                raise InputError(f"Not sent: there is no file {value}.")
            value = self._folder / value
        attachment = encode(name, value)
        self._paths |= attachment.files
        return attachment


def _holds_users_objects(values: Collection[Any]) -> bool:
    """It looks at the values, and at those directly inside them."""
    kinds = set(map(type, values))
    inner: list[Any] = []
    if dict in kinds:
        inner += chain.from_iterable(value.values() for value in values if type(value) is dict)
    if kinds & {list, tuple}:
        inner += chain.from_iterable(value for value in values if type(value) in (list, tuple))
    return any(kind.__module__.partition(".")[0] not in _LIBRARIES for kind in kinds | set(map(type, inner)))


def _inserted(part: Column, given: dict[str, Any]) -> str:
    value = given.get(part.name)
    if part.path and part.name in given:
        value = follow(part.path, given)
    if isinstance(value, dict) and not part.spec:
        return "\n".join(f"{name}: {_as_text(str(name), item, '')}" for name, item in value.items())
    return _as_text(part.path or part.name, value, part.spec)


def _as_text(name: str, value: Any, spec: str) -> str:
    if is_missing(value):
        return MISSING
    return formatted(name, value, spec)
