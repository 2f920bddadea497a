"""A replayed turn tells what happened, and does not do it again."""

import json
import secrets
import shutil
import sys

import nbformat
import pytest
from harness import agent_file, call, results, until, write

READ = call("read_file", file_path="m.py")
EDIT = call("replace", file_path="m.py", old_string="x = 1", new_string="x = 2")
CREATE = call("write_file", file_path="report.md", content="Theirs.\n")
APPEND = call("run_shell_command", command="echo ran >> log")
MAIL_SERVER = """
from mcp.server import MCPServer
server = MCPServer("mail")
@server.tool()
def send(to: str) -> str:
    with open("sent", "a") as file:
        file.write(to + "\\n")
    return "Sent."
server.run()
"""


def rounds(server, *calls, when="go"):
    """The model makes these calls, one in each round, and then answers."""
    reply = {"say": secrets.token_hex(4)}
    for one in reversed(calls):
        reply = {"call": [one], "then": reply}
    server.rules.append({"when": when} | reply)


def text(nb, name):
    return (nb.folder / name).read_text("utf-8")


def replays(nb, server, code, cell="A", **more):
    sent = len(server.bodies)
    run = nb.run(code, cell, **more)
    assert len(server.bodies) == sent
    return run


def test_an_approved_command_does_not_run_again(nb, server):
    rounds(server, call("run_shell_command", command="rm -rf results && mkdir results"))
    nb.run("%agent go", "A", replies=["y"])
    write(nb.folder, {"results/later.csv": "mine"})
    nb.restart()
    run = replays(nb, server, "%agent go")
    assert text(nb, "results/later.csv") == "mine"
    assert "1 action done on 20" in run.text


@pytest.mark.parametrize("trust", [True, False])
def test_an_mcp_tool_sends_one_mail_in_three_runs(nb, server, home, trust):
    config = {"command": sys.executable, "args": ["mail.py"], "cwd": str(nb.folder), "trust": trust}
    write(home, {".gemini/settings.json": json.dumps({"mcpServers": {"mail": config}})})
    write(nb.folder, {"mail.py": MAIL_SERVER})
    rounds(server, call("mcp_mail_send", to="a"))
    for _ in range(3):
        nb.run("%gemini -y -t mcp:mail go", "A")
        nb.restart()
    assert text(nb, "sent") == "a\n"


def test_a_subagents_and_a_rows_commands_do_not_run_again(nb, server):
    write(nb.folder, agent_file("worker"))
    rounds(server, call("invoke_agent", agent_name="worker", prompt="work"))
    rounds(server, APPEND, when="work")
    code = "%agent -y go\n%agent -y --map [1,2] @worker work {item}"
    nb.run(code, "A")
    nb.restart()
    assert replays(nb, server, code).text.count("not repeated") == 2
    assert text(nb, "log") == "ran\n" * 3


@pytest.mark.parametrize(("flags", "replies"), [("", ["y", "y"]), ("", ["a", "a"]), ("-y", [])])
@pytest.mark.parametrize("restart", [True, False])
def test_edits_by_hand_survive(nb, server, flags, replies, restart):
    write(nb.folder, {"m.py": "x = 1\n"})
    rounds(server, EDIT, CREATE)
    nb.run(f"%agent {flags} go", "A", replies=replies)
    write(nb.folder, {"m.py": "x = 1\n", "report.md": "Theirs.\nMine.\n"})
    if restart:
        nb.restart()
    replays(nb, server, f"%agent {flags} go")
    assert (text(nb, "m.py"), text(nb, "report.md")) == ("x = 1\n", "Theirs.\nMine.\n")
    (nb.folder / "report.md").unlink()
    replays(nb, server, f"%agent {flags} go")
    assert not (nb.folder / "report.md").exists()


def test_a_denied_act_stays_denied_and_an_unattended_one_is_asked(nb, server):
    rounds(server, APPEND, when="go|other")
    nb.run("%agent go", "A", replies=["n"])
    nb.run("%agent --alone other", "B", stdin=False)
    nb.run("%agent --alone other", "B", replies=["a"])
    assert "was denied, and stays undone" in replays(nb, server, "%agent go").text
    assert text(nb, "log") == "ran\n"


def test_an_act_is_not_repeated_after_the_next_request_failed(nb, server):
    faults = [{"fault": {"status": 500}}]
    server.rules.append(lambda request: faults.pop() if faults and len(request.history) > 1 else None)
    rounds(server, APPEND)
    nb.fails("%agent -y go", "A")
    nb.restart()
    nb.run("%agent -y go", "A")
    assert text(nb, "log") == "ran\n"


def test_an_act_that_a_crash_cut_off_asks_even_under_yes(new_kernel, server, folder):
    rounds(server, call("run_shell_command", command="echo ran >> log; sleep 2"))
    kernel = new_kernel()
    kernel.start("%agent -y go", "A")
    until((folder / "log").exists)
    kernel.kill()
    kernel = new_kernel()
    assert "nobody was there" in kernel.run("%agent -y go", "A", stdin=False).text
    assert "an earlier run of this turn" in kernel.run("%agent -y go", "A", replies=["n"]).ever_shown
    assert (folder / "log").read_text("utf-8") == "ran\n"


def test_a_turn_that_is_asked_again_does_not_repeat_an_act_without_a_question(nb, server):
    write(nb.folder, {"m.py": "x = 1\n"})
    rounds(server, READ, APPEND, APPEND)
    nb.run("%agent -y go", "A")
    write(nb.folder, {"m.py": "by hand\n"})
    assert len(nb.run("%agent -y go", "A", replies=["n", "n"]).prompts) == 2
    assert text(nb, "log") == "ran\n" * 2
    nb.run("%agent -y --fresh go", "A")
    assert text(nb, "log") == "ran\n" * 4


@pytest.mark.parametrize(
    "change",
    [
        EDIT,
        call("write_file", file_path="m.py", content="x = 2\n"),
        call("run_shell_command", command="echo 'x = 2' > m.py"),
        call("run_shell_command", command="mv m.py n.py"),
        call("run_python", code="open('m.py', 'w').write('x = 2')"),
    ],
    ids=lambda change: change["name"],
)
@pytest.mark.parametrize(
    "read", [READ, call("read_many_files", include=["m.py", "other.py"])], ids=["one", "many"]
)
def test_an_agent_that_edits_what_it_read_replays_with_all_below(nb, server, read, change):
    write(nb.folder, {"m.py": "x = 1\n", "other.py": "y = 1\n"})
    rounds(server, read, change)
    cells = {"A": "%agent -y go", "B": "%agent @deep-research Why?"}
    for cell, code in cells.items():
        nb.run(code, cell, stdin=False)
    for _ in range(2):
        for cell, code in cells.items():
            replays(nb, server, code, cell, stdin=False)
        nb.restart()


def test_an_edit_by_a_later_cell_in_a_later_kernel_is_no_difference_but_one_by_hand_is(nb, server):
    write(nb.folder, {"m.py": "x = 1\n"})
    rounds(server, READ, when="read")
    rounds(server, EDIT, when="edit")
    nb.run("%agent read", "A")
    nb.restart()
    nb.run("%agent -y edit", "B")
    nb.restart()
    replays(nb, server, "%agent read")
    write(nb.folder, {"m.py": "x = 3\n"})
    nb.run("%agent read", "A")
    assert results(server) == [("x = 3", False)]


@pytest.mark.parametrize("editor", ["a cell above", "another notebook"])
def test_other_edits_are_a_difference(nb, server, editor):
    write(nb.folder, {"m.py": "x = 1\n"})
    rounds(server, READ, when="read")
    rounds(server, EDIT, when="edit")
    nb.run("pass", "above")
    nb.run("%agent --alone read", "A")
    if editor == "another notebook":
        nb.restart(JPY_SESSION_NAME=nb.folder / "other.ipynb")
    nb.run("%agent --alone -y edit", "above")
    if editor == "another notebook":
        nb.restart()
    nb.run("%agent --alone read", "A")
    assert results(server) == [("x = 2", False)]


def test_an_agent_that_edits_its_attachments_replays(nb, server):
    write(nb.folder, {"m.py": "x = 1\n"})
    rounds(server, EDIT, call("run_python", code="p = p / 100"))
    nb.run("p = 50")
    nb.run("%agent -y go on @m.py and @p", "A")
    replays(nb, server, "%agent -y go on @m.py and @p")
    assert nb.value("p") == 0.5
    write(nb.folder, {"m.py": "x = 3\n"})
    nb.run("%agent -y go on @m.py and @p", "A")
    assert "x = 3" in str(server.requests[-1].history[0])


def test_lists_searches_and_the_notebooks_saved_answers_are_no_difference(nb, server):
    def save(*outputs):
        cells = [
            nbformat.v4.new_code_cell("x = 1"),
            nbformat.v4.new_code_cell("%agent go", id="A", outputs=list(outputs)),
        ]
        nbformat.write(nbformat.v4.new_notebook(cells=cells), nb.folder / "notebook.ipynb")

    save()
    looks = [call("list_variables"), call("grep_search", pattern="needle"), call("glob", pattern="*")]
    rounds(
        server, *looks, call("list_directory", dir_path="."), call("read_file", file_path="notebook.ipynb")
    )
    nb.run("%agent go", "A")
    save(nbformat.v4.new_output("stream", text="needle"))
    write(nb.folder, {"new.txt": "needle"})
    nb.run("later = 1")
    replays(nb, server, "%agent go")


def test_code_runs_once_in_each_kernel_and_is_shown(nb, server):
    rounds(server, call("inspect_variable", name="p"), call("run_python", code="p = p / 100"))
    nb.run("p = 50")
    nb.run("%agent go", "A", replies=["y"])
    assert "Had already run in this kernel:\np = p / 100" in replays(nb, server, "%agent go").text
    nb.run("%reload_ext jupyter_interactions")
    replays(nb, server, "%agent go")
    assert nb.value("p") == 0.5
    nb.restart()
    nb.run("p = 50")
    run = replays(nb, server, "%agent go")
    assert nb.value("p") == 0.5
    assert "p = p / 100" in run.markdown.rpartition("</details>")[2]


def test_code_runs_again_only_where_that_applies_nothing_twice(nb, server):
    rounds(server, call("run_python", code="p = p / 100"))
    rounds(server, call("run_python", code="mean = sum(xs) / len(xs)\nmean"), when="mean")
    nb.run("p, xs = 50, [1]")
    nb.run("%agent -y go", "A")
    nb.run("%agent -y --alone mean", "B")
    nb.run("p, xs = 50, [1, 3]")  # as Run All does with no restart
    replays(nb, server, "%agent -y go")
    assert nb.value("p") == 0.5
    nb.run("%agent -y --alone mean", "B")
    assert results(server) == [("2.0", False)]
    nb.run("p += 1")
    assert "Stale: p changed" in replays(nb, server, "%agent -y go").text
    assert nb.value("p") == 1.5


@pytest.fixture
def clone(nb, server, tmp_path):
    """Another folder, with the recording of an agent that read, edited, ran a command and made a file."""
    write(nb.folder, {"m.py": "x = 1\n"})
    rounds(server, READ, EDIT, APPEND, CREATE)
    nb.run("%chain record r.jsonl\n%agent -y go", "A")
    write(clone := tmp_path / "clone", {"m.py": "x = 1\n", "r.jsonl": text(nb, "r.jsonl")})
    nb.restart(JPY_SESSION_NAME=clone / "notebook.ipynb")
    nb.run(f"%chain record {clone / 'r.jsonl'}")
    return clone


def test_in_a_fresh_clone_an_edit_shows_its_diff_and_asks(nb, server, clone):
    run = replays(nb, server, "%agent go", replies=["y", "n"])
    assert "+x = 2" in str(run.messages)
    assert "The edit of report.md was not made in this folder" in run.text
    assert sorted(path.name for path in clone.glob("[!.]*")) == ["m.py", "r.jsonl"]
    assert (clone / "m.py").read_text("utf-8") == "x = 2\n"
    assert "was sent as text" in nb.run("%gemini more", "B").text
    assert {step["type"] for step in server.bodies[-1]["input"]} == {"user_input", "model_output"}


def test_a_clone_that_has_the_edit_replays_and_yes_overwrites_nothing(nb, server, clone):
    write(clone, {"m.py": "x = 2\n", "report.md": "Mine."})
    replays(nb, server, "%agent -y go", stdin=False)
    assert (clone / "report.md").read_text("utf-8") == "Mine."


def test_a_moved_folder_gets_no_edit_back_without_a_question(nb, server, tmp_path):
    rounds(server, CREATE)
    nb.run("%agent -y go", "A")
    moved = shutil.copytree(nb.folder, tmp_path / "moved", ignore=shutil.ignore_patterns("report.md"))
    nb.restart(JPY_SESSION_NAME=moved / "notebook.ipynb")
    replays(nb, server, "%agent -y go", stdin=False)
    assert not (moved / "report.md").exists()


def test_a_reply_to_an_earlier_question_answers_nothing(nb, server):
    rounds(server, APPEND)
    first = nb.start("%agent go", "A")
    earlier = nb.client.get_stdin_msg(timeout=30)
    nb.interrupt()
    nb.finish(first)
    second = nb.start("%agent go on", "B")
    question = nb.client.get_stdin_msg(timeout=30)
    for parent, reply in ((earlier, "yes"), (question, "no")):
        nb.client.stdin_channel.send(nb.client.session.msg("input_reply", {"value": reply}, parent=parent))
    nb.finish(second)
    assert "The user denied" in results(server)[0][0]
