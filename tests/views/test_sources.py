"""An answer keeps its sources and images, wherever it goes."""

import json
import re

import pytest

from jupyter_interactions.prompts.typed import code_blocks, code_in

CITED = {
    "say": "Café prices rose. Tea fell.",
    "annotations": [
        {
            "type": "url_citation",
            "url": "https://a.example/x_(1)",
            "title": "A [b] <i>",
            "start_index": 0,
            "end_index": 18,
        },
        {
            "type": "url_citation",
            "url": "https://b.example",
            "title": "B",
            "start_index": 19,
            "end_index": 28,
        },
    ],
}
FOOTNOTES = "[^1]: [A \\[b\\] &lt;i>](https://a.example/x_%281%29)\n[^2]: [B](https://b.example)\n"


def test_a_turn_has_its_citations_and_saves_them_as_footnotes(nb, server):
    server.rules.append(CITED)
    nb.run("from jupyter_interactions import ask\nturn = ask('News?')\nturn.save('report.md')")
    assert nb.value("[(c.number, c.url, c.passages) for c in turn.citations]") == [
        (1, "https://a.example/x_(1)", ["Café prices rose."]),
        (2, "https://b.example", ["Tea fell."]),
    ]
    saved = (nb.folder / "report.md").read_text("utf-8")
    assert saved.endswith("Café prices rose.[^1] Tea fell.[^2]\n\n" + FOOTNOTES)


def test_a_job_saves_its_images_beside_it_and_destroys_nothing(nb):
    nb.run("report = %agent @deep-research Lithium?\nreport.save('my report.md')", stdin=False)
    path = nb.folder / "my report.md"
    (image,) = re.findall(r"!\[\]\((.*)\)", path.read_text("utf-8"))
    assert (nb.folder / image.replace("%20", " ")).read_bytes().startswith(b"\x89PNG")

    edited = path.read_text("utf-8") + "My own words."
    path.write_text(edited, "utf-8")
    nb.run("report.save('my report.md')")
    nb.run("from jupyter_interactions import ask\nother = ask('Other?')")
    assert "left alone" in nb.fails("other.save('my report.md')")
    assert path.read_text("utf-8") == edited
    nb.run("report.save('second.md')\nother.save('second.md')")
    assert "scripted answer" in (nb.folder / "second.md").read_text("utf-8")


@pytest.mark.parametrize("name", ["report", "text", "both"])
def test_a_reference_to_a_report_brings_its_sources_and_images(nb, server, name):
    nb.run("report = %agent @deep-research Lithium?\ntext = report.result(); both = [report]", stdin=False)
    run = nb.run(f"%gemini --alone Turn @{name} into a paper.")
    assert "[1] Example" in str(server.bodies[-1]) and "image/png" in str(server.bodies[-1])
    assert name == "both" or "1 source, 1 image" in run.text


def test_a_value_that_o_bound_brings_its_sources_until_it_is_changed(nb, server):
    server.rules.append(CITED)
    nb.run("%gemini -o news News?\n%gemini --alone See @news")
    assert "rose.[1] Tea fell.[2]" in str(server.bodies[-1]) and "[2] B https://b.example" in str(
        server.bodies[-1]
    )
    nb.run("news = 'Mine.'\n%gemini --alone See @news")
    assert "b.example" not in str(server.bodies[-1])


def test_an_export_has_each_answers_sources(nb, server):
    server.rules.append(CITED)
    nb.run("%gemini A\n%gemini B\n%chain export talk.md\n%chain export talk.json")
    text = (nb.folder / "talk.md").read_text("utf-8")
    assert re.findall(r"\[\^(.*?)\]:", text) == ["1-1", "1-2", "2-1", "2-2"] and "rose.[^2-1]" in text
    turns = json.loads((nb.folder / "talk.json").read_bytes())["turns"]
    assert [source["title"] for source in turns[1]["citations"]] == ["A [b] <i>", "B"]


@pytest.mark.parametrize(
    "answer",
    [
        "```python\nif x:\n    y = 1\n```\nIt prints:\n```\n42\n```",
        "```\nif x:\n    y = 1\n```\nOutput:\n```\n42\n```",
        "1. Run:\n\n   ```py\n   if x:\n       y = 1\n   ```",
        "    ```Python title=a\n    if x:\n        y = 1\n    ```",
        "```sh\npip install x\n```\n~~~{python}\nif x:\n    y = 1\n~~~",
        "```python\r\nif x:\r\n    y = 1\r\n",
        "  if x:\n      y = 1\n",
    ],
)
def test_code_comes_alone(answer):
    assert code_in(answer) == "if x:\n    y = 1"


def test_many_unclosed_fences():
    assert code_blocks("```python\n" * 50_000) == ["\n".join(["```python"] * 49_999)]


def test_nested_fields_read_as_text_in_a_table(nb, server):
    server.rules.append({"json": [{"tags": ["a", "b"], "place": {"city": "Oslo", "zip": None}}]})
    assert "a, b  city: Oslo; zip:" in nb.run("%gemini -f json List.").text
