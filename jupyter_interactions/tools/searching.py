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
from ..prompts.files import LARGEST_DOCUMENT, read_text
from .functions import bounded
from .workspace import ALWAYS_SKIPPED, Workspace, glob_matcher

SECONDS = 30
LARGEST_OUTPUT = 50_000
_RIPGREP = (
    "--no-config --files-with-matches --null --hidden --crlf --no-messages --no-require-git --no-ignore-dot "
    f"--no-ignore-global --no-ignore-exclude --no-ignore-parent --max-filesize={LARGEST_DOCUMENT}"
)
_NEEDS_DECODING = '"nbformat"\n(?-u:[\\x80-\\xff])\n'
"""For ripgrep: notebooks, whose JSON hides their text, and files that may be in another encoding."""


@dataclass(frozen=True)
class Query:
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

    flags = regex.MULTILINE | (0 if query.case_sensitive else regex.IGNORECASE)
    try:
        wanted = regex.compile(regex.escape(query.pattern) if query.fixed else query.pattern, flags)
        unwanted = regex.compile(query.exclude, flags) if query.exclude else None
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
    def __init__(self, workspace: Workspace, query: Query, wanted: Any, unwanted: Any) -> None:
        self._workspace, self._query, self._wanted, self._unwanted = workspace, query, wanted, unwanted
        self.deadline = time.monotonic() + SECONDS

    def run(self, start: Path) -> str:
        query, found, left = self._query, list[str](), self._query.most
        folder = start if start.is_dir() else start.parent
        names: Iterable[str] = self._candidates(folder) if start.is_dir() else [start.name]
        for name in filter(glob_matcher([query.include or "*"], anywhere=True), names):
            text = self._text(os.path.join(folder, name))  # noqa: PTH118 (a Path for each file doubles the time)
            if not self._has(self._wanted, text):
                continue
            try:
                label = self._workspace.name(self._workspace.resolve(str(folder / name)))
            except ToolError:
                continue
            lines = text.split("\n")
            hits = list(self._hits(lines, 1 if query.names_only else min(left, query.most_in_file)))
            near = {
                n
                for hit in hits
                for n in range(max(0, hit - query.before), min(len(lines), hit + query.after + 1))
            }
            shown = [f"{label}{':' if n in hits else '-'}{n + 1}: {lines[n][:300]}" for n in sorted(near)]
            found += [label] * len(hits) if query.names_only else shown
            if (left := left - len(hits)) <= 0:
                return "\n".join([*found, f"Stopped after {query.most} matches; there may be more."])
        return "\n".join(found) or "Nothing matches."

    def _hits(self, lines: list[str], most: int) -> Iterator[int]:
        for number, line in enumerate(lines):
            if self._has(self._wanted, line) and not (self._unwanted and self._has(self._unwanted, line)):
                yield number
                if (most := most - 1) <= 0:
                    return

    def _has(self, pattern: Any, text: str) -> bool:
        if (seconds := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return bool(text) and pattern.search(text, timeout=seconds, concurrent=True) is not None

    def _candidates(self, folder: Path) -> Iterable[str]:
        query, program = self._query, shutil.which("rg")
        if program and not any(mark in query.pattern for mark in ("\0", "\n", "\\A", "\\Z")):
            command = [
                program,
                *_RIPGREP.split(),
                *(f"--glob=!{name}/" for name in (".git", *ALWAYS_SKIPPED)),
            ]
            command += ["--fixed-strings"] * query.fixed + ["--ignore-case"] * (not query.case_sensitive)
            patterns = f"{query.pattern}\n{_NEEDS_DECODING}"
            done = subprocess.run(
                [*command, "--file=-", "."],
                cwd=folder,
                input=patterns.encode(),
                capture_output=True,
                timeout=SECONDS,
            )
            if done.returncode < 2 or done.stdout:  # else it cannot read the pattern
                names = (
                    os.fsdecode(name)[2:].replace(os.sep, "/") for name in done.stdout.split(b"\0") if name
                )
                return sorted(names, key=lambda name: name.split("/"))
        return self._workspace.walk(folder)

    def _text(self, path: str) -> str:
        """Empty for a link, for what is not text or is too large, and for a file that cannot match."""
        with suppress(OSError, InputError):
            facts = os.lstat(path)
            if stat.S_ISREG(facts.st_mode) and facts.st_size <= LARGEST_DOCUMENT and self._may_match(path):
                return read_text(Path(path), path, LARGEST_DOCUMENT).text
        return ""

    def _may_match(self, path: str) -> bool:
        """Narrows the files as ripgrep does."""
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            data = file.read()
        if path.endswith(".ipynb") or not data.isascii():
            return True
        return self._has(self._wanted, data.decode().replace("\r\n", "\n"))
