"""The tools and MCP servers that Gemini CLI's settings allow, for every agent."""

from dataclasses import dataclass

from ..tools.mcp import McpServer
from .grants import tool_names


@dataclass(frozen=True)
class _Names:
    """A list of what is allowed, if there is one, and a list of what is not."""

    allowed: frozenset[str] | None = None
    excluded: frozenset[str] = frozenset()

    def __contains__(self, name: str) -> bool:
        return name not in self.excluded and (self.allowed is None or name in self.allowed)

    def within(self, other: "_Names") -> "_Names":
        lists = [names.allowed for names in (self, other) if names.allowed is not None]
        return _Names(frozenset.intersection(*lists) if lists else None, self.excluded | other.excluded)


@dataclass(frozen=True)
class Limits:
    """`tools.core`, `tools.exclude`, `mcp.allowed` and `mcp.excluded`.

    An entry for some of a tool's uses, such as `run_shell_command(git)`, cannot be enforced here. So it allows
    none of them, and excludes all.
    """

    tools: _Names = _Names()
    servers: _Names = _Names()

    @classmethod
    def of(
        cls,
        allowed_tools: list[str] | None,
        excluded_tools: list[str] | None,
        allowed_servers: list[str] | None,
        excluded_servers: list[str] | None,
    ) -> "Limits":
        tools = _Names(
            None if allowed_tools is None else frozenset(tool_names(allowed_tools)),
            frozenset(tool_names([name.partition("(")[0] for name in excluded_tools or ()])),
        )
        servers = _Names(
            None if allowed_servers is None else frozenset(name.strip().lower() for name in allowed_servers),
            frozenset(name.strip().lower() for name in excluded_servers or ()),
        )
        return cls(tools, servers)

    def within(self, other: "Limits") -> "Limits":
        """What both allow, so that a project cannot lift the user's own limits."""
        return Limits(self.tools.within(other.tools), self.servers.within(other.servers))

    def allows_tool(self, name: str) -> bool:
        return name in self.tools and "*" not in self.tools.excluded

    def allows_server(self, name: str) -> bool:
        return name.lower() in self.servers

    def allows_server_tool(self, server: McpServer, name: str) -> bool:
        own_name = name.removeprefix(server.prefix)
        spellings = {"*", "mcp_*", f"{server.prefix}*", name, own_name, f"{server.name}__{own_name}"}
        return not spellings & self.tools.excluded
