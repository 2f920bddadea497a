"""Brings back one of a cell's earlier answers."""

from ..conversation.node import Node
from ..errors import InputError
from ..session.session import Session
from ..steps import clip
from ..turn.state import TurnState
from ..views.messages import Output, OutputMetadata
from ..views.output import as_output
from ..views.turn_views import FinalView


def choose(session: Session, cell: str, turn: str) -> list[Output]:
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
    metadata: OutputMetadata = {"turn": turn}
    if node.restrictions:
        metadata["private"] = True
    return [as_output(*output) for output in FinalView(state).outputs(metadata, 1)]


def _state(node: Node) -> TurnState:
    assert node.tip
    state = TurnState(private=node.private, answer=node.tip.steps, value=node.value)
    for number, exchange in enumerate(node.own_exchanges):
        if number:
            state.rounds.append(exchange.input)
        state.rounds.append(exchange.steps)
        state.count_replay(exchange.answer_json())
    if "response_format" in node.tip.settings:
        state.format = "json"
    state.end("incomplete" if node.tip.status == "incomplete" else "completed")
    return state
