import pathlib

import pytest
from harness import said

from jupyter_interactions.api.models import MANAGED_AGENTS


def sandboxes(server):
    return list(server.service.sandboxes.by_id.values())


def test_deep_research_plans_then_reports_then_takes_a_question(nb, server):
    (nb.folder / "brief.txt").write_text("the brief", "utf-8")
    nb.run("%gemini -s terse hello")
    assert "scripted plan" in nb.run("%agent @deep-research --plan lithium, per @brief.txt", stdin=False).text
    nb.run("%%agent --plan\n@deep-research add Chile", stdin=False)
    report = nb.run("%agent -o job @deep-research go ahead", stdin=False)
    assert report.data("image/png") and "[1] Example" in report.text and "Thought ×3" in report.text
    assert [body["agent_config"]["collaborative_planning"] for body in server.bodies if "agent" in body] == [
        True,
        True,
        False,
    ]
    assert "the brief" in str(server.bodies[1]) and "system_instruction" not in server.bodies[1]
    nb.run("%gemini --after job why?\n%agent --alone @deep-research-max other", stdin=False)
    assert said(server.requests[4])[2:] == ["add Chile", "go ahead", "why?"]
    assert server.bodies[5]["agent"] == MANAGED_AGENTS["deep-research-max"]


def test_running_research_holds_its_share_of_the_budget(nb, server, gate):
    server.rules.append({"gate": gate})
    nb.run("\n".join(f"%agent @deep-research topic {n}" for n in range(3)))
    assert "running jobs" in nb.fails("%agent @deep-research one more")


@pytest.mark.parametrize("rows", [3, 400_000])
def test_data_arrives_whole_and_the_sandbox_is_reused(nb, server, rows):
    (nb.folder / "raw data.bin").write_bytes(b"\0\1")
    nb.run(f"import pandas as pd; sales = pd.DataFrame({{'n': range({rows})}})")
    first = nb.run(
        '%agent @antigravity --repo https://example.org/a/b.git --network pypi.org,*.a.org use @sales, @"raw data.bin"',
        "a",
        stdin=False,
    )
    assert "Ran code, write_file" in first.text
    assert "as /workspace/sales.csv" in first.text
    nb.run("%gemini meanwhile", "b")
    nb.run("more = 'text'\n%agent @antigravity add @more", "c", stdin=False)
    (sandbox,) = sandboxes(server)
    assert sandbox.files["workspace/sales.csv"].count(b"\n") == rows + 1
    assert sandbox.files["workspace/raw_data.bin"] == b"\0\1"
    assert sandbox.files["workspace/more.txt"] == b"text"
    assert sandbox.network == {"allowlist": [{"domain": "pypi.org"}, {"domain": "*.a.org"}]}
    assert sandbox.mounts[0] == {
        "type": "repository",
        "source": "https://example.org/a/b.git",
        "target": "/workspace/b",
    }
    assert len(said(server.requests[-1])) == 2
    assert "User: meanwhile" in str(server.bodies[-1])
    assert "--new" in nb.fails("%agent @antigravity --repo https://example.org/c/d again", stdin=False)


def test_an_expired_sandbox_is_reported(nb, server):
    nb.run("%agent @antigravity --network none one", stdin=False)
    assert sandboxes(server)[0].network == "disabled"
    server.service.sandboxes.by_id.clear()
    assert "expired" in nb.fails("%agent @antigravity two", stdin=False)
    assert not sandboxes(server)
    nb.run("%agent @antigravity --new two", stdin=False)


def test_only_unanswered_calls_run_here(nb, server):
    own = [
        {"type": "function_call", "id": "1", "name": "f", "arguments": {}},
        {"type": "function_result", "call_id": "1", "name": "f", "result": "theirs"},
    ]
    server.rules.append({"steps": own, "call": [{"name": "f"}]})
    nb.run("calls = []\ndef f(): calls.append(1); return 'ours'\n%agent @antigravity -t f go", stdin=False)
    assert nb.value("calls") == [1] and len(sandboxes(server)) == 1
    assert [tool["type"] for tool in server.bodies[0]["tools"]] == [
        "code_execution",
        "google_search",
        "url_context",
        "function",
    ]


def test_downloads_stay_inside_and_overwrite_nothing_unasked(nb, server):
    files = {
        "workspace/out/a b.txt": "a",
        "workspace/out/deep/b.txt": "b",
        "workspace/out/../../evil": "x",
        "workspace/out/link/c": "x",
    }
    server.rules.append({"say": "done", "files": files | {f"many/{n}": "" for n in range(150)}})
    nb.run("%agent -o job @antigravity go")
    assert "154 files" in nb.run("%jobs files job").text
    (nb.folder / "out").mkdir()
    (nb.folder / "elsewhere").mkdir()
    pathlib.Path(nb.folder / "out/link").symlink_to(nb.folder / "elsewhere")
    assert "Left out 2" in nb.run("%jobs download job out").text
    assert (nb.folder / "out/deep/b.txt").read_text("utf-8") == "b"
    assert not [*nb.folder.parent.rglob("evil"), *(nb.folder / "elsewhere").iterdir()]
    (mine := nb.folder / "mine.txt").write_text("mine", "utf-8")
    code = '%jobs download job "/workspace/out/a b.txt" mine.txt'
    assert "overwritten" in nb.fails(code, stdin=False) and "overwritten" in nb.fails(code, replies=["n"])
    assert mine.read_text("utf-8") == "mine"
    nb.run(code, replies=["y"])
    assert mine.read_text("utf-8") == "a" and "has no" in nb.fails("%jobs download job nothing")


def test_custom_agents_run_by_id_and_the_table_can_be_overridden(nb, server):
    server.service.sandboxes.custom_agents["ours"] = {
        "id": "ours",
        "base_environment": {"sources": [{"type": "inline", "target": "/a", "content": "a"}]},
    }
    assert "held 1 file" in nb.run("%agent @ours go", stdin=False).text
    assert "Did you mean ours" in nb.fails("%agent @ourz go")
    nb.run(
        '%config Interactions.managed_agents = {"antigravity": "ours"}\n%agent @antigravity --new again',
        stdin=False,
    )
    assert server.bodies[-1]["agent"] == "ours"
    nb.restart(GEMINI_API_KEY=None)
    assert "replayed" in nb.run("%agent @ours go", stdin=False).text


def test_a_follow_up_in_a_sandbox_outlasts_a_change_to_the_turns_before_it(nb, server):
    nb.run("%agent @antigravity Fit it.", "a", stdin=False)
    nb.run("%gemini Why?", "b")
    nb.run("%agent @antigravity Plot it.", "c", stdin=False)
    nb.run("%gemini How?", "b")
    assert "Stale" in nb.run("%agent @antigravity Plot it.", "c", stdin=False).text
    assert len(server.requests) == 4
