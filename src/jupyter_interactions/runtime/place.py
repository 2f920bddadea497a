"""Where a turn stands in the tree, and what it inherits there."""

from collections.abc import Mapping
from typing import Any

from ..api.endpoint import EMBEDDED
from ..conversation.loop import Outcome
from ..conversation.node import Node
from ..conversation.transcript import Transcript
from ..errors import InputError
from ..options import Options
from ..steps import clip, plural
from .state import Runtime
from .turn import Turn


def place(
    runtime: Runtime, prompt: str, options: Options, names: Mapping[str, Any], transcript: Transcript
) -> Node:
    """The turn's node, not yet in the tree."""
    tree = runtime.tree
    chain = options.chain or tree.chain()
    if not options.alone:
        tree.enter(chain)
    parent = None
    if options.has("after"):
        parent = find_turn(runtime, options.after, names)
    elif not (options.alone or options.new):
        parent = tree.parent(chain, runtime.memory(chain).keep)
        if unrun := tree.unrun_above():
            transcript.note(
                f"{plural(unrun, 'prompt cell')} above never ran here, so the model did not see it."
            )
        elif parent and tree.head_is_stale(chain):
            transcript.note("This continues an answer that is stale: a turn before that one has changed.")
    node = Node(tree.cell.id, chain, "alone" if options.alone else "turn", parent, prompt=clip(prompt, 500))
    node.pinned, node.name, node.own_system = options.new or options.has("after"), options.out, options.system
    return inherit(node, options)


def inherit(node: Node, options: Options) -> Node:
    parent = node.parent
    node.system = parent.system if parent and options.system is None else options.system
    node.private = options.no_store or bool(parent and parent.private)
    node.model = options.model if options.model in EMBEDDED else None
    if parent and options.model is None:
        node.model = parent.model
    return node


def complete(node: Node, outcome: Outcome, transcript: Transcript) -> None:
    paid, replayed = transcript.totals()
    paid.merge(replayed)
    node.tip, node.value, node.tokens, node.cost = outcome.tip, outcome.value, paid.usage.total, paid.cost
    node.exchanges = [exchange.id for member in transcript.family() for exchange in member.exchanges]
    node.exchanges += [] if outcome.tip.id in node.exchanges else [outcome.tip.id]


def find_turn(runtime: Runtime, target: Any, names: Mapping[str, Any]) -> Node:
    """A turn, by the variable that holds it or its value, by its chain's name, or by its id."""
    tree, name = runtime.tree, target if isinstance(target, str) else None
    value = names.get(name, name) if name else target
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
