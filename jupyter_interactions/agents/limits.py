"""The tools and MCP servers that Gemini CLI's settings allow, for every agent."""

from dataclasses import dataclass, replace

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
        if self.allowed is None:
            allowed = other.allowed
        elif other.allowed is None:
            allowed = self.allowed
        else:
            allowed = self.allowed & other.allowed
        return _Names(allowed, self.excluded | other.excluded)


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
        whole_tools = [name.partition("(")[0] for name in excluded_tools or ()]
        tools = _Names(excluded=frozenset(tool_names(whole_tools)))
        if allowed_tools is not None:
            tools = replace(tools, allowed=frozenset(tool_names(allowed_tools)))
        servers = _Names(excluded=_server_names(excluded_servers or []))
        if allowed_servers is not None:
            servers = replace(servers, allowed=_server_names(allowed_servers))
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
        return spellings.isdisjoint(self.tools.excluded)


def _server_names(names: list[str]) -> frozenset[str]:
    return frozenset(name.strip().lower() for name in names)
