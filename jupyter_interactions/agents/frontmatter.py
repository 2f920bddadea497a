"""The front matter of agent and skill files, read as leniently as its meaning allows."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..steps import clip, size_label
from ..text_files import decode

LARGEST_FILE = 1_000_000
_FENCED = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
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
_HIDDEN = re.compile(r"\n[ \t]+(?:tools|allowed.?[tT]ools|disallowed.?[tT]ools)[ \t]*:")


class FileProblem(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


@dataclass
class FrontMatter:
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
    try:
        if (size := path.stat().st_size) > LARGEST_FILE:
            raise FileProblem(1, f"it is {size_label(size)}, and the limit is {size_label(LARGEST_FILE)}")
        file = decode(path.read_bytes()) if path.is_file() else None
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
        opened = text.lstrip().startswith("---")
        raise FileProblem(
            1,
            "its front matter has no closing `---`"
            if opened
            else "it must start with `---` and front matter",
        )
    first, body = text.count("\n", 0, found.start(1)) + 1, text[found.end() :].strip()
    head = textwrap.dedent(found[1])
    if re.match(r"(?:\s*#.*\n)*\s*[-{\[]", head):
        items = _load(head, first)
        if not all(isinstance(item, dict) for item in (items if isinstance(items, list) else [items])):
            raise FileProblem(first, "the front matter must be `key: value` lines")
        return [
            FrontMatter({_plain(key): value for key, value in item.items()}, {}, body)
            for item in (items if isinstance(items, list) else [items])
        ]
    matter = FrontMatter({}, {}, body)
    for line, key, rest in _entries(head, first):
        if key in matter.fields and key in (*_PROSE, *ACCESS, "model"):
            raise FileProblem(line, f"`{key}` is given twice")
        matter.fields[key], matter.lines[key] = _value(line, key, rest), line
        block = rest.lstrip(" \t")[:1] in ("|", ">")
        if key != "mcpservers" and not block and (hidden := _HIDDEN.search(rest)):
            matter.lines[BURIED] = line + rest.count("\n", 0, hidden.end())
    return [matter]


def _plain(key: str) -> str:
    return re.sub("[_-]", "", key).lower()


def _entries(head: str, first: int) -> list[tuple[int, str, str]]:
    """Each top-level key, with its line and all that follows its colon."""
    entries: list[tuple[int, str, str]] = []
    for number, line in enumerate(head.split("\n"), first):
        if found := _KEY.match(re.sub(r"""^(["'])([\w-]+)\1""", r"\2", line)):
            entries.append((number, _plain(found[1]), found[2]))
        elif re.match(r"(?i)(dis)?(allowed.?)?tools\b", line) or (
            not entries and line.strip()[:1] not in ("", "#")
        ):
            raise FileProblem(number, "this line must be `key: value`")
        elif entries:
            entries[-1] = (*entries[-1][:2], f"{entries[-1][2]}\n{line}")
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
        if (
            any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text, yaml.BaseLoader))
            if "&" in text
            else False
        ):
            raise FileProblem(line, "YAML aliases are not supported; write the value out")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or error
        raise FileProblem(
            line + min(mark.line if mark else 0, text.rstrip().count("\n")),
            clip(f"invalid YAML: {cause}", 120),
        ) from None
    except RecursionError:
        raise FileProblem(line, "the YAML is nested too deeply") from None
