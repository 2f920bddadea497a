"""Makes a stored turn ready to be shown again."""

from ..steps import wants_json
from ..turn.state import TurnState
from .node import Node


def state_of(node: Node) -> TurnState:
    assert node.tip
    state = TurnState(private=node.private, answer=node.tip.steps, value=node.value)
    for number, exchange in enumerate(node.own_exchanges):
        if number:
            state.rounds.append(exchange.input)
        state.rounds.append(exchange.steps)
        state.count_replay(exchange.answer_json(), exchange.origin)
    if wants_json(node.tip.settings):
        state.format = "json"
    state.end("incomplete" if node.tip.status == "incomplete" else "completed")
    return state
