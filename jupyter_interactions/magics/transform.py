"""Keeps a prompt as it was typed.

Left alone, IPython takes a line that ends in `?` for a help request, strips pasted `>>>` prompts, refuses a
cell magic with no body, and does not know a full-width space.
"""

import re
import tokenize
from typing import Any

from IPython.core.inputtransformer2 import TokenTransformBase

# A magic's name, and the rest of its line after any kind of space.
_NAME = r"(?P<name>gemini|agent)(?:[^\S\n]+(?P<line>.*?))?\s*"
_CELL = re.compile(r"\s*%%" + _NAME)
# The line magic, with its indent, and with `target = ` if it is assigned.
_LINE = re.compile(r"(?P<indent>[ \t]*)(?P<target>[^\s%!#?][^%#=]*=[ \t]*)?%" + _NAME)
_INERT = (tokenize.INDENT, tokenize.DEDENT, tokenize.NL, tokenize.COMMENT)


def prompt_cell(lines: list[str]) -> list[str]:
    """A cell that starts with our cell magic, after any comments, as the call that runs it."""
    start = next(
        (n for n, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None
    )
    if start is None:
        return lines
    found = _CELL.fullmatch(lines[start])
    if not found:
        return lines
    body = "".join(lines[start + 1 :]) or "\n"
    return [f"get_ipython().run_cell_magic({found['name']!r}, {found['line'] or ''!r}, {body!r})\n"]


prompt_cell.has_side_effects = True  # type: ignore[attr-defined]  # so that a terminal waits for the body


class PromptLine(TokenTransformBase):
    """Turns a line with our line magic into the call that runs it, before IPython's own rules see the line."""

    priority = 1

    @classmethod
    def find(cls, tokens_by_line: list[list[Any]]) -> "PromptLine | None":
        for tokens in tokens_by_line:
            first = next((token for token in tokens if token.type not in _INERT), None)
            if first is None:
                continue
            found = _LINE.fullmatch(first.line.partition("\n")[0])
            if found:
                sign = (first.start[0], found.start("name") - 1)
                if any(token.start == sign for token in tokens):  # not inside a string
                    return cls((first.start[0], 0))
        return None

    def transform(self, lines: list[str]) -> list[str]:
        found = _LINE.fullmatch(lines[self.start_line])
        assert found
        call = f"get_ipython().run_line_magic({found['name']!r}, {found['line'] or ''!r})"
        code = f"[{call}, None][1]"  # shown once, not echoed
        if found["target"]:
            code = found["target"] + call
        return [*lines[: self.start_line], f"{found['indent']}{code}\n", *lines[self.start_line + 1 :]]
