"""Keeps a prompt as it was typed.

Left alone, IPython takes a line that ends in `?` for a help request, strips pasted `>>>` prompts, refuses a
cell magic with no body, and does not know a full-width space.
"""

import re
import tokenize
from typing import Any

from IPython.core.inputtransformer2 import TokenTransformBase

_NAME = r"(?P<name>gemini|agent)(?:[^\S\n]+(?P<line>.*?))?\s*"
_CELL = re.compile(r"\s*%%" + _NAME)
_LINE = re.compile(r"(?P<indent>[ \t]*)(?P<target>[^\s%!#?][^%#=]*=[ \t]*)?%" + _NAME)
_INERT = (tokenize.INDENT, tokenize.DEDENT, tokenize.NL, tokenize.COMMENT)


def prompt_cell(lines: list[str]) -> list[str]:
    start = next(
        (n for n, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None
    )
    found = start is not None and _CELL.fullmatch(lines[start])
    if start is None or not found:
        return lines
    body = "".join(lines[start + 1 :]) or "\n"
    return [f"get_ipython().run_cell_magic({found['name']!r}, {found['line'] or ''!r}, {body!r})\n"]


prompt_cell.has_side_effects = True  # type: ignore[attr-defined]  # so that a terminal waits for the body


class PromptLine(TokenTransformBase):
    priority = 1

    @classmethod
    def find(cls, tokens_by_line: list[list[Any]]) -> "PromptLine | None":
        for tokens in tokens_by_line:
            first = next((token for token in tokens if token.type not in _INERT), None)
            found = first and _LINE.fullmatch(first.line.partition("\n")[0])
            if first and found:
                sign = (first.start[0], found.start("name") - 1)
                if any(token.start == sign for token in tokens):  # not inside a string
                    return cls((first.start[0], 0))
        return None

    def transform(self, lines: list[str]) -> list[str]:
        found = _LINE.fullmatch(lines[self.start_line])
        assert found
        call = f"get_ipython().run_line_magic({found['name']!r}, {found['line'] or ''!r})"
        code = found["target"] + call if found["target"] else f"[{call}, None][1]"  # shown once, not echoed
        return [*lines[: self.start_line], f"{found['indent']}{code}\n", *lines[self.start_line + 1 :]]
