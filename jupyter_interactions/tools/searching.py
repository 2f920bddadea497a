"""`grep_search`. Where ripgrep is installed it narrows the files; the result is the same without it."""

import asyncio
import os
import shutil
import stat
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError, ToolError
from ..prompts.files import LARGEST_DOCUMENT, MIME_TYPES, read_text
from .functions import bounded
from .workspace import ALWAYS_SKIPPED, Workspace, glob_matcher

SECONDS = 30
LARGEST_OUTPUT = 50_000
_RIPGREP = (
    "--no-config --files-with-matches --null --hidden --text --crlf --no-messages --no-require-git --no-ignore-dot "
    f"--no-ignore-global --no-ignore-exclude --no-ignore-parent --max-filesize={LARGEST_DOCUMENT}"
)
_NEEDS_DECODING = '"nbformat"\n(?-u:[\\x00\\x80-\\xff])\n'
"""For ripgrep: notebooks, whose JSON hides their text, and files that may be in another encoding."""


@dataclass(frozen=True)
class Query:
    """What to search for, in which files, and how much to show around each match."""

    pattern: str
    fixed: bool
    case_sensitive: bool
    include: str
    exclude: str
    names_only: bool
    most: int
    most_in_file: int
    before: int
    after: int


async def search(workspace: Workspace, start: Path, query: Query) -> str:
    import regex

    flags = regex.MULTILINE
    if not query.case_sensitive:
        flags |= regex.IGNORECASE
    pattern = query.pattern
    if query.fixed:
        pattern = regex.escape(pattern)
    try:
        wanted = regex.compile(pattern, flags)
        unwanted = None
        if query.exclude:
            unwanted = regex.compile(query.exclude, flags)
    except regex.error as error:
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None
    searcher = _Searcher(workspace, query, wanted, unwanted)
    try:
        return bounded(await asyncio.to_thread(searcher.run, start), LARGEST_OUTPUT)
    except (TimeoutError, subprocess.TimeoutExpired):
        raise ToolError(
            f"The search took over {SECONDS} s. Simplify the pattern, or narrow the folder."
        ) from None
    finally:
        searcher.deadline = 0  # an interrupt ends its thread too


class _Searcher:
    """One search, which runs on a thread of its own and stops when `deadline` has passed."""

    def __init__(self, workspace: Workspace, query: Query, wanted: Any, unwanted: Any) -> None:
        self._workspace = workspace
        self._query = query
        self._wanted = wanted
        self._unwanted = unwanted
        self.deadline = time.monotonic() + SECONDS

    def run(self, start: Path) -> str:
        query = self._query
        found: list[str] = []
        left = query.most
        for label, lines in self._matching_files(start):
            if query.names_only:
                hits = self._hits(lines, 1)
                if hits:
                    found.append(label)
            else:
                hits = self._hits(lines, min(left, query.most_in_file))
                found += self._excerpt(label, lines, hits)
            left -= len(hits)
            if left <= 0:
                return "\n".join([*found, f"Stopped after {query.most} matches; there may be more."])
        return "\n".join(found) or "Nothing matches."

    def _matching_files(self, start: Path) -> Iterator[tuple[str, list[str]]]:
        """The name and the lines of each file that holds the pattern and may be read."""
        if start.is_dir():
            folder, names = start, self._candidates(start)
        else:
            folder, names = start.parent, [start.name]
        for name in filter(glob_matcher([self._query.include or "*"], anywhere=True), names):
            text = self._text(os.path.join(folder, name))  # noqa: PTH118 (a Path for each file doubles the time)
            if not self._has(self._wanted, text):
                continue
            try:
                label = self._workspace.name(self._workspace.resolve(str(folder / name)))
            except ToolError:
                continue
            yield label, text.split("\n")

    def _hits(self, lines: list[str], most: int) -> list[int]:
        """The numbers, from 0, of the first lines that match."""
        hits = []
        for number, line in enumerate(lines):
            if self._has(self._wanted, line) and not (self._unwanted and self._has(self._unwanted, line)):
                hits.append(number)
                if len(hits) >= most:
                    break
        return hits

    def _excerpt(self, label: str, lines: list[str], hits: list[int]) -> list[str]:
        """The lines that match and those around them, marked as grep marks them."""
        near: set[int] = set()
        for hit in hits:
            near.update(range(max(0, hit - self._query.before), min(len(lines), hit + self._query.after + 1)))
        shown = []
        for number in sorted(near):
            mark = ":" if number in hits else "-"
            shown.append(f"{label}{mark}{number + 1}: {lines[number][:300]}")
        return shown

    def _has(self, pattern: Any, text: str) -> bool:
        seconds = self.deadline - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return bool(text) and pattern.search(text, timeout=seconds, concurrent=True) is not None

    def _candidates(self, folder: Path) -> Iterable[str]:
        names = _ripgrep(self._query, folder)
        if names is None:
            return self._workspace.walk(folder)
        return names

    def _text(self, path: str) -> str:
        """Empty for a link, for what is not text or is too large, and for a file that cannot match."""
        with suppress(OSError, InputError):
            facts = os.lstat(path)
            if stat.S_ISREG(facts.st_mode) and facts.st_size <= LARGEST_DOCUMENT and self._may_match(path):
                return read_text(Path(path), path, LARGEST_DOCUMENT).text
        return ""

    def _may_match(self, path: str) -> bool:
        """Narrows the files as ripgrep does."""
        if path[path.rfind(".") :].lower() in MIME_TYPES:
            return False
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            data = file.read()
        if path.endswith(".ipynb") or not data.isascii() or b"\0" in data:
            return True
        return self._has(self._wanted, data.decode().replace("\r\n", "\n"))


def _ripgrep(query: Query, folder: Path) -> list[str] | None:
    """The files that may match, in the order of a walk. None if ripgrep is missing, or cannot take the pattern."""
    program = shutil.which("rg")
    if not program or any(mark in query.pattern for mark in ("\0", "\n", "\\A", "\\Z")):
        return None
    command = [program, *_RIPGREP.split()]
    command += [f"--glob=!{name}/" for name in (".git", *ALWAYS_SKIPPED)]
    if query.fixed:
        command.append("--fixed-strings")
    if not query.case_sensitive:
        command.append("--ignore-case")
    patterns = f"{query.pattern}\n{_NEEDS_DECODING}"
    done = subprocess.run(
        [*command, "--file=-", "."], cwd=folder, input=patterns.encode(), capture_output=True, timeout=SECONDS
    )
    if done.returncode >= 2 and not done.stdout:
        return None
    names = (os.fsdecode(name)[2:].replace(os.sep, "/") for name in done.stdout.split(b"\0") if name)
    return sorted(names, key=lambda name: name.split("/"))
