import json
import time

from harness import agent_file, call, declared, results, said, write

SKILL = {
    ".gemini/skills/style/SKILL.md": "---\nname: style\ndescription: House style.\n---\nUse the Oxford comma.",
    ".gemini/skills/style/words.txt": "colour",
}


def invoke(name, prompt="the task"):
    return call("invoke_agent", agent_name=name, prompt=prompt)


def test_the_main_agent_delegates_concurrently_and_only_reports_come_back(nb, server, home, gate):
    write(
        nb.folder,
        agent_file("a", "tools: [read_file]", "model: gemini-2.0-flash")
        | agent_file("b", "tools: []")
        | SKILL,
    )
    write(
        nb.folder,
        {
            "big.txt": "bulk " * 300,
            "GEMINI.md": "Be kind. @more.md @../outside.md",
            "more.md": "Be exact.",
            "../outside.md": "SECRET",
        },
    )
    write(home, {".gemini/GEMINI.md": "I like tea."})
    server.rules += [
        {
            "system": "^You are a",
            "call": [call("read_file", file_path="big.txt"), invoke("b")],
            "think": "**Peeking**",
            "then": {"say": "report a", "gate": gate},
        },
        {"system": "^You are b", "say": "report b", "gate": gate},
        {"when": "go", "call": [invoke("a"), invoke("b")]},
    ]
    nb.run("%gemini -m gemini-pro-latest earlier")
    run = nb.start("%agent go")
    nb.until(lambda: "Peeking" in nb.widget_text() and "@<" not in nb.widget_text())
    nb.until(lambda: len(server.requests) == 5)  # two of the main agent, two of a, and one of b
    gate.set()
    nb.finish(run)
    main, a, b = (
        server.requests[-1],
        *(
            next(
                r for r in server.requests if r.body.get("system_instruction", "").startswith(f"You are {n}")
            )
            for n in "ab"
        ),
    )
    assert results(server) == [("report a", False), ("report b", False)]
    assert said(main) == ["earlier", "go"]
    assert "bulk bulk" not in str(main.history)
    assert (said(a), declared(a.body), declared(b.body), a.body["model"]) == (
        ["the task"],
        ["read_file"],
        [],
        "gemini-flash-latest",
    )
    system = main.body["system_instruction"]
    assert all(
        text in system
        for text in ("About a.", "House style.", "Be kind. Be exact.", "I like tea.", "data_analyst")
    )
    assert not any(text in system for text in ("Oxford", "SECRET", str(nb.folder)))
    assert "Be kind" in a.body["system_instruction"]
    assert "kept out of the conversation" in run.markdown
    assert "retired or unknown" in run.text
    assert "no tool invoke_agent" in str(server.bodies)
    sent = len(server.bodies)
    nb.restart(GEMINI_API_KEY=None)
    assert "replayed" in nb.run("%gemini -m gemini-pro-latest earlier\n%agent go").text
    assert len(server.bodies) == sent


def test_a_direct_report_joins_the_conversation(nb, server):
    write(nb.folder, agent_file("a"))
    server.rules.append({"system": "^You are a", "say": "[1, 2]"})
    nb.run("data = 'bulky'\n%gemini first\nx = %agent @a --schema list[int] count @data\n%gemini then")
    assert (
        nb.value("x") == [1, 2]
        and said(server.requests[1]) == ["count @data"]
        and "bulky" in str(server.bodies[1])
    )
    assert (
        said(server.requests[2]) == ["first", "@a count @data", "then"]
        and "[1, 2]" in str(server.bodies[2])
        and "bulky" not in str(server.requests[2].history)
    )
    assert "You are a" in nb.run("%agent --dry-run @aこれを").text


def test_a_mention_makes_the_model_use_the_agent(nb, server):
    server.rules.append({"when": "^ask", "call": [invoke("cli_help", "how?")]})
    server.rules.append({"when": "how", "call": [call("get_internal_docs")]})
    nb.run("%gemini ask @cli_help please")
    first = server.bodies[0]
    assert (
        declared(first) == ["invoke_agent"]
        and first["generation_config"]["tool_choice"]["allowed_tools"]["mode"] == "any"
    )
    assert "tool_choice" not in server.bodies[-1]["generation_config"] and "budget = 10.0" in str(
        server.bodies[2]
    )
    assert "did not use @generalist" in nb.run("%gemini ignore @generalist").text
    assert "managed agent" in nb.fails("%gemini ask @deep-research")
    kinds = {
        m["text"]: m["type"] for m in nb.complete("%agent @g")["metadata"]["_jupyter_types_experimental"]
    }
    assert kinds == {"@generalist": "agent"}


def test_limits_return_what_there_is_marked_as_cut_short(nb, server, gate):
    write(nb.folder, agent_file("loops", "max_turns: 2") | agent_file("slow", "timeout_mins: 0.01"))
    server.rules += [
        lambda request: (
            {"say": "so far", "call": [call("list_variables")]}
            if request.body["system_instruction"].startswith("You are loops")
            else None
        ),
        {"system": "^You are slow", "say": "begun and more", "chunks": 2, "gate": gate, "gate_after": 1},
        {"when": "go", "call": [invoke("loops"), invoke("slow")]},
    ]
    assert "cut short" in nb.run("%agent go").text
    (loops, failed), (slow, too) = results(server)
    assert failed
    assert too
    assert "2 turns" in loops
    assert "so far" in loops
    assert "CUT SHORT" in slow
    assert "begun" in slow
    assert sum(body["system_instruction"].startswith("You are loops") for body in server.bodies) == 2
    nb.run("from jupyter_interactions import ask; turn = ask('x', agent='loops')")
    assert nb.value("turn.status") == "incomplete"


def test_an_unknown_model_falls_back_and_replays(nb, server):
    write(nb.folder, agent_file("a", "model: gemini-9-pro"))
    server.rules.append(
        lambda r: (
            {"fault": {"status": 404, "message": "Model not found."}} if "9" in r.body["model"] else None
        )
    )
    assert "ran on gemini-pro-latest" in nb.run("%agent @a x").text
    nb.restart(JUPYTER_INTERACTIONS_OFFLINE="1")
    assert "replayed" in nb.run("%agent @a x").text


def test_privacy_budget_interrupt_and_background_cover_subagents(nb, server, gate):
    write(nb.folder, agent_file("a"))
    server.rules += [
        {"when": "^hang", "gate": gate},
        {"when": "^go", "call": [invoke("a")]},
        {"when": "^stop", "call": [invoke("a", "hang")]},
    ]
    nb.run("%agent --alone --no-store go")
    assert [body.get("store") for body in server.bodies] == [False] * 3
    nb.run("%agent -b -o job go\njob.result()")
    assert [body.get("background") for body in list(server.bodies)[3:]] == [True] * 3
    run = nb.start("%agent stop")
    nb.until(lambda: len(server.bodies) == 8)
    started = time.monotonic()
    nb.interrupt()
    assert nb.finish(run).error_name == "Interrupted"
    assert time.monotonic() - started < 5
    nb.restart(JUPYTER_INTERACTIONS_BUDGET="0.01")
    server.rules.insert(0, {"when": "^go on", "call": [invoke("a")], "usage": {"output": 10_000}})
    assert "budget" in nb.fails("%agent go on")
    assert len(server.bodies) == 9


def test_parallel_approvals_queue_and_name_who_asks(nb, server):
    write(nb.folder, agent_file("a") | agent_file("b"))
    server.rules += [
        {"system": "^You are [ab]\\.", "call": [call("run_python", code="1")]},
        {"call": [invoke("a"), invoke("b")]},
    ]
    run = nb.run("%agent go", replies=["y", "n"])
    assert (
        "@a wants to run" in run.ever_shown and "@b wants to run" in run.ever_shown and len(run.prompts) == 2
    )


def test_skills_load_on_demand(nb, server, home):
    write(home, SKILL)
    write(nb.folder, {"other.txt": "x"})
    words = call("read_file", file_path="~/.gemini/skills/style/words.txt")
    server.rules += [
        {"when": "auto", "call": [words], "then": {"call": [call("activate_skill", name="Style"), words]}},
        {"when": "named", "call": [words, call("read_file", file_path="other.txt")]},
    ]
    nb.run("%agent auto")
    assert (
        server.bodies[1]["input"][0]["is_error"]
        and "Oxford" in results(server)[0][0]
        and results(server)[1] == ("colour", False)
    )
    nb.run("%gemini --new --skill style named")
    assert "Oxford" in str(server.bodies[-2]) and [failed for _, failed in results(server)] == [False, True]
    assert "Did you mean style" in nb.fails("%gemini --skill styl x")


def test_list_show_create_and_publish(nb, server):
    write(nb.folder, agent_file("bad", "tools:") | SKILL | {".gemini/skills/style/.env": "KEY=1"})
    server.rules.append(
        {
            "when": "definition",
            "json": {
                "description": "Reads: tables",
                "tools": ["read_file", "activate_skill"],
                "prompt": "Read.",
            },
        }
    )
    assert "tools: [read_file, activate_skill]" in nb.run("%agent --create reader read my tables").text
    assert "left as it is" in nb.run("%agent --create reader read my tables").text
    assert "already" in nb.fails("%agent --create reader something else")
    assert "already" in nb.fails("%agent --create bad x")
    assert "Reads: tables" in nb.run("%agent --show reader").text
    assert "Oxford" in nb.run("%agent --show style").text
    assert "line 4" in nb.fails("%agent @bad x")
    assert "no network" in nb.run("%agent --publish reader").text
    assert "already published" in nb.fails("%agent --publish reader")
    published = server.service.sandboxes.custom_agents["reader-managed"]
    assert [s["target"] for s in published["base_environment"]["sources"]] == [
        ".agents/skills/style/SKILL.md",
        ".agents/skills/style/words.txt",
    ]
    listing = nb.run("%agent").text
    assert all(
        text in listing
        for text in (
            "@reader-managed",
            "@codebase_investigator",
            "@antigravity",
            "House style.",
            "bad.md: line 4",
        )
    )
    assert "held 2 files" in nb.run("%agent @reader-managed go", stdin=False).text
    nb.run("%agent --unpublish reader")
    assert not server.service.sandboxes.custom_agents
    assert "no agent" in nb.fails("%agent --unpublish reader")
    write(nb.folder, {".gemini/settings.json": json.dumps({"agents": []})})
    assert "settings.json" in nb.fails("%agent @reader x")
