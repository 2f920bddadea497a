"""The tools and the answer's shape that a turn's options ask for."""

import builtins
import typing
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from ..agents.catalogue import Catalogue
from ..agents.grants import ALL
from ..agents.instructions import project_section
from ..agents.manual import get_internal_docs
from ..agents.skills import SkillTools, activate, bundled_files
from ..agents.subagents import Subagents
from ..errors import InputError, did_you_mean
from ..options import Options
from ..prompts import typed
from ..steps import Json, clip
from ..tools.functions import function_tool, own_tool
from ..tools.kernel import KernelTools
from ..tools.mcp import McpServer
from ..tools.questions import QuestionTools
from ..tools.reading import ReadingTools
from ..tools.shell import ShellTools
from ..tools.toolbox import GOOGLE_TOOLS, Toolbox
from ..tools.web import WebTools
from ..tools.workspace import Workspace
from ..tools.writing import WritingTools
from ..turn.context import OnReplay, RequestSpec, Tool
from .session import Session

_IN_ORDER = ("run_python", "write_file", "replace", "run_shell_command")
_ON_REPLAY: dict[str, OnReplay] = {
    "list_variables": "look-up",
    "list_directory": "look-up",
    "glob": "look-up",
    "grep_search": "look-up",
    "ask_user": "look-up",
    "inspect_variable": "read",
    "read_file": "read",
    "read_many_files": "read",
    "run_shell_command": "act",
    "run_python": "own rule",
    "write_file": "own rule",
    "replace": "own rule",
    "google_web_search": "run again",  # each is a turn of its own, which replays
    "web_fetch": "run again",
}


def evaluate(flag: str, given: Any, names: Mapping[str, Any], also: tuple[str, ...] = ()) -> Any:
    """An option's value. On a magic's line it is a Python expression that the user typed."""
    if not isinstance(given, str):
        return given
    fallback = {name: getattr(typing, name) for name in ("Literal", "Optional", "Annotated")}
    try:
        return eval(given, {}, ChainMap({}, dict(names), fallback))
    except Exception as error:
        hint = did_you_mean(given, [*names, *also, *vars(builtins)]) if isinstance(error, NameError) else ""
        cause = f"{type(error).__name__}: {clip(str(error), 120)}"
        raise InputError(
            f"{flag} {given} failed ({cause}).{hint}\nRun the cell that defines it, or correct it."
        ) from None


class Equipment:
    def __init__(self, session: Session, options: Options, names: Mapping[str, Any]) -> None:
        self.session = session
        self.options = options
        self.names = names
        self.toolbox = Toolbox()
        self.servers: list[McpServer] = []
        """The MCP servers that `-t` names."""

    @cached_property
    def catalogue(self) -> Catalogue:
        (catalogue := self.session.catalogue()).check()
        return catalogue

    @cached_property
    def team(self) -> Subagents:
        session = self.session
        project = cache(lambda: project_section(self.workspace, session.folder, self.catalogue))
        return Subagents(self.catalogue, self.own, session.mcp, session.approvals, project)

    @cached_property
    def workspace(self) -> Workspace:
        return self.session.workspace()

    @cached_property
    def own(self) -> dict[str, Callable[[], Tool]]:
        """Our tools by name, each made when it is wanted."""
        session, approvals, workspace = self.session, self.session.approvals, self.workspace
        outermost: Any = self.names.maps[-1] if isinstance(self.names, ChainMap) else self.names
        holders = (
            KernelTools(
                session.shell,
                session.shell.user_ns if session.shell else outermost,
                approvals,
                session.kept.code_runs,
            ),
            *(kind(workspace, approvals) for kind in (ReadingTools, WritingTools, ShellTools)),
            WebTools(approvals),
            QuestionTools(),
        )
        methods = {name: getattr(holder, name) for holder in holders for name in ALL if hasattr(holder, name)}
        return {
            name: partial(own_tool, method, sequential=name in _IN_ORDER, replay=_ON_REPLAY[name])
            for name, method in methods.items()
        } | {
            "activate_skill": lambda: own_tool(
                SkillTools(workspace, self.catalogue).activate_skill, sequential=True
            ),
            "get_internal_docs": lambda: own_tool(get_internal_docs, replay="look-up"),
        }

    def add_requested(self) -> None:
        for wanted in self.options.tools:
            word = wanted if isinstance(wanted, str) and not callable(self.names.get(wanted)) else ""
            if word.partition(":")[0] in GOOGLE_TOOLS:
                self.toolbox.add_google(word)
            elif word.startswith("mcp:"):
                known = self.catalogue.configuration.servers
                if word[4:] not in known:
                    raise InputError(
                        f"There is no MCP server {word[4:]}.{did_you_mean(word[4:], known)}\n"
                        "Define it under mcpServers in .gemini/settings.json."
                    )
                if not self.catalogue.configuration.limits.allows_server(word[4:]):
                    raise _excluded(word, "mcp.allowed or mcp.excluded")
                self.servers.append(known[word[4:]])
            elif word in self.own:
                if not self.catalogue.configuration.limits.allows_tool(word):
                    raise _excluded(word, "tools.core or tools.exclude")
                self.toolbox.add(self.own[word]())
            elif callable(function := evaluate("--tool", wanted, self.names, (*GOOGLE_TOOLS, *self.own))):
                tool = function_tool(function, wanted if isinstance(wanted, str) else "")
                if tool.name in self.toolbox.functions:
                    raise InputError(f"Two tools are named {tool.name}.\nRename one, or give it once.")
                self.toolbox.add(tool)
            else:
                raise InputError(
                    f"--tool {clip(str(wanted), 40)} is not a function.\nTo send a variable, write @name."
                )

    @cached_property
    def schema(self) -> Any:
        return evaluate("--schema", self.options.schema, self.names)

    @property
    def format(self) -> str:
        return "json" if self.options.has("schema") else self.options.format or "markdown"

    def notes(self) -> list[str]:
        """The skills that `--skill` names, and what the model is told about the answer's form."""
        skills = [activate(self.workspace, self.catalogue.skill(name)) for name in self.options.skills]
        return skills + [typed.CODE_NOTE] * (self.format == "code") + [typed.FIX_NOTE] * self.options.fix

    def add_skill_reader(self) -> None:
        """A turn with no file tools can still read the files of the skills that it names, and nothing else."""
        bundled = any(
            bundled_files(self.workspace, self.catalogue.skill(name)) for name in self.options.skills
        )
        if not bundled or "read_file" in self.toolbox.functions:
            return
        if self.catalogue.configuration.limits.allows_tool("read_file"):
            reader = ReadingTools(replace(self.workspace, skills_only=True), self.session.approvals)
            self.toolbox.add(own_tool(reader.read_file, replay="read"))

    def shape(self, spec: RequestSpec) -> RequestSpec:
        if self.format == "code":
            return replace(spec, parse=typed.code_in)
        if self.format != "json":
            return spec
        schema, parse = typed.typed(self.schema) if self.options.has("schema") else (None, typed.json_in)
        return with_schema(spec, schema, parse)


def _excluded(tool: str, keys: str) -> InputError:
    return InputError(
        f"Your Gemini CLI settings do not allow {tool}.\nRemove -t {tool}, or change {keys} in .gemini/settings.json."
    )


def with_schema(spec: RequestSpec, schema: Json | None, parse: Callable[[str], Any]) -> RequestSpec:
    wanted = {"type": "text", "mime_type": "application/json"} | (
        {} if schema is None else {"schema": schema}
    )
    return replace(spec, settings=spec.settings | {"response_format": wanted}, parse=parse)
