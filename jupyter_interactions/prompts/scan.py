"""Finds `@references` and `{insertions}` in prose, and leaves code, LaTeX and JSON alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_ARGUMENT = r"(?:\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}){0,300}\}|\[[^\[\]\n]{0,80}\])"
_TOKEN = re.compile(
    "(?=[`~$\\\\^_@{\\]])(?:"
    + "|".join([
        r"(?P<fence>`{3,}|~{3,})",
        r"(?P<ticks>`{1,2})(?:(?!\n\n)[\s\S]){1,2000}?(?<!`)(?P=ticks)(?!`)",
        r"\$\$[^$]{1,4000}\$\$",
        r"\$(?![\s\d])[^$\n]{1,500}(?<!\s)\$(?![\d{])",
        r"\$\d[^$\s]{0,500}\$(?![\d{])",
        r"\\\([^\n]{1,500}?\\\)|\\\[[\s\S]{1,2000}?\\\]",
        r"\\begin\{(?P<environment>[a-z]{1,20}\*?)\}[\s\S]{0,4000}?\\end\{(?P=environment)\}",
        rf"\\[A-Za-z]+(?:\*|[_^](?:\w|(?=\{{))|{_ARGUMENT})*",
        r"\\[{}@$\\]",
        rf"(?:\^|(?<![A-Za-z0-9]{{2}})_)(?=\{{){_ARGUMENT}",
        r"\](?:\{\w+\})",
        r"(?<![^\n])@[\w.]+(?=(?:\([^\n]*\))?\n(?:@|def |class |async def ))",
        r"(?<![A-Za-z0-9_.+@/=À-ɏ-])@(?:\"(?P<quoted>[^\"\n]{1,1000})\"|(?=(?P<reference>[\w~./][^\s@]{0,2000})))",
        r"\{\{(?P<literal>[^{}\n]{1,200})\}\}",
        r"\{(?P<insertion>[^{}\n]{1,200})\}",
    ])
    + ")"
)  # fmt: skip


@dataclass(frozen=True)
class Token:
    kind: str
    """quoted, reference, literal or insertion. A reference runs on to the next space; only its `@` is spanned."""
    text: str
    start: int
    end: int


def scan(prompt: str) -> Iterator[Token]:
    position = 0
    while found := _TOKEN.search(prompt, position):
        position, kind = found.end(), found.lastgroup
        if kind == "fence":
            before = prompt[max(0, found.start() - 20) : found.start()].rpartition("\n")[2]
            opens_line = not before.strip(" \t>-*.0123456789")
            closing = prompt.find(found[0], position) if opens_line or found[0][0] == "`" else position
            position = (
                len(prompt)
                if closing < 0 and opens_line
                else max(position, closing + len(found[0]) * (closing > position))
            )
        elif kind in ("quoted", "reference", "literal", "insertion"):
            yield Token(kind, found[kind], found.start(), position)
