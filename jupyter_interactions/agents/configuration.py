"""Gemini CLI's `settings.json`: the user's, then the project's."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..steps import Json, clip
from ..tools.mcp import McpServer
from .definitions import Subagent, slug
from .frontmatter import FileProblem, read_file
from .grants import tool_names
from .limits import Limits


@dataclass
class Configuration:
    agents_on: bool | None = None
    skills_on: bool | None = None
    disabled_skills: set[str] = field(default_factory=set)
    servers: dict[str, McpServer] = field(default_factory=dict)
    overrides: dict[str, Json] = field(default_factory=dict)
    """By agent: `enabled`, `tools`, `servers`, and fields of `Subagent`."""
    context_files: list[str] = field(default_factory=list)
    limits: Limits = field(default_factory=Limits)

    def under(self, over: "Configuration") -> "Configuration":
        return Configuration(
            self.agents_on if over.agents_on is None else over.agents_on,
            self.skills_on if over.skills_on is None else over.skills_on,
            self.disabled_skills | over.disabled_skills,
            self.servers | over.servers,
            {
                name: self.overrides.get(name, {}) | over.overrides.get(name, {})
                for name in self.overrides | over.overrides
            },
            over.context_files or self.context_files,
            self.limits.within(over.limits),
        )

    def applied(self, agent: Subagent) -> Subagent | None:
        """None if the agent is disabled."""
        changes = dict(self.overrides.get(agent.name, {}))
        if self.agents_on is False or not changes.pop("enabled", True):
            return None
        if "tools" in changes:
            changes["grant"] = replace(agent.grant, names=changes.pop("tools"))
        if "servers" in changes:
            changes["servers"] = agent.servers | changes["servers"]
        return replace(agent, **changes) if changes else agent


def read_configuration(path: Path, origin: str) -> list[Configuration]:
    import json5

    try:
        text = read_file(path)
        return [
            _configuration(json5.loads(text) if text.strip() else {}, path.parents[1], origin == "project")
        ]
    except (ValueError, RecursionError) as error:
        place, _, cause = str(error).removeprefix("<string>:").partition(" ")
        raise FileProblem(*((int(place), cause) if place.isdigit() else (1, clip(str(error), 200)))) from None


def _at(value: Any, path: str, kind: Any) -> Any:
    for name in path.split("."):
        if not isinstance(value, dict):
            raise ValueError(f"what holds `{name}` must be an object")
        if (value := value.get(name)) is None:
            return None
    if not isinstance(value, kind) or (kind == int | float and value <= 0):
        raise ValueError(f"`{path}` cannot be {clip(repr(value), 40)}")
    return value


def _configuration(data: Any, folder: Path, from_project: bool) -> Configuration:
    def servers(holder: Any) -> dict[str, McpServer]:
        return McpServer.all_in(_at(holder, "mcpServers", dict) or {}, folder, from_project)

    def override(given: Any) -> Json:
        tools, turns = _at(given, "tools", list | str), _at(given, "runConfig.maxTurns", int | float)
        changes = {
            "enabled": _at(given, "enabled", bool),
            "model": _at(given, "modelConfig.model", str),
            "max_turns": turns and max(1, int(turns)),
            "timeout_mins": _at(given, "runConfig.maxTimeMinutes", int | float),
            "tools": None if tools is None else tool_names(tools),
            "servers": servers(given) or None,
        }
        return {name: value for name, value in changes.items() if value is not None}

    def listed(*paths: str) -> list[str] | None:
        """Under its present name, or the one that older versions of Gemini CLI used."""
        for path in paths:
            if (given := _at(data, path, list)) is not None:
                return [str(item) for item in given]
        return None

    limits = Limits.of(
        allowed_tools=listed("tools.core", "coreTools"),
        excluded_tools=listed("tools.exclude", "excludeTools"),
        allowed_servers=listed("mcp.allowed", "allowMCPServers"),
        excluded_servers=listed("mcp.excluded", "excludeMCPServers"),
    )
    names = _at(data, "context.fileName", str | list) or []
    return Configuration(
        _at(data, "experimental.enableAgents", bool),
        _at(data, "skills.enabled", bool),
        {slug(str(name)) for name in _at(data, "skills.disabled", list) or ()},
        servers(data),
        {slug(name): override(given) for name, given in (_at(data, "agents.overrides", dict) or {}).items()},
        [names] if isinstance(names, str) else list(map(str, names)),
        limits,
    )
