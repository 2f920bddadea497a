"""How a run over rows was made, for `%chain export`: what a paper's methods need."""

import json
from dataclasses import asdict
from datetime import UTC, datetime

from ..steps import Json
from ..turn.costs import dollars
from ..turn.progress import Tally
from . import markup
from .variants import variant_name


def report_json(tally: Tally) -> Json:
    settings = dict(tally.settings)
    if tally.pack > 1:
        settings["rows_in_a_request"] = tally.pack
    return {
        "variant": tally.variant,
        "prompt": tally.prompt,
        "attached": [
            block.get("text") or f"({block.get('mime_type', block['type'])})" for block in tally.shared
        ],
        "system": settings.pop("system_instruction", None),
        "schema": settings.pop("response_format", {}).get("schema"),
        "settings": settings,
        "models": [
            {"model": model, "source": source, "rows": rows}
            for (model, source), rows in tally.rows_by_model.items()
        ],
        "failed": tally.failed,
        "skipped": tally.skipped,
        "first_answer": _date(tally.first),
        "last_answer": _date(tally.last),
        "usage": asdict(tally.spend.usage),
        "cost": tally.spend.cost,
    }


def _date(time: float | None) -> str | None:
    if time is None:
        return None
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="seconds")


def report_markdown(report: Json) -> list[str]:
    facts = [
        f"{markup.join_nonempty(', ', [item['model'], item['source']])}: {item['rows']:,} rows"
        for item in report["models"]
    ]
    facts.append(f"Failed: {report['failed']:,}. Blank and skipped: {report['skipped']:,}")
    if report["first_answer"]:
        facts.append(f"Answered from {report['first_answer']} to {report['last_answer']}")
    facts.append("Tokens: " + ", ".join(f"{count:,} {kind}" for kind, count in report["usage"].items()))
    facts.append(f"Estimated cost: {'unknown' if report['cost'] is None else dollars(report['cost'])}")
    if report["variant"]:
        facts.insert(0, f"Variant: {variant_name(report['variant'])}")
    parts = ["## Run over rows", markup.fence("\n".join(facts), "text")]
    texts = {
        "System instruction": report["system"],
        "Attached": "\n".join(report["attached"]),
        "Prompt": report["prompt"],
    }
    for heading, text in texts.items():
        if text:
            parts += [f"### {heading}", markup.fence(text, "text")]
    for heading, value in (("Schema", report["schema"]), ("Settings", report["settings"])):
        if value:
            parts += [f"### {heading}", markup.fence(json.dumps(value, indent=1, ensure_ascii=False), "json")]
    return parts
