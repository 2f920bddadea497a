"""The tools of one turn, and the combinations that the service refuses."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from ..api.models import facts_of
from ..errors import InputError
from ..journal.exchange import Exchange
from ..steps import Json, StepDict
from ..turn.context import TurnContext
from ..turn.loop import Outcome, Request, run_rounds
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from ..turn.tool import Tool

GOOGLE_TOOLS = ("google_search", "url_context", "code_execution", "google_maps", "file_search")


StartTools = Callable[[TurnContext, TurnState], Awaitable[list[Tool]]]
"""Gives tools that are known only when the turn runs, since an MCP server must start first."""


@dataclass
class Toolbox:
    """The tools of one conversation. Every turn, subagent and job declares its tools through one of these."""

    groups: list[list[Tool] | StartTools] = field(default_factory=list)
    """In the order of their declaration, which is part of a stored answer's key. Of two with one name, the later wins."""
    google: dict[str, Json] = field(default_factory=dict)

    @property
    def functions(self) -> dict[str, Tool]:
        """Those that are known so far, by name."""
        return {tool.name: tool for group in self.groups if isinstance(group, list) for tool in group}

    @property
    def is_complete(self) -> bool:
        return all(isinstance(group, list) for group in self.groups)

    def add(self, tool: Tool) -> None:
        self.groups.append([tool])

    def after(self, *groups: list[Tool] | StartTools) -> "Toolbox":
        """A copy with these groups in front."""
        return Toolbox([*groups, *self.groups], self.google)

    def insert_after_servers(self, *groups: list[Tool] | StartTools) -> None:
        """Put these before the tools that are known so far."""
        position = sum(not isinstance(group, list) for group in self.groups)
        self.groups[position:position] = groups

    async def started(self, context: TurnContext, state: TurnState) -> "Toolbox":
        """A complete copy."""
        complete = Toolbox(google=self.google)
        for group in self.groups:
            if isinstance(group, list):
                complete.groups.append(group)
            else:
                complete.groups.append(await group(context, state))
        return complete

    def add_google(self, word: str) -> None:
        name, _, store = word.partition(":")
        if name == "file_search" and not store:
            raise InputError(f"Write this tool as: -t {name}:STORE")
        if name != "file_search" and store:
            raise InputError(f"Write this tool as: -t {name}")
        declaration = self.google.setdefault(name, {"type": name})
        if store:
            if "/" not in store:
                store = f"fileSearchStores/{store}"
            declaration.setdefault("file_search_store_names", []).append(store)

    def declare(self, spec: RequestSpec) -> RequestSpec:
        """The spec with these tools declared."""
        declarations = [*self.google.values(), *(tool.declaration() for tool in self.functions.values())]
        if not declarations:
            return spec
        own = frozenset(name for name, tool in self.functions.items() if tool.is_own)
        spec = replace(spec.with_settings(tools=declarations), own_tools=own)
        first = next(iter(self.google), None)
        if "file_search" in self.google and (clash := self.google.keys() & {"google_search", "url_context"}):
            raise InputError(
                f"Gemini refuses file_search together with {min(clash)}.\nUse them in separate turns."
            )
        if first and spec.model == "local":
            raise InputError(
                f"The local model does not support {first}, which runs at Google.\nRemove it, or use Gemini."
            )
        if first and self.functions and not spec.is_managed_agent:
            if not facts_of(spec.model).mixes_tools:
                raise InputError(
                    f"{spec.model} refuses {first} together with functions.\nUse Gemini 3 or later, or separate turns."
                )
            spec = spec.with_settings(generation_config=spec.generation_config | {"tool_choice": "validated"})
        return spec


@dataclass
class ModelAnswerer:
    """The usual answerer: the turn loop, with a toolbox that the spec already declares as far as it is known."""

    toolbox: Toolbox
    mentioned: list[str] = field(default_factory=list)
    """The subagents that the prompt names."""

    @property
    def is_plain(self) -> bool:
        return self.toolbox.is_complete and not self.mentioned

    def first_request(self, spec: RequestSpec, previous: Exchange | None, input: list[StepDict]) -> Request:
        return Request(spec.opening(), previous, input)

    async def answer(
        self,
        context: TurnContext,
        spec: RequestSpec,
        previous: Exchange | None,
        input: list[StepDict],
        state: TurnState,
    ) -> Outcome:
        toolbox = self.toolbox
        if not toolbox.is_complete:
            toolbox = await toolbox.started(context, state)
            spec = toolbox.declare(spec)
        outcome = await run_rounds(context, spec, toolbox.functions, previous, input, state)
        for name in self.mentioned:
            if not _was_invoked(name, state):
                state.note(f"The model did not use @{name}. To run it directly: %agent @{name} TASK")
        return outcome


def _was_invoked(agent: str, state: TurnState) -> bool:
    calls = [step.get("arguments") or {} for step in state.steps if step["type"] == "function_call"]
    return any(str(call.get("agent_name")).removeprefix("@") == agent for call in calls)
