"""Several rows in one request, and its reply taken apart again."""

import json
import re
from collections import Counter
from dataclasses import replace

from ..steps import Json, parse_json, text_block
from ..turn.spec import RequestSpec
from ..wording import own_words

_BRIEF = own_words(
    "packed rows",
    "Each row below is a separate request. Answer each on its own, as if the others were not there. Reply with a "
    "JSON list that holds, for every row, its `id` and its `answer`.",
)
_TAG = re.compile(r"<(?=/?row\b)", re.IGNORECASE)


def packed_spec(spec: RequestSpec) -> RequestSpec:
    wanted = spec.settings.get("response_format")
    answer: Json = {"type": "string"}
    if wanted:
        answer = dict(wanted.get("schema", {}))
    entry = {
        "type": "object",
        "properties": {"id": {"type": "integer"}, "answer": answer},
        "required": ["id", "answer"],
    }
    schema = {"type": "array", "items": entry}
    if "$defs" in answer:  # references look for them at the root
        schema["$defs"] = answer.pop("$defs")
    form = {"response_format": {"type": "text", "mime_type": "application/json", "schema": schema}}
    return replace(spec, settings=spec.settings | form, parser=None)


def packed_blocks(rows: list[list[Json]]) -> list[Json]:
    """A row's own text cannot open or close a row."""
    blocks = [text_block(_BRIEF)]

    def write(text: str) -> None:
        if blocks[-1]["type"] == "text":
            blocks[-1]["text"] += f"\n{text}"
        else:
            blocks.append(text_block(text))

    for id, row in enumerate(rows, 1):
        write(f'<row id="{id}">')
        for block in row:
            if block["type"] == "text":
                write(_TAG.sub("&lt;", block["text"]))
            else:
                blocks.append(block)
        write("</row>")
    return blocks


def unpacked(reply: str, *, as_json: bool) -> dict[int, str]:
    """Each row's answer as it would have been given alone, by id. An id that occurs twice is left out."""
    try:
        entries = parse_json(reply)
    except ValueError:
        return {}
    if not isinstance(entries, list):
        return {}
    entries = [entry for entry in entries if isinstance(entry, dict) and type(entry.get("id")) is int]
    counts = Counter(entry["id"] for entry in entries)
    answers = {}
    for entry in entries:
        if counts[entry["id"]] > 1 or "answer" not in entry:
            continue
        if as_json:
            answers[entry["id"]] = json.dumps(entry["answer"], ensure_ascii=False)
        elif isinstance(entry["answer"], str):
            answers[entry["id"]] = entry["answer"]
    return answers
