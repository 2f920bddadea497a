"""The manual runs, and agrees with the code."""

import re

import manual
import pytest
from harness import ROOT, call, results
from manual import PAGES

from jupyter_interactions.line import FLAGS
from jupyter_interactions.options import MOST_NEEDED
from jupyter_interactions.server import Quirks


@pytest.mark.parametrize("page", manual.PAGES_WITH_EXAMPLES, ids=lambda page: page.stem)
def test_every_example_runs_and_shows_its_output(page, nb, server):
    server.rules += manual.ANSWERS
    for block, shown in manual.run_examples(page, nb):
        assert manual.comparable(block.content) == manual.comparable(shown), "Run: python tests/manual.py"


def test_the_generated_tables_are_current():
    for page in PAGES:
        assert page.read_text("utf-8") == manual.current(page), "Run: python tests/manual.py"


def test_the_readme_has_only_the_five_most_needed_options():
    text = re.sub(r"```sh.*?```", "", PAGES[0].read_text("utf-8"), flags=re.DOTALL)
    named = {FLAGS[flag] for flag in re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)}
    assert named == set(MOST_NEEDED) and len(named) == 5


def test_every_picture_is_shown_and_exists():
    shown = {
        page.parent / name
        for page in PAGES
        for name in re.findall(r'[("]([\w/]+\.png)', page.read_text("utf-8"))
    }
    assert shown == set((ROOT / "docs").glob("*.png"))


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings
                ], anchor
    assert all(f"docs/{page.name}" in PAGES[0].read_text("utf-8") for page in PAGES[2:])


def test_each_live_test_has_its_assumption_and_each_quirk_its_line():
    tests = re.findall(r"def (test_\w+)", (ROOT / "tests/live/test_service.py").read_text("utf-8"))
    assert set(tests) == set(re.findall(r"`(test_\w+)`", (ROOT / "docs/assumptions.md").read_text("utf-8")))
    assert all(f"`{name}`" in (ROOT / "docs/server.md").read_text("utf-8") for name in vars(Quirks()))


def test_cli_help_reads_the_manual(nb, server):
    server.rules.append({"call": [call("get_internal_docs"), call("get_internal_docs", path="jobs.md")]})
    nb.run("%agent @cli_help How do I cancel a job?")
    (index, _), (page, _) = results(server)
    assert "jobs.md: Jobs" in index and "budget = 10.0" in index and "%jobs cancel" in page
