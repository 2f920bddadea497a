"""A prompt and its options, to the plan that answers them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.managed import ManagedAgent, sandbox_files
from ..api.endpoint import Endpoint
from ..api.models import facts_of
from ..conversation.node import Node
from ..conversation.parents import lane
from ..conversation.tree import MAIN
from ..errors import InputError
from ..options import Options
from ..settings import Interactions
from ..turn.context import RequestSpec
from ..turn.state import TurnState
from .agent_names import MAIN_AGENT, find_agent
from .outfit import outfit
from .placing import place
from .plan import Plan
from .references import attached_fingerprints, expand_prompt, prompt_context
from .rows import map_plan
from .session import Session
from .toolset import Equipment


def make_plan(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Plan:
    session.remember_keys()
    plan = _make_plan(session, prompt, options, names)
    if plan.node.private and plan.options.background and not options.has("map"):
        raise InputError(
            "A job cannot continue a --no-store conversation, since the service must store a job.\nAdd --alone."
        )
    return plan


def _make_plan(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Plan:
    prompt = "Fix this error." if options.fix and not prompt else prompt
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(
            "The prompt is empty or is not text.\nWrite it after the options, or on the lines below."
        )
    agent = None if options.agent in (None, MAIN_AGENT) else find_agent(session, str(options.agent))
    if isinstance(agent, ManagedAgent):
        return _managed_plan(session, agent, prompt, options, names)
    for name in ("plan", "repo", "network"):
        if options.has(name):
            who = "deep-research" if name == "plan" else "antigravity"
            raise InputError(
                f"--{name} is for a managed agent.\nRemove it, or write: %agent --{name} … @{who} TASK"
            )
    plan = _placed(session, prompt, options, names)
    if options.has("map"):
        return map_plan(session, plan, agent, prompt, names)
    known = prompt_context(session, names, plan.node.restrictions)
    expansion = expand_prompt(session, prompt, options, known, plan.state)
    equipment = Equipment(session, options, names)
    plan.spec, plan.perform, notes = outfit(equipment, plan.spec, agent, expansion, plan.state)
    plan.input = [expansion.step(*notes)]
    if expansion.attachments and (plan.spec.tools or plan.perform):
        plan.spec = replace(plan.spec, attached=attached_fingerprints(session, expansion, names))
    return plan


def _placed(
    session: Session, prompt: str, options: Options, names: Mapping[str, Any], lane: Node | None = None
) -> Plan:
    """A plan with its place in the tree and its settings, but no input or tools yet."""
    state = TurnState(listener=session.desk.listener())
    node = place(session, prompt, options, names, state, lane)
    spec = base_recipe(session.settings, options, node)
    spec = replace(spec, fresh=True) if session.tree.cell.fresh else spec
    if spec.endpoint.kind == "local":  # also where the settings chose it
        session.privacy.note_private_text(["local"])
    moved = node.before and node.before.endpoint != spec.endpoint.identity
    if moved and node.parent and node.parent.restored and not (options.model or spec.endpoint.embedded):
        raise InputError(  # the cell that chose the local model may just not have run yet
            f"The conversation so far ran on another endpoint, and this kernel would send it to {spec.model}.\n"
            f"Run the cell that sets the model, or move it on purpose: -m {spec.model}"
        )
    state.model, state.label = spec.model, "" if node.chain == MAIN else f"chain {node.chain}"
    return Plan(options, node, spec, [], state)


def _managed_plan(
    session: Session, agent: ManagedAgent, prompt: str, options: Options, names: Mapping[str, Any]
) -> Plan:
    agent.check(options)
    options = replace(options, background=True)
    earlier, notes = None, list[str]()
    if not (options.new or options.alone or options.has("after")):
        earlier, notes = lane(session, options.chain or session.tree.chain(), agent)
    plan = _placed(session, prompt, options, names, earlier)
    plan.node.agent, plan.node.planning, plan.state.model = agent.id, options.plan, agent.id
    known = replace(prompt_context(session, names), as_files=not agent.researches)
    expansion = expand_prompt(session, prompt, options, known, plan.state)
    files: dict[str, bytes | Path] = {}
    if agent.researches:
        notes += [options.system] if options.system else []
    else:
        files, plan.state.attachments = sandbox_files(list(expansion.attachments.values()))
        notes += [f"{name} is in your sandbox {where}." for name, where in plan.state.attachments]
        expansion.attachments.clear()
    equipment = Equipment(session, options, names)
    equipment.add_requested()
    if equipment.servers or expansion.agents:
        raise InputError(
            f"@{agent.name} cannot use MCP servers or other agents.\nRemove them, or put the name in backticks."
        )
    plan.state.format = equipment.format
    plan.spec = agent.spec(equipment.shape(plan.spec), options, equipment.toolbox, files)
    plan.input = [expansion.step(*notes, *equipment.notes())]
    return plan


def base_recipe(settings: Interactions, options: Options, node: Node) -> RequestSpec:
    def chosen(name: str) -> Any:
        return getattr(options if options.has(name) else settings, name)

    model = options.model or node.model or settings.model
    config = {
        "thinking_level": chosen("think"),
        "max_output_tokens": chosen("max_tokens"),
        "seed": chosen("seed"),
    }
    if facts_of(model).thinks:
        config["thinking_summaries"] = "auto"
    body = {
        "model": model,
        "system_instruction": settings.system if node.system is None else node.system,
        "generation_config": {name: value for name, value in config.items() if value is not None},
        "service_tier": chosen("tier"),
    }
    return RequestSpec(
        Endpoint.choose(settings, model),
        {name: value for name, value in body.items() if value},
        max_rounds=settings.max_rounds,
        private=node.private,
        fresh=options.fresh,
    )
