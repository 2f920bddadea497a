"""The extension finds its buttons by data, whatever the kernel's words are."""

from harness import call, results, until
from jupyter_page import LOAD, expect

WAIT = "import os, time\nwhile not os.path.exists('stop'): time.sleep(0.1)"
REWORD_QUESTIONS = """
from dataclasses import replace
from jupyter_interactions.views.frontend import Frontend
ask = Frontend.ask
Frontend.ask = lambda self, question, *more: ask(self, replace(question, title="Erlauben?"), *more)
"""
REWORD_JOBS = """
import ipywidgets
from jupyter_interactions.views import jobs
Button, job_row = ipywidgets.Button, jobs.job_row
ipywidgets.Button = lambda **options: Button(**options | {"description": "Abbrechen", "tooltip": "Beenden"})
jobs.job_row = lambda *arguments: job_row(*arguments) | {"doing": "wartet"}
"""
ASK = """
from jupyter_interactions.questions import Question
from jupyter_interactions.magics import current_session
def ask(*replies):
    return current_session().caller().ask_user(Question("It", "asks:", replies=replies))
"""


def test_a_reworded_question_keeps_its_buttons(lab, server, folder):
    server.rules.append({"call": [call("run_shell_command", command="touch ran")]})
    notebook = lab([LOAD + REWORD_QUESTIONS, "%agent one", "%agent two"])
    notebook.command("notebook:run-all-cells", wait=False)
    expect(notebook.cell(1).locator(".ji-question")).to_contain_text("Erlauben?")
    expect(notebook.cell(1).locator(".ji-approval button")).to_contain_text(["Allow", "Always", "Deny"])

    notebook.press(1, "Deny")
    expect(notebook.cell(2).locator(".ji-question")).to_contain_text("Erlauben?")
    assert not (folder / "ran").exists()

    notebook.press(2, "Allow")
    until(lambda: len(server.bodies) == 4)
    assert "denied" not in results(server)[0][0]
    assert (folder / "ran").exists()


def test_a_question_gets_the_buttons_that_it_offers_and_the_users_input_gets_none(lab):
    cell = "replies = [ask('yes', 'no'), input('Allow? [y]es, [n]o: '), ask()]"
    notebook = lab([LOAD + ASK, cell, "%%capture\nreplies.append(ask('yes'))", "replies"])
    notebook.command("notebook:run-all-cells", wait=False)
    expect(notebook.cell(1).locator(".ji-approval button")).to_have_text(
        ["Allow", "Deny", "Deny with a reason"]
    )
    notebook.press(1, "Deny")

    for place, typed in ((".jp-Stdin", "mine"), (".ji-question", "free")):
        box = notebook.cell(1).locator(f"{place} input")
        expect(box).to_be_visible()
        expect(notebook.cell(1).get_by_role("button", name="Allow")).to_have_count(0)
        box.fill(typed)
        box.press("Enter")

    notebook.press(2, "Allow")
    expect(notebook.output(3)).to_contain_text("['no', 'mine', 'free', 'yes']")


def test_a_reworded_job_is_counted_and_cancelled_while_a_cell_runs(lab, server, page, folder):
    server.rules.append({"call": [call("run_shell_command", command="touch ran")]})
    notebook = lab([LOAD + REWORD_JOBS, "%agent -b one", WAIT])
    status = page.locator("#jp-main-statusbar")
    notebook.command("notebook:run-all-cells", wait=False)
    expect(notebook.panel()).to_contain_text("wartet")
    expect(status).to_contain_text("1 job running, approval needed")

    notebook.output(1).get_by_role("button", name="Abbrechen").click()
    expect(notebook.output(1)).to_contain_text("Cancelled")
    expect(status).to_contain_text("Busy")
    (folder / "stop").touch()


def test_only_a_fault_in_the_code_gets_the_fix_button(lab):
    unfixable = [
        "%gemini --no-such-option hi",
        "from jupyter_interactions.errors import InteractionsError\nclass Novel(InteractionsError): pass\nraise Novel('x')",
        "from jupyter_interactions.errors import Interrupted\nraise Interrupted('x')",
        "raise KeyboardInterrupt",
    ]
    fixable = ["1 +", "class InputError(Exception): pass\nraise InputError('x')", "%xmode Minimal\n1 / 0"]
    notebook = lab([LOAD, *unfixable, *fixable])
    indexes = range(1, 1 + len(unfixable) + len(fixable))
    notebook.run(0, *indexes)
    for index in indexes[len(unfixable) :]:
        expect(notebook.cell(index).get_by_role("button", name="Explain and fix")).to_be_visible()
    for index in indexes[: len(unfixable)]:
        expect(notebook.output(index).locator("[data-mime-type$=stderr]")).to_be_visible()
        expect(notebook.cell(index).get_by_role("button", name="Explain and fix")).to_have_count(0)
