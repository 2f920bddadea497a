"""The front matter of agent and skill files, read as leniently as its meaning allows."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..steps import clip, size_label
from ..text_files import decode

LARGEST_FILE = 1_000_000
# What lies between an opening line of `---` and the next line of `---` or `...`.
_FENCED = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
# Front matter that starts, after any comments, as a list or as JSON does.
_LIST_OR_JSON = re.compile(r"(?:\s*#.*\n)*\s*[-{\[]")
_QUOTED_KEY = re.compile(r"""^(["'])([\w-]+)\1""")
# A line that starts with `tools`, `allowed-tools` or the like.
_ABOUT_TOOLS = re.compile(r"(?i)(dis)?(allowed.?)?tools\b")
_KEY = re.compile(r"([^\W\d][\w-]*)[ \t]*:(.*)", re.DOTALL)
_PROSE = ("name", "description", "displayname")
ACCESS = (
    "tools",
    "tool",
    "allowedtools",
    "disallowedtools",
    "excludetools",
    "mcpservers",
    "permission",
    "permissions",
)
"""Keys that are never guessed at, since a wrong guess could widen what an agent may do."""
BURIED = "buried tools"
"""Stands in `lines` where `tools:` is indented under another key."""
# An indented `tools:`, `allowedTools:` or `disallowedTools:`.
_HIDDEN = re.compile(r"\n[ \t]+(?:tools|allowed.?[tT]ools|disallowed.?[tT]ools)[ \t]*:")


class FileProblem(Exception):
    """Why a file cannot be used, and at which line. The catalogue lists it, and goes on with the other files."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@dataclass
class FrontMatter:
    """The keys at the top of a file, the line of each, and the text below them."""

    fields: dict[str, Any]
    """Keys are in lower case, without `_` and `-`. Every scalar is text."""
    lines: dict[str, int]
    body: str

    def problem(self, key: str, cause: str) -> FileProblem:
        return FileProblem(self.lines.get(key, 1), cause)

    def text(self, key: str) -> str:
        value = self.fields.get(key, "")
        if not isinstance(value, str):
            raise self.problem(key, f"`{key}` must be text")
        return value.strip()


def read_file(path: Path) -> str:
    file = None
    try:
        size = path.stat().st_size
        if size > LARGEST_FILE:
            raise FileProblem(1, f"it is {size_label(size)}, and the limit is {size_label(LARGEST_FILE)}")
        if path.is_file():
            file = decode(path.read_bytes())
    except OSError as error:
        raise FileProblem(1, f"it cannot be read ({error.strerror})") from None
    if file is None:
        raise FileProblem(1, "it is not a text file")
    return file.text


def parse(text: str) -> list[FrontMatter]:
    """One entry; or several, where the front matter is a list of remote agents."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    found = _FENCED.match(text)
    if not found:
        if text.lstrip().startswith("---"):
            raise FileProblem(1, "its front matter has no closing `---`")
        raise FileProblem(1, "it must start with `---` and front matter")
    first_line = text.count("\n", 0, found.start(1)) + 1
    head = textwrap.dedent(found[1])
    body = text[found.end() :].strip()
    if _LIST_OR_JSON.match(head):
        return _parse_whole(head, first_line, body)
    return [_parse_by_key(head, first_line, body)]


def _parse_whole(head: str, first_line: int, body: str) -> list[FrontMatter]:
    items = _load(head, first_line)
    if not isinstance(items, list):
        items = [items]
    entries = []
    for item in items:
        if not isinstance(item, dict):
            raise FileProblem(first_line, "the front matter must be `key: value` lines")
        fields = {_plain(key): value for key, value in item.items()}
        entries.append(FrontMatter(fields, {}, body))
    return entries


def _parse_by_key(head: str, first_line: int, body: str) -> FrontMatter:
    """Each key on its own, so that one value that is not valid YAML does not spoil the others."""
    matter = FrontMatter({}, {}, body)
    for line, key, rest in _entries(head, first_line):
        if key in matter.fields and key in (*_PROSE, *ACCESS, "model"):
            raise FileProblem(line, f"`{key}` is given twice")
        matter.fields[key] = _value(line, key, rest)
        matter.lines[key] = line
        is_text_block = rest.lstrip(" \t").startswith(("|", ">"))
        if key == "mcpservers" or is_text_block:
            continue
        if hidden := _HIDDEN.search(rest):
            matter.lines[BURIED] = line + rest.count("\n", 0, hidden.end())
    return matter


def _plain(key: str) -> str:
    return re.sub("[_-]", "", key).lower()


def _entries(head: str, first: int) -> list[tuple[int, str, str]]:
    """Each top-level key, with its line and all that follows its colon."""
    entries: list[tuple[int, str, str]] = []
    for number, line in enumerate(head.split("\n"), first):
        found = _KEY.match(_QUOTED_KEY.sub(r"\2", line))
        is_blank_or_comment = line.strip()[:1] in ("", "#")
        if found:
            entries.append((number, _plain(found[1]), found[2]))
        elif _ABOUT_TOOLS.match(line) or not (entries or is_blank_or_comment):
            raise FileProblem(number, "this line must be `key: value`")
        elif entries:
            start, key, rest = entries[-1]
            entries[-1] = (start, key, f"{rest}\n{line}")
    return entries


def _value(line: int, key: str, rest: str) -> Any:
    try:
        untabbed = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), rest)
        (value,) = _load(f"key: {untabbed}", line).values()
        if key not in _PROSE or isinstance(value, str):
            return value
    except (FileProblem, ValueError):
        if key in ACCESS and rest.strip("-[] \t\n") == "*":  # which YAML takes for an alias
            return "*"
        if key in ACCESS:
            _load(f"key: {rest}", line)
            raise FileProblem(line, f"`{key}` cannot be read") from None
    return " ".join(rest.split())


def _load(text: str, line: int) -> Any:
    import yaml

    try:
        if "&" in text:
            tokens = yaml.scan(text, yaml.BaseLoader)
            if any(isinstance(token, yaml.AliasToken) for token in tokens):
                raise FileProblem(line, "YAML aliases are not supported; write the value out")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        if mark := getattr(error, "problem_mark", None):
            line += min(mark.line, text.rstrip().count("\n"))
        cause = getattr(error, "problem", None) or error
        raise FileProblem(line, clip(f"invalid YAML: {cause}", 120)) from None
    except RecursionError:
        raise FileProblem(line, "the YAML is nested too deeply") from None
