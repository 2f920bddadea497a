"""The tools, agents, system prompt and answer's shape that a turn's options ask for."""

import builtins
import typing
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..agents import instructions
from ..agents.catalogue import Catalogue
from ..agents.definitions import Skill, Subagent
from ..agents.grants import NOTEBOOK, Grant
from ..agents.skills import bundled_files, folder_of, skill_text
from ..errors import InputError, did_you_mean
from ..options import AnswerFormat, Options
from ..prompts import typed
from ..prompts.expand import Expansion
from ..steps import Json, clip
from ..tools.functions import function_tool
from ..tools.mcp import McpServer
from ..tools.toolbox import GOOGLE_TOOLS, ModelAnswerer, StartTools, Toolbox
from ..tools.workspace import Workspace
from ..turn.loop import Answerer
from ..turn.spec import Parser, RequestSpec
from ..turn.state import TurnState
from .agent_names import MAIN_AGENT
from .fields import with_fields
from .session import Session

if TYPE_CHECKING:
    from .own_tools import OwnTools


def evaluate(flag: str, given: Any, names: Mapping[str, Any], also: tuple[str, ...] = ()) -> Any:
    """An option's value. On a magic's line it is a Python expression that the user typed."""
    if not isinstance(given, str):
        return given
    fallback = {name: getattr(typing, name) for name in ("Literal", "Optional", "Annotated")}
    try:
        return eval(given, fallback | dict(names))
    except Exception as error:
        hint = ""
        if isinstance(error, NameError):
            hint = did_you_mean(given, [*names, *also, *vars(builtins)])
        cause = f"{type(error).__name__}: {clip(str(error), 120)}"
        raise InputError(
            f"{flag} {given} failed ({cause}).{hint}\nRun the cell that defines it, or correct it."
        ) from None


class Toolset:
    """Reads one turn's options, and fills its toolbox."""

    def __init__(self, session: Session, options: Options, names: Mapping[str, Any]) -> None:
        self.session = session
        self.options = options
        self.names = names
        self.toolbox = Toolbox()

    @cached_property
    def catalogue(self) -> Catalogue:
        (catalogue := self.session.catalogue()).check()
        return catalogue

    @cached_property
    def workspace(self) -> Workspace:
        return self.session.workspace()

    @cached_property
    def own_tools(self) -> "OwnTools":
        from .own_tools import OwnTools  # late: a plain prompt needs none of them

        return OwnTools(self.session, self.options, self.names, self.workspace, lambda: self.catalogue)

    @cached_property
    def schema(self) -> Any:
        return evaluate("--schema", self.options.schema, self.names)

    @property
    def format(self) -> AnswerFormat:
        if self.options.has("schema"):
            return "json"
        return self.options.format or "markdown"

    def equip(
        self, spec: RequestSpec, agent: Subagent | None, expansion: Expansion, state: TurnState
    ) -> tuple[RequestSpec, Answerer, list[str]]:
        """For a model's or a subagent's turn: the spec, who answers, and the notes that go before the prompt."""
        mentioned = list(expansion.agents)
        self.add_requested()
        names_a_server = not self.toolbox.is_complete
        if any(not item.blocks for item in expansion.attachments.values()):
            self.toolbox.add_google("url_context")
        spec, notes = with_fields(self.shape(spec), self.options.set), self.notes()
        if agent:
            spec = self._for_subagent(spec, agent, mentioned)
            if self.options.model:  # `-m` wins over the file
                agent = replace(agent, model="inherit")
            return spec, self.own_tools.answerer(agent, self.toolbox), notes
        if self.options.agent == MAIN_AGENT:
            spec = self._for_main_agent(spec, state)
        if mentioned:
            notes.append(self._add_mentioned(mentioned))
            if not (self.toolbox.google or spec.parser):  # with these, the service refuses a forced call
                spec = replace(spec, first_tool="invoke_agent")
        self._add_skill_reader()
        has_servers = names_a_server or (self.options.agent and self.catalogue.configuration.servers)
        if self.options.dry_run and has_servers:
            state.note("A dry run starts no MCP server, so their tools are not shown.")
        return self.toolbox.declare(spec), ModelAnswerer(self.toolbox, mentioned), notes

    def add_requested(self) -> None:
        """What `-t` names. The servers' tools are declared before all others."""
        servers: list[StartTools] = []
        for wanted in self.options.tools:
            if not isinstance(wanted, str) or callable(self.names.get(wanted)):
                self._add_function(wanted)
            elif wanted.partition(":")[0] in GOOGLE_TOOLS:
                self.toolbox.add_google(wanted)
            elif wanted.startswith("mcp:"):
                servers.append(
                    partial(self.own_tools.subagents.server_tools, self._server(wanted.removeprefix("mcp:")))
                )
            elif wanted in self.own_tools.by_name:
                if not self.catalogue.configuration.limits.allows_tool(wanted):
                    raise _excluded(wanted, "tools.core or tools.exclude")
                self.toolbox.add(self.own_tools.by_name[wanted]())
            else:
                self._add_function(wanted)
        self.toolbox = self.toolbox.after(*servers)

    def notes(self) -> list[str]:
        """The skills that `--skill` names, and what the model is told about the answer's form."""
        notes = [skill_text(self.workspace, skill) for skill in self._skills()]
        if self.format == "code":
            notes.append(typed.CODE_NOTE)
        if self.options.fix:
            notes.append(typed.FIX_NOTE)
        return notes

    def skill_folders(self) -> set[Path]:
        return set(map(folder_of, self._skills()))

    def shape(self, spec: RequestSpec) -> RequestSpec:
        """The spec, asking for the answer in its format."""
        if self.format == "code":
            return replace(spec, parser=Parser(typed.code_in))
        if self.format != "json":
            return spec
        wanted: Json = {"type": "text", "mime_type": "application/json"}
        parser = Parser(typed.json_in)
        if self.options.has("schema"):
            wanted["schema"], parser = typed.typed(self.schema)
        return replace(spec.with_settings(response_format=wanted), parser=parser)

    def _skills(self) -> list[Skill]:
        return [self.catalogue.skill(name) for name in self.options.skills]

    def _server(self, name: str) -> McpServer:
        configuration = self.catalogue.configuration
        if name not in configuration.servers:
            raise InputError(
                f"There is no MCP server {name}.{did_you_mean(name, configuration.servers)}\n"
                "Define it under mcpServers in .gemini/settings.json."
            )
        if not configuration.limits.allows_server(name):
            raise _excluded(f"mcp:{name}", "mcp.allowed or mcp.excluded")
        return configuration.servers[name]

    def _add_function(self, wanted: Any) -> None:
        function = evaluate("--tool", wanted, self.names, (*GOOGLE_TOOLS, *self.own_tools.by_name))
        if not callable(function):
            raise InputError(
                f"--tool {clip(str(wanted), 40)} is not a function.\nTo send a variable, write @name."
            )
        tool = function_tool(function, wanted if isinstance(wanted, str) else "")
        if tool.name in self.toolbox.functions:
            raise InputError(f"Two tools are named {tool.name}.\nRename one, or give it once.")
        self.toolbox.add(tool)

    def _add_skill_reader(self) -> None:
        """A turn with no file tools can still read the files of the skills that it names, and nothing else."""
        has_files = any(bundled_files(self.workspace, skill) for skill in self._skills())
        if not has_files or "read_file" in self.toolbox.functions:
            return
        if self.catalogue.configuration.limits.allows_tool("read_file"):
            self.toolbox.add(self.own_tools.skill_reader())

    def _add_mentioned(self, names: list[str]) -> str:
        """Let the model invoke the subagents that the prompt names. Gives the note that tells it to."""
        known = self.catalogue.agents
        for name in names:
            if name not in known:
                raise InputError(
                    f"@{name} is a managed agent, which runs as a job of its own.\nWrite: %agent @{name} TASK"
                )
        if "invoke_agent" not in self.toolbox.functions:
            self.toolbox.add(self.own_tools.subagents.invoker({name: known[name] for name in names}))
        return instructions.listing(instructions.MENTIONED, (known[name] for name in names))

    def _for_main_agent(self, spec: RequestSpec, state: TurnState) -> RequestSpec:
        subagents, catalogue = self.own_tools.subagents, self.catalogue
        tools, agents = subagents.granted(Grant(("*", *NOTEBOOK)), spec), []
        if catalogue.agents and catalogue.configuration.limits.allows_tool("invoke_agent"):
            tools.append(subagents.invoker(catalogue.agents))
            agents = list(catalogue.agents.values())
        self.toolbox.insert_after_servers(partial(subagents.mcp_tools, Grant(), {}), tools)
        system = instructions.joined(
            instructions.MAIN,
            instructions.agents_section(agents),
            instructions.skills_section(catalogue),
            subagents.project(),
            spec.settings.get("system_instruction"),
        )
        for path, cause in catalogue.problems[:3]:
            state.note(f"Left out {self.workspace.name(path)}: {cause}.")
        portable = instructions.joined(instructions.MAIN, spec.settings.get("system_instruction"))
        return replace(spec.with_settings(system_instruction=system), portable_system=portable)

    def _for_subagent(self, spec: RequestSpec, agent: Subagent, mentioned: list[str]) -> RequestSpec:
        """A subagent has its own system prompt, to which only `-s` on this line adds."""
        for name in mentioned:
            if name != agent.name:
                raise InputError(
                    f"@{agent.name} cannot delegate to @{name}.\nPut the name in backticks, or start the task with a word."
                )
        if agent.remote and (spec.parser or self.options.tools):
            raise InputError(
                f"@{agent.name} is a remote agent, and takes no schema, format or tools.\nRemove them."
            )
        self.own_tools.subagents.project()  # read on the kernel's thread, and checks the settings
        if "read_file" not in agent.grant.own:
            self._add_skill_reader()
        settings = spec.settings | {"system_instruction": self.options.system}
        return replace(spec, settings={name: value for name, value in settings.items() if value})


def _excluded(tool: str, keys: str) -> InputError:
    return InputError(
        f"Your Gemini CLI settings do not allow {tool}.\nRemove -t {tool}, or change {keys} in .gemini/settings.json."
    )
