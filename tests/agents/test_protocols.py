"""MCP and A2A, against real servers made with their SDKs."""

import json
import sys

from harness import TOKEN, agent_file, call, declared, results, write
from protocols import SUMS_SERVER, echo_agent, serving

STDIO = {"command": sys.executable, "args": ["sums.py"], "env": {"GIVEN": "${COLOUR}"}, "trust": True}


def settings(**servers):
    return {".gemini/settings.json": json.dumps({"mcpServers": servers})}


def test_a_projects_server_needs_consent_and_its_trust_does_not_count(nb, server):
    write(nb.folder, settings(sums=STDIO) | {"sums.py": SUMS_SERVER})
    nb.restart(COLOUR="teal")
    nb.run("%agent")
    assert "needs your consent" in nb.run("%agent -y hello", stdin=False).text
    assert (
        "no consent" in nb.fails("%gemini -t mcp:sums hello", replies=["n"])
        and not (nb.folder / "started").exists()
    )
    server.rules.append(
        {
            "when": "sum",
            "call": [call("mcp_sums_add", a=1, b=2), call("mcp_sums_environment"), call("mcp_sums_add")],
        }
    )
    nb.run("%gemini -t mcp:sums sum", replies=["y", "a", "y"])
    (total, _), (environment, _), (_, failed) = results(server)
    assert total == "3" and "teal" in environment and TOKEN not in environment and failed
    nb.restart()
    nb.run("%agent again")
    assert "mcp_sums_add" in declared(server.bodies[-1])
    write(nb.folder, settings(sums=STDIO | {"args": ["sums.py", "changed"]}))
    assert nb.run("%agent changed", replies=["n"]).prompts


def test_http_servers_wildcards_and_an_agents_own_server(nb, server, home):
    exec(SUMS_SERVER, made := {"__name__": "sums"})
    with (
        serving(lambda _: made["server"].streamable_http_app()) as url,
        serving(lambda _: made["server"].sse_app()) as old,
    ):
        web = {"httpUrl": f"{url}/mcp", "trust": True}
        write(
            home,
            settings(
                web=web,
                web_two=web | {"excludeTools": ["add"]},
                old={"url": f"{old}/sse", "includeTools": ["add"]},
                broken={"command": "no-such-program"},
            ),
        )
        write(
            home,
            agent_file("a", "tools: [mcp_web_*, mcp__old__add]")
            | agent_file(
                "b", "tools: []", f"mcp_servers:\n  own:\n    http_url: {url}/mcp\n    include_tools: [add]"
            ),
        )
        server.rules.append({"when": "sum", "call": [call("mcp_web_add", a=1, b=2)]})
        nb.run("%agent @a sum")
        assert declared(server.bodies[-1]) == [
            "mcp_web_add",
            "mcp_web_environment",
            "mcp_old_add",
        ] and results(server) == [("3", False)]
        nb.run("%agent @b hello")
        assert declared(server.bodies[-1]) == ["mcp_own_add"]
        assert "broken did not start" in nb.run("%agent hello").text and "did not start" in nb.fails(
            "%gemini -t mcp:broken x"
        )
        nb.restart()


def test_a_remote_agent_needs_consent_before_its_command_runs(nb, server):
    heard = []
    with serving(lambda url: echo_agent(url, heard)) as url:
        head = f"- name: echo\n  agent_card_url: {url}/.well-known/agent-card.json\n  auth: {{type: http, scheme: Bearer, token: '!echo x> ran && echo abc'}}"
        write(nb.folder, {".gemini/agents/remote.md": f"---\n{head}\n---\n"})
        assert "consented" in nb.fails("%agent -y @echo hi", stdin=False) and not (nb.folder / "ran").exists()
        assert "HI" in nb.run("%agent @echo hi", replies=["y"]).text and heard == ["Bearer abc"]
        server.rules.append({"call": [call("invoke_agent", agent_name="echo", prompt="there")]})
        nb.run("%agent ask it", replies=["y"])
        assert results(server) == [("THERE", False)] and "--no-store" in nb.fails("%agent --no-store @echo x")
    nb.restart()
    assert "replayed" in nb.run("%agent @echo hi").text and "failed" in nb.fails("%agent @echo gone")
