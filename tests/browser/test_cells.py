"""The agent reads the page, and leaves its work as cells."""

import nbformat
import plotly.data
import pytest
from harness import agent_file, call, edit_of, in_rounds, results, until, write
from jupyter_page import LOAD, Notebook, expect, jupyter
from nbclient import NotebookClient
from nbformat.v4 import new_markdown_cell as markdown

BRIEF = "## Brief\n\nCompare the petals of Fisher's three iris species, and chart their lengths."
SET_UP = "import pandas as pd\n\ndf = pd.read_csv('iris.csv')\nruns = []"
MEANS = "runs.append('means')\nmeans = df.groupby('species').petal_length.mean()\nmeans.round(2).to_frame()"
CHART = "runs.append('chart')\ndf.petal_length.plot.hist(bins=10, figsize=(6, 2), title='Petal length (cm)');"
WORK = in_rounds(
    call("read_notebook"),
    call("add_cell", source="df.no_such_column"),
    [call("add_cell", source=MEANS), call("add_cell", source=CHART)],
    call("add_cell", source="*Setosa* stands apart. ![x](http://127.0.0.1:9/leak)", cell_type="markdown"),
    say="I added the means and a histogram.",
    when="Follow the brief",
)
TASK = "%agent Follow the brief above and chart df"


@pytest.fixture
def iris(folder, server):
    plotly.data.iris().to_csv(folder / "iris.csv", index=False)
    server.rules.append(WORK)


def execute(notebook, environment):
    client = NotebookClient(notebook.save(), resources={"metadata": {"path": notebook.path.parent}})
    return client.execute(env={k: v for k, v in environment.items() if k != "JPY_SESSION_NAME"})


def test_the_whole_job(lab, server, page, iris, environment):
    server.rules.append(
        in_rounds(call("read_notebook"), edit_of(6, CHART.replace("10", "30")), when="30 bins")
    )
    notebook = lab([LOAD, SET_UP, markdown("Old brief"), TASK, "runs"])
    notebook.run(0, 1)
    notebook.edit(2, BRIEF)
    notebook.run(3, wait=False)
    expect(notebook.cell(3).locator(".ji-question")).to_contain_text("df.no_such_column")
    expect(page.locator(".jp-Stdin, .ji-question input")).to_have_count(0)
    assert "three iris species" in str(server.requests[-1].history)
    notebook.press(3, "Always")
    expect(notebook.output(3)).to_contain_text("I added the means")
    assert notebook.sources()[4:6] == [MEANS, CHART] and "![" not in notebook.sources()[6]
    expect(notebook.output(4)).to_contain_text("5.55")
    expect(notebook.output(5).locator("img")).to_be_visible()
    expect(notebook.cell(6).locator("em")).to_have_text("Setosa")
    assert "image/png" in str(server.requests[-1].history)
    saved = str(notebook.save().cells[3])
    assert "allowed by you" in saved and not any(text in saved for text in ("wants to", "Allow?", "[id "))

    notebook.insert(8, "%agent Change the histogram cell to 30 bins")
    notebook.run(8, wait=False)
    expect(notebook.cell(5).locator(".ji-diff .cm-changedLine")).to_contain_text("bins=30")
    assert notebook.sources()[5] == CHART
    notebook.press(5, "Allow")
    expect(notebook.output(8)).to_contain_text("Done.")
    assert "bins=30" in notebook.sources()[5] and "Changed and ran cell 6" in str(results(server))

    sent, sources = len(server.requests), notebook.sources()
    notebook.restart()
    notebook.run_all()
    expect(notebook.output(7)).to_contain_text("['means', 'chart']")
    expect(page.get_by_text("Stale")).to_have_count(0)
    assert (len(server.requests), notebook.sources()) == (sent, sources)
    ran = execute(notebook, environment)
    assert ran.cells[7].outputs[0].data["text/plain"] == "['means', 'chart']" and len(server.requests) == sent

    notebook.select(5)
    notebook.command("notebook:enter-edit-mode")
    page.keyboard.press("Control+z")
    assert notebook.sources()[5] == CHART
    notebook.run(7)
    expect(notebook.output(7)).to_contain_text("['means', 'chart']")


def test_undo_deleting_changed_data_and_regenerate(lab, server, page, iris, environment):
    notebook = lab([LOAD, SET_UP, TASK.replace("%agent", "%agent -y") + " @df"])
    notebook.run_all()
    assert len(notebook.sources()) == 6
    notebook.command("notebook:undo-cell-action")
    assert notebook.sources()[3:] == [MEANS, CHART]

    sent = len(server.requests)
    notebook.edit(1, SET_UP + "\ndf = df.head(120)")
    notebook.edit(3, MEANS + "  # mine")
    notebook.restart()
    notebook.run_all()
    expect(notebook.output(2)).to_contain_text("Stale: df changed")
    assert len(notebook.sources()) == 5
    assert (
        "Stale: df" in str(execute(notebook, environment).cells[2].outputs) and len(server.requests) == sent
    )

    notebook.press(2, "Regenerate")
    expect(notebook.cell(2)).to_contain_text("2 of 2")
    assert [source[-6:] for source in notebook.sources()[3:5] + notebook.sources()[6:]] == [
        MEANS[-6:],
        CHART[-6:],
        "# mine",
    ]
    assert "plot.hist" not in results_of(server, "read_notebook")

    alone = notebook.save()
    del alone.cells[2], alone.cells[0]
    NotebookClient(alone, resources={"metadata": {"path": notebook.path.parent}}).execute(env=environment)


def results_of(server, tool):
    return str(
        [
            step["result"]
            for step in server.requests[-1].history
            if step.get("name") == tool and "result" in step
        ]
    )


def test_editing_markdown_empty_and_far_cells_and_one_that_changed(page, folder, environment, server):
    edits = [edit_of(2, "# New title"), edit_of(3, "filled = 1\nfilled"), edit_of(4, "x = 'theirs'")]
    server.rules.append(in_rounds(call("read_notebook"), *edits))
    cells = [
        LOAD,
        markdown("# Title"),
        "",
        "x = 1",
        *(f"# filler\n\n\n\n{n}" for n in range(60)),
        "%agent Go",
    ]
    with jupyter(folder, environment, windowing="full") as url:
        notebook = Notebook(page, url, folder, cells)
        notebook.run(0)
        notebook.run(64, wait=False)
        for place in (2, 3, 4):
            question = page.locator(".ji-question", has_text=f"change cell {place}")
            expect(question).to_be_in_viewport()
            if place == 4:
                notebook.edit(3, "x = 'mine'")
            question.get_by_role("button", name="Allow").click()
        until(lambda: len(server.requests) == 5)
        assert notebook.sources()[1:4] == ["# New title", "filled = 1\nfilled", "x = 'mine'"]
        assert "the user has edited it" in results(server)[0][0]
        expect(page.locator(".jp-MarkdownCell h1")).to_contain_text("New title")


def test_a_question_survives_a_reload_and_a_denial_has_its_reason(lab, server, page):
    server.rules.append(in_rounds(call("run_python", code="1 + 1")))
    notebook = lab([LOAD, "%agent Go"])
    notebook.run(0)
    notebook.run(1, wait=False)
    expect(notebook.cell(1).locator(".ji-question")).to_be_visible()
    clock = notebook.output(1).get_by_role("status")
    expect(clock).not_to_have_text(clock.inner_text())
    notebook.save()
    notebook.reload()
    notebook.press(1, "Deny with a reason")
    page.keyboard.type("use the median")
    page.keyboard.press("Enter")
    expect(notebook.output(1)).to_contain_text("Done.")
    assert "Their reason: use the median" in results(server)[0][0]
    expect(page.locator(".ji-question, .jupyter-widgets")).to_have_count(0)


def test_references_read_the_live_page(lab, server):
    plot = "import matplotlib.pyplot as plt\nplt.figure(figsize=(30, 5)); plt.plot([1, 2]); print('printed', object())"
    cells = [
        LOAD,
        markdown("Saved"),
        plot,
        "1 / 0",
        "%gemini Earlier",
        "%gemini -c x --no-store Secret",
        "%gemini See @notebook",
    ]
    notebook = lab(cells)
    notebook.edit(1, "Unsaved")
    for _ in range(2):
        notebook.run(*range(7))
    expect(notebook.output(6)).to_contain_text("6 cells from the live page; left out 1 private cell")
    sent = str(server.bodies[-1]["input"])
    assert all(text in sent for text in ("Unsaved", "printed", "ZeroDivisionError", "image/png"))
    assert "Earlier" not in sent and "Secret" not in sent and len(server.bodies) == 3


def test_charts_of_a_quick_look_show_under_the_answer(lab, server):
    code = (
        "import plotly.express as px, matplotlib.pyplot as plt\npx.box(y=[1, 2, 9]).show()\nplt.plot([1, 2]);"
    )
    server.rules.append(in_rounds(call("run_python", code=code)))
    notebook = lab([LOAD, "%agent -y Go"])
    notebook.run_all()
    expect(notebook.output(1).locator(".jp-RenderedImage img")).to_be_visible()
    expect(notebook.output(1).locator(".js-plotly-plot .boxlayer")).to_be_attached()
    assert "'type': 'box'" in results(server)[0][0][0]["text"]


def test_a_prompt_line_reads_as_prose(lab):
    notebook = lab(["x = 1\n%agent for each row in @df, it's 5\nimport os"])
    expect(notebook.cell(0).locator(".ji-reference")).to_have_text("@df")
    colours = (
        notebook.cell(0)
        .locator(".cm-line")
        .nth(1)
        .evaluate(
            "line => [...line.querySelectorAll('.ji-prose, .ji-prose *')].map(part => getComputedStyle(part).color)"
        )
    )
    assert len(set(colours)) == 1


def test_the_panel_opens_a_hidden_file_and_notices_a_new_one(lab, page, folder):
    notebook = lab([LOAD, "%gemini Hi"])
    notebook.run_all()
    panel = notebook.panel()
    write(folder, {".gemini/agents/critic.md": "---\r\nname: critic\r\n---\r\n"} | agent_file("other"))
    panel.get_by_role("button", name="critic.md: line 1").click()
    editor = page.locator(".jp-FileEditor .cm-content")
    expect(editor).to_contain_text("name: critic")
    editor.get_by_text("critic").click()
    page.keyboard.press("End")
    page.keyboard.type("\ndescription: Mended.")
    page.keyboard.press("Control+s")
    until(
        lambda: (
            (folder / ".gemini/agents/critic.md").read_bytes()
            == b"---\r\nname: critic\r\ndescription: Mended.\r\n---\r\n"
        )
    )
    expect(panel).to_contain_text("Mended.")
    panel.get_by_role("button", name="@other").click()
    expect(page.locator(".jp-FileEditor:visible")).to_contain_text("You are other.")
    expect(page.locator(".jp-Dialog")).to_have_count(0)


def test_without_the_extension_the_code_is_offered_and_then_runs_once(plain_lab, server, page):
    server.rules.append(in_rounds(call("add_cell", source="runs.append(1)")))
    notebook = plain_lab([LOAD + "\nruns = []", "%agent Go", "runs"])
    notebook.run(0)
    notebook.run(1, wait=False)
    expect(notebook.output(1)).to_contain_text("Allow? [y]es")
    notebook.output(1).locator("input").fill("y")
    page.keyboard.press("Enter")
    until(lambda: notebook.sources()[2] == "runs.append(1)")
    assert "Allow?" not in nbformat.writes(notebook.save())
    notebook.restart()
    notebook.run_all()
    expect(notebook.output(3)).to_contain_text("[1]")
    assert len(notebook.sources()) == 4 and len(server.requests) == 2
