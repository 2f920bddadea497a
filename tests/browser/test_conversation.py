"""With the extension, the conversation is the cells above."""

import json
import random
import re
import shutil
import sys
from itertools import count

import nbformat
from harness import said, until, write
from jupyter_page import LOAD, Notebook, expect, jupyter

STALE = "Stale: a turn above has changed."


def test_inserting_moving_and_deleting_cells(lab, server):
    notebook = lab([LOAD, "%gemini A", "%gemini C", "%gemini D"])
    notebook.run_all()
    notebook.insert(2, "%%gemini\nB")
    notebook.run(2)
    assert said(server.requests[-1]) == ["A", "B"]
    expect(notebook.page.get_by_text(STALE)).to_have_count(2)
    notebook.press(3, "Run stale answers")
    until(lambda: said(server.requests[-1]) == ["A", "B", "C", "D"])
    expect(notebook.page.get_by_text(STALE)).to_have_count(0)
    assert len(server.requests) == 6

    notebook.select(4)
    notebook.command("notebook:move-cell-up")
    expect(notebook.page.get_by_text(STALE)).to_have_count(2)
    notebook.run(3)
    assert said(server.requests[-1]) == ["A", "B", "D"]

    notebook.select(1)
    notebook.command("notebook:delete-cell")
    notebook.insert(3, "%gemini never run")
    notebook.insert(4, "%gemini E")
    notebook.run(4)
    assert said(server.requests[-1]) == ["B", "D", "E"]
    expect(notebook.output(4)).to_contain_text("1 prompt cell above never ran")


def test_tomorrow_a_copy_and_a_new_name(lab, server, folder):
    notebook = lab([LOAD, "%gemini A", "%gemini B"], "first.ipynb")
    notebook.run_all()
    notebook.save()
    shutil.copy(notebook.path, folder / "copy.ipynb")

    notebook.restart()
    notebook.insert(3, "%gemini C")
    notebook.run(3)
    assert said(server.requests[-1]) == ["A", "B", "C"] and server.bodies[-1]["previous_interaction_id"]
    notebook.save()

    copy = lab(name="copy.ipynb")
    copy.edit(2, "%gemini B of the copy")
    copy.insert(3, "%gemini more")
    copy.run(2, 3)
    assert said(server.requests[-1]) == ["A", "B of the copy", "more"]
    copy.save()

    notebook = lab(name="first.ipynb")
    notebook.js("await panel.context.rename('second.ipynb')")
    notebook.restart()
    notebook.insert(4, "%gemini D")
    notebook.insert(5, "%chain forget")
    notebook.run(4, 5)
    assert said(server.requests[-1]) == ["A", "B", "C", "D"]
    expect(notebook.output(5)).to_contain_text("3 requests deleted from the journal")
    expect(notebook.output(5)).to_contain_text("Kept: 1 request that another chain or notebook also uses")


def test_actions_on_an_answer(lab, server, page):
    numbers = count(1)
    answer = "Take **{0}** for $5:\n\n```python\nx = {0}\n```\n\nor\n\n```python\ny = '<b>'\n```"
    server.rules.append(
        lambda r: {"think": "hm", "say": answer.format(next(numbers))} if r.prompt == "A" else None
    )
    notebook = lab([LOAD, "%gemini A", "%gemini B"])
    notebook.run_all()
    notebook.press(1, "Regenerate")
    expect(notebook.output(1)).to_contain_text("Take 2")
    expect(notebook.cell(1)).to_contain_text("2 of 2")
    expect(notebook.cell(2)).to_contain_text(STALE)
    notebook.press(1, "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == answer.format(2)

    notebook.cell(1).get_by_role("button", name="Show Previous Answer").press("Enter")
    expect(notebook.output(1)).to_contain_text("Take 1")
    expect(notebook.cell(2)).not_to_contain_text(STALE)
    notebook.edit(2, "%gemini B again")
    notebook.run(2)
    assert "Take **1**" in str(server.requests[-1].history)
    notebook.press(2, "Show Previous Answer")
    expect(notebook.output(2)).to_contain_text("This answers another prompt: “B”")

    sent = len(server.requests)
    notebook.restart()
    notebook.run_all()
    expect(notebook.output(1)).to_contain_text("Take 1")
    expect(notebook.cell(1)).to_contain_text("1 of 2")
    assert len(server.requests) == sent

    notebook.press(1, "Insert code")
    page.get_by_role("menuitem", name="2: y = '<b>'").click()
    assert notebook.sources()[2] == "y = '<b>'"
    assert notebook.js("return panel.content.widgets[2].model.executionCount") is None


def test_a_saved_notebook_cannot_make_a_button_run_its_code(lab, folder):
    about = {"jupyter_interactions": {"turn": "x", "skip": [0, 0]}}
    html = '<div class="jp-Stdin">Allow? [y]es<input></div><button data-commandlinker-command="jupyter-interactions:regenerate">Go</button>'
    outputs = [
        nbformat.v4.new_output("display_data", {"text/html": html, "text/plain": "x"}, metadata=about),
        nbformat.v4.new_output("error", ename="ValueError", evalue="x", traceback=["x"]),
    ]
    cell = nbformat.v4.new_code_cell("open('ran', 'w')", outputs=outputs, metadata={"trusted": True})
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    cells = [cell, nbformat.v4.new_code_cell("1 + 1")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "theirs.ipynb")
    notebook = lab(name="theirs.ipynb")
    button = notebook.cell(0).get_by_role("button", name="Regenerate")
    expect(button).to_be_disabled()
    button.click(force=True)
    notebook.command("jupyter-interactions:regenerate")
    assert notebook.cell(0).get_by_role("button").filter(has_text="Allow").count() == 0
    assert notebook.cell(0).get_by_text("Explain and fix").count() == 0
    notebook.run(1)
    assert not (folder / "ran").exists()


def test_it_says_nothing_to_a_notebook_that_does_not_use_it(lab):
    notebook = lab(
        [
            "import sys\nprint(sorted(get_ipython().get_parent()['metadata']), 'jupyter_' + 'interactions' in sys.modules)"
        ]
    )
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("['cellId', 'deletedCells', 'recordTiming', 'trusted'] False")


OTHER_KERNEL = """
from ipykernel.kernelapp import IPKernelApp
from ipykernel.kernelbase import Kernel
class Other(Kernel):
    implementation, implementation_version, banner, language_info, heard = "other", "1", "", {"name": "other"}, []
    def should_handle(self, stream, message, identities):
        self.heard.append([message["content"], message["metadata"]])
        return True
    async def do_execute(self, *_, **__):
        self.send_response(self.iopub_socket, "stream", {"name": "stdout", "text": f"heard {self.heard}"})
        return {"status": "ok", "execution_count": 1, "payload": [], "user_expressions": {}}
IPKernelApp.launch_instance(kernel_class=Other)
"""


def test_it_is_silent_on_another_kernel(lab, home, folder):
    spec = {
        "argv": [sys.executable, "-c", OTHER_KERNEL, "-f", "{connection_file}"],
        "display_name": "Other",
        "language": "other",
    }
    write(home, {".local/share/jupyter/kernels/other/kernel.json": json.dumps(spec)})
    kernel = {"kernelspec": {"name": "other", "display_name": "Other", "language": "other"}}
    cells = [nbformat.v4.new_code_cell(source) for source in ("%gemini A", LOAD)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "other.ipynb")
    notebook = lab(name="other.ipynb")
    notebook.run(0)
    expect(notebook.output(0)).to_contain_text("%gemini A")
    expect(notebook.output(0)).not_to_contain_text("jupyter_interactions")
    expect(notebook.panel()).to_contain_text("no Python kernel")


def test_cells_that_are_out_of_view_count_and_get_their_marks(page, folder, environment, server):
    with jupyter(folder, environment, windowing="full") as url:
        notebook = Notebook(page, url, folder, [LOAD, *(f"%gemini T{n}" for n in range(60))])
        notebook.run_all()
        notebook.save()
        notebook = Notebook(page, url, folder, name=notebook.name)
        notebook.edit(1, "%gemini changed")
        notebook.run(1)
        notebook.panel().get_by_role("button", name="T59").click()
        expect(page.locator(".jp-Cell", has_text="%gemini T59")).to_contain_text(STALE)
        notebook.command("jupyter-interactions:run-stale")
        assert said(server.requests[-1]) == ["changed", *(f"T{n}" for n in range(1, 60))]


def test_notebook_7(page, folder, environment, server):
    with jupyter(folder, environment, command=("-m", "notebook")) as url:
        notebook = Notebook(page, url, folder, [LOAD, "%gemini A", "%gemini C"], app="notebook")
        notebook.run_all()
        notebook.insert(2, "%gemini B")
        notebook.run(2)
        assert said(server.requests[-1]) == ["A", "B"]
        expect(notebook.cell(3)).to_contain_text(STALE)
        expect(notebook.panel().get_by_role("listitem").filter(has_text="stale")).to_have_count(1)


def test_regenerate_after_restart_and_run_all_and_on_a_double_click(lab, server, page):
    numbers = count(1)
    server.rules.append(lambda request: {"say": f"Take {next(numbers)}"})
    notebook = lab([LOAD, "%gemini A"])
    notebook.run_all()
    notebook.command("notebook:restart-run-all", wait=False)
    page.get_by_role("button", name="Confirm Kernel Restart").click()
    expect(notebook.output(1)).to_contain_text("replayed")
    notebook.press(1, "Regenerate")
    expect(notebook.output(1)).to_contain_text("Take 2")
    expect(notebook.cell(1)).to_contain_text("2 of 2")
    notebook.select(1)
    notebook.js(
        "await Promise.all([1, 2].map(() => app.commands.execute('jupyter-interactions:regenerate')))"
    )
    expect(notebook.output(1)).to_contain_text("Take 3")
    assert len(server.requests) == 3


def test_a_regenerate_that_fails_leaves_the_answer(lab, server):
    server.rules += [{"say": "The good one", "times": 1}, {"fault": {"status": 500}, "times": 1}]
    notebook = lab([LOAD, "%gemini A", "%gemini B"])
    notebook.run(0, 1)
    notebook.press(1, "Regenerate")
    expect(notebook.output(1)).to_contain_text("ServiceError")
    expect(notebook.output(1)).to_contain_text("The good one")
    notebook.run(2)
    assert "The good one" in str(server.requests[-1].history)


def test_the_model_sees_the_page_after_an_edit_and_after_a_reload_from_disk(lab, server):
    notebook = lab([LOAD, "%gemini A", "%gemini B", "%gemini C", "%gemini D"])
    notebook.run(0, 1, 2, 3)
    notebook.save()
    notebook.edit(2, "%gemini B2")
    notebook.run(2, 4)
    assert said(server.requests[-1]) == ["A", "B2", "C", "D"]
    notebook.js("await panel.context.revert()")
    notebook.run(4)
    assert said(server.requests[-1]) == ["A", "B", "C", "D"]


def test_widgets_whose_kernel_has_gone_give_way_to_their_text(lab, server, gate, folder):
    server.rules.append({"gate": gate, "say": "The report."})
    notebook = lab([LOAD, "%gemini -b Slow", "%jobs"])
    notebook.run_all()
    expect(notebook.output(1).get_by_role("button", name="Cancel")).to_be_visible()
    notebook.save()
    shutil.copy(notebook.path, folder / "reopened.ipynb")

    def shows_text(notebook):
        expect(notebook.output(1)).to_contain_text("Run this cell again, or `%jobs show")
        expect(notebook.page.locator(".jupyter-widgets")).to_have_count(0)
        expect(notebook.page.get_by_text("model not found")).to_have_count(0)

    notebook.restart()
    shows_text(notebook)
    shows_text(lab(name="reopened.ipynb"))


def test_a_seeded_run_of_changes_always_sends_the_answers_above(lab, server):
    numbers, chance = count(), random.Random(14)
    server.rules.append(lambda request: {"say": f"answer-{next(numbers)}-"})
    notebook = lab([LOAD, "%gemini A", "%gemini B", "%gemini C"])
    notebook.run_all()
    notebook.save()

    def shown():
        outputs = notebook.js(
            "return panel.content.widgets.map(cell => JSON.stringify(cell.model.outputs.toJSON()))"
        )
        return [re.findall(r"answer-\d+-", text)[:1] for text in outputs]

    actions = ["insert", "edit", "move", "duplicate", "regenerate", "previous", "save", "reload"] * 2
    chance.shuffle(actions)
    for step, action in enumerate(actions):
        index = chance.randrange(1, len(notebook.sources()))
        notebook.select(index)
        if action == "insert":
            notebook.insert(index, f"%gemini new {step}")
            notebook.run(index)
        elif action == "edit":
            notebook.edit(index, f"%gemini edited {step}")
            notebook.run(index)
        elif action in ("move", "duplicate"):
            notebook.command(
                {"move": "notebook:move-cell-down", "duplicate": "notebook:duplicate-below"}[action]
            )
        elif action in ("regenerate", "previous"):
            notebook.command(f"jupyter-interactions:{action}")
            notebook.js("await panel.sessionContext.session.kernel.requestKernelInfo()")
        elif action == "save":
            notebook.save()
        else:
            notebook.js("await panel.context.revert()")
        before = shown()
        notebook.insert(len(before), f"%gemini probe {step}")
        notebook.run(len(before))
        sent = re.findall(r"answer-\d+-", str(server.requests[-1].history))
        assert sent == [answer for answers in before for answer in answers], (step, action)
        assert shown()[:-1] == before, (step, action)
        notebook.command("notebook:delete-cell")


def test_marks_and_arrows_return_after_a_restart_with_no_cell_run(lab, server):
    numbers = count(1)
    server.rules.append(lambda request: {"say": f"Take {next(numbers)}"})
    set_up = "import os; os.environ['JUPYTER_INTERACTIONS_SEED'] = '7'"
    notebook = lab([set_up, LOAD, "%gemini -o got A", "%gemini B", "got"])
    notebook.run(0, 1, 2, 3)
    notebook.press(2, "Regenerate")
    expect(notebook.cell(3)).to_contain_text(STALE)
    notebook.restart()
    expect(notebook.cell(3)).to_contain_text(STALE)
    notebook.press(2, "Show Previous Answer")
    expect(notebook.cell(3)).not_to_contain_text(STALE)
    notebook.run(4)
    expect(notebook.output(4)).to_contain_text("Take 1")

    notebook.run_all()
    expect(notebook.output(1)).to_have_text("")
    expect(notebook.output(2)).to_contain_text("Take 1")
    expect(notebook.cell(2)).to_contain_text("1 of 2")
    assert len(server.requests) == 3


def test_a_report_reaches_its_cell_in_a_new_kernel_with_no_code_run(lab, server, gate, folder):
    server.rules.append({"gate": gate, "say": "The report."})
    notebook = lab([LOAD, "%gemini -b Slow"], "first.ipynb")
    notebook.run_all()
    expect(notebook.output(1).get_by_role("button", name="Cancel")).to_be_visible()
    until(lambda: server.service.runs)
    notebook.save()
    notebook.js("await panel.sessionContext.shutdown()")
    gate.set()
    for name in (
        "second.ipynb",
        "third.ipynb",
    ):  # the first of these fetches it, and the next finds it stored
        shutil.copy(notebook.path, folder / name)
        expect(lab(name=name).output(1)).to_contain_text("The report.")
    assert len(server.requests) == 1
