"""Which earlier job a job continues, in place of the chain's last turn."""

from ..agents.managed import ManagedAgent
from ..journal.exchange import as_text
from ..journal.pending import PendingStore
from ..session.session import Session
from ..steps import text_in
from .node import Node


def lane(session: Session, chain: str, agent: ManagedAgent) -> tuple[Node | None, list[str]]:
    """The agent's last job on the chain, if that holds its sandbox or an open plan; and a note of the turns since."""
    since: list[Node] = []
    for node in session.tree.earlier(chain):
        if node.kind == "job" and node.agent == agent.id:
            if agent.researches and not node.planning:
                break
            exchanges = [
                e for turn in reversed(since) if turn.tip for e in turn.tip.lineage(since=turn.before)
            ]
            steps = [step for exchange in exchanges for step in (*exchange.input, *exchange.steps)]
            lines = [
                f"{'User' if step['type'] == 'user_input' else 'Model'}: {text_in(step['content'])}"
                for step in (as_text(steps, keep_media=False) if steps else ())
            ]
            return node, [
                "\n\n".join(["Since your last task, the notebook's conversation went on:", *lines])
            ] * bool(lines)
        if node.moves:
            if node.pinned or node.private:
                break
            since.append(node)
    return None, []


def parent_before_restart(session: Session, prompt: str) -> Node | None:
    """The turn that this cell's job continued in an earlier kernel. Without it, the job would be paid for again."""
    tree = session.tree
    cell = "" if tree.cell.id.startswith("#") else tree.cell.id
    for pending in PendingStore(session.journal).of_cell(tree.store.notebook, cell):
        if pending.prompt == prompt and pending.parent:
            return tree.store.load(pending.parent)
    finished = tree.store.load_cell(cell, ()) if cell else None
    return next(
        (node.parent for node in finished or () if node.kind == "job" and node.prompt == prompt), None
    )
