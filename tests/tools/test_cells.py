"""The notebook's cells with no extension, or with one that is silent."""

import base64
import io

import nbformat
import pytest
from harness import call, declared, edit_of, in_rounds, results
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image

from jupyter_interactions.lab.protocol import NAME, VERSION


def save(folder, *cells, name="notebook.ipynb"):
    cells = [new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
    nbformat.write(new_notebook(cells=cells), folder / name)


def shown(source, *outputs):
    return new_code_cell(source, outputs=list(outputs))


def offered(run):
    return [payload["text"] for payload in run.reply["payload"]]


def test_above_is_the_cell_above_in_the_saved_file(nb, server):
    save(nb.folder, "first = 1", new_markdown_cell("The brief"), "", "%gemini Follow @above", "below = 1")
    assert "1 cell from the saved file" in nb.run("%gemini Follow @above").text
    sent = str(server.bodies[-1])
    assert "The brief" in sent and "first" not in sent and "below" not in sent
    nb.run("above = 'my variable'\n%gemini --alone See @above")
    assert "my variable" in str(server.bodies[-1])


def test_a_large_notebook_is_bounded_and_says_what_is_left_out(nb, server):
    Image.new("RGB", (3000, 1500)).save(buffer := io.BytesIO(), "png")
    plot = new_output("display_data", {"image/png": base64.b64encode(buffer.getvalue()).decode()})
    styled = new_output(
        "display_data",
        {"text/plain": "<a.Styler at 0x1>", "text/html": "<style>x</style><tr><td>7</td></tr>"},
    )
    cells = [shown(f"cell_{n}", new_output("stream", text="line\n" * 9000), plot, styled) for n in range(100)]
    save(nb.folder, *cells, "%gemini See @notebook")
    told = nb.run("%gemini See @notebook").text
    content = server.bodies[-1]["input"][0]["content"]
    images = [Image.open(io.BytesIO(base64.b64decode(block["data"]))) for block in content if "data" in block]
    text = "".join(block.get("text", "") for block in content)
    assert [image.size for image in images] == [(1024, 512)] * 8 and len(text) < 110_000
    assert "cell_99" in text and "cell_1\n" not in text and "7 |" in text
    assert all(words in told and words in text for words in ("17 figures", "75 cells"))

    server.rules.append(in_rounds(call("read_notebook"), call("read_notebook", cell_ids=[cells[1].id])))
    nb.run("%agent --alone Read.")
    outline, full = [str(step["result"]) for step in server.requests[-1].history if "result" in step]
    assert "cell_1 → text → figure → value" in outline and "line\\nline" not in outline
    assert "cell_1" in full and "image/png" in full and "cell_2" not in full


def test_with_no_file_it_is_what_the_kernel_ran(new_kernel, server):
    kernel = new_kernel(JPY_SESSION_NAME=None)
    kernel.run("x = 41")
    kernel.run("%gemini -c private --no-store Secret")
    assert "the code that this kernel has run" in kernel.run("%gemini See @notebook").text
    assert "x = 41" in str(server.bodies[-1]) and "Secret" not in str(server.bodies[-1])


def test_a_read_is_compared_by_the_sources_above(nb, server):
    server.rules.append(in_rounds(call("read_notebook")))
    for brief, output, below, requests in (("A", "1", "x", 2), ("A", "2", "y", 2), ("B", "2", "y", 3)):
        save(nb.folder, shown(brief, new_output("stream", text=output)), "%agent Read.", below)
        nb.restart()
        assert "read from the saved file" in nb.run("%agent Read.").text
        assert len(server.requests) == requests


@pytest.mark.parametrize("prompt", ["%agent Read.", "%gemini Follow @above"])
def test_under_nbclient_it_is_the_file_being_run_or_else_unchecked(folder, environment, server, prompt):
    server.rules.append(in_rounds(call("read_notebook"), when="Read."))
    save(folder, "%load_ext jupyter_interactions", new_markdown_cell("The brief"), prompt, name="a.ipynb")
    save(folder, new_markdown_cell("Another notebook"), prompt, name="b.ipynb")
    notebook = nbformat.read(folder / "a.ipynb", 4)
    variables = {name: value for name, value in environment.items() if name != "JPY_SESSION_NAME"}

    def run():
        client = NotebookClient(notebook, resources={"metadata": {"path": folder}})
        return str(client.execute(env=variables).cells[2].outputs)

    assert "the saved file" in run() and "The brief" in str(server.requests[-1].history)
    sent = len(server.requests)
    (folder / "a.ipynb").unlink()
    assert "Unchecked" in run() and len(server.requests) == sent
    assert "Another" not in str(list(server.bodies))


def test_added_code_runs_as_a_cell_does_is_offered_once_and_replays(nb, server):
    code = "import asyncio\n%time x = 1\nawait asyncio.sleep(0)\nruns.append(await asyncio.sleep(0, 7))\nruns"
    cells = [call("add_cell", source=code), call("add_cell", source="# Note", cell_type="markdown")]
    server.rules.append(in_rounds(call("add_cell", source="1 / 0"), cells))
    nb.run("runs = []")
    run = nb.run("%agent -y Go", "a")
    assert results(server)[0][0].endswith("[7]") and "takes no cells" in results(server)[0][0]
    assert offered(run) == [code + "\n\n# # Note"] and code in run.text and "1 / 0" not in run.text
    assert {"read_notebook", "add_cell", "edit_cell"} <= set(declared(server.bodies[0]))
    assert not offered(nb.run("%agent -y Go", "a")) and nb.value("runs") == [7]


def test_an_edit_is_only_proposed_and_never_touches_a_prompt(nb, server):
    save(nb.folder, "x = 1", "%gemini -c other Hi", "%agent -y Go")
    server.rules.append(
        in_rounds(call("read_notebook"), lambda read: [edit_of(n, "x = 2")(read) for n in (1, 2)])
    )
    assert offered(nb.run("%agent -y Go")) == ["x = 2"]
    assert "as it was" in results(server)[0][0] and "only the user" in results(server)[1][0]
    assert nb.value("'x' in dir()") is False


def test_a_silent_page_counts_as_no_extension(nb, server):
    server.rules.append(in_rounds(call("read_notebook"), call("add_cell", source="x = 1")))
    page = {NAME: {"version": VERSION, "notebook": "notebook.ipynb", "cells": [["a", "%agent Go", []]]}}
    run = nb.run("%agent Go", "a", replies=["y"], **page)
    assert offered(run) == ["x = 1"]
    assert [message["data"]["kind"] for message in nb.comms if "id" in message["data"]] == [
        "cells",
        "answered",
    ]


def test_a_turn_that_names_no_cells_carries_none(nb, server):
    save(nb.folder, new_markdown_cell("The brief"), "%agent Hi", "%gemini Hi")
    nb.run("%agent Hi\n%gemini Hi")
    assert "The brief" not in str(list(server.bodies)) and not declared(server.bodies[1])


def test_an_altair_chart_is_shown_and_told_of(nb, server):
    code = "import altair as alt, pandas as pd\nalt.Chart(pd.DataFrame({'n': [41, 42]})).mark_tick().encode(x='n').show()"
    server.rules.append(in_rounds(call("run_python", code=code)))
    for _ in range(2):
        assert "vegaEmbed" in nb.run("%agent -y Go", "a").data("text/html")[0]
    assert "'type': 'tick'" in results(server)[0][0] and "41\n42" in results(server)[0][0]


def test_a_typed_denial_can_carry_a_reason_and_the_timeline_moves_meanwhile(nb, server):
    server.rules.append(in_rounds(call("run_shell_command", command="touch ran")))
    run = nb.start("%agent Go", "a")
    nb.until(lambda: "Waiting for approval" in nb.widget_text() and "2 s" in nb.widget_text())
    nb.finish(run, ["n: not here"])
    assert "Their reason: not here" in results(server)[0][0]
    assert "denied by you" in run.markdown and "wants to" not in run.text
    assert "was denied, and stays undone" in nb.run("%agent Go", "a").text
