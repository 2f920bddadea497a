"""In Python a prompt is text, and objects follow it."""

import subprocess
import sys

import pytest
from harness import said, write

SET_UP = "from pathlib import Path\nimport pandas as pd\nfrom jupyter_interactions import *\ntoken = 'SECRET'\ndf = pd.DataFrame({'n': [7]})"


@pytest.fixture(autouse=True)
def _names(nb):
    write(nb.folder, {".env": "SECRET", "a.pdf": b"%PDF-1.4"})
    nb.run(SET_UP)


@pytest.mark.parametrize(
    "review", ["see @.env", "{token}", '@".env"', "@token", "@cells", "@generalist", "@https://example.org/a"]
)
def test_a_reference_that_would_resolve_is_refused(nb, server, review):
    for function in ("ask", "await ask_async"):
        message = nb.fails(f"{function}('Classify: ' + {review!r})")
        assert "expand=True" in message
        assert "raw=True" in message
    assert not server.bodies
    nb.run(f"ask({review!r}, raw=True)")
    assert server.bodies[0]["input"][0]["content"] == [{"type": "text", "text": review}]


def test_other_signs_are_text(nb, server):
    prompt = "Ask @nobody about missing.csv, @missing.csv, {undefined} and {{token}}."
    nb.run(f"ask({prompt!r})")
    assert said(server.requests[0]) == [prompt]


def test_objects_follow_the_prompt(nb, server):
    run = nb.run("ask('Compare these', df, Path('a.pdf'), 'see @.env')")
    table, _, document, _, text, prompt = server.bodies[0]["input"][0]["content"]
    assert "n\n7\n" in table["text"]
    assert document["mime_type"] == "application/pdf"
    assert "\nsee @.env\n" in text["text"]
    assert prompt["text"] == "Compare these"
    assert "@a.pdf (document" in run.text


def test_expand_gives_the_magics_signs_and_map_rows_always_expands(nb, server):
    nb.run("ask('{token} in @df', expand=True)\nmap_rows(['@.env'], '{item} {token}')")
    assert [request.prompt for request in server.requests] == ["SECRET in @df", "@.env SECRET"]
    assert len(server.bodies[1]["input"][0]["content"]) == 1


POOL = """
import multiprocessing
def work(prompt): return ask(prompt).text
with multiprocessing.get_context("fork").Pool(2) as pool:
    answers = pool.map_async(work, ["one", "two", "same", "same", "same"], 1).get(60)
"""


def test_forked_workers_answer_from_the_turn_before_the_fork_and_keep_its_privacy(nb, server):
    server.rules.append(lambda request: {"say": f"answer {len(server.requests)}"})
    for _ in range(2):
        nb.run("%gemini --no-store first", "A")
        nb.run(POOL, "B")
        assert len(set(nb.value("answers"))) == 5
        nb.restart()
        nb.run(SET_UP)
    assert sorted(said(request)[1:] for request in server.requests) == [[], ["one"], *[["same"]] * 3, ["two"]]
    assert not server.service.runs


def test_forked_workers_of_a_script(environment, folder):
    code = "from jupyter_interactions import ask\nask('first')" + POOL + "print(answers[0])"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("A scripted answer to: one\n", "")
