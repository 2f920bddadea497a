"""Gives a model's turn its tools, agents and system prompt."""

from dataclasses import dataclass, replace
from functools import partial

from ..agents import instructions
from ..agents.definitions import Subagent
from ..agents.direct import run_directly
from ..agents.grants import Grant
from ..api.models import resolve_model
from ..errors import InputError
from ..journal.exchange import Exchange
from ..prompts.expand import Expansion
from ..steps import Json, text_in
from ..turn.context import Call, RequestSpec, TurnContext
from ..turn.loop import Outcome, run_turn
from ..turn.state import TurnState
from .agent_names import MAIN_AGENT
from .toolset import Equipment


@dataclass
class Performance:
    """A turn that first starts its MCP servers, or that a subagent takes in the model's place."""

    equipment: Equipment
    agent: Subagent | None
    mentioned: list[str]

    async def __call__(
        self,
        context: TurnContext,
        spec: RequestSpec,
        previous: Exchange | None,
        input: list[Json],
        state: TurnState,
    ) -> Outcome:
        equipment, team = self.equipment, self.equipment.team
        tools = [
            tool for server in equipment.servers for tool in await team.server_tools(server, context, state)
        ]
        if self.agent:
            extra = equipment.toolbox.plus(*tools)
            arguments = {"agent_name": self.agent.name, "prompt": text_in(input[0]["content"][-1:])}
            call = Call("direct", arguments, context, spec, state, replayed=False)
            return await run_directly(
                call, previous, partial(team.run, call, self.agent, input[0], named=True, extra=extra)
            )
        if equipment.options.agent == MAIN_AGENT:
            tools += await team.mcp_tools(Grant(), {}, context, state)
        spec = equipment.toolbox.plus(*tools).equip(spec) if tools else spec
        outcome = await run_turn(context, spec, previous, input, state)
        calls = [step.get("arguments") or {} for step in state.steps if step["type"] == "function_call"]
        for name in set(self.mentioned) - {str(call.get("agent_name")).removeprefix("@") for call in calls}:
            state.note(f"The model did not use @{name}. To run it directly: %agent @{name} TASK")
        return outcome

    def agents_recipe(self, base: RequestSpec, input: list[Json]) -> RequestSpec:
        assert self.agent
        model = resolve_model(self.agent.model, base.model)[0]
        return self.equipment.team.spec(self.agent, base, self.equipment.toolbox, input[0], model)


def outfit(
    equipment: Equipment, spec: RequestSpec, agent: Subagent | None, expansion: Expansion, state: TurnState
) -> tuple[RequestSpec, Performance | None, list[str]]:
    """The recipe, what runs it if the plain loop cannot, and the notes that go before the prompt."""
    options, toolbox, mentioned = equipment.options, equipment.toolbox, list(expansion.agents)
    equipment.add_requested()
    if any(not item.blocks for item in expansion.attachments.values()):
        toolbox.add_google("url_context")
    spec, notes, state.format = equipment.shape(spec), equipment.notes(), equipment.format
    if agent:
        return (
            _for_subagent(equipment, spec, agent, mentioned),
            Performance(equipment, _tuned(agent, equipment), []),
            notes,
        )
    if options.agent == MAIN_AGENT:
        spec = _as_main_agent(equipment, spec, state)
    if mentioned:
        known = equipment.catalogue.agents
        for name in set(mentioned) - known.keys():
            raise InputError(
                f"@{name} is a managed agent, which runs as a job of its own.\nWrite: %agent @{name} TASK"
            )
        toolbox.functions.setdefault(
            "invoke_agent", equipment.team.invoker({name: known[name] for name in mentioned})
        )
        heading = (
            "The user names these subagents. Give each its part of the task with invoke_agent, then answer."
        )
        notes.append(instructions.listing(heading, (known[name] for name in mentioned)))
        if not (toolbox.google or spec.parse):  # with these, the service refuses a forced call
            spec = replace(spec, first_tool="invoke_agent")
    equipment.add_skill_reader()
    prepared = equipment.servers or mentioned or options.agent
    if options.dry_run and (
        equipment.servers or (options.agent and equipment.catalogue.configuration.servers)
    ):
        state.note("A dry run starts no MCP server, so their tools are not shown.")
    return toolbox.equip(spec), Performance(equipment, None, mentioned) if prepared else None, notes


def _as_main_agent(equipment: Equipment, spec: RequestSpec, state: TurnState) -> RequestSpec:
    team, catalogue = equipment.team, equipment.catalogue
    tools = team.granted(Grant(), spec)
    agents = catalogue.agents if catalogue.configuration.limits.allows_tool("invoke_agent") else {}
    if agents:
        tools.append(team.invoker(agents))
    equipment.toolbox.functions = equipment.toolbox.plus(*tools).functions
    system = instructions.joined(
        instructions.MAIN,
        instructions.agents_section(agents.values()),
        instructions.skills_section(catalogue),
        team.project(),
        spec.settings.get("system_instruction"),
    )
    for path, cause in catalogue.problems[:3]:
        state.note(f"Left out {equipment.workspace.name(path)}: {cause}.")
    return replace(spec, settings=spec.settings | {"system_instruction": system})


def _for_subagent(
    equipment: Equipment, spec: RequestSpec, agent: Subagent, mentioned: list[str]
) -> RequestSpec:
    """A subagent has its own system prompt, to which only `-s` on this line adds."""
    for name in set(mentioned) - {agent.name}:
        raise InputError(
            f"@{agent.name} cannot delegate to @{name}.\nPut the name in backticks, or start the task with a word."
        )
    if agent.remote and (spec.parse or equipment.options.tools):
        raise InputError(
            f"@{agent.name} is a remote agent, and takes no schema, format or tools.\nRemove them."
        )
    equipment.team.project()  # read on the kernel's thread, and checks the settings
    if "read_file" not in agent.grant.own:
        equipment.add_skill_reader()
    settings = spec.settings | {"system_instruction": equipment.options.system}
    return replace(spec, settings={name: value for name, value in settings.items() if value})


def _tuned(agent: Subagent, equipment: Equipment) -> Subagent:
    """`-m` wins over the file."""
    return replace(agent, model="inherit") if equipment.options.model else agent
