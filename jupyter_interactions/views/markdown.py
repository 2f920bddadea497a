"""A model's Markdown, parsed and written out again so that every front end reads it safely.

Fresh output is trusted and front ends parse Markdown differently, so nothing of the source passes through
as it is: HTML becomes text, images become links, and only web and mail links stay links.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from ..masking import mask
from ..turn.citations import MARK, Citation
from . import markup

if TYPE_CHECKING:  # the parser loads at its first use, which can be while a request is in flight
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode

DEEPEST = 30
_MATH = re.compile(
    r"\$\$(?P<display>[^`$]{1,4000})\$\$"
    r"|\\\[(?=\s|[^\]]{0,200}[\\^_=][^\]])(?P<brackets>[^`]{1,4000}?)\\\]"
    r"|\\\((?P<parens>[^`]{1,1000}?)\\\)"
    r"|\$(?!\s)(?P<inline>(?:\\.|[^`$\\]){1,1000})(?<!\s)\$(?!\d)"
)
_DELIMITERS = {"display": "$$", "brackets": "$$", "parens": "$", "inline": "$"}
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
_ALIGNMENTS = {"text-align:right": "--:", "text-align:center": ":-:", "text-align:left": ":--"}
_BAR = re.compile(r"(?<!\\)\|")
_LITERAL = re.compile(rf"`[^`]+`|{_MATH.pattern}")
"""Inline code, or a formula."""
_STARTS_TAG = re.compile(r"[A-Za-z/!?]")
_RISKY_CODE = re.compile(r"[<`$|\\]|\]\(|@@|^\s|\s$")


def _math_rule(state: StateInline, silent: bool) -> bool:
    found = state.src[state.pos] in "$\\" and _MATH.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        token = state.push("math", "math", 0)
        token.content = found[str(found.lastgroup)]
        token.markup = _DELIMITERS[str(found.lastgroup)]
    state.pos = found.end()
    return True


@cache
def _parser(inline: bool = True) -> MarkdownIt:
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    parser = MarkdownIt("js-default", {"maxNesting": DEEPEST})
    parser.use(dollarmath_plugin, allow_labels=False, allow_blank_lines=False).disable("math_inline")
    parser.inline.ruler.before("escape", "math", _math_rule)
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # judged when it is written
    if not inline:
        parser.disable(["inline", "text_join"])
    return parser


def normalise(source: str) -> str:
    """Every kind of line break as a newline."""
    return "\n".join((source + ".").splitlines())[:-1]


def cuts_in(source: str) -> list[tuple[int, str | None]]:
    """Offsets at which normalised Markdown can be cut: never inside a fence or formula.

    One between a table's rows comes with the table's first two lines, and one between a list's items with empty text.
    """
    line_starts = [0, *(found.end() for found in re.finditer("\n", source)), len(source)]
    cuts: list[tuple[int, str | None]] = []
    header = ""
    for token in _parser(inline=False).parse(source):
        if not token.map:
            continue
        offset = line_starts[token.map[0]]
        if token.level == 0:
            header = source[offset : line_starts[token.map[0] + 2]] if token.type == "table_open" else ""
            cuts.append((offset, None))
        elif (token.type, token.level) in (("tr_open", 2), ("list_item_open", 1)) and offset > cuts[-1][0]:
            cuts.append((offset, header))
    return cuts


def neutralise(source: str, sources: Sequence[str | None] = ()) -> str:
    """Safe Markdown. `sources` are the URLs that the citation marks count."""
    return _Writer(sources).blocks(_tree(normalise(mask(source))).children)


def for_file(source: str, footnotes: Sequence[str] = ()) -> str:
    """Safe Markdown that also reads well as plain text. `footnotes` are the labels that the citation marks count."""
    return _FileWriter(footnotes).blocks(_tree(normalise(mask(source))).children)


def footnote(label: str, source: Citation) -> str:
    title = _FileWriter(()).text(markup.plain(source.title))
    if url := markup.safe_url(source.url):
        return f"[^{label}]: [{title}]({url})"
    return f"[^{label}]: {title}"


def _tree(source: str) -> SyntaxTreeNode:
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(source)
    if "|" in source and (mended := _with_bars_escaped(source, tokens)) != source:
        tokens = _parser().parse(mended)
    for token in tokens:
        if token.children:
            token.children = _shallow(token.children)
    return SyntaxTreeNode(tokens)


def _shallow(inlines: list[Token]) -> list[Token]:
    """Without the emphasis that lies too deep. The parser limits the depth of blocks, but not of this."""
    kept, depth = [], 0
    for token in inlines:
        outer_depth, depth = depth, depth + token.nesting
        if token.children:
            token.children = _shallow(token.children)
        if not token.nesting or max(outer_depth, depth) <= DEEPEST:
            kept.append(token)
    return kept


def _with_bars_escaped(source: str, tokens: list[Token]) -> str:
    """A table drops a row's extra cells. So in a row that has some, a bar inside a formula or code divides none."""
    lines, columns = source.split("\n"), 0
    for token in tokens:
        if token.type == "table_open":
            columns = 0
        elif token.type == "th_open":
            columns += 1
        elif token.type == "tr_open" and token.map and columns:
            line = lines[token.map[0]]
            if len(_BAR.split(line.strip("> \t").removeprefix("|").removesuffix("|"))) > columns:
                lines[token.map[0]] = _LITERAL.sub(lambda found: _BAR.sub(r"\\|", found[0]), line)
    return "\n".join(lines)


def to_html(source: str) -> str:
    """Short Markdown, such as a thought, as one line of HTML with emphasis and code only."""

    def write(node: SyntaxTreeNode) -> str:
        if node.type == "text":
            return markup.escape(node.content)
        if node.type == "image":
            return markup.escape(node.content) or " "
        inner = "".join(map(write, node.children))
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
        return inner or " "

    return write(_tree(source))


class _Writer:
    """Writes parsed Markdown out again, with everything that a front end could act on escaped."""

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
            return self._code_block(node)
        if kind == "math_block":
            return self._math(node.content, "$$")
        if kind == "blockquote":
            return self._quote(node)
        if kind == "table":
            return self._table(node)
        if kind == "hr":
            return "***"
        return self._list(node)

    def _code_block(self, node: SyntaxTreeNode) -> str:
        code = node.content
        if self._sources:
            code = MARK.sub("", code)
        if self._quoted and _RISKY_CODE.search(code.strip()):  # Lab may take a quoted fence for a formula
            return f"<pre><code>{markup.escape(code)}</code></pre>"
        language = re.split(r"[^\w+#.-]", node.info.strip())[0]
        return markup.fence(code, language)

    def _quote(self, node: SyntaxTreeNode) -> str:
        was_quoted = self._quoted
        self._quoted = True
        inner = self.blocks(node.children)
        self._quoted = was_quoted
        return "> " + inner.replace("\n", "\n> ")

    def _table(self, node: SyntaxTreeNode) -> str:
        rows = _grandchildren(node)
        lines = []
        for row in rows:
            lines.append([self._inlines(cell.children[0]) for cell in row.children])
        rule = [_ALIGNMENTS.get(str(cell.attrs.get("style")), "---") for cell in rows[0].children]
        lines.insert(1, rule)
        return "\n".join("| " + " | ".join(line) + " |" for line in lines)

    def _list(self, node: SyntaxTreeNode) -> str:
        gap = "\n" if _is_tight(node) else "\n\n"
        items = []
        for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
            marker = f"{item.markup} "
            if node.type == "ordered_list":
                marker = f"{number}{marker}"
            indent = " " * len(marker)
            items.append(marker + re.sub("\n(?!\n)", "\n" + indent, self.blocks(item.children, gap)))
        return gap.join(items)

    def _inlines(self, parent: SyntaxTreeNode) -> str:
        return "".join(map(self._inline, parent.children))

    def _inline(self, node: SyntaxTreeNode) -> str:
        kind = node.type
        if kind == "text":
            return self._cite(_SPECIAL.sub(self._escape, node.content))
        if kind == "softbreak":
            return "\n"
        if kind == "hardbreak":
            return "  \n"
        if kind in ("em", "strong", "s"):
            return node.markup + self._inlines(node) + node.markup
        if kind in ("link", "image"):
            return self._link(node)
        return self._literal(node)

    def _link(self, node: SyntaxTreeNode) -> str:
        """A link inside another, or to an unsafe address, keeps only its label."""
        was_linked = self._linked
        self._linked = True
        label = self._inlines(node) or "link"
        self._linked = was_linked
        if node.type == "image":
            label = f"image: {label}"
        url = markup.safe_url(node.attrs.get("href") or node.attrs.get("src"))
        if was_linked or not url:
            return label
        return f"[{label}]({url})"

    def _literal(self, node: SyntaxTreeNode) -> str:
        """Inline code or a formula. Citation marks inside it move to its end."""
        content = node.content
        marks = ""
        if self._sources:
            marks = "".join(found[0] for found in MARK.finditer(content))
            content = MARK.sub("", content)
        if node.type == "math":
            return self._math(content, node.markup) + self._cite(marks)
        return _code(content) + self._cite(marks)

    def _escape(self, found: re.Match[str]) -> str:
        if not found["url"]:
            return _ESCAPES.get(found[0], "\\" + found[0])
        scheme, _, rest = found[0].partition(":")
        label = f"{scheme}&#58;{_SPECIAL.sub(self._escape, rest)}"
        if self._linked:
            return label
        return f"[{label}]({markup.safe_url(found[0])})"

    def _cite(self, text: str) -> str:
        if not self._sources:
            return text
        return MARK.sub(self._citation, text)

    def _citation(self, mark: re.Match[str]) -> str:
        number = int(mark[1])
        label = rf"\[{mark[1]}\]"
        url = None
        if 0 < number <= len(self._sources):
            url = self._sources[number - 1]
        if url and not self._linked:
            return f"<sup>[{label}]({url})</sup>"
        return f"<sup>{label}</sup>"

    def _math(self, tex: str, delimiter: str) -> str:
        tex = MARK.sub("", tex)
        if "\n" in tex:  # on one line, a comment would swallow the rest of the formula
            tex = re.sub(r"(?<!\\)%.*", "", tex)
        tex = " ".join(tex.split())
        if not tex or _ACTIVE_TEX.search(tex):
            return _code(tex)
        for risky, safe in (("<", r"\lt "), ("](", "] ("), (r"\|", r"\Vert ")):
            tex = tex.replace(risky, safe)
        return delimiter + re.sub(r"\|(?![lcr}])", r"\\vert ", tex).strip() + delimiter


class _FileWriter(_Writer):
    """Escapes with backslashes, as people do. Only a `<` that could start a tag becomes an entity."""

    def _escape(self, found: re.Match[str]) -> str:
        text = found[0]
        if found["url"] and not self._linked:
            return f"<{markup.safe_url(text)}>"
        if text == "<" and _STARTS_TAG.match(found.string[found.end() :] or "a"):
            return "&lt;"
        if found["url"] or text in ("<", "@@") or (text == ">" and found.start()):
            return text
        if text == "\n":
            return " "
        return "\\" + text

    def text(self, text: str) -> str:
        """Words that hold no Markdown, such as a title."""
        self._linked = True
        return _SPECIAL.sub(self._escape, text)

    def _citation(self, mark: re.Match[str]) -> str:
        if 0 < int(mark[1]) <= len(self._sources):
            return f"[^{self._sources[int(mark[1]) - 1]}]"
        return ""

    def _literal(self, node: SyntaxTreeNode) -> str:
        is_cited = MARK.search(node.content)
        if node.type == "code_inline" and not is_cited and not re.search(r"[<`|]|\]\(", node.content):
            return f"`{node.content}`"
        return super()._literal(node)


def _grandchildren(node: SyntaxTreeNode) -> list[SyntaxTreeNode]:
    """A table's rows, or the blocks in a list's items."""
    found = []
    for child in node.children:
        found.extend(child.children)
    return found


def _is_tight(list_node: SyntaxTreeNode) -> bool:
    """Whether a list can be written with no blank lines."""
    for block in _grandchildren(list_node):
        is_tight_paragraph = block.type == "paragraph" and block.hidden
        if not is_tight_paragraph and not block.type.endswith("_list"):
            return False
    return not any(node.type in ("fence", "code_block") for node in list_node.walk())


def _code(text: str) -> str:
    if text and not _RISKY_CODE.search(text):
        return f"`{text}`"
    return "<code>" + re.sub(r"[^\w ]|_", lambda found: f"&#{ord(found[0])};", text) + "</code>"
