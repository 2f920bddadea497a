"""Finds `@references` and `{insertions}` in prose, and leaves code, LaTeX and JSON alone."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

TokenKind = Literal["quoted", "reference", "literal", "insertion"]
_KINDS: tuple[TokenKind, ...] = ("quoted", "reference", "literal", "insertion")
# An argument of a LaTeX command: braces up to three deep, or square brackets.
_ARGUMENT = r"(?:\{(?:[^{}]|\{(?:[^{}]|\{[^{}]{0,200}\}){0,200}\}){0,300}\}|\[[^\[\]\n]{0,80}\])"
# An @, but not that of an e-mail address or a URL.
_AT = r"(?<![A-Za-z0-9_.+@/=À-ɏ\u0300-\u036f-])@"
# Text in quotes. A quote inside a word is an apostrophe.
_QUOTED = "|".join(
    [
        r'"(?!\s)[^"\n]{1,1000}"',
        "“[^”\n]{1,1000}”",
        "「[^」\n]{1,1000}」",
        r"['‘](?!\s)[^\n]{1,1000}?['’](?![A-Za-z0-9])",
    ]
)
# The last four alternatives are the tokens. The others match only so that what they cover is passed over.
_TOKEN = re.compile(
    "(?=[`~$\\\\^_@{\\]])(?:"  # the characters that any of them starts with, which makes the search quick
    + "|".join([
        # The opening of a block of code.
        r"(?P<fence>`{3,}|~{3,})",
        # Code in backticks, within one paragraph.
        r"(?P<ticks>`{1,2})(?:(?!\n\n)[\s\S]){1,2000}?(?<!`)(?P=ticks)(?!`)",
        # Mathematics: $$x$$, $x$ and $2x$, but not what lies between two prices.
        r"\$\$[^$]{1,4000}\$\$",
        # Nor what follows a price in braces, as in ${price} in US$.
        r"\$(?![\s\d]|\{[^{}\n]{1,200}\}[^$\n\\]{0,300}\s[A-Za-z]{2})[^$\n]{1,500}(?<!\s)\$(?![\d{])",
        r"\$\d[^$\s]{0,500}\$(?![\d{])",
        # Mathematics: \(x\) and \[x\].
        r"\\\([^\n]{1,500}?\\\)|\\\[[\s\S]{1,2000}?\\\]",
        # A LaTeX environment.
        r"\\begin\{(?P<environment>[a-z]{1,20}\*?)\}[\s\S]{0,4000}?\\end\{(?P=environment)\}",
        # A LaTeX command with its arguments.
        rf"\\[A-Za-z]+(?:\*|[_^](?:\w|(?=\{{))|{_ARGUMENT})*",
        # A character that a backslash escapes.
        r"\\[{}@$\\]",
        # x^{n} and x_{i}, but not file_{name}.
        rf"(?:\^|(?<![A-Za-z0-9]{{2}})_)(?=\{{){_ARGUMENT}",
        # Braces straight after a square bracket, as in [12pt]{article}.
        r"\](?:\{\w+\})",
        # A Python decorator.
        r"(?<![^\n])@[\w.]+(?=(?:\([^\n]*\))?\n(?:@|def |class |async def ))",
        # @"a name" in any kind of quotes, but not the sign itself in quotes.
        rf"{_AT}(?<![\"'“‘「]@)(?P<quoted>{_QUOTED})",
        # @name.
        rf"{_AT}(?=(?P<reference>(?:[\w~./]|\*+[./])[^\s@]{{0,2000}}))",
        # {{name}} and {name}.
        r"\{\{(?P<literal>[^{}\n]{1,200})\}\}",
        r"\{(?P<insertion>[^{}\n]{1,200})\}",
    ])
    + ")"
)  # fmt: skip


@dataclass(frozen=True)
class Token:
    """A place in a prompt that may name something: `@"quoted"`, `@reference`, `{{literal}}` or `{insertion}`.

    A reference's text runs on to the next space; only its `@` is spanned.
    """

    kind: TokenKind
    text: str
    start: int
    end: int


def scan(prompt: str) -> Iterator[Token]:
    position = 0
    while found := _TOKEN.search(prompt, position):
        position, kind = found.end(), found.lastgroup
        if kind == "fence":
            position = _end_of_block(prompt, found)
        elif kind == "quoted":
            yield Token("quoted", found[kind][1:-1], found.start(), position)
        elif kind in _KINDS:
            yield Token(kind, found[kind], found.start(), position)


def _end_of_block(prompt: str, fence: re.Match[str]) -> int:
    """Where prose goes on after a fence. One that opens a line and is never closed runs to the end."""
    before = prompt[max(0, fence.start() - 20) : fence.start()].rpartition("\n")[2]
    opens_line = not before.strip(" \t>-*.0123456789")
    if not opens_line and fence[0].startswith("~"):
        return fence.end()
    closing = prompt.find(fence[0], fence.end())
    if closing > fence.end():
        return closing + len(fence[0])
    if closing < 0 and opens_line:
        return len(prompt)
    return fence.end()
