"""Brings back one of a cell's earlier answers."""

from ..conversation.node import Node
from ..conversation.transcript import Transcript
from ..errors import InputError
from ..steps import Json, clip
from ..views.output import as_output
from ..views.turn_views import FinalView
from .state import Runtime


def choose(runtime: Runtime, cell: str, turn: str) -> list[Json]:
    """Makes the conversation continue from that turn. Gives the outputs that show it."""
    tree = runtime.tree
    node = tree.store.load(turn)
    if node is None or node.cell != cell or node.tip is None:
        raise InputError("The journal no longer holds that answer.")
    transcript = _transcript(node)
    if node.prompt != tree.asked.setdefault(cell, next((n.prompt for n in tree.runs.get(cell, ())), "")):
        transcript.note(f"This answers another prompt: “{clip(node.prompt, 120)}”")
    if node.name and node.value is not None:
        runtime.shell.user_ns[node.name] = node.value
    elif node.name:
        transcript.note(f"The variable {node.name} has not changed. Run the cell to bind it.")
    tree.choose(cell, node)
    about = {"turn": node.id, "private": True} if node.restrictions else {"turn": node.id}
    return [as_output(*output) for output in FinalView(transcript).outputs(about, 1)]


def _transcript(node: Node) -> Transcript:
    assert node.tip
    transcript = Transcript(private=node.private, answer=node.tip.steps, value=node.value)
    for number, exchange in enumerate(node.tip.lineage(since=node.before)):
        transcript.rounds += [exchange.input, exchange.steps] if number else [exchange.steps]
        transcript.count_replay(exchange)
    transcript.format = "json" if "response_format" in node.tip.settings else "markdown"
    transcript.end(node.tip.status)
    return transcript
