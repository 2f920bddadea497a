"""Brings back one of a cell's earlier answers."""

from typing import Any

from ..conversation.node import Node
from ..conversation.restoring import state_of
from ..errors import InputError
from ..prompts.typed import CODE_NOTE, code_in, json_in
from ..session.session import Session
from ..steps import answer_text, clip, text_block
from ..views.messages import Output, OutputMetadata
from ..views.output import as_output
from ..views.turn_views import FinalView


def choose(session: Session, cell: str, turn: str) -> list[Output]:
    """Makes the conversation continue from that turn. Gives the outputs that show it."""
    tree = session.tree
    node = tree.store.load(turn)
    if node is None or node.cell != cell or node.tip is None:
        raise InputError("The journal no longer holds that answer.")
    state = state_of(node)
    if node.prompt != tree.asked.setdefault(cell, next((n.prompt for n in tree.runs.get(cell, ())), "")):
        state.note(f"This answers another prompt: “{clip(node.prompt, 120)}”")
    value = _value(node)
    if node.name and value is not None:
        session.shell.user_ns[node.name] = value
    elif node.name:
        state.note(f"The variable {node.name} has not changed. Run the cell to bind it.")
    tree.choose(cell, node)
    metadata: OutputMetadata = {"turn": turn}
    if node.restrictions:
        metadata["private"] = True
    return [as_output(*output) for output in FinalView(state).outputs(metadata, 1)]


def _value(node: Node) -> Any:
    """What `-o` bound. After a restart it is read from the answer, unless that needs the cell's schema."""
    assert node.tip
    if node.value is not None:
        return node.value
    text, wanted = answer_text(node.tip.steps), node.tip.settings.get("response_format")
    if wanted and "schema" not in wanted:
        return json_in(text)
    if wanted or not node.tip.settings:
        return None
    if text_block(CODE_NOTE) in node.own_exchanges[0].input[0]["content"]:
        return code_in(text)
    return text
