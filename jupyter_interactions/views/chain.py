"""The conversation's tree, what it has cost, and its exports."""

import json
from collections import defaultdict
from collections.abc import Sequence

from ..conversation.node import Node
from ..conversation.tree import CellInfo, Tree
from ..journal.exchange import answer_of
from ..steps import Json, answer_text, clip, plural, text_in
from ..turn.costs import Ledger, Spend, dollars
from . import markup
from .markdown import neutralise

EXPORT_MARK = "jupyter-interactions export"
MOST_ROWS = 200


def tree_rows(tree: Tree, order: Sequence[CellInfo] | None, current: str, stale: set[Node]) -> list[Json]:
    """Every turn in reading order. An earlier version of a turn is indented above the one that replaced it."""
    stale_ids = {node.id for node in stale}
    live = {node.id: node for node in tree.standing(order) if node.id}
    cells = {node.cell for node in live.values()}
    rows: list[Json] = []
    for chain in tree.chains():
        nodes = {id: n for id, n in (tree.store.known | live).items() if n.chain == chain and n.kind != "use"}
        children: dict[str | None, list[Node]] = defaultdict(list)
        for node in nodes.values():
            children[node.parent.id if node.parent and node.parent.id in nodes else None].append(node)
        head = tree.head(chain, order)
        trunk = {node.id for node in head.path()} if head else set()
        stack: list[tuple[Node | None, int]] = [(None, 0)]
        while stack:
            parent, depth = stack.pop()
            below = sorted(children[parent.id if parent else None], key=lambda node: node.id in trunk)
            stack += [
                (
                    node,
                    depth + (node is not below[-1] or (node.id not in trunk and depth == 0 and bool(trunk))),
                )
                for node in reversed(below)
            ]
            if parent is None:
                continue
            marks = {
                "head": head is not None and parent.id == head.id,
                "stale": parent.id in stale_ids,
                "replaced": parent.id not in live
                and (parent.id not in trunk or (parent.cell in cells and not parent.spliced)),
                "private": parent.private,
                parent.kind: parent.kind in ("job", "alone"),
            }
            rows.append(
                {
                    "id": parent.id,
                    "cell": parent.cell,
                    "chain": chain,
                    "current": chain == current,
                    "depth": depth,
                    "prompt": clip(parent.prompt, 80) or "(new conversation)",
                    "marks": [name for name, holds in marks.items() if holds],
                    "tokens": parent.tokens,
                    "cost": "unknown"
                    if parent.cost is None
                    else dollars(parent.cost)
                    if parent.cost
                    else "free",
                }
            )
    return rows


def tree_bundle(rows: list[Json]) -> Json:
    lines, chain = [], None
    for row in rows[-MOST_ROWS:]:
        if row["chain"] != chain:
            chain = row["chain"]
            lines.append([f"chain {chain}" + " (in use)" * row["current"], "", "", "", ""])
        branch = "│\u2800" * min(row["depth"], 8) + ("●" if "head" in row["marks"] else "○")
        lines.append(
            [
                f"{branch} {row['prompt']}",
                ", ".join(row["marks"]),
                f"{row['tokens']:,}",
                row["cost"],
                row["id"][:8],
            ]
        )
    hidden = f"{plural(len(rows) - MOST_ROWS, 'earlier turn')} not shown." if len(rows) > MOST_ROWS else ""
    return markup.table_bundle(
        ["Turn", "", "Tokens", "Cost", "Id"], lines, hidden if rows else "No turns yet."
    )


def usage_bundle(ledger: Ledger, budget: float | None) -> Json:
    def line(name: str, spend: Spend) -> list[str]:
        usage, about = spend.usage, "~" * spend.estimated
        counts = (usage.input, usage.cached, usage.thought, usage.output)
        return [name, f"{spend.requests:,}", *(f"{about}{count:,}" for count in counts), spend.label()]

    rows = [line(model, spend) for model, spend in ledger.by_model.items()]
    rows += [line("replayed, so not spent", ledger.replayed)] if ledger.replayed.requests else []
    limit = "There is no budget." if budget is None else f"The budget is {dollars(budget)}."
    unknown = any(spend.unpriced for spend in ledger.by_model.values())
    return markup.table_bundle(
        ["Model", "Requests", "Input", "Cached", "Thought", "Output", "Cost"],
        rows,
        f"This kernel has spent about {dollars(ledger.charged)}. {limit}",
        "Requests with no known price count against the budget at Gemini Pro's." * unknown,
    )


def _turns(head: Node) -> list[Json]:
    turns = []
    for node in head.path():
        if node.tip and (exchanges := node.tip.lineage(since=node.before)):
            prompt = text_in(exchanges[0].input[0].get("content", [])[-1:])
            turn = {
                "id": node.id,
                "prompt": prompt,
                "text": answer_text(node.tip.steps),
                "system": node.system,
            }
            turns.append(turn | {"requests": [{"input": e.input} | answer_of(e) for e in exchanges]})
    return turns


def export_json(head: Node) -> str:
    return json.dumps(
        {"format": EXPORT_MARK, "chain": head.chain, "turns": _turns(head)}, indent=1, ensure_ascii=False
    )


def export_markdown(head: Node) -> str:
    parts = [f"<!-- {EXPORT_MARK} -->"]
    for turn in _turns(head):
        last = turn["requests"][-1]
        who = f"{last['model']} ({last['source']})" if last["source"] else last["model"]
        who += ", cut short" * (last["status"] == "incomplete")
        parts += ["## You", neutralise(turn["prompt"]), neutralise(f"## {who}"), neutralise(turn["text"])]
    return "\n\n".join(parts) + "\n"
