"""A request, shown in place of being sent."""

import hashlib
import json
from typing import Any

from ..steps import MEDIA, Json, size_label
from . import markup


def _readable(value: Any) -> Any:
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in MEDIA and isinstance(data := value.get("data"), str):
        digest = hashlib.sha256(data.encode()).hexdigest()[:12]
        return value | {"data": f"<{size_label(len(data))} of base64, sha256 {digest}>"}
    return {name: _readable(item) for name, item in value.items()}


def dry_run_bundle(body: Json, notes: list[str]) -> Json:
    text = markup.plain(json.dumps(_readable(body), indent=2, ensure_ascii=False))
    lines = [*notes, f"Dry run: nothing was sent. This request is {size_label(len(json.dumps(body)))}."]
    html = markup.div(markup.QUIET, markup.line_divs(lines))
    return {
        "text/markdown": f"{markup.fence(text, 'json')}\n\n{html}",
        "text/plain": "\n".join([text, *map(markup.plain, lines)]),
    }
