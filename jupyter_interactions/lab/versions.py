"""Brings back one of a cell's earlier answers."""

from ..conversation.node import Node
from ..errors import InputError
from ..session.session import Session
from ..steps import Json, clip
from ..turn.state import TurnState
from ..views.output import as_output
from ..views.turn_views import FinalView


def choose(session: Session, cell: str, turn: str) -> list[Json]:
    """Makes the conversation continue from that turn. Gives the outputs that show it."""
    tree = session.tree
    node = tree.store.load(turn)
    if node is None or node.cell != cell or node.tip is None:
        raise InputError("The journal no longer holds that answer.")
    state = _state(node)
    if node.prompt != tree.asked.setdefault(cell, next((n.prompt for n in tree.runs.get(cell, ())), "")):
        state.note(f"This answers another prompt: “{clip(node.prompt, 120)}”")
    if node.name and node.value is not None:
        session.shell.user_ns[node.name] = node.value
    elif node.name:
        state.note(f"The variable {node.name} has not changed. Run the cell to bind it.")
    tree.choose(cell, node)
    about = {"turn": node.id, "private": True} if node.restrictions else {"turn": node.id}
    return [as_output(*output) for output in FinalView(state).outputs(about, 1)]


def _state(node: Node) -> TurnState:
    assert node.tip
    state = TurnState(private=node.private, answer=node.tip.steps, value=node.value)
    for number, exchange in enumerate(node.tip.lineage(since=node.before)):
        state.rounds += [exchange.input, exchange.steps] if number else [exchange.steps]
        state.count_replay(exchange)
    state.format = "json" if "response_format" in node.tip.settings else "markdown"
    state.end(node.tip.status)
    return state
