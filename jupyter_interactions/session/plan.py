"""A prompt and its options, to the plan that answers them. Making a plan changes nothing and sends nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..agents.definitions import Subagent
from ..agents.managed import ManagedAgent, sandbox_files
from ..api.batches import batch_request
from ..conversation.cells import cell_id
from ..conversation.node import Node
from ..conversation.parents import SINCE_LAST_TASK
from ..conversation.tree import MAIN
from ..errors import InputError
from ..journal.replay import Replay
from ..masking import mask
from ..options import Options
from ..steps import Json, user_input
from ..tools.toolbox import ModelAnswerer
from ..turn.comparison import Comparison
from ..turn.keys import is_stored
from ..turn.loop import Outcome
from ..turn.routes import request_body, routes
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from ..turn.task import PromptTask, Task
from ..turn.tool import CELL_TOOLS
from ..views.variants import variant_name
from .fields import with_fields
from .placing import Placement, chosen_model
from .references import as_checked_before, attached_fingerprints, expand_prompt, prompt_names
from .session import Session
from .specs import base_spec
from .speech import check_speakable
from .toolset import Toolset


@dataclass(frozen=True)
class Plan:
    """A turn that is ready to run."""

    options: Options
    node: Node
    """Its place in the tree, as yet without an answer."""
    task: Task
    state: TurnState
    large_files: dict[str, Path]
    """Where the attachments that need an upload lie, by hash."""
    skill_folders: set[Path]
    """Those that become readable when it runs."""
    variants: Sequence["Plan"] = ()
    """Those of a comparison's answers."""
    tables: Sequence[str] = ()
    """The hash of each of its runs over rows."""

    def is_stored(self, replay: Replay) -> bool:
        """Whether its first request would replay."""
        request = self.task.first_request(self.node.before)
        return request is None or is_stored(replay, *request)

    def first_body(self) -> Json:
        """What would be sent first."""
        request = self.task.first_request(self.node.before)
        if request is None:
            return {}
        if self.options.tier == "batch":
            return mask(batch_request(request.spec.settings, request.input))
        route = next(routes(request.spec, request.spec.draft(request.previous, request.input, None)))
        return mask(request_body(request.spec, route.fields, background=self.options.background))


def make_plan(
    session: Session, placements: list[Placement], options: Options, names: Mapping[str, Any]
) -> Plan:
    """`placements` has one for each variant."""
    if options.has("map"):
        return _table_plan(session, placements, options, names)
    plans = [_prompt_plan(session, placement, names) for placement in placements]
    if options.compares:
        return _comparison_plan(session, placements, plans, options)
    return plans[0]


def _new_state(session: Session, placement: Placement) -> TurnState:
    node = placement.node
    model = chosen_model(session.settings, placement.variant.options, node)
    state = TurnState(model, private=node.private)
    if placement.notice:
        state.note(placement.notice)
    if node.chain != MAIN:
        state.label = f"chain {node.chain}"
    return state


def _node_of_whole(placements: list[Placement]) -> Node:
    """It is as private as its most private variant."""
    return max((placement.node for placement in placements), key=lambda node: len(node.restrictions))


def _table_plan(
    session: Session, placements: list[Placement], options: Options, names: Mapping[str, Any]
) -> Plan:
    from .rows import TablePlanner  # late: it loads the table library

    state = _new_state(session, placements[0])
    files: dict[str, Path] = {}
    planner = TablePlanner(session, options, names, state, files)
    task = planner.task(placements)
    state.format = planner.toolsets[0].format
    folders = {folder for toolset in planner.toolsets for folder in toolset.skill_folders()}
    tables = [part.table_hash for part in task.parts]
    return Plan(options, _node_of_whole(placements), task, state, files, folders, tables=tables)


def _comparison_plan(
    session: Session, placements: list[Placement], plans: list[Plan], options: Options
) -> Plan:
    state = _new_state(session, placements[0])
    state.attachments, state.variables = plans[0].state.attachments, plans[0].state.variables
    for number, (placement, plan) in enumerate(zip(placements, plans, strict=True)):
        own = state.children[f"variant {number}"] = plan.state
        own.parent, own.attachments, own.label = state, [], ""
        own.heading = variant_name(placement.variant.labels, has_runs=(options.repeat or 1) > 1)
        state.variants.append(own)
    if options.dry_run:
        state.note(f"This is the first of {len(plans)} requests.")
    files = {hash: path for plan in plans for hash, path in plan.large_files.items()}
    folders = {folder for plan in plans for folder in plan.skill_folders}
    task = Comparison([plan.task for plan in plans])
    return Plan(options, _node_of_whole(placements), task, state, files, folders, plans)


def _prompt_plan(session: Session, placement: Placement, names: Mapping[str, Any]) -> Plan:
    node, agent = placement.node, placement.agent
    _, prompt, options = placement.variant
    spec, state = base_spec(session, options, node), _new_state(session, placement)
    toolset = Toolset(session, options, names)
    files: dict[str, Path] = {}
    if isinstance(agent, ManagedAgent):
        task = _managed_task(toolset, agent, spec, prompt, placement.note, state, files)
    else:
        task = _model_task(toolset, agent, spec, prompt, node, state, files)
    state.format = toolset.format
    if node.private and options.background:
        raise InputError(
            "A job cannot continue a --no-store conversation, since the service must store a job.\nAdd --alone."
        )
    if task.spec.parser:
        node = replace(node, parse=task.spec.parser.parse)
    plan = Plan(options, node, task, state, files, toolset.skill_folders())
    if node.agent and not (spec.fresh or options.new or options.alone or options.has("after")):
        return _keeping_finished_job(session, plan, task, node.agent)
    return plan


def _keeping_finished_job(session: Session, plan: Plan, task: PromptTask, agent: str) -> Plan:
    """A managed agent's job costs dollars, so it stays while only the conversation above it has changed."""
    cell, replay = cell_id(plan.node.cell), session.replay(plan.node.chain)
    if cell is None or plan.is_stored(replay):
        return plan
    for earlier in session.tree.store.jobs_of(cell, agent):
        as_before = replace(
            plan, node=replace(plan.node, parent=earlier.parent), task=_as_told(task, earlier)
        )
        if as_before.is_stored(replay):
            plan.state.note(
                "Stale: the conversation above has changed since this job ran. --fresh runs it again."
            )
            return as_before
    return plan


def _as_told(task: PromptTask, earlier: Node) -> PromptTask:
    """The task with what that earlier job was told of the turns since the job before it."""

    def is_news(block: Json) -> bool:
        return bool(block.get("text", "").startswith(SINCE_LAST_TASK))

    content = [block for block in task.input[0]["content"] if not is_news(block)]
    for place, block in enumerate(earlier.own_exchanges[0].input[0]["content"]):
        if is_news(block):
            content.insert(place, block)
    return replace(task, input=[user_input(*content)])


def with_answer(node: Node, state: TurnState, outcome: Outcome) -> Node:
    """A plan's node with what the turn gave and cost."""
    paid, replayed = state.totals()
    paid.merge(replayed)
    exchanges = [exchange.id for exchange in state.all_exchanges()]
    if outcome.tip and outcome.tip.id not in exchanges:
        exchanges.append(outcome.tip.id)
    return replace(
        node,
        tip=outcome.tip,
        value=outcome.value,
        tokens=paid.usage.total,
        cost=paid.cost,
        exchanges=exchanges,
        wires={exchange.id: exchange.wire for exchange in state.all_exchanges() if exchange.wire},
        tallies=state.progress.tallies if state.progress else [],
        left_cells=state.asked_as if state.left_cells else None,
    )


def _model_task(
    toolset: Toolset,
    agent: Subagent | None,
    spec: RequestSpec,
    prompt: str,
    node: Node,
    state: TurnState,
    files: dict[str, Path],
) -> PromptTask:
    session, names = toolset.session, toolset.names
    known = prompt_names(session, names, node)
    expansion = expand_prompt(session, prompt, toolset.options, known, state, files)
    check_speakable(spec.model, expansion)
    spec, answerer, notes = toolset.equip(spec, agent, expansion, state)
    if expansion.attachments and (toolset.toolbox.functions or not answerer.is_plain):
        spec = replace(spec, attached=attached_fingerprints(session, expansion, names))
    step = expansion.step(*notes)
    if session.frontend.kind == "headless":
        step = as_checked_before(session.replay(node.chain), node.before, step, state)
    if "read_notebook" in spec.own_tools:
        toolset.own_tools.cell_tools.history = [earlier.prompt for earlier in node.ancestors()]
    if CELL_TOOLS & spec.own_tools:
        from .cell_turns import cell_task

        return cell_task(toolset, PromptTask(spec, [step], answerer), prompt, state)
    return PromptTask(spec, [step], answerer)


def _managed_task(
    toolset: Toolset,
    agent: ManagedAgent,
    spec: RequestSpec,
    prompt: str,
    note: str | None,
    state: TurnState,
    files: dict[str, Path],
) -> PromptTask:
    session, options = toolset.session, toolset.options
    state.model = agent.id
    known = replace(prompt_names(session, toolset.names), as_files=not agent.researches)
    expansion = expand_prompt(session, prompt, options, known, state, files)
    notes = [note]
    in_sandbox: dict[str, bytes | Path] = {}
    if agent.researches:
        notes.append(options.system)
    else:
        in_sandbox, places = sandbox_files(list(expansion.attachments.values()))
        notes += [f"{name} is in your sandbox {where}." for name, where in places]
        expansion.attachments.clear()
        state.attachments = places + expansion.listings()
    toolset.add_requested()
    if not toolset.toolbox.is_complete or expansion.agents:
        raise InputError(
            f"@{agent.name} cannot use MCP servers or other agents.\nRemove them, or put the name in backticks."
        )
    spec = with_fields(agent.spec(toolset.shape(spec), options, toolset.toolbox, in_sandbox), options.set)
    step = expansion.step(*filter(None, notes), *toolset.notes())
    return PromptTask(spec, [step], ModelAnswerer(toolset.toolbox))
