"""A model's Markdown, parsed and written out again so that every front end reads it safely.

Fresh output is trusted and front ends parse Markdown differently, so nothing of the source passes through
as it is: HTML becomes text, images become links, and only web and mail links stay links.
"""

import re
from collections.abc import Sequence
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.tree import SyntaxTreeNode
from mdit_py_plugins.dollarmath import dollarmath_plugin

from ..masking import mask
from . import markup
from .citations import MARK

_MATH = re.compile(
    r"\$\$(?P<display>[^`$]{1,4000})\$\$"
    r"|\\\[(?=\s|[^\]]{0,200}[\\^_=][^\]])(?P<brackets>[^`]{1,4000}?)\\\]"
    r"|\\\((?P<parens>[^`]{1,1000}?)\\\)"
    r"|\$(?!\s)(?P<inline>(?:\\.|[^`$\\]){1,1000})(?<!\s)\$(?!\d)"
)
_ACTIVE_TEX = re.compile(
    r"`|@@|\\(?:href|url|require|style|class|cssId|data|unicode|mmlToken|bbox)(?![a-zA-Z])"
)
_SPECIAL = re.compile(
    r"(?P<url>https?://[!#-&*-;=?-Z_a-z~]*[\w/#=])|[\\$<>*`~|\[\]\n]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|@@|!(?=http|$)",
    re.ASCII,
)
_ESCAPES = {"\\": "<span>&#92;</span>", "$": markup.DOLLAR, "<": "&lt;", ">": "&gt;", "&": "&amp;", "\n": " ",
            "@@": "&#64;&#64;", "`": "&#96;", "~": "&#126;"}  # fmt: skip
_BLOCK_START = re.compile(r"^ *(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[#=+-])", re.MULTILINE)
_RISKY_CODE = re.compile(r"[<`$|\\]|\]\(|@@|^\s|\s$")


def _math_rule(state: StateInline, silent: bool) -> bool:
    found = state.src[state.pos] in "$\\" and _MATH.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("math", "math", 0)
        token.content = found[str(found.lastgroup)]
        token.markup = "$$" if found.lastgroup in ("display", "brackets") else "$"
    state.pos = found.end()
    return True


@cache
def _parser(inline: bool = True) -> MarkdownIt:
    parser = MarkdownIt("js-default", {"maxNesting": 30})
    parser.use(dollarmath_plugin, allow_labels=False, allow_blank_lines=False).disable("math_inline")
    parser.inline.ruler.before("escape", "math", _math_rule)
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # judged when it is written
    return parser if inline else parser.disable(["inline", "text_join"])


def normalise(source: str) -> str:
    """Every kind of line break as a newline."""
    return "\n".join((source + ".").splitlines())[:-1]


def block_starts(source: str) -> list[int]:
    """Offsets at which normalised Markdown can be cut: never inside a fence, list, table or formula."""
    offsets = [0, *(found.end() for found in re.finditer("\n", source))]
    return [offsets[token.map[0]] for token in _parser(False).parse(source) if token.level == 0 and token.map]


def neutralise(source: str, sources: Sequence[str | None] = ()) -> str:
    """Safe Markdown. `sources` are the URLs that the citation marks count."""
    return _Writer(sources).blocks(SyntaxTreeNode(_parser().parse(normalise(mask(source)))).children)


def to_html(source: str) -> str:
    """Short Markdown, such as a thought, as one line of HTML with emphasis and code only."""

    def write(node: SyntaxTreeNode) -> str:
        inner = "".join(map(write, node.children)) if node.type != "image" else markup.escape(node.content)
        if node.type in ("strong", "em"):
            return f"<{node.tag}>{inner}</{node.tag}>"
        if node.type in ("paragraph", "heading", "tr"):
            return f"<div>{inner}</div>"
        if node.type in ("fence", "code_block", "math_block"):
            return markup.pre(node.content)
        if node.type == "code_inline":
            return f"<code>{markup.escape(node.content)}</code>"
        if node.type == "math":
            return f"<em>{markup.escape(node.content)}</em>"
        return markup.escape(node.content) if node.type == "text" else inner or " "

    return write(SyntaxTreeNode(_parser().parse(source)))


class _Writer:
    def __init__(self, sources: Sequence[str | None]) -> None:
        self._sources = sources
        self._quoted = False
        self._linked = False

    def blocks(self, nodes: Sequence[SyntaxTreeNode], gap: str = "\n\n") -> str:
        return gap.join(map(self._block, nodes))

    def _block(self, node: SyntaxTreeNode) -> str:
        kind = node.type
        if kind == "paragraph":
            return _BLOCK_START.sub(r"\1\\\2", self._inlines(node.children[0]))
        if kind == "heading":
            return "#" * int(node.tag[1]) + " " + self._inlines(node.children[0]).replace("\n", " ")
        if kind in ("fence", "code_block"):
            code = MARK.sub("", node.content) if self._sources else node.content
            if self._quoted and _RISKY_CODE.search(code.strip()):  # Lab may take a quoted fence for a formula
                return f"<pre><code>{markup.escape(code)}</code></pre>"
            return markup.fence(code, re.split(r"[^\w+#.-]", node.info.strip())[0])
        if kind == "math_block":
            return self._math(node.content, "$$")
        if kind == "blockquote":
            outer, self._quoted = self._quoted, True
            inner = self.blocks(node.children)
            self._quoted = outer
            return "> " + inner.replace("\n", "\n> ")
        if kind == "table":
            rows = [row for part in node.children for row in part.children]
            lines = [[self._inlines(cell.children[0]) for cell in row.children] for row in rows]
            sides = [
                str(cell.attrs.get("style", "")).removeprefix("text-align:") for cell in rows[0].children
            ]
            lines.insert(
                1, [{"right": "--:", "center": ":-:", "left": ":--"}.get(side, "---") for side in sides]
            )
            return "\n".join("| " + " | ".join(line) + " |" for line in lines)
        return "***" if kind == "hr" else self._list(node)

    def _list(self, node: SyntaxTreeNode) -> str:
        parts = [part for item in node.children for part in item.children]
        tight = all(
            part.hidden if part.type == "paragraph" else part.type.endswith("_list") for part in parts
        )
        tight = tight and not any(part.type in ("fence", "code_block") for part in node.walk())
        gap = "\n" if tight else "\n\n"
        items = []
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            marker = f"{number if node.type == 'ordered_list' else ''}{item.markup} "
            items.append(
                marker + re.sub("\n(?!\n)", "\n" + " " * len(marker), self.blocks(item.children, gap))
            )
        return gap.join(items)

    def _inlines(self, parent: SyntaxTreeNode) -> str:
        return "".join(map(self._inline, parent.children))

    def _inline(self, node: SyntaxTreeNode) -> str:
        kind = node.type
        if kind in ("softbreak", "hardbreak"):
            return "\n" if kind == "softbreak" else "  \n"
        if kind in ("em", "strong", "s"):
            return node.markup + self._inlines(node) + node.markup
        if kind in ("link", "image"):
            outer, self._linked = self._linked, True
            label = ("image: " if kind == "image" else "") + (self._inlines(node) or "link")
            self._linked = outer
            url = None if outer else markup.safe_url(node.attrs.get("href") or node.attrs.get("src"))
            return f"[{label}]({url})" if url else label
        if kind == "text":
            return self._cite(_SPECIAL.sub(self._escape, node.content))
        content, marks = node.content, ""
        if self._sources:
            content, marks = MARK.sub("", content), "".join(found[0] for found in MARK.finditer(content))
        return (self._math(content, node.markup) if kind == "math" else _code(content)) + self._cite(marks)

    def _escape(self, found: re.Match[str]) -> str:
        if not found["url"]:
            return _ESCAPES.get(found[0], "\\" + found[0])
        scheme, _, rest = found[0].partition(":")
        label = f"{scheme}&#58;{_SPECIAL.sub(self._escape, rest)}"
        return label if self._linked else f"[{label}]({markup.safe_url(found[0])})"

    def _cite(self, text: str) -> str:
        def number(found: re.Match[str]) -> str:
            url = self._sources[int(found[1]) - 1] if 0 < int(found[1]) <= len(self._sources) else None
            label = rf"\[{found[1]}\]"
            return f"<sup>[{label}]({url})</sup>" if url and not self._linked else f"<sup>{label}</sup>"

        return MARK.sub(number, text) if self._sources else text

    def _math(self, tex: str, delimiter: str) -> str:
        tex = MARK.sub("", tex)
        tex = " ".join((re.sub(r"(?<!\\)%.*", "", tex) if "\n" in tex else tex).split())
        if not tex or _ACTIVE_TEX.search(tex):
            return _code(tex)
        for risky, safe in (("<", r"\lt "), ("](", "] ("), (r"\|", r"\Vert ")):
            tex = tex.replace(risky, safe)
        return delimiter + re.sub(r"\|(?![lcr}])", r"\\vert ", tex).strip() + delimiter


def _code(text: str) -> str:
    if text and not _RISKY_CODE.search(text):
        return f"`{text}`"
    return "<code>" + re.sub(r"[^\w ]|_", lambda found: f"&#{ord(found[0])};", text) + "</code>"
