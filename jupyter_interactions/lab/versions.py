"""Brings back one of a cell's earlier answers."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..conversation.node import Node
from ..conversation.restoring import state_of
from ..errors import InputError
from ..journal.carried import Carried
from ..prompts.typed import CODE_NOTE, code_in, json_in
from ..session.session import Session
from ..steps import Json, answer_text, clip, text_block, wants_json
from ..turn.loop import record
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
    state = restored_state(session, node)
    if node.prompt != tree.asked.setdefault(cell, next((n.prompt for n in tree.runs.get(cell, ())), "")):
        state.note(f"This answers another prompt: “{clip(node.prompt, 120)}”")
    value = node.value = _value(session, node)
    if node.name and value is not None:
        session.shell.user_ns[node.name] = value
    elif node.name:
        state.note(f"The variable {node.name} has not changed. Run the cell to bind it.")
    tree.choose(cell, node)
    return outputs_of(node, state)


def restored_state(session: Session, node: Node) -> TurnState:
    """With what its output carries."""
    state = state_of(node)
    if not node.restrictions:
        state.carried = Carried(node.chain, is_recorded=session.recording is not None)
        state.exchanges = session.tree.store.exchanges_of(node)
        record(replace(session.replay(node.chain, state.carried), recording=None), state)
    return state


def outputs_of(node: Node, state: TurnState) -> list[Output]:
    metadata: OutputMetadata = {"turn": node.sealed_id}
    if node.restrictions:
        metadata["private"] = True
    return [as_output(*output) for output in FinalView(state).outputs(metadata, 1)]


def _value(session: Session, node: Node) -> Any:
    """What `-o` bound. After a restart it is read from the answer; a schema's value, once the cell has run."""
    assert node.tip
    if node.value is not None:
        return node.value
    text, (wanted, is_code) = answer_text(node.tip.steps), _form(session, node)
    if wanted and "schema" in wanted:
        for other in session.tree.store.known.values():
            if other.cell == node.cell and other.parse and _form(session, other)[0] == wanted:
                with suppress(ValueError):
                    return other.parse(text)
        return None
    if wanted:
        return json_in(text)
    if is_code:
        return code_in(text)
    return text


def _form(session: Session, node: Node) -> tuple[Json | None, bool]:
    """The turn's `response_format`, and whether it asked for code. A subagent's own requests say so for its report."""
    asked = node.own_exchanges
    if not asked[0].settings and (first := session.journal.load(node.exchanges[0], {})):
        asked = [first]
    if wants_json(asked[0].settings):
        return asked[0].settings["response_format"], False
    return None, text_block(CODE_NOTE) in asked[0].input[0]["content"]
