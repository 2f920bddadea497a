"""Gemini CLI's `settings.json`: the user's, then the project's."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from typing_extensions import TypedDict

from ..steps import Json, clip
from ..tools.mcp import McpServer
from .definitions import Origin, Subagent, slug
from .frontmatter import FileProblem, read_file
from .grants import tool_names
from .limits import Limits


@dataclass
class Configuration:
    """What one settings file says, or several laid over each other. A switch that none sets is None."""

    agents_on: bool | None = None
    skills_on: bool | None = None
    disabled_skills: set[str] = field(default_factory=set)
    servers: dict[str, McpServer] = field(default_factory=dict)
    overrides: dict[str, Json] = field(default_factory=dict)
    """By agent: `enabled`, `tools`, `servers`, and fields of `Subagent`."""
    context_files: list[str] = field(default_factory=list)
    limits: Limits = field(default_factory=Limits)

    def under(self, over: "Configuration") -> "Configuration":
        """These settings with `over` laid on top."""
        overrides = dict(self.overrides)
        for name, changes in over.overrides.items():
            overrides[name] = overrides.get(name, {}) | changes
        return Configuration(
            agents_on=_switch(self.agents_on, over.agents_on),
            skills_on=_switch(self.skills_on, over.skills_on),
            disabled_skills=self.disabled_skills | over.disabled_skills,
            servers=self.servers | over.servers,
            overrides=overrides,
            context_files=over.context_files or self.context_files,
            limits=self.limits.within(over.limits),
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
        if not changes:
            return agent
        return replace(agent, **changes)


def _switch(under: bool | None, over: bool | None) -> bool | None:
    if over is None:
        return under
    return over


class _AboveZero:
    """Pydantic's `Field(gt=0)`, which would import Pydantic even where there is no settings file."""

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return handler(source) | {"gt": 0, "allow_inf_nan": False}


class _RunConfig(TypedDict, total=False):
    """An override's `runConfig`."""

    maxTurns: Annotated[float, _AboveZero()] | None
    maxTimeMinutes: Annotated[float, _AboveZero()] | None


class _ModelConfig(TypedDict, total=False):
    """An override's `modelConfig`."""

    model: str | None


class _Override(TypedDict, total=False):
    """What the settings change about one agent."""

    enabled: bool | None
    tools: list[Any] | str | None
    modelConfig: _ModelConfig | None
    runConfig: _RunConfig | None
    mcpServers: dict[str, Any] | None


class _Agents(TypedDict, total=False):
    """The section `agents`."""

    overrides: dict[str, _Override] | None


class _Tools(TypedDict, total=False):
    """The section `tools`."""

    core: list[Any] | None
    exclude: list[Any] | None


class _Mcp(TypedDict, total=False):
    """The section `mcp`."""

    allowed: list[Any] | None
    excluded: list[Any] | None


class _Skills(TypedDict, total=False):
    """The section `skills`."""

    enabled: bool | None
    disabled: list[Any] | None


class _Context(TypedDict, total=False):
    """The section `context`."""

    fileName: list[Any] | str | None


class _Experimental(TypedDict, total=False):
    """The section `experimental`."""

    enableAgents: bool | None


class _SettingsFile(TypedDict, total=False):
    """The keys that apply here. Others are ignored, and null is the same as no key."""

    tools: _Tools | None
    mcp: _Mcp | None
    context: _Context | None
    experimental: _Experimental | None
    skills: _Skills | None
    mcpServers: dict[str, Any] | None
    agents: _Agents | None


def read_configuration(path: Path, origin: Origin) -> list[Configuration]:
    import json5

    try:
        text = read_file(path)
        if not text.strip():
            return [Configuration()]
        return [_configuration(json5.loads(text), path.parents[1], origin == "project")]
    except (ValueError, RecursionError) as error:
        line, _, cause = str(error).removeprefix("<string>:").partition(" ")  # as json5 words a syntax error
        if line.isdigit():
            raise FileProblem(int(line), cause) from None
        raise FileProblem(1, clip(str(error), 200)) from None


@cache
def _adapter(shape: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def _validated(shape: Any, data: Any) -> Any:
    """Raises a `ValueError` that names the first key whose value does not fit."""
    from pydantic import ValidationError

    try:
        return _adapter(shape).validate_python(data, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
    keys = []
    for key in problem["loc"]:
        if isinstance(data, dict) and key in data:  # else it is Pydantic's name for a member of a union
            keys.append(str(key))
            data = data[key]
    if not keys:
        raise ValueError("the settings must be an object")
    cause = f"`{'.'.join(keys)}` cannot be {clip(repr(data), 40)}"
    if problem["type"] == "dict_type":
        cause += "; it must be an object"
    raise ValueError(cause)


def _configuration(data: Any, folder: Path, from_project: bool) -> Configuration:
    settings: _SettingsFile = _validated(_SettingsFile, data)
    tools = settings.get("tools") or {}
    mcp = settings.get("mcp") or {}
    skills = settings.get("skills") or {}
    agents = settings.get("agents") or {}
    context = settings.get("context") or {}
    experimental = settings.get("experimental") or {}
    limits = Limits.of(
        allowed_tools=_listed(tools.get("core"), data, "coreTools"),
        excluded_tools=_listed(tools.get("exclude"), data, "excludeTools"),
        allowed_servers=_listed(mcp.get("allowed"), data, "allowMCPServers"),
        excluded_servers=_listed(mcp.get("excluded"), data, "excludeMCPServers"),
    )
    context_files = context.get("fileName") or []
    if isinstance(context_files, str):
        context_files = [context_files]
    overrides = agents.get("overrides") or {}
    return Configuration(
        agents_on=experimental.get("enableAgents"),
        skills_on=skills.get("enabled"),
        disabled_skills={slug(str(name)) for name in skills.get("disabled") or ()},
        servers=McpServer.all_in(settings.get("mcpServers") or {}, folder, from_project),
        overrides={slug(name): _changes(given, folder, from_project) for name, given in overrides.items()},
        context_files=[str(name) for name in context_files],
        limits=limits,
    )


def _listed(names: list[Any] | None, data: Json, older_key: str) -> list[str] | None:
    """These names; or, with none, those under the key that older versions of Gemini CLI used."""
    if names is None:
        names = data.get(older_key)
        _validated(dict[str, list[Any] | None], {older_key: names})
    if names is None:
        return None
    return [str(name) for name in names]


def _changes(override: _Override, folder: Path, from_project: bool) -> Json:
    """An entry of `Configuration.overrides`."""
    run_config = override.get("runConfig") or {}
    model_config = override.get("modelConfig") or {}
    changes: Json = {
        "enabled": override.get("enabled"),
        "model": model_config.get("model"),
        "timeout_mins": run_config.get("maxTimeMinutes"),
    }
    if turns := run_config.get("maxTurns"):
        changes["max_turns"] = max(1, int(turns))
    if override.get("tools") is not None:
        changes["tools"] = tool_names(override["tools"])
    if servers := override.get("mcpServers"):
        changes["servers"] = McpServer.all_in(servers, folder, from_project)
    return {name: value for name, value in changes.items() if value is not None}
