"""New agents: a file that the model writes, and a managed agent made from a file."""

import json
from pathlib import Path
from typing import Any, Literal, TypedDict

from ..api.agents import LARGEST_SOURCE, LARGEST_SOURCES, fit_inline, inline_source
from ..errors import InputError, ToolError
from ..steps import Json, size_label
from ..tools.workspace import Workspace
from ..wording import own_words
from .definitions import Skill, Subagent
from .grants import ALL
from .skills import bundled_files

ToolName: Any = Literal[ALL]
_BRIEF = own_words(
    "new agent",
    "which works unattended inside a Jupyter notebook and ends with a report. `description` tells another model, in one "
    "or two sentences, when to delegate to it. `tools` are the fewest that it needs. `prompt` is its system prompt, in "
    "Markdown. What it should do:",
)
BRIEF = "Write the definition of a subagent called {name}, " + _BRIEF + "\n\n{purpose}"
_THEIRS = {"google_web_search": "google_search", "web_fetch": "url_context"}


# An agent as the model writes it. A docstring would go into the schema, and so into the keys of stored answers.
class Draft(TypedDict):
    description: str
    tools: list[ToolName]
    prompt: str


def agent_file(name: str, draft: Draft) -> str:
    """In the strict form that Gemini CLI also accepts."""
    description = json.dumps(" ".join(draft["description"].split()) or name, ensure_ascii=False)
    tools = ", ".join(dict.fromkeys(draft["tools"]))
    return f"---\nname: {json.dumps(name)}\ndescription: {description}\ntools: [{tools}]\n---\n\n{draft['prompt'].strip()}\n"


def published_id(name: str) -> str:
    if name.endswith("-managed"):
        return name
    return f"{name.replace('_', '-')}-managed"


def publication(agent: Subagent, skills: list[Skill], workspace: Workspace, base_agent: str) -> Json:
    """The body that creates a custom managed agent. It reaches the network only if the file's tools could."""
    if agent.remote:
        raise InputError(
            f"@{agent.name} is a remote agent, which has no prompt to publish.\nName a subagent."
        )
    files: dict[str, Path] = {}
    for skill in skills:
        files |= _skill_files(skill, workspace)
    sizes = [path.stat().st_size for path in files.values()]
    if not fit_inline(sizes):
        raise InputError(
            f"Its skills take {size_label(sum(sizes))}; the limit is {size_label(LARGEST_SOURCES)}, and "
            f"{size_label(LARGEST_SOURCE)} a file.\nChoose fewer with --skill."
        )
    own = agent.grant.own
    environment: Json = {"type": "remote"}
    if "run_shell_command" not in own:
        environment["network"] = "disabled"
    if files:
        environment["sources"] = [inline_source(name, path.read_bytes()) for name, path in files.items()]
    web_tools = [{"type": theirs} for ours, theirs in _THEIRS.items() if ours in own]
    return {
        "id": published_id(agent.name),
        "base_agent": base_agent,
        "description": agent.description,
        "system_instruction": agent.prompt,
        "tools": [{"type": "code_execution"}, *web_tools],
        "base_environment": environment,
    }


def _skill_files(skill: Skill, workspace: Workspace) -> dict[str, Path]:
    """A skill's files, by their paths in the sandbox."""
    files = {}
    for name in ["SKILL.md", *bundled_files(workspace, skill)]:
        path = skill.path
        if name != "SKILL.md":
            try:
                path = workspace.resolve(str(skill.path.parent / name))
            except ToolError:  # a link out of the skill
                continue
        if path.is_file():
            files[f".agents/skills/{skill.name}/{name}"] = path
    return files
