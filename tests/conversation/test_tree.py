import json

import pytest
from harness import said


def ask(nb, server, prompt, cell=None, **more):
    nb.run(f"%gemini {prompt}", cell or prompt[-1].upper(), **more)
    return "".join(said(server.requests[-1]))


def test_an_edited_cell_replaces_its_turn(nb, server):
    assert [ask(nb, server, prompt) for prompt in "abc"] == ["a", "ab", "abc"]
    assert ask(nb, server, "x", "B") == "ax"
    tree = nb.run("%chain").text.splitlines()
    assert [line.split()[1:3] for line in tree[3:]] == [["b", "replaced"], ["c", "stale"], ["x", "head"]]
    assert ask(nb, server, "c") == "axc"


def test_deleted_cells_drop_out_even_from_the_middle(nb, server):
    for prompt in ("a", "-s secret b", "c"):
        ask(nb, server, prompt)
    assert ask(nb, server, "d", deletedCells=["B"]) == "acd"
    assert "system_instruction" not in server.bodies[-1]
    assert ask(nb, server, "e", deletedCells=["D"]) == "ace"
    assert ask(nb, server, "x", "C") == "ax"


def test_a_cell_that_failed_keeps_its_place(nb, server):
    ask(nb, server, "a")
    nb.fails("%gemini -m nope b", "B")
    assert [ask(nb, server, p) for p in "cbc"] == ["ac", "ab", "abc"]


def test_several_magics_loops_and_functions(nb, server):
    nb.run("def f():\n    %gemini f", "F")
    code = "%gemini a\nfor _ in range(2):\n    f()"
    nb.run(code, "A")
    assert ask(nb, server, "b") == "affb"
    nb.run(code.replace("2", "1"), "A")
    assert ask(nb, server, "b") == "afb" and len(server.requests) == 5


def test_colab_and_front_ends_with_no_ids(nb, server):
    nb.run("%gemini a", colab={"cell_id": "1"})
    nb.run("%gemini b", colab={"cell_id": "1"})
    nb.run("%gemini c")
    nb.run("%gemini c")
    assert said(server.requests[-1]) == ["b", "c", "c"]


def test_named_chains(nb, server):
    assert [ask(nb, server, p) for p in ("a", "-c side b", "c")] == ["a", "b", "ac"]
    nb.run("%chain use side")
    assert ask(nb, server, "d") == "bd"
    assert ask(nb, server, "x", "C") == "ax"
    nb.run("%chain new other")
    assert ask(nb, server, "e") == "e"
    nb.run("%chain new")
    assert ask(nb, server, "f") == "f"
    assert "Did you mean side" in nb.fails("%chain use sid")
    assert "%chain use NAME" in nb.fails("%chain use") and "Did you mean undo" in nb.fails("%chain und")


def test_after(nb, server):
    nb.run(
        "import jupyter_interactions as ji\n%gemini -o first a\nsecond = %gemini b\nthird = ji.ask('c')\n%gemini d"
    )
    id = nb.value("third.id")
    targets = ("first", "second", "third", id[:8])
    assert [ask(nb, server, f"--after {t} {n}") for n, t in enumerate(targets)] == [
        "a0",
        "ab1",
        "abc2",
        "abc3",
    ]
    assert ask(nb, server, "-c side --after main e") == "abc3e"
    assert "cannot find" in nb.fails("%gemini --after nothing x")


def test_undo_and_resume(nb, server):
    for prompt in "abc":
        ask(nb, server, prompt)
    nb.run("%chain undo")
    nb.restart()
    assert "no turn to undo" in nb.fails("%chain undo")
    assert "Resumed 2 turns" in nb.run("%chain resume", "R").text
    assert ask(nb, server, "d") == "abd" and "previous_interaction_id" in server.bodies[-1]
    assert ask(nb, server, "x", "B") == "ax"
    nb.restart(JPY_SESSION_NAME=nb.folder / "other.ipynb")
    assert "no earlier conversation" in nb.fails("%chain resume")


def test_export(nb, server):
    server.rules.append({"say": "**Yes** <img src=x>"})
    nb.run(
        "%gemini -s Terse Is it?\n%chain export talk.md\n%chain export talk.md\n%chain export 'my talk.json'"
    )
    assert (
        "Terse\n```\n\n## You\n\n```text\nIs it?\n```\n\n## gemini-flash-latest (scripted)\n\n**Yes** &lt;img"
        in (nb.folder / "talk.md").read_text("utf-8")
    )
    (turn,) = json.loads((nb.folder / "my talk.json").read_bytes())["turns"]
    assert (turn["prompt"], turn["text"], turn["system"]) == ("Is it?", "**Yes** <img src=x>", "Terse")
    (nb.folder / "README.md").write_text("Mine", "utf-8")
    assert "left alone" in nb.fails("%chain export README.md") and ".md or .json" in nb.fails(
        "%chain export x.txt"
    )


@pytest.mark.parametrize("status", [400, 403, 404])
def test_a_lost_parent_is_resent_once_with_its_signatures(nb, server, status):
    server.rules.append({"when": "^a$", "call": [{"name": "f"}]})
    server.quirks.gone_status = status
    ask(nb, server, "a")
    held = server.requests[-1].history + list(server.service.runs.values())[-1].accumulator.steps
    server.service.runs.clear()
    assert "History resent from the journal" in nb.run("%gemini b").text
    assert server.bodies[-1]["input"][:-1] == held and any(step.get("signature") for step in held)
    assert ask(nb, server, "c") == "abc" and len(server.bodies[-1]["input"]) == 1


def test_rejected_signatures_fall_back_to_text(nb, server):
    server.rules.append({"when": "^a$", "call": [{"name": "f"}]})
    ask(nb, server, "a")
    server.service.runs.clear()
    server.quirks.reject_signatures = True
    assert "carried on from the text" in nb.run("%gemini b").text
    sent = server.bodies[-1]["input"]
    assert [step["type"] for step in sent] == ["user_input", "model_output"] * 2 + [
        "user_input"
    ] and "Called f" in str(sent)


def test_an_invalid_request_reports_its_own_error(nb, server):
    ask(nb, server, "a")
    assert "thinking level 'minimal'" in nb.fails("%gemini -m gemini-3.8-flash --think minimal b")
    assert len(server.bodies) == 2
    server.rules.append({"fault": {"status": 400, "message": "The prompt is too long."}})
    assert "The prompt is too long" in nb.fails("%gemini b")


def test_no_store_holds_for_descendants(nb, server):
    assert [ask(nb, server, p) for p in ("a", "--no-store b", "c", "--new d")] == ["a", "ab", "abc", "d"]
    assert [body.get("store") for body in server.bodies] == [None, False, False, None]
    assert (
        not any("previous_interaction_id" in body for body in server.bodies) and len(server.service.runs) == 2
    )


def test_forget(nb, server):
    server.rules.append({"when": "broken", "fault": {"kind": "cut"}})
    nb.run("%gemini -c side other")
    nb.run("%gemini SECRET " + "long SECRET " * 500, "A")
    nb.run("%gemini SECRET edited", "A")
    nb.fails("%gemini broken")
    server.quirks.delete_status = 500
    assert "Not deleted on the server: 3" in nb.run("%chain forget").text
    server.quirks.delete_status = 0
    assert "3 from the server" in nb.run("%chain forget").text and len(server.service.runs) == 1
    assert not any(b"SECRET" in path.read_bytes() for path in (nb.folder / ".jupyter_interactions").iterdir())
    assert (ask(nb, server, "b"), ask(nb, server, "-c side c")) == ("b", "otherc")


def test_forget_keeps_what_another_chain_needs(nb):
    nb.run("%gemini -o a a\n%gemini -c side --after a b")
    assert "Kept: 1 request that another chain" in nb.run("%chain forget").text


def test_a_cell_whose_end_was_missed_does_not_swallow_the_next(nb, server):
    nb.run("get_ipython().events.trigger('pre_run_cell', None)")
    for code, cell in (("%gemini A", "a"), ("%gemini B", "b"), ("%gemini edited", "b")):
        nb.run(code, cell)
    assert said(server.requests[-1]) == ["A", "edited"]
