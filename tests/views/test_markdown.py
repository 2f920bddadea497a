import pytest
from bs4 import BeautifulSoup
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from nbconvert.filters import markdown2html_mistune

from jupyter_interactions.turn.citations import Sources
from jupyter_interactions.views.markdown import cuts_in, for_file, neutralise, to_html

TRUSTING = MarkdownIt("js-default", {"html": True})
TRUSTING.validateLink = lambda url: True


def page(source):
    return BeautifulSoup(TRUSTING.render(neutralise(source)), "html.parser")


@pytest.mark.parametrize(
    "source",
    [
        "# Title\n\nSome **bold**, *slanted*, ~~gone~~ and `code` in snake_case.",
        "```html\n<img src=x onerror=alert(1)> costs $5 and $6\n\n![a](http://b)\n```",
        "````md\n```py\nx\n```\n````",
        "1. one\n   - inner\n2. two",
        "- a\n\n  ```sh\n  echo $HOME\n  ```\n\n- b",
        "| a | b |\n| --- | --: |\n| $x_1$ | [c](https://example.org/) |",
        "> quoted\n> twice",
        "$$\\frac{a}{b}$$",
    ],
)
def test_ordinary_markdown_is_unchanged(source):
    assert neutralise(source) == source


@pytest.mark.parametrize("literal", ["$|a-b|$", "`a|b`"])
def test_a_bar_in_a_formula_or_code_does_not_drop_a_rows_cells(literal):
    cells = page(f"| x | y |\n|---|---|\n| {literal} | kept |").find_all("td")
    assert cells[-1].get_text() == "kept"


def test_prices_in_a_row_stay_in_their_cells():
    assert [cell.get_text() for cell in page("|x|y|\n|-|-|\n|5$|6$|").find_all("td")] == ["5$", "6$"]


def test_a_file_gets_backslashes_and_no_entities():
    assert for_file("If a < b > c, pay $5 at https://example.org/a_b: `$x`") == (
        r"If a < b > c, pay \$5 at <https://example.org/a_b>: `$x`"
    )


def test_money_is_not_maths():
    dollar = "<span>&#36;</span>"
    assert (
        neutralise("From $5 to $10, where $x^2$ grows") == f"From {dollar}5 to {dollar}10, where $x^2$ grows"
    )
    assert neutralise(r"so \(a<b\) and \[ c \]") == r"so $a\lt b$ and $$c$$"


@pytest.mark.parametrize(
    "text", ["<b onclick=x>hi</b>", "a \\ b & c &amp", "[1] and [a][b]", "2 * 3 | 4 ~ 5", "@@0@@"]
)
def test_text_stays_text(text):
    assert page(text).get_text().strip() == text and not page(text).find("b")


def test_images_become_links_and_scripts_die():
    soup = page("![cat](https://example.org/c.png?q=1) [go](javascript:alert(1)) https://example.org/_a_b.")
    assert [a["href"] for a in soup.find_all("a")] == [
        "https://example.org/c.png?q=1",
        "https://example.org/_a_b",
    ]
    assert not soup.find("img") and soup.get_text().strip() == "image: cat go https://example.org/_a_b."


PIECES = ["<img src=x>", "<script>", "![a](http://e/x)", "[a](javascript:x)", "[a]", ": javascript:x", "(", ")", "![", "]",
    "!",
    "`", "```", "~~~", "$", "$$", "\\", "\\(", "\\)", "\n", "\n\n", "> ", "- ", "1. ", "    ", "\t", "|", "|-|", "*",
    "&#10;", "&lt;",
    "a", " ", "http://e/", '"', "#", "\u2028"]  # fmt: skip


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_no_parser_finds_anything_active(source):
    safe = neutralise(source)
    for html in (TRUSTING.render(safe), markdown2html_mistune(safe), to_html(source)):
        soup = BeautifulSoup(html, "html.parser")
        assert not soup.find(["img", "script"])
        assert all(a["href"].startswith(("http", "#", "mailto:")) for a in soup.find_all("a"))


def test_cuts_fall_between_blocks():
    source = "a\n\n```\nb\n\nc\n```\n\n- d\n\n- e\n\nf"
    assert [source[start] for start, header in cuts_in(source) if header is None] == ["a", "`", "-", "f"]


def test_citation_offsets_are_bytes():
    text = "**富士山🗻は高い。** 次。"
    ends = [len("**富士山🗻は高い。**".encode()), len(text.encode())]
    notes = [{"end_index": end, "url": "https://example.org/a", "title": "A"} for end in (ends[0], *ends)]
    marked = Sources().marked({"text": text, "annotations": notes})
    link = r"<sup>[\[1\]](https://example.org/a)</sup>"
    assert neutralise(marked, ["https://example.org/a"]) == f"**富士山🗻は高い。**{link} 次。{link}"
