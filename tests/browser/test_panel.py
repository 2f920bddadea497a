"""The side panel, and jobs."""

import json
import re

from harness import WIDGET, agent_file, until, write
from jupyter_page import LOAD, expect

WAIT = "import os, time\nwhile not os.path.exists('stop'): time.sleep(0.1)"
MARKUP = "<img src=x onerror=window.ran=1>"


def test_the_panel_follows_the_notebook_and_its_kernel(lab, server, folder, page):
    write(
        folder,
        agent_file("critic")
        | {".gemini/skills/tidy/SKILL.md": f"---\nname: tidy\ndescription: {MARKUP}\n---\nTidy."},
    )
    server.rules.append({"when": "dear", "usage": {"input": 1_000_000}})
    other = lab(["1"], "other.ipynb")
    notebook = lab([LOAD, f"%gemini {MARKUP}", "x = 1\n" * 120, "%gemini dear one\n" + WAIT])
    panel = notebook.panel()
    expect(panel).to_contain_text("Run %load_ext")
    notebook.run(0, 1)
    notebook.run(3, wait=False)
    turns = panel.get_by_role("list", name="Turns of the chain main").get_by_role("button")
    expect(turns).to_have_text([re.compile(re.escape(MARKUP)), re.compile("dear one.*head")])
    expect(panel).to_contain_text(re.compile(r"About \$\d\.\d\d spent of \$10\.00"))
    expect(panel.get_by_role("list", name="Agents")).to_contain_text("@critic")
    expect(panel.get_by_role("list", name="Skills")).to_contain_text(MARKUP)
    assert not page.evaluate("window.ran")
    (folder / "stop").touch()

    expect(notebook.cell(1)).not_to_be_in_viewport()
    turns.first.press("Enter")
    expect(notebook.cell(1)).to_be_in_viewport()

    notebook.command("docmanager:open", path=other.name)
    expect(turns).to_have_count(0)
    notebook.command("docmanager:open", path=notebook.name)
    expect(turns).to_have_count(2)
    notebook.ready()
    notebook.restart()
    expect(turns).to_have_count(0)
    notebook.run(0)
    expect(turns).to_have_count(2)
    expect(panel).to_contain_text("About $0.00 spent")


def test_jobs_are_counted_announced_and_cancelled_while_a_cell_runs(lab, server, page):
    server.rules += [{"when": "short", "delay": 5}, {"when": "long", "delay": 600}]
    notebook = lab([LOAD, "%gemini -b long one", "%gemini -b long two", "%gemini -b short", WAIT])
    panel, status = notebook.panel(), page.locator("#jp-main-statusbar")
    notebook.command("notebook:run-all-cells", wait=False)
    expect(status).to_contain_text("3 jobs running")
    expect(page.locator(".Toastify__toast")).to_contain_text("Job completed: short")
    panel.get_by_role("button", name="Cancel the job: long one").click()
    expect(notebook.output(1)).to_contain_text("Cancelled")
    expect(status).to_contain_text("1 job running")
    expect(status).to_contain_text("Busy")
    notebook.output(2).get_by_role("button", name="Cancel").click()
    expect(notebook.output(2)).to_contain_text("Cancelled")
    expect(status).not_to_contain_text("running")
    expect(status).to_contain_text("Busy")
    (notebook.path.parent / "stop").touch()
    expect(status).to_contain_text("Idle")


def test_cards_get_their_records_after_a_reload(lab, server, page):
    server.rules += [
        {"when": "away", "delay": 3, "say": "Ended unseen."},
        {"when": "back", "delay": 15, "say": "Ended later."},
    ]
    notebook = lab([LOAD, "%gemini -b away", "%gemini -b back"])
    notebook.run_all()
    assert json.dumps(notebook.save()).count(WIDGET) == 2
    address = page.url
    page.goto("about:blank")
    until(lambda: any(run.accumulator.status == "completed" for run in server.service.runs.values()))
    page.goto(address)
    notebook.ready()
    expect(notebook.output(1)).to_contain_text("Ended unseen.")
    expect(notebook.output(2)).to_contain_text("Ended later.")
    assert WIDGET not in json.dumps(notebook.save())
