"""Gemini CLI's limits on tools and MCP servers hold for every agent."""

import json
import sys

import pytest
from harness import agent_file, declared, write
from protocols import SUMS_SERVER


def settings(folder, **given):
    write(folder, {".gemini/settings.json": json.dumps(given)})


@pytest.fixture
def sums(nb):
    write(nb.folder, {"sums.py": SUMS_SERVER})
    return {"sums": {"command": sys.executable, "args": ["sums.py"], "cwd": str(nb.folder)}}


@pytest.mark.parametrize(
    "limit",
    [{"mcp": {"excluded": ["Sums"]}}, {"mcp": {"allowed": ["other"]}}, {"excludeMCPServers": ["sums"]}],
)
def test_an_excluded_server_is_never_started(nb, home, sums, limit):
    settings(home, mcpServers=sums, **limit)
    settings(nb.folder, mcp={"allowed": ["sums"], "excluded": []})
    write(home, agent_file("own", f"mcp_servers: {json.dumps(sums)}"))
    nb.run("%agent a\n%agent @own b")
    assert "do not allow mcp:sums" in nb.fails("%gemini -t mcp:sums c")
    assert not (nb.folder / "started").exists()


@pytest.mark.parametrize(
    "limit",
    [
        {"tools": {"exclude": ["run_shell_command"]}},
        {"tools": {"exclude": ["ShellTool(rm -rf)"]}},
        {"tools": {"core": ["ReadFileTool", "run_shell_command(git)"]}},
        {"excludeTools": ["ShellTool"]},
    ],
)
def test_an_excluded_tool_is_never_declared(nb, server, home, limit):
    settings(home, **limit)
    write(nb.folder, agent_file("own", "tools: [read_file, run_shell_command]"))
    nb.run("%agent a\n%agent @own b\n%agent @generalist c")
    assert [{"read_file", "run_shell_command"} & set(declared(body)) for body in server.bodies] == [
        {"read_file"}
    ] * 3
    assert "do not allow run_shell_command" in nb.fails("%gemini -t run_shell_command d")


def test_core_allows_nothing_else_and_a_servers_tool_can_be_excluded(nb, server, home, sums):
    settings(home, mcpServers=sums, tools={"core": ["glob"], "exclude": ["mcp_sums_environment"]})
    nb.run("%agent a")
    assert sorted(declared(server.bodies[0])) == ["glob", "mcp_sums_add"]


def test_an_endless_limit_names_its_key(nb):
    (nb.folder / ".gemini").mkdir()
    settings = '{"agents": {"overrides": {"generalist": {"runConfig": {"maxTurns": Infinity}}}}}'
    (nb.folder / ".gemini/settings.json").write_text(settings)
    assert "maxTurns" in nb.fails("%agent Go")
