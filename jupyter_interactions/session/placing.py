"""Where a turn stands in the tree, and what it inherits there."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..api.models import EMBEDDED
from ..conversation.cell_source import Restriction, Statement
from ..conversation.node import Node
from ..conversation.parents import parent_before_restart
from ..errors import InputError
from ..jobs.job import Job
from ..journal.exchange import Exchange
from ..masking import mask
from ..options import TABLE, Options
from ..steps import clip, plural
from ..turn.result import Turn
from ..turn.state import TurnState
from .session import Session


def place(
    session: Session,
    prompt: str,
    options: Options,
    names: Mapping[str, Any],
    state: TurnState,
    lane: Node | None = None,
) -> Node:
    """The turn's node, not yet in the tree. `lane` is an earlier job that it continues."""
    tree = session.tree
    chain = options.chain or tree.chain()
    alone = options.alone or options.has("map")
    restrictions = _restrictions(session, options, chain)
    prompt = mask(prompt)
    if not alone:
        tree.enter(chain)
    parent = lane
    if options.has("after"):
        parent = find_turn(session, options.after, names, wait=alone or not options.background)
        if parent.id and parent.kind in ("job", "alone") and not parent.tip:
            raise InputError("--after cannot continue a run over rows.\nAttach its table with @name.")
    elif not (alone or options.new or lane):
        parent = tree.parent(chain, session.replay(chain).keep)
        resumable = options.background and not (parent or options.fresh or tree.cell.above is not None)
        if resumable and (parent := parent_before_restart(session, clip(prompt, 500))):
            state.note(
                "This job continues the conversation that it saw before the restart. --new starts without it."
            )
        elif unrun := tree.unrun_above():
            state.note(f"{plural(unrun, 'prompt cell')} above never ran here, so the model did not see it.")
        elif parent and tree.head_is_stale(chain):
            state.note("This continues an answer that is stale: a turn before that one has changed.")
    kind = "job" if options.background else "alone" if alone else "turn"
    node = Node(
        tree.cell.id,
        chain,
        kind,
        parent,
        prompt=clip(prompt, 500),
        name=options.out,
        own_system=options.system,
    )
    node.pinned = options.new or alone or options.has("after") or lane is not None
    _inherit(node, options, restrictions)
    session.privacy.note_private_text(node.restrictions)
    if options.has("after") and node.moves:
        session.privacy.pass_on(Statement(sets=frozenset(node.restrictions)), chain)
    return node


def _restrictions(session: Session, options: Options, chain: str) -> set[Restriction]:
    """Those that the notebook's cells put on this prompt. Its own then bind the prompts after it."""
    statement = Statement.of({name: getattr(options, name) for name in TABLE})
    if (
        options.background and options.alone and not options.has("map")
    ):  # the one way to a job, which is stored
        statement = replace(statement, lifts=statement.lifts | {"no_store"})
    restrictions = session.privacy.apply(statement, chain, session.tree.head_cell(chain))
    leaves_chain = options.background or options.dry_run
    session.privacy.pass_on(statement.without_lifts() if leaves_chain else statement, chain)
    return restrictions


def _inherit(node: Node, options: Options, restrictions: set[Restriction]) -> None:
    """A private history keeps its turn private, whatever the cells say now."""
    parent = node.parent
    node.system = parent.system if parent and options.system is None else options.system
    node.private = "no_store" in restrictions or bool(parent and parent.private)
    if options.model:
        node.model = options.model if options.model in EMBEDDED else None
    elif parent and parent.model:
        node.model = parent.model
    elif "local" in restrictions:
        node.model = "local"


def account(node: Node, state: TurnState, tip: Exchange | None = None) -> None:
    """Fill in what the turn gave and cost. A run over rows has no `tip`, since nothing can continue it."""
    paid, replayed = state.totals()
    paid.merge(replayed)
    node.tip, node.value, node.tokens, node.cost = tip, state.value, paid.usage.total, paid.cost
    node.exchanges = [exchange.id for member in state.family() for exchange in member.exchanges]
    node.exchanges += [tip.id] if tip and tip.id not in node.exchanges else []


def find_turn(session: Session, target: Any, names: Mapping[str, Any], *, wait: bool = True) -> Node:
    """A turn or job, by the variable that holds it or its value, by its chain's name, or by its id."""
    tree, name = session.tree, target if isinstance(target, str) else None
    value = names.get(name, name) if name else target
    job = value if isinstance(value, Job) else session.board.jobs.get(name or "")
    if job and job.node:
        if wait or job.future.done():
            job.result()
        return job.node
    nodes = [node for run in list(tree.runs.values()) for node in run if node.tip][::-1]
    if isinstance(value, Turn):
        found = tree.store.load(value.id)
    else:
        holders = [node for node in nodes if node.value is value and value is not None]
        named = [node for node in (*holders, *nodes) if name and node.name == name]
        found = next((node for node in named if node in holders), None) or next(iter(holders + named), None)
    if found is None and name:
        known = [node for id, node in tree.store.known.items() if len(name) >= 4 and id.startswith(name)]
        found = (
            tree.head(name)
            if name in tree.chains()
            else known[0]
            if len(known) == 1
            else tree.store.load(name)
        )
    if found is None:
        raise InputError(
            f"--after cannot find {clip(repr(target), 60)}.\n"
            "Give the name that -o bound, a chain's name, or an id that %chain or %jobs shows."
        )
    return found
