"""The lessons, and the command that opens them."""

import json
import re
import shutil
import subprocess
import sys
from itertools import pairwise

import nbformat
import pytest
from harness import NOWHERE, ROOT, clean_environment
from jupyter_page import CHROMIUM, Notebook, browser, expect, jupyter
from lessons import LESSONS, copy_to, execute
from smollm import model_file

from jupyter_interactions.server import Script

VARYING = {
    r"\d+\.\d s *": "TIME",
    r"v1_[\w-]+": "REMOTE",
    r"\b[0-9a-f]{8}\b": "ID",
}
"""In the outputs of `%jobs`, `%chain` and `--dry-run`."""
DEMO = ("-c", "from jupyter_interactions.cli import main; raise SystemExit(main())", "demo")


def test_nbval_finds_the_committed_outputs_with_no_key(tmp_path, home):
    folder = copy_to(tmp_path)
    rules = "".join(f"[{name}]\nregex: {pattern}\nreplace: {name}\n" for pattern, name in VARYING.items())
    (tmp_path / "varying.cfg").write_text(rules, "utf-8")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "--nbval",
        "--nbval-current-env",
        "--nbval-sanitize-with=../varying.cfg",
    ]
    done = subprocess.run(command, cwd=folder, env=clean_environment(home), capture_output=True, text=True)
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout[-4000:]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_says_who_answered_and_runs_with_a_key(lesson, tmp_path, home, environment, server):
    saved = json.dumps(nbformat.read(lesson, 4))
    assert "%gemini_key" in saved and "scripted answer, not Gemini" in saved
    assert not re.search(r"%run|jupyter_interactions\.\w", saved)
    server.rules += [rule | {"pace": 0} for rule in Script.load(ROOT / "notebooks/lessons.json").rules]
    del environment["JPY_SESSION_NAME"]
    execute(copy_to(tmp_path) / lesson.name, environment)
    assert server.bodies and not any(body.get("model") == "scripted" for body in server.bodies)
    assert len(server.bodies) <= 20, "a free key's day"
    for before, cell in pairwise(nbformat.read(lesson, 4).cells):
        if cell.cell_type == "code" and re.search(
            "@deep-research|@antigravity|google_search|flex|-pro", cell.source
        ):
            assert "needs a key with billing" in before.source


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_runs_twice_with_no_key(lesson, tmp_path, nb):
    shutil.copytree(copy_to(tmp_path), nb.folder, dirs_exist_ok=True)
    for _ in range(2):
        nb.restart(GEMINI_API_KEY=None, JPY_SESSION_NAME=nb.folder / lesson.name)
        for cell in nbformat.read(lesson, 4).cells:
            if cell.cell_type == "code":
                nb.run(cell.source, cell.id, stdin=False)


@pytest.mark.browser
@pytest.mark.skipif(not CHROMIUM, reason="needs chromium")
@pytest.mark.parametrize("answerer", ["scripted", "local"])
def test_the_demo_opens_the_tour(answerer, tmp_path, home):
    """It runs on a copy of the lessons, as it does from a wheel."""
    folder = copy_to(tmp_path)
    command = (
        "-c",
        f"import jupyter_interactions.cli as cli, pathlib; cli._lessons = lambda: pathlib.Path({str(folder)!r}); {DEMO[1]}",
        "demo",
    )
    model = {"JUPYTER_INTERACTIONS_LOCAL_MODEL": model_file()} if answerer == "local" else {}
    environment = clean_environment(
        home, HF_ENDPOINT=NOWHERE, HF_HUB_OFFLINE=1, JUPYTER_INTERACTIONS_MAX_TOKENS=60, **model
    )
    with browser() as chromium, jupyter(folder, environment, command=command) as url:
        tour = Notebook(chromium.new_page(), url, folder, name="tour.ipynb")
        tour.command("notebook:clear-all-cell-outputs")
        tour.run(1, 3, 4)
        expect(tour.output(4)).to_contain_text(
            "local model SmolLM2" if model else "scripted answer, not Gemini"
        )
    (log,) = tmp_path.glob("config-*/log.txt")
    assert ("cannot be downloaded" in log.read_text("utf-8")) == (not model)
