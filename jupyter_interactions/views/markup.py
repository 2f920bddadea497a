"""Small pieces of HTML that stay inert in an HTML output and inside Markdown, in any theme."""

import re
import time
from collections.abc import Iterable, Sequence
from urllib.parse import quote

from ..masking import mask
from ..steps import Json, clip, readable

QUIET = "opacity:0.72;font-size:0.88em;line-height:1.6"
RULE = "border-left:2px solid rgba(128,128,128,0.35);padding-left:0.8em;margin:0.2em 0 0.4em 0.3em"
ONE_LINE = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"
WARNING = "border-left:3px solid #e8a33d;padding-left:0.6em;margin:0.4em 0;font-size:0.92em"
DOLLAR = "<span>&#36;</span>"
"""MathJax pairs dollar signs only within one element."""

_ENTITIES = {ord(character): f"&#{ord(character)};" for character in "&<>\"'`@\n"}
_ENTITIES |= {ord("$"): DOLLAR, ord("\\"): "<span>&#92;</span>"}
_INVISIBLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SAFE_URL = re.compile(r"https?://|mailto:", re.IGNORECASE)


def plain(text: str) -> str:
    """Text with its control characters spelled out, so that it cannot steer a terminal or hide a line."""
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], mask(text).replace("\r\n", "\n"))


def escape(text: object) -> str:
    return plain(str(text)).translate(_ENTITIES)


def safe_url(url: object) -> str | None:
    """The URL with all that Markdown or HTML could misread encoded; None unless it is a web or mail address."""
    if not isinstance(url, str) or not _SAFE_URL.match(url):
        return None
    return quote(url, safe="%/:?#=&+,;@!~*", errors="replace").replace("@@", "%40%40")


def link(label: object, url: object) -> str:
    address = safe_url(url)
    if address is None:
        return escape(label)
    return f'<a href="{address.replace("&", "&amp;")}" target="_blank" rel="noopener">{escape(label)}</a>'


def join_nonempty(separator: str, parts: Iterable[str]) -> str:
    return separator.join(part for part in parts if part)


def div(style: str, html: str) -> str:
    """Nothing, if there is nothing to put in it."""
    if not html:
        return ""
    return f'<div style="{style}">{html}</div>'


def line_divs(lines: Iterable[str]) -> str:
    """Each line of text, escaped, in a `div` of its own."""
    return "".join(f"<div>{escape(line)}</div>" for line in lines)


def folded(summary: str, html: str) -> str:
    return f'<details><summary style="cursor:pointer;display:list-item">{summary}</summary>{html}</details>'


def pre(text: str, limit: int = 4000) -> str:
    if len(text) > limit:
        start, end = text[: limit * 3 // 4], text[-limit // 4 :]
        text = f"{start}\n… {len(text) - limit:,} characters left out …\n{end}"
    if not text.strip():
        return ""
    style = "white-space:pre-wrap;margin:0.2em 0;padding:0.4em 0.6em;background-color:rgba(128,128,128,0.1)"
    return f'<pre style="{style};line-height:1.35">{escape(text.rstrip())}</pre>'


def diff(text: str) -> str:
    tints = {"+": "rgba(58,157,93,0.2)", "-": "rgba(217,83,79,0.2)"}
    spans = []
    for line in text.removesuffix("\n").split("\n"):
        tint = tints.get(line[:1], "transparent")
        spans.append(f'<span style="display:block;background-color:{tint}">{escape(line) or " "}</span>')
    return f'<pre style="white-space:pre-wrap;margin:0.2em 0;line-height:1.35">{"".join(spans)}</pre>'


def fence(code: str, language: str = "") -> str:
    """A fenced block that no run of backticks in the code can close."""
    longest_run = max(map(len, re.findall("`+", code)), default=0)
    ticks = "`" * max(3, longest_run + 1)
    code = code.removesuffix("\n")
    return f"{ticks}{language}\n{code}\n{ticks}"


def _cell_text(cell: object, width: int) -> str:
    return clip(readable(cell), width)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], width: int = 160) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = [escape(_cell_text(cell, width)) for cell in cells]
        return "<tr>" + "".join(f'<{tag} style="text-align:left">{text}</{tag}>' for text in texts) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    style = "margin:0.4em 0;table-layout:auto"
    return f'<table style="{style}"><thead>{line("th", header)}</thead><tbody>{body}</tbody></table>'


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]], width: int = 60) -> str:
    grid = []
    for row in (header, *rows):
        grid.append([_cell_text(cell, width) for cell in row])
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    lines = []
    for texts in grid:
        padded = map(str.ljust, texts, widths)
        lines.append("  ".join(padded).rstrip())
    return plain("\n".join(lines))


def table_bundle(header: Sequence[str], rows: Sequence[Sequence[object]], *notes: str) -> Json:
    html = ""
    text = []
    if rows:
        html = table(header, rows)
        text.append(text_table(header, rows))
    for note in notes:
        if note:
            html += div(QUIET, escape(note))
            text.append(plain(note))
    return {"text/html": html, "text/plain": "\n".join(text)}


def lines_bundle(style: str, lines: Sequence[str]) -> Json:
    return {"text/html": div(style, line_divs(lines)), "text/plain": plain("\n".join(lines))}


def code_bundle(code: str, language: str) -> Json:
    code = plain(code)
    return {"text/markdown": fence(code, language), "text/plain": code}


def moment(timestamp: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(timestamp))


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{max(seconds, 0.1):.1f} s"
    minutes, rest = divmod(int(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    return f"{minutes // 60} h {minutes % 60} min"
