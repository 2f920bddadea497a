"""Several rows in one request, and its reply taken apart again."""

import json
import re
from collections import Counter
from dataclasses import replace

from ..steps import Json, text_block
from ..turn.context import RequestSpec

_BRIEF = (
    "Each row below is a separate request. Answer each on its own, as if the others were not there. Reply with a "
    "JSON list that holds, for every row, its `id` and its `answer`."
)
_TAG = re.compile(r"<(?=/?row\b)", re.IGNORECASE)


def packed_spec(spec: RequestSpec) -> RequestSpec:
    wanted = spec.settings.get("response_format")
    answer = dict(wanted.get("schema", {})) if wanted else {"type": "string"}
    definitions = {"$defs": answer.pop("$defs")} if "$defs" in answer else {}
    entry = {
        "type": "object",
        "properties": {"id": {"type": "integer"}, "answer": answer},
        "required": ["id", "answer"],
    }
    schema = {"type": "array", "items": entry} | definitions
    form = {"response_format": {"type": "text", "mime_type": "application/json", "schema": schema}}
    return replace(spec, settings=spec.settings | form, parse=None)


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
            write(_TAG.sub("&lt;", block["text"])) if block["type"] == "text" else blocks.append(block)
        write("</row>")
    return blocks


def unpacked(reply: str, *, as_json: bool) -> dict[int, str]:
    """Each row's answer as it would have been given alone, by id. An id that occurs twice is left out."""
    try:
        entries = json.loads(reply)
    except ValueError:
        return {}
    entries = (
        [e for e in entries if isinstance(e, dict) and type(e.get("id")) is int]
        if isinstance(entries, list)
        else []
    )
    counts = Counter(entry["id"] for entry in entries)
    return {
        entry["id"]: json.dumps(entry["answer"], ensure_ascii=False) if as_json else entry["answer"]
        for entry in entries
        if counts[entry["id"]] == 1 and "answer" in entry and (as_json or isinstance(entry["answer"], str))
    }
