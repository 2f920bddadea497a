"""What an agent's or a skill's file means."""

import difflib
import math
import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ..steps import Json, clip
from ..tools.mcp import McpServer
from .frontmatter import ACCESS, BURIED, FrontMatter, parse, read_file
from .grants import READING, WEB, Grant, tool_names

Origin = Literal["built in", "project", "user"]
"""Who defined an agent, a skill or a setting. What a project defines may need the user's consent."""


@dataclass(frozen=True)
class Subagent:
    """An agent that takes a task and gives a report: a prompt with tools and limits, or a remote agent's address."""

    name: str
    description: str
    prompt: str = ""
    grant: Grant = field(default_factory=Grant)
    model: str = "inherit"
    max_turns: int = 30
    timeout_mins: float = 10
    servers: dict[str, McpServer] = field(default_factory=dict)
    """Its own MCP servers, whose tools it has whatever `tools` says."""
    remote: Json | None = None
    """For an A2A agent: `url` or `card`, and `auth`."""
    skills: tuple[str, ...] = ()
    origin: Origin = "built in"
    path: Path | None = None


@dataclass(frozen=True)
class Skill:
    """A manual, from a `SKILL.md`, that a model reads when a task fits its description."""

    name: str
    description: str
    body: str
    origin: Origin
    path: Path


def slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "-", unicodedata.normalize("NFC", name).lower()).strip("-")


def project_of(agent_file: Path) -> Path:
    """The folder that holds the `.gemini` in which an agent's file lies."""
    return next(
        (folder.parent for folder in agent_file.parents if folder.name == ".gemini"), agent_file.parent
    )


def read_skill(path: Path, origin: Origin) -> list[Skill]:
    """A file with no front matter is named by its folder, and described by its start."""
    text = read_file(path).strip()
    if text and not text.startswith("---"):
        return [Skill(slug(path.parent.name), clip(text.lstrip("# "), 300), text, origin, path)]
    matter = parse(read_file(path))[0]
    return [
        Skill(slug(matter.text("name") or path.parent.name), _description(matter), matter.body, origin, path)
    ]


def read_agents(path: Path, origin: Origin) -> list[Subagent]:
    return [agent_of(matter, path, origin) for matter in parse(read_file(path))]


def agent_of(matter: FrontMatter, path: Path, origin: Origin) -> Subagent:
    name = slug(matter.text("name") or path.stem)
    if not name:
        raise matter.problem("name", "`name` must have a letter or a digit")
    if matter.text("kind") == "remote" or matter.fields.keys() & {"agentcardurl", "agentcardjson"}:
        about = matter.text("description") or "A remote agent."
        return Subagent(name, about, grant=Grant(()), remote=_remote(matter), origin=origin, path=path)
    try:
        servers = McpServer.all_in(
            matter.fields.get("mcpservers") or {}, project_of(path), origin == "project"
        )
    except ValueError as error:
        raise matter.problem("mcpservers", str(error)) from None
    skills = matter.fields.get("skills", [])
    if isinstance(skills, str):
        skills = skills.split(",")
    description = _description(matter)
    return Subagent(
        name,
        description,
        prompt=matter.body or description,
        grant=_grant(matter),
        model=matter.text("model") or "inherit",
        max_turns=math.ceil(_positive(matter, "maxturns", 30)),
        timeout_mins=_positive(matter, "timeoutmins", 10),
        servers=servers,
        skills=tuple(slug(str(item)) for item in skills if item),
        origin=origin,
        path=path,
    )


def _description(matter: FrontMatter) -> str:
    if not matter.text("description"):
        raise matter.problem("description", "it has no `description`, so no model could tell when to use it")
    return matter.text("description")


def _positive(matter: FrontMatter, key: str, default: int) -> float:
    text = matter.text(key) or str(default)
    if not re.fullmatch(r"\d{1,9}(\.\d+)?", text) or not float(text):
        raise matter.problem(key, f"{text!r} must be a number above 0")
    return float(text)


def _grant(matter: FrontMatter) -> Grant:
    """What every list of allowed tools holds, less what any list denies."""
    _refuse_unclear_limits(matter)
    allowed = _tool_lists(matter, "tools", "tool", "allowedtools")
    if matter.fields.get("readonly") == "true" or matter.fields.get("permissionmode") == "plan":
        allowed.append((*READING, *WEB, "list_variables", "inspect_variable", "activate_skill"))
    first, *others = [listed for listed in allowed if "*" not in listed] or [("*",)]
    for listed in others:
        first = tuple(name for name in first if name in listed)
    denied: list[str] = []
    for listed in _tool_lists(matter, "disallowedtools", "excludetools"):
        denied += listed
    return Grant(first, tuple(denied))


def _refuse_unclear_limits(matter: FrontMatter) -> None:
    """A limit that was passed over would leave the agent with every tool."""
    for key in matter.fields:
        if key in ("permission", "permissions"):
            raise matter.problem(
                key, f"`{key}` sets limits that cannot be honoured here. List the allowed `tools` instead"
            )
        near = key.endswith("tools") or difflib.get_close_matches(key, ["tools"], cutoff=0.8)
        if near and key not in ACCESS and "tools" not in matter.fields:
            raise matter.problem(key, f"`{key}` is not known, and may be meant as `tools`. Rename it")
    if BURIED in matter.lines and "tools" not in matter.fields:
        raise matter.problem(BURIED, "this line is indented under another key. Unindent it")


def _tool_lists(matter: FrontMatter, *keys: str) -> list[tuple[str, ...]]:
    """The names under each of these keys that the file has."""
    lists = []
    for key in keys:
        if key in matter.fields:
            try:
                lists.append(tool_names(matter.fields[key]))
            except ValueError as error:
                raise matter.problem(key, str(error)) from None
    return lists


def _remote(matter: FrontMatter) -> Json:
    url = matter.text("agentcardurl")
    card = matter.text("agentcardjson")
    auth = matter.fields.get("auth") or {}
    if bool(url) == bool(card):
        raise matter.problem(
            "kind", "a remote agent needs exactly one of `agent_card_url` and `agent_card_json`"
        )
    if not isinstance(auth, dict) or (auth and auth.get("type") not in ("apiKey", "http")):
        raise matter.problem("auth", "`auth` supports the types `apiKey` and `http`")
    remote = {"url": url, "card": card, "auth": auth}
    return {key: value for key, value in remote.items() if value}
