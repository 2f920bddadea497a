import datetime
from contextlib import suppress
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_interactions import InputError
from jupyter_interactions.prompts.expand import PromptNames, expand

NAMES = {
    "x": 42, "n": 3, "pi": 3.14159, "df": "DATA", "売上": "SALES", "r": "R", "cfg": {"a b": [1, 2], "k": "v"}, "f": print,
    "obj": SimpleNamespace(size=7), "nested": "{x} @df", "day": datetime.date(2027, 1, 2), "tags": {"b", "a"},
    "café": "CAFE", "huge": 10**12,
}  # fmt: skip


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (
        "notes.txt",
        "df.csv",
        "my file.txt",
        "売上表.csv",
        "x-ray.txt",
        "re\u0301sume\u0301.txt",
        "été.txt",
        "भारत.txt",
    ):
        (tmp_path / name).write_text("Some text", "utf-8")


def expanded(prompt):
    return expand(prompt, PromptNames(NAMES))


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("{x} and {pi:.2f} and {x:>5}", "42 and 3.14 and    42"),
        ("{cfg['a b'][1]} {cfg[k]} {cfg.k} {obj.size} {df[:2]} {df!r}", "2 v v 7 DA 'DATA'"),
        ("{nested}", "{x} @df"),
        ("{{x}} {{undefined}}", "{x} {undefined}"),
        ("{day:%d %b} {tags}", "02 Jan {'a', 'b'}"),
        ("値は{売上}です", "値はSALESです"),
        ("file_{x}.csv", "file_42.csv"),
        ("costs $5 and {x} is $10, or ${x}", "costs $5 and 42 is $10, or $42"),
        ("Range ${x}-${n} in US$", "Range $42-$3 in US$"),
        ("{cfg['a b'][n - 2]} {cafe\u0301}", "2 CAFE"),
        ("```\n{x}\n```\n{x}", "```\n{x}\n```\n42"),
    ],
)
def test_insertions(prompt, text):
    result = expanded(prompt)
    assert result.text == text and not result.attachments


@pytest.mark.parametrize(
    "prompt",
    [
        r"\frac{x}{y} and \sqrt[n]{x} and \frac{\hat{x}}{n} and \sum_{n}^{x}",
        r"$a_{n}$ $$ {x} $$ \({x}\) a_{n} e^{x}",
        r"\begin{align} {x} \end{align}",
        '{"a": {"b": 1}} {} {1, 2} {a: 1} {color:red} {{"a": 1}}',
        r"\d{3} a{2,5} \p{L} [a-z]{n}",
        "`{x} @df` ``a ` @df``",
        "```py\n@df\nf'{y}'\n```",
        "~~~\n{y}\n~~~",
        "```\nunclosed {y}",
        "{g(y)} {x + 1} {x, n} {f(x) : x in X} ${HOME} ${x}^2$ ${x} + {n}$",
        "me@df.example a @ b a@df @ 5",
        "@df\ndef g(): pass",
        "the alias @/ and @/components, or '@' or '#', \"@\" or \"x\"",
    ],
)
def test_what_must_arrive_unchanged(prompt):
    result = expanded(prompt)
    assert (result.text, result.attachments, result.unknown) == (prompt, {}, {})


@pytest.mark.parametrize(
    ("prompt", "names"),
    [
        ("この@dfを要約して", ["df"]),
        ("see @df.", ["df"]),
        ("(@df), @x's @x", ["df", "x"]),
        ("@売上を見て、@df。", ["売上", "df"]),
        ("@obj.sizeを @cfg['k']!", ["obj.size", "cfg['k']"]),
        ("@notes.txt, @df.csv. @x-ray.txt", ["notes.txt", "df.csv", "x-ray.txt"]),
        ('@"my file.txt" @売上表.csvを', ["my file.txt", "売上表.csv"]),
        ("@'my file.txt', it's", ["my file.txt"]),
        ("@“my file.txt” @‘notes.txt’ @「df.csv」", ["my file.txt", "notes.txt", "df.csv"]),
        (
            "@résumé.txt @e\u0301te\u0301.txt @cafe\u0301 @भारत.txt",
            ["résumé.txt", "e\u0301te\u0301.txt", "café", "भारत.txt"],
        ),
        ("**@df** *@notes.txt* @x*2 @df(the data)", ["df", "notes.txt", "x"]),
        ("@*.csv, @x*.txt. @./*", ["*.csv", "x*.txt", "./*"]),
        ("@./notes.txt", ["./notes.txt"]),
        ("(@https://example.org/a_(b).pdf).", ["https://example.org/a_(b).pdf"]),
    ],
)
def test_references(prompt, names):
    result = expanded(prompt)
    assert list(result.attachments) == names and result.text == prompt


def test_a_word_that_names_nothing_stays_text():
    result = expanded("ask @someone, @dfx or @résumé at @10 on @next.js")
    assert list(result.unknown) == ["someone", "dfx", "résumé", "next"] and not result.attachments


@pytest.mark.parametrize(
    ("prompt", "message"),
    [
        ("{nestd}", r"Did you mean nested(.|\n)*\{\{nestd\}\}"),
        ("{obj.sise}", "Did you mean size"),
        ("@obj.nope", "has no .nope"),
        ("{f(x)}", "Assign it first"),
        ("{len(df):>4}", "Assign it first"),
        ("{df.lower()}", "Assign it first"),
        ("@df.lower()", "Assign it first"),
        ("@df[len(df) - 1]", "Assign it first"),
        ("@df[x > 5", "Assign it first"),
        ("@*.pdf", "No file matches"),
        ("{huge:c}", "cannot be formatted"),
        ("{f}", "never call"),
        ("{df:.2f}", "cannot be formatted"),
        ("@missing.csv", "is not a file"),
        ("@x.csv", "is not a file"),
        ("@data/missing.bin", "is not a file"),
        ('@"no such"', "is not a file"),
    ],
)
def test_refusals(prompt, message):
    with pytest.raises(InputError, match=message):
        expanded(prompt)


@given(st.text(st.characters(exclude_characters="@{")))
def test_a_prompt_with_no_reference_is_unchanged(prompt):
    assert expanded(prompt).text == prompt


@settings(max_examples=1000)
@given(
    st.lists(
        st.sampled_from(
            [*"@{}[]`$\\\"'.:!/~ \n\0_^-", "x", "df", "cfg", *"*()“”>&", "を", "```", "9", "http://"]
        )
        | st.characters(),
        max_size=14,
    ).map("".join)
)
def test_expansion_never_crashes(prompt):
    with suppress(InputError):
        assert isinstance(expanded(prompt).text, str)
    assert expand(prompt, PromptNames(NAMES), raw=True).text == prompt
