"""Runs a subagent in a conversation of its own, and brings back only its report."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from ..api.models import resolve_model, same_tier
from ..errors import (
    AnswerError,
    ConsentError,
    RoundLimitError,
    ServiceError,
    SetupError,
    ToolError,
    did_you_mean,
)
from ..steps import StepDict, answer_text, text_block, text_in, user_input
from ..tools.approval import Approvals
from ..tools.functions import bounded, own_tool
from ..tools.mcp import McpPool, McpServer
from ..tools.toolbox import Toolbox
from ..turn.context import TurnContext
from ..turn.keys import is_stored
from ..turn.loop import Outcome, run_rounds, run_to_end
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from ..turn.tool import Call, Tool
from . import instructions
from .catalogue import Catalogue
from .definitions import Subagent
from .grants import WEB, Grant
from .remote import run_remote


class CutShort(ToolError):
    """A subagent reached a limit. The message holds what it had."""


@dataclass
class Subagents:
    """The agents and tools of one turn."""

    catalogue: Catalogue
    own: dict[str, Callable[[], Tool]]
    pool: McpPool
    approvals: Approvals
    project: Callable[[], str]
    """The part of a system prompt that describes the workspace."""

    def granted(self, grant: Grant, spec: RequestSpec) -> list[Tool]:
        absent: list[str] = []
        if spec.model == "local":
            absent += WEB
        if not self.catalogue.skills:
            absent.append("activate_skill")
        limits = self.catalogue.configuration.limits
        return [self.own[name]() for name in grant.own if name not in absent and limits.allows_tool(name)]

    async def mcp_tools(
        self, grant: Grant, private: dict[str, McpServer], context: TurnContext, state: TurnState
    ) -> list[Tool]:
        """A server that does not start is reported, and the turn goes on without it."""
        tools = []
        for name, server in (self.catalogue.configuration.servers | private).items():
            if name not in private and not grant.reaches(server):
                continue
            try:
                for tool in await self.server_tools(server, context, state):
                    if grant.allows(server, tool.name) or (
                        name in private and not grant.denies(server, tool.name)
                    ):
                        tools.append(tool)
            except ConsentError:  # that has its own notice
                pass
            except SetupError as error:
                state.note(str(error).replace("\n", " "))
        return tools

    async def server_tools(self, server: McpServer, context: TurnContext, state: TurnState) -> list[Tool]:
        """Those that the settings allow. A server that they exclude is not started."""
        limits = self.catalogue.configuration.limits
        if not limits.allows_server(server.name):
            return []
        tools = await self.pool.tools(server, context, state)
        return [tool for tool in tools if limits.allows_server_tool(server, tool.name)]

    def invoker(self, agents: dict[str, Subagent]) -> Tool:
        tool = own_tool(_Invoker(self, agents).invoke_agent)
        properties = tool.parameters["properties"] | {"agent_name": {"type": "string", "enum": list(agents)}}
        return replace(tool, parameters=tool.parameters | {"properties": properties})

    async def run(
        self,
        call: Call,
        agent: Subagent,
        step: StepDict,
        *,
        named: bool = False,
        extra: Toolbox | None = None,
    ) -> Outcome:
        """With `named`, the user addressed the agent, and the call's spec also says what form the answer takes."""
        child = call.state.child(call.id, "")
        if agent.remote:
            work = run_remote(call, agent, step, child, self.approvals, named=named)
        else:
            work = self._converse(call, agent, step, child, named, extra or Toolbox())
        outcome = await run_to_end(call.context, child, _within_limits(call.context, agent, child, work))
        if outcome.is_cut_short:
            raise CutShort(outcome.value)
        return outcome

    def toolbox(self, agent: Subagent, base: RequestSpec, extra: Toolbox) -> Toolbox:
        return extra.after(
            self.granted(agent.grant, base), partial(self.mcp_tools, agent.grant, agent.servers)
        )

    def spec(
        self, agent: Subagent, base: RequestSpec, toolbox: Toolbox, step: StepDict, model: str
    ) -> RequestSpec:
        skills = ""
        if "activate_skill" in toolbox.functions:
            skills = instructions.skills_section(self.catalogue)
        own = instructions.subagent_prompt(agent, text_in(step["content"][-1:]), model)
        given = base.settings.get("system_instruction")
        system = instructions.joined(own, instructions.SUBAGENT, self.project(), skills, given)
        spec = base.with_settings(model=model, system_instruction=system)
        portable = instructions.joined(own, given)
        return toolbox.declare(
            replace(spec, max_rounds=agent.max_turns - 1, who=f"@{agent.name}", portable_system=portable)
        )

    async def _converse(
        self, call: Call, agent: Subagent, step: StepDict, child: TurnState, named: bool, extra: Toolbox
    ) -> Outcome:
        context, base, main = call.context, call.spec, call.spec.model
        child.model = main
        if not named:
            base = base.bare()
        toolbox = await self.toolbox(agent, base, extra).started(context, child)
        spec_on = partial(self.spec, agent, base, toolbox, step)

        def has_answered(model: str) -> bool:
            return is_stored(context.replay, spec_on(model), None, [step])

        model, replaced = resolve_model(agent.model, main)
        spare = same_tier(model, main)
        if spare != model and not has_answered(model) and has_answered(spare):
            model, replaced = spare, True  # it fell back before, so a replay need not ask again
        while True:
            child.model = model
            notice = f"@{agent.name} names the model {agent.model}, which is retired or unknown, so it ran on {model}."
            if replaced:
                child.note(notice)
            try:
                return await run_rounds(context, spec_on(model), toolbox.functions, None, [step], child)
            except ServiceError as error:
                if error.kind != "model" or model in (spare, main) or child.exchanges:
                    raise
                child.notices = [other for other in child.notices if other != notice]
                model, replaced = spare, True


@dataclass
class _Invoker:
    """Holds the tool with which a model delegates."""

    subagents: Subagents
    agents: dict[str, Subagent]

    async def invoke_agent(self, call: Call, agent_name: str, prompt: str) -> str:
        """Give a task to a subagent, and get its report. It sees only this prompt."""
        name = agent_name.removeprefix("@")
        if name not in self.agents or not prompt.strip():
            raise ToolError(
                f"Give a prompt, and one of these agents: {', '.join(self.agents)}.{did_you_mean(name, self.agents)}"
            )
        try:
            return str(
                (await self.subagents.run(call, self.agents[name], user_input(text_block(prompt)))).value
            )
        except (ServiceError, AnswerError) as error:
            if isinstance(error, ServiceError) and error.stops_all:
                raise
            call.state.note(message := f"@{name} failed. {str(error).splitlines()[0]}")
            raise ToolError(message) from None


async def _within_limits(
    context: TurnContext, agent: Subagent, state: TurnState, work: Awaitable[Outcome]
) -> Outcome:
    """At a limit, the value is what the agent had found."""
    try:
        outcome = await _within(agent.timeout_mins * 60, context, work)
        if not outcome.is_cut_short:
            return outcome
        limit = "the limit of its answer's length"
    except TimeoutError:
        limit = f"its limit of {agent.timeout_mins:g} min"
    except RoundLimitError:
        limit = f"its limit of {agent.max_turns} turns"
    state.note(f"@{agent.name} was cut short at {limit}.")
    report = f"CUT SHORT: @{agent.name} stopped at {limit}, so this is not a full report.\n\n{_so_far(state)}"
    return Outcome(None, report, is_cut_short=True)


async def _within(seconds: float, context: TurnContext, work: Awaitable[Outcome]) -> Outcome:
    """Raises `TimeoutError`. The clock stands still while the user is being asked something."""
    task = asyncio.ensure_future(work)
    try:
        while seconds > 0:
            started, asking = time.monotonic(), context.asking.locked()
            if (await asyncio.wait([task], timeout=min(seconds, 0.5)))[0]:
                return task.result()
            if not (asking or context.asking.locked()):
                seconds -= time.monotonic() - started
        raise TimeoutError
    finally:
        if not task.done():
            task.cancel()
            await asyncio.wait([task])


def _so_far(state: TurnState) -> str:
    results = [step for step in state.steps if step["type"] == "function_result"][-5:]
    found = [f"Result of {step['name']}: {bounded(text_in(step['result']), 1500)}" for step in results]
    return instructions.joined(answer_text(state.steps), *found) or "It had found nothing yet."
