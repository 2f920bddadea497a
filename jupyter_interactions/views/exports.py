"""A conversation and its runs over rows, as a Markdown or JSON file."""

import json
from dataclasses import asdict

from ..conversation.node import Node
from ..masking import mask
from ..steps import Json, answer_text, text_in
from ..turn.citations import Sources
from ..turn.progress import Tally
from . import markup
from .documents import Document
from .markdown import for_file
from .row_reports import report_json, report_markdown

EXPORT_MARK = "jupyter-interactions export"


def _turns(head: Node | None) -> list[Json]:
    turns = []
    for node in head.path() if head else ():
        if not node.tip:
            continue
        exchanges = node.own_exchanges
        if not exchanges:
            continue
        first_content = exchanges[0].input[0].get("content", [])
        turns.append(
            {
                "id": node.id,
                "prompt": text_in(first_content[-1:]),
                "text": answer_text(node.tip.steps),
                "citations": [asdict(source) for source in Sources.of(node.tip.steps).found.values()],
                "system": node.system,
                "requests": [{"input": exchange.input} | exchange.answer_json() for exchange in exchanges],
            }
        )
    return turns


def export_json(chain: str, head: Node | None, runs: list[Tally], document: Document) -> str:
    whole = {
        "format": EXPORT_MARK,
        "chain": chain,
        "turns": _turns(head),
        "runs": list(map(report_json, runs)),
    }
    return json.dumps(mask(whole), indent=1, ensure_ascii=False)


def export_markdown(chain: str, head: Node | None, runs: list[Tally], document: Document) -> str:
    parts = [f"<!-- {EXPORT_MARK} -->"]
    system = None
    for number, turn in enumerate(_turns(head), 1):
        if turn["system"] != system:
            system = turn["system"]
            parts += ["## System instruction", markup.fence(system or "", "text")]
        last = turn["requests"][-1]
        who = last["model"]
        if last["source"]:
            who += f" ({last['source']})"
        if last["status"] == "incomplete":
            who += ", cut short"
        parts += [
            "## You",
            markup.fence(turn["prompt"], "text"),
            for_file(f"## {who}"),
            document.answer(last["steps"], f"{number}-"),
        ]
    for tally in runs:
        parts += report_markdown(mask(report_json(tally)))
    return "\n\n".join(parts) + "\n"
