"""The conversation's tree, and what it has cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..conversation.cells import CellInfo, CellKey, cell_id
from ..conversation.node import Node
from ..conversation.tree import Tree
from ..steps import Json, clip, plural
from ..turn.costs import Ledger, Spend, dollars
from . import markup
from .messages import TurnMark, TurnRow

MOST_ROWS = 200
MOST_INDENTS = 8


def tree_rows(tree: Tree, order: Sequence[CellInfo] | None, current: str, stale: set[Node]) -> list[TurnRow]:
    """Every turn in reading order. An earlier version of a turn is indented above the one that replaced it."""
    stale_ids = {node.id for node in stale}
    standing = [node for node in tree.standing(order) if node.id]
    live = {node.id for node in standing}
    live_cells = {node.cell for node in standing}
    rows: list[TurnRow] = []
    for chain in tree.chains():
        known = tree.store.known | {node.sealed_id: node for node in standing}
        nodes = {id: node for id, node in known.items() if node.chain == chain and node.kind != "use"}
        parents = {id: node.parent_id for id, node in nodes.items()}
        if order is not None:
            parents = _parents_on_page(nodes, standing)
        head = tree.head(chain, order)
        trunk = _path_to(head, parents)
        for node, depth in _in_reading_order(nodes, parents, trunk):
            cell_moved_on = node.cell in live_cells and not node.spliced
            marks = _marks(
                node,
                head=head is not None and node.id == head.id,
                stale=node.id in stale_ids,
                replaced=node.id not in live and (node.id not in trunk or cell_moved_on),
            )
            rows.append(
                TurnRow(
                    id=node.sealed_id,
                    cell=cell_id(node.cell),
                    chain=chain,
                    current=chain == current,
                    depth=depth,
                    prompt=clip(node.prompt, 80) or "(new conversation)",
                    marks=marks,
                    tokens=node.tokens,
                    cost=_cost_label(node.cost),
                )
            )
    return rows


def _parents_on_page(nodes: dict[str, Node], standing: list[Node]) -> dict[str, str | None]:
    """The turns of the cells on the page, each with the one that it follows there. Earlier versions stand beside it."""
    parents: dict[str, str | None] = {}
    before_cell: dict[CellKey, str | None] = {}
    last = None
    for node in standing:
        if node.id in nodes and node.id not in parents:
            parents[node.sealed_id] = last
            if node.pinned and (node.parent is None or node.parent_id in parents):
                parents[node.sealed_id] = node.parent_id
            before_cell.setdefault(node.cell, parents[node.sealed_id])
            if node.moves:
                last = node.id
    replaced = {
        id: before_cell[node.cell]
        for id, node in nodes.items()
        if node.cell in before_cell and not node.spliced
    }
    return replaced | parents


def _path_to(head: Node | None, parents: dict[str, str | None]) -> set[str]:
    path: set[str] = set()
    id = head and head.id
    while id and id not in path:
        path.add(id)
        id = parents.get(id)
    return path


def _in_reading_order(
    nodes: dict[str, Node], parents: dict[str, str | None], trunk: set[str]
) -> Iterator[tuple[Node, int]]:
    """Each node that `parents` lists, with its depth of indentation. `trunk` is the path to the chain's head."""
    children: dict[str | None, list[Node]] = defaultdict(list)
    for id, parent in parents.items():
        if parent in parents:
            children[parent].append(nodes[id])
        else:
            children[None].append(nodes[id])
    stack = _indented(children[None], 0, trunk)[::-1]  # not recursion: a chain may have thousands of turns
    while stack:
        node, depth = stack.pop()
        yield node, depth
        stack.extend(reversed(_indented(children[node.id], depth, trunk)))


def _indented(siblings: list[Node], depth: int, trunk: set[str]) -> list[tuple[Node, int]]:
    """The last sibling continues its parent's line, and the others branch off. The margin is for the trunk alone."""
    ordered = sorted(siblings, key=lambda node: node.id in trunk)
    indented = []
    for node in ordered:
        leaves_margin = depth == 0 and bool(trunk) and node.id not in trunk
        if node is not ordered[-1] or leaves_margin:
            indented.append((node, depth + 1))
        else:
            indented.append((node, depth))
    return indented


def _marks(node: Node, *, head: bool, stale: bool, replaced: bool) -> list[TurnMark]:
    holds: dict[TurnMark, bool] = {
        "head": head,
        "stale": stale,
        "replaced": replaced,
        "private": node.private,
        "job": node.kind == "job",
        "alone": node.kind == "alone",
    }
    return [mark for mark in holds if holds[mark]]


def _cost_label(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    if not cost:
        return "free"
    return dollars(cost)


def tree_bundle(rows: list[TurnRow]) -> Json:
    lines = []
    chain = None
    for row in rows[-MOST_ROWS:]:
        if row["chain"] != chain:
            chain = row["chain"]
            lines.append(_chain_line(row))
        lines.append(_turn_line(row))
    notes = []
    if not rows:
        notes.append("No turns yet.")
    if len(rows) > MOST_ROWS:
        notes.append(f"{plural(len(rows) - MOST_ROWS, 'earlier turn')} not shown.")
    return markup.table_bundle(["Turn", "", "Tokens", "Cost", "Id"], lines, *notes)


def _chain_line(row: TurnRow) -> list[str]:
    title = f"chain {row['chain']}"
    if row["current"]:
        title += " (in use)"
    return [title, "", "", "", ""]


def _turn_line(row: TurnRow) -> list[str]:
    indent = "│\u2800" * min(row["depth"], MOST_INDENTS)
    bullet = "●" if "head" in row["marks"] else "○"
    title = f"{indent}{bullet} {row['prompt']}"
    return [title, ", ".join(row["marks"]), f"{row['tokens']:,}", row["cost"], row["id"][:8]]


def usage_bundle(ledger: Ledger, budget: float | None) -> Json:
    rows = [_usage_line(model, spend) for model, spend in ledger.by_model.items()]
    if ledger.replayed.requests:
        rows.append(_usage_line("replayed, so not spent", ledger.replayed))
    notes = [f"This kernel has spent about {dollars(ledger.charged)}. {_budget_sentence(budget)}"]
    if any(spend.unpriced for spend in ledger.by_model.values()):
        notes.append("Requests with no known price count against the budget at Gemini Pro's.")
    header = ["Model", "Requests", "Input", "Cached", "Thought", "Output", "Cost"]
    return markup.table_bundle(header, rows, *notes)


def _budget_sentence(budget: float | None) -> str:
    if budget is None:
        return "There is no budget."
    return f"The budget is {dollars(budget)}."


def _usage_line(name: str, spend: Spend) -> list[str]:
    usage = spend.usage
    counts = [f"{count:,}" for count in (usage.input, usage.cached, usage.thought, usage.output)]
    if spend.estimated:
        counts = [f"~{count}" for count in counts]
    return [name, f"{spend.requests:,}", *counts, spend.label()]
