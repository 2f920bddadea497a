"""A prompt and its options, to the plan that answers them."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.managed import ManagedAgent, sandbox_files
from ..api.endpoint import Endpoint
from ..conversation.node import Node
from ..conversation.scope import Recipe
from ..conversation.transcript import Transcript
from ..conversation.tree import MAIN
from ..errors import InputError
from ..options import Options
from ..settings import Interactions
from .directory import MAIN_AGENT, find_agent
from .equipment import Equipment
from .lanes import lane
from .mapping import map_plan
from .outfit import outfit
from .place import place
from .plan import Plan
from .references import attached_states, expand_prompt, prompt_context
from .state import Runtime


def make_plan(runtime: Runtime, prompt: str, options: Options, names: Mapping[str, Any]) -> Plan:
    runtime.remember_keys()
    plan = _make_plan(runtime, prompt, options, names)
    if plan.node.private and plan.options.background and not options.has("map"):
        raise InputError(
            "A job cannot continue a --no-store conversation, since the service must store a job.\nAdd --alone."
        )
    return plan


def _make_plan(runtime: Runtime, prompt: str, options: Options, names: Mapping[str, Any]) -> Plan:
    prompt = "Fix this error." if options.fix and not prompt else prompt
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(
            "The prompt is empty or is not text.\nWrite it after the options, or on the lines below."
        )
    agent = None if options.agent in (None, MAIN_AGENT) else find_agent(runtime, str(options.agent))
    if isinstance(agent, ManagedAgent):
        return _managed_plan(runtime, agent, prompt, options, names)
    for name in ("plan", "repo", "network"):
        if options.has(name):
            who = "deep-research" if name == "plan" else "antigravity"
            raise InputError(
                f"--{name} is for a managed agent.\nRemove it, or write: %agent --{name} … @{who} TASK"
            )
    plan = _placed(runtime, prompt, options, names)
    if options.has("map"):
        return map_plan(runtime, plan, agent, prompt, names)
    context = prompt_context(runtime, names, plan.node.restrictions)
    expansion = expand_prompt(runtime, prompt, options, context, plan.transcript)
    equipment = Equipment(runtime, options, names)
    plan.recipe, plan.perform, notes = outfit(equipment, plan.recipe, agent, expansion, plan.transcript)
    plan.input = [expansion.step(*notes)]
    if expansion.attachments and (plan.recipe.tools or plan.perform):
        plan.recipe = replace(plan.recipe, attached=attached_states(runtime, expansion, names))
    return plan


def _placed(
    runtime: Runtime, prompt: str, options: Options, names: Mapping[str, Any], lane: Node | None = None
) -> Plan:
    """A plan with its place in the tree and its settings, but no input or tools yet."""
    transcript = Transcript(listener=runtime.desk.listener())
    node = place(runtime, prompt, options, names, transcript, lane)
    recipe = base_recipe(runtime.settings, options, node)
    recipe = replace(recipe, fresh=True) if runtime.tree.cell.fresh else recipe
    if recipe.endpoint.kind == "local":  # also where the settings chose it
        runtime.privacy.note_private_text(["local"])
    moved = node.before and node.before.endpoint != recipe.endpoint.identity
    if moved and node.parent and node.parent.restored and not (options.model or recipe.endpoint.embedded):
        raise InputError(  # the cell that chose the local model may just not have run yet
            f"The conversation so far ran on another endpoint, and this kernel would send it to {recipe.model}.\n"
            f"Run the cell that sets the model, or move it on purpose: -m {recipe.model}"
        )
    transcript.model, transcript.label = recipe.model, "" if node.chain == MAIN else f"chain {node.chain}"
    return Plan(options, node, recipe, [], transcript)


def _managed_plan(
    runtime: Runtime, agent: ManagedAgent, prompt: str, options: Options, names: Mapping[str, Any]
) -> Plan:
    agent.check(options)
    options = replace(options, background=True)
    earlier, notes = None, list[str]()
    if not (options.new or options.alone or options.has("after")):
        earlier, notes = lane(runtime, options.chain or runtime.tree.chain(), agent)
    plan = _placed(runtime, prompt, options, names, earlier)
    plan.node.agent, plan.node.planning, plan.transcript.model = agent.id, options.plan, agent.id
    context = replace(prompt_context(runtime, names), as_files=not agent.researches)
    expansion = expand_prompt(runtime, prompt, options, context, plan.transcript)
    files: dict[str, bytes | Path] = {}
    if agent.researches:
        notes += [options.system] if options.system else []
    else:
        files, plan.transcript.attachments = sandbox_files(list(expansion.attachments.values()))
        notes += [f"{name} is in your sandbox {where}." for name, where in plan.transcript.attachments]
        expansion.attachments.clear()
    equipment = Equipment(runtime, options, names)
    equipment.add_requested()
    if equipment.servers or expansion.agents:
        raise InputError(
            f"@{agent.name} cannot use MCP servers or other agents.\nRemove them, or put the name in backticks."
        )
    plan.transcript.format = equipment.format
    plan.recipe = agent.recipe(equipment.shape(plan.recipe), options, equipment.toolbox, files)
    plan.input = [expansion.step(*notes, *equipment.notes())]
    return plan


def base_recipe(settings: Interactions, options: Options, node: Node) -> Recipe:
    def chosen(name: str) -> Any:
        return getattr(options if options.has(name) else settings, name)

    model = options.model or node.model or settings.model
    config = {
        "thinking_level": chosen("think"),
        "max_output_tokens": chosen("max_tokens"),
        "seed": chosen("seed"),
    }
    if not any(kind in model for kind in ("gemma", "tts", "lyria", "2.5-flash-image")):  # these do not think
        config["thinking_summaries"] = "auto"
    body = {
        "model": model,
        "system_instruction": settings.system if node.system is None else node.system,
        "generation_config": {name: value for name, value in config.items() if value is not None},
        "service_tier": chosen("tier"),
    }
    return Recipe(
        Endpoint.choose(settings, model),
        {name: value for name, value in body.items() if value},
        max_rounds=settings.max_rounds,
        private=node.private,
        fresh=options.fresh,
    )
