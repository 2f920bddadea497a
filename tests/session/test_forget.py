"""`%chain forget` deletes only this notebook's turns, and finishes or says what is left."""

import shutil

from harness import call, said, until

from jupyter_interactions.steps import digest


def holds(folder, word):
    return [path.name for path in folder.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def test_notebooks_with_no_name_do_not_share_turns(nb, server):
    nb.restart(JPY_SESSION_NAME=None)
    nb.run("%gemini theirs", "a")
    nb.run("%gemini theirs with no id")
    nb.restart(JPY_SESSION_NAME=None)
    nb.run("%gemini mine", "b")
    nb.restart(JPY_SESSION_NAME=None)
    assert "no earlier conversation" in nb.fails("%chain resume", "c")
    nb.run("pass", "b")
    assert "up to “mine”" in nb.run("%chain resume", "c").text
    report = nb.run("%chain forget", "d").text
    assert [run.input[0]["content"][0]["text"] for run in server.service.runs.values()] == [
        "theirs",
        "theirs with no id",
    ]
    assert "`%chain forget --unclaimed` deletes them" in report
    nb.run("%chain forget --unclaimed")
    assert not server.service.runs
    assert not holds(nb.folder, "theirs")


def test_notebooks_of_one_name_that_share_a_journal_do_not_share_turns(nb, server, tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "n.ipynb").touch()
        nb.restart(
            JPY_SESSION_NAME=tmp_path / name / "n.ipynb",
            JUPYTER_INTERACTIONS_JOURNAL_DIR=tmp_path / "journal",
        )
        nb.run(f"%gemini {name}", "a")
    nb.run("%chain forget")
    assert len(server.service.runs) == 1


def test_a_mistyped_name_is_an_error(nb, server):
    nb.run("%gemini -c diary a")
    nb.restart()
    assert "Did you mean diary?" in nb.fails("%chain forget dairy")
    assert "Nothing was stored for the chain main" in nb.run("%chain forget").text
    assert "Forgot the chain diary: 1 request" in nb.run("%chain forget diary").text


def test_what_a_copy_used_goes_once_the_copy_is_deleted(nb, server):
    nb.run("%gemini SECRET", "a")
    nb.restart(JPY_SESSION_NAME=(copy := nb.folder / "copy.ipynb"))
    nb.run("%gemini SECRET", "a")
    copy.write_text(nb.run("%gemini more", "b").turns[0], "utf-8")
    nb.restart()
    assert "Forgot only a part" in nb.run("%chain forget").text
    renamed = copy.rename(nb.folder / "renamed.ipynb")
    assert "Kept: 1 request" in nb.run("%chain forget").text
    renamed.unlink()
    assert "Forgot the chain main: 2 requests" in nb.run("%chain forget").text
    assert not server.service.runs
    assert not holds(nb.folder, "SECRET")


def test_an_interaction_that_a_kill_cut_off(new_kernel, server, gate):
    server.rules.append({"say": "word " * 200, "chunks": 100, "gate": gate, "gate_after": 5})
    kernel = new_kernel()
    run = kernel.start("%gemini SECRET")
    kernel.until(lambda: "word" in run.text)
    kernel.kill()
    until(lambda: all(run.accumulator.done for run in server.service.runs.values()))
    assert "1 from the server" in new_kernel().run("%chain forget").text
    assert not server.service.runs


def test_turns_whose_journal_was_deleted(nb, server):
    nb.run("%gemini a\n%gemini -c side b")
    nb.restart()
    shutil.rmtree(nb.folder / ".jupyter_interactions")
    assert "1 from the server" in nb.run("%chain forget").text
    nb.run("%chain forget side")
    assert not server.service.runs


def test_replies_to_questions(nb, server, home):
    arguments = {"questions": [{"question": "Which?"}]}
    server.rules.append({"call": [call("ask_user", **arguments)], "then": {"say": "Thanks."}})
    nb.run("%agent go", replies=["SECRET"])
    assert said(server.requests[-1]) == ["go"]
    facts = ("replies", server.bodies[-1]["input"][0]["call_id"], arguments)
    from_journal_1 = (
        home / ".local/share/jupyter-interactions/approvals" / digest(str(nb.folder.resolve()), facts)
    )
    from_journal_1.parent.mkdir(parents=True, exist_ok=True)
    from_journal_1.write_text("SECRET", "utf-8")
    nb.run("%chain forget")
    assert not holds(nb.folder, "SECRET") + holds(home, "SECRET")
