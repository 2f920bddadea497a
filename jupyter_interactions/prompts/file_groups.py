"""Several files under one name: a pattern such as `papers/*.pdf`, or a list of paths."""

import glob
import os
import unicodedata
from collections.abc import Set
from itertools import islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..settings import path_of
from ..steps import clip, plural
from ..turn.uploads import LARGEST_REQUEST
from .attachment import LARGEST_TEXT, Attachment, check_size
from .files import LARGEST_INLINE, MIME_TYPES, attach_file
from .table_files import TABLE_SUFFIXES

MOST_FILES = 500
_ONE_AT_A_TIME = "Attach fewer, or ask about each with --map."


def files_matching(pattern: str, most: int) -> list[Path]:
    """In order, and one more than `most` if there are too many. Only `*` is special, and hidden files never match."""
    found: set[Path] = set()
    for form in ("NFC", "NFD"):
        spelled = unicodedata.normalize(form, str(path_of(pattern)))
        names = glob.iglob("*".join(map(glob.escape, spelled.split("*"))), recursive=True)  # noqa: PTH207
        found.update(islice(filter(Path.is_file, map(Path, names)), most + 1))
    return sorted(found)


def no_match(pattern: str) -> InputError:
    return InputError(f"No file matches {pattern} in {Path.cwd().name}/.\nCorrect the pattern.")


def as_paths(value: Any) -> list[Path] | None:
    """The items of a list, tuple or set that holds nothing but paths."""
    if not (
        isinstance(value, list | tuple | Set) and value and all(isinstance(item, Path) for item in value)
    ):
        return None
    if isinstance(value, Set):
        return sorted(value)
    return list(value)


def attach_files(name: str, paths: list[Path], *, as_file: bool) -> Attachment:
    """Each goes by its path below the folder that they share, which is the same on every machine."""
    if len(paths) > MOST_FILES:
        raise InputError(f"@{name} names more than {MOST_FILES} files, which is the limit.\n{_ONE_AT_A_TIME}")
    if not as_file:
        _check_sizes(name, paths)
    shared = os.path.commonpath([path.absolute().parent for path in paths])
    names = [path.absolute().relative_to(shared).as_posix() for path in paths]
    group = Attachment(name, [], f"{plural(len(paths), 'file')}: {clip(', '.join(names), 120)}")
    for own_name, path in zip(names, paths, strict=True):
        group.add_part(attach_file(own_name, path, as_file=as_file))
    if partial_count := sum(part.is_partial for part in group.parts):
        group.about += f"; {partial_count:,} only in part"
    return group


def _check_sizes(name: str, paths: list[Path]) -> None:
    """Before any is read. A large file of media is uploaded, and so takes no room in the request."""
    text = media = 0
    for path in filter(os.path.isfile, paths):
        size, suffix = path.stat().st_size, path.suffix.lower()
        if suffix in MIME_TYPES and size <= LARGEST_INLINE:
            media += size
        elif suffix not in (*MIME_TYPES, *TABLE_SUFFIXES, ".ipynb"):
            text += size
    check_size(f"The text in @{name}", text, LARGEST_TEXT, "text", _ONE_AT_A_TIME)
    check_size(f"@{name}", text + media, LARGEST_REQUEST, "one request", _ONE_AT_A_TIME)
