"""Gives a prompt its place in the tree: who answers it, which turn it continues, and what it inherits there.

All that must be settled before a plan can be made happens here, and may change the tree or wait for a job.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..agents.definitions import Subagent
from ..agents.managed import ManagedAgent
from ..api.endpoint import Endpoint, is_stand_in
from ..api.models import EMBEDDED
from ..conversation.cell_source import Restriction, Statement
from ..conversation.node import Node, NodeKind
from ..conversation.parents import Parent, agents_last_job, parent_before_restart, parent_on_chain
from ..conversation.side_lines import is_side_line, last_turn_of_line
from ..conversation.tree import Tree
from ..errors import InputError
from ..jobs.job import Job
from ..masking import mask
from ..options import TABLE, Options, Variant
from ..settings import Interactions
from ..steps import clip
from ..views.result import Turn
from .session import Session


@dataclass(frozen=True)
class Placement:
    """Where a prompt stands."""

    variant: Variant
    node: Node
    agent: Subagent | ManagedAgent | None
    notice: str | None
    """For the user."""
    note: str | None
    """For a managed agent, before the prompt."""


def place(
    session: Session,
    variant: Variant,
    names: Mapping[str, Any],
    agent: Subagent | ManagedAgent | None,
) -> Placement:
    tree, options = session.tree, variant.options
    chain = options.chain or tree.chain()
    prompt = clip(mask(variant.prompt), 500)
    on_side_line = is_side_line(has_cells=session.shell is not None)
    restrictions = _restrictions(session, options, chain, on_side_line)
    if not _is_alone(options):
        tree.enter(chain)
    parent = _choose_parent(session, prompt, options, names, agent, chain, on_side_line)
    if copies := tree.store.unsaved_splices(parent.node):
        session.replay(chain).keep(*copies)
    node = Node(
        tree.cell.key,
        chain,
        _kind(options, on_side_line),
        parent.node,
        prompt=prompt,
        name=options.out,
        own_system=options.system,
        pinned=parent.is_pinned,
        planning=options.plan,
    )
    if isinstance(agent, ManagedAgent):
        node.agent = agent.id
    _inherit(node, options, restrictions)
    session.privacy.note_private_text(node.restrictions)
    if options.has("after") and node.moves:
        session.privacy.pass_on(Statement(sets=frozenset(node.restrictions)), chain)
    _check_endpoint(session, options, node)
    return Placement(variant, node, agent, parent.notice, parent.note)


def chosen_model(settings: Interactions, options: Options, node: Node) -> str:
    return options.model or node.model or settings.model


def _is_alone(options: Options) -> bool:
    return options.alone or options.has("map")


def _kind(options: Options, on_side_line: bool) -> NodeKind:
    if options.background:
        return "job"
    if _is_alone(options) or options.is_variant or on_side_line:
        return "alone"
    return "turn"


def _choose_parent(
    session: Session,
    prompt: str,
    options: Options,
    names: Mapping[str, Any],
    agent: Subagent | ManagedAgent | None,
    chain: str,
    on_side_line: bool,
) -> Parent:
    tree = session.tree
    if options.has("after"):
        node = find_turn(session, options.after, names, wait=_is_alone(options) or not options.background)
        if node.id and node.kind in ("job", "alone") and not node.tip:
            raise InputError(
                "--after cannot continue a run over rows, or a whole comparison.\nAttach its result with @name."
            )
        return Parent(node, is_pinned=True)
    if options.new or _is_alone(options):
        return Parent(is_pinned=True)
    if isinstance(agent, ManagedAgent) and (last_job := agents_last_job(tree, chain, agent.id)):
        return last_job
    if on_side_line:
        return Parent(last_turn_of_line(chain) or tree.parent(chain), is_pinned=True)
    parent = parent_on_chain(tree, chain)
    if options.background and not (parent.node or options.fresh or tree.cell.above is not None):
        return parent_before_restart(tree, prompt) or parent
    return parent


def _restrictions(session: Session, options: Options, chain: str, on_side_line: bool) -> set[Restriction]:
    """Those that the notebook's cells put on this prompt. Its own then bind the prompts after it."""
    statement = Statement.of({name: getattr(options, name) for name in TABLE})
    if options.background and options.alone and not options.has("map"):
        # The one way to a job, which the service must store.
        statement = replace(statement, lifts=statement.lifts | {"no_store"})
    if options.is_variant:
        statement = replace(statement, binds_chain=False)
    restrictions = session.privacy.apply(statement, chain, session.tree.head_cell(chain))
    if options.background or options.dry_run or on_side_line:
        statement = statement.without_lifts()
    session.privacy.pass_on(statement, chain)
    return restrictions


def _inherit(node: Node, options: Options, restrictions: set[Restriction]) -> None:
    """A private history keeps its turn private, whatever the cells say now."""
    parent = node.parent
    node.system = options.system
    if parent and options.system is None:
        node.system = parent.system
    node.private = "no_store" in restrictions or bool(parent and parent.private)
    if options.model in EMBEDDED:
        node.model = options.model
    elif options.model:
        node.model = None
    elif parent and parent.model:
        node.model = parent.model
    elif "local" in restrictions:
        node.model = "local"


def _check_endpoint(session: Session, options: Options, node: Node) -> None:
    model = chosen_model(session.settings, options, node)
    endpoint = Endpoint.choose(session.settings, model)
    if endpoint.kind == "local":  # also where the settings chose it
        session.privacy.note_private_text(["local"])
    if not (options.model or endpoint.embedded) and _was_restored_elsewhere(node, endpoint):
        raise InputError(  # the cell that chose the local model may just not have run yet
            f"The conversation so far ran on another endpoint, and this kernel would send it to {model}.\n"
            f"Run the cell that sets the model, or move it on purpose: -m {model}"
        )


def _was_restored_elsewhere(node: Node, endpoint: Endpoint) -> bool:
    """Whether the parent, or a turn that has been put before it since, ran on another endpoint in an earlier kernel."""
    for earlier in node.ancestors():
        tip = earlier.tip
        if earlier.restored and tip and tip.endpoint is None and tip.source.startswith("local"):
            return True
        if (
            earlier.restored
            and tip
            and tip.endpoint not in (None, endpoint.identity)
            and not is_stand_in(str(tip.endpoint))
        ):
            return True
        if not earlier.spliced:
            break
    return False


def find_turn(session: Session, target: Any, names: Mapping[str, Any], *, wait: bool) -> Node:
    """A turn or job, by the variable that holds it or its value, by its chain's name, or by its id."""
    tree, name, value = session.tree, None, target
    if isinstance(target, str):
        name, value = target, names.get(target, target)
    job = value if isinstance(value, Job) else session.jobs.jobs.get(name or "")
    if job and job.node:
        if wait or job.future.done():
            job.result()
        return job.node
    if isinstance(value, Turn):
        found = tree.store.load(value.id)
    else:
        found = _turn_that_gave(tree, name, value)
    if found is None and name:
        found = _turn_named(tree, name)
    if found is None:
        raise InputError(
            f"--after cannot find {clip(repr(target), 60)}.\n"
            "Give the name that -o bound, a chain's name, or an id that %chain or %jobs shows."
        )
    return found


def _turn_that_gave(tree: Tree, name: str | None, value: Any) -> Node | None:
    """The latest turn that gave this value under this name; else one with either."""
    nodes = [node for run in list(tree.runs.values()) for node in run if node.tip][::-1]
    holders = [node for node in nodes if node.value is value and value is not None]
    named = [node for node in nodes if name and node.name == name]
    both = [node for node in holders if node in named]
    return next(iter(both + holders + named), None)


def _turn_named(tree: Tree, name: str) -> Node | None:
    """By a chain's name, an id, or the start of an id."""
    if name in tree.chains():
        return tree.conversation(name)
    known = [node for id, node in tree.store.known.items() if len(name) >= 4 and id.startswith(name)]
    if len(known) == 1:
        return known[0]
    return tree.store.load(name)
