"""The manual runs, and agrees with the code."""

import re

import manual
import pytest
from harness import ROOT, call, results, write
from markdown_it import MarkdownIt

from jupyter_interactions.server import Quirks

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def fences(page):
    return [token for token in MarkdownIt().parse(page.read_text("utf-8")) if token.type == "fence"]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda page: page.stem
)
def test_every_example_runs(page, nb, server, folder):
    """Each Python block is a cell. A block whose info has `file=PATH` is written there first."""
    for number, fence in enumerate(fences(page)):
        if path := re.search(r"file=(\S+)", fence.info):
            write(folder, {path[1]: fence.content})
        elif fence.info == "python":
            run = nb.run(fence.content, f"cell{number}", stdin=False)
            assert "Sent as text" not in run.text and "Left out" not in run.text, run.text


def test_the_reference_is_current():
    assert manual.PAGE.read_text("utf-8") == manual.current(), "Run: python tests/manual.py"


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
