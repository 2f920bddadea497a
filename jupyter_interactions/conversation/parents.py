"""Chooses the turn that a prompt continues, and says what the user and the model should know of that choice."""

from dataclasses import dataclass

from ..api.models import is_deep_research
from ..journal.pending import PendingTable
from ..steps import StepDict, plural, text_in
from ..turn.routes import as_text
from ..wording import own_words
from .cells import cell_id
from .node import Node
from .tree import Tree

SINCE_LAST_TASK = own_words("since last task", "Since your last task, the notebook's conversation went on:")


@dataclass(frozen=True)
class Parent:
    """The turn to continue, if any."""

    node: Node | None = None
    is_pinned: bool = False
    """Whether something other than the cells above chose it."""
    notice: str | None = None
    """For the user."""
    note: str | None = None
    """For the model, before the prompt."""


def parent_on_chain(tree: Tree, chain: str) -> Parent:
    node = tree.parent(chain)
    if unrun := tree.unrun_above():
        return Parent(
            node, notice=f"{plural(unrun, 'prompt cell')} above never ran here, so the model did not see it."
        )
    if node and tree.head_is_stale(chain):
        return Parent(
            node, notice="This continues an answer that is stale: a turn before that one has changed."
        )
    return Parent(node)


def agents_last_job(tree: Tree, chain: str, agent: str) -> Parent | None:
    """A managed agent's last job on the chain, if that holds its sandbox or an open plan."""
    turns_since: list[Node] = []
    for node in tree.earlier(chain):
        if node.kind == "job" and node.agent == agent:
            if is_deep_research(agent) and not node.planning:
                return None
            return Parent(node, is_pinned=True, note=_what_was_said(turns_since))
        if node.moves:
            if node.pinned or node.private:
                return None
            turns_since.insert(0, node)
    return None


def parent_before_restart(tree: Tree, prompt: str) -> Parent | None:
    """The turn that this cell's job continued in an earlier kernel. Without it, the job would be paid for again."""
    node = _stored_parent_of_job(tree, prompt)
    if node is None:
        return None
    notice = "This job continues the conversation that it saw before the restart. --new starts without it."
    return Parent(node, notice=notice)


def _stored_parent_of_job(tree: Tree, prompt: str) -> Node | None:
    store, cell = tree.store, cell_id(tree.cell.key)
    for pending in PendingTable(store.tables.journal).of_cell(store.notebook, cell):
        if pending.prompt == prompt and pending.parent:
            return store.load(pending.parent)
    if cell is None:
        return None
    for node in store.load_cell(cell, ()) or ():
        if node.kind == "job" and node.prompt == prompt:
            return node.parent
    return None


def _what_was_said(turns: list[Node]) -> str | None:
    steps: list[StepDict] = []
    for turn in turns:
        for exchange in turn.own_exchanges:
            steps += exchange.input + exchange.steps
    if not steps:
        return None
    lines = [SINCE_LAST_TASK]
    for step in as_text(steps, keep_media=False):
        speaker = "User" if step["type"] == "user_input" else "Model"
        lines.append(f"{speaker}: {text_in(step['content'])}")
    return "\n\n".join(lines)
