"""Approval buttons and privacy, on the real page."""

from harness import call, results, until, write
from jupyter_page import LOAD, expect


def test_an_interrupted_question_keeps_no_button(lab, server, folder):
    server.rules.append({"call": [call("run_shell_command", command="touch ran")]})
    notebook = lab([LOAD, "%agent one", "%agent two"])
    allow = notebook.page.get_by_role("button", name="Allow", exact=True)
    notebook.run(0)
    notebook.run(1, wait=False)
    expect(allow).to_have_count(1)
    notebook.command("notebook:interrupt-kernel")
    expect(allow).to_have_count(0)
    notebook.run(2, wait=False)
    notebook.press(2, "Deny")
    until(lambda: len(server.bodies) == 3)
    assert "The user denied" in results(server)[0][0]
    assert not (folder / "ran").exists()


def test_a_private_cell_binds_the_next_if_it_never_ran_and_after_a_move(lab, server, folder):
    write(folder, {"notes.txt": "SECRET"})
    first = "%gemini -s '" + "Be brief. " * 30 + "' --no-store Hello"
    notebook = lab([LOAD, first, "%gemini Summarise @notes.txt"])
    notebook.run(0, 2)
    expect(notebook.output(2)).to_contain_text("not stored by the service")
    notebook.command("notebook:move-cell-up")
    notebook.restart()
    notebook.edit(1, "%gemini Shorten @notes.txt")
    notebook.run(1)
    assert [body.get("store") for body in server.bodies] == [False, False]
    notebook.edit(2, "%gemini Hello")
    notebook.run(1)
    assert len(server.service.runs) == 1
