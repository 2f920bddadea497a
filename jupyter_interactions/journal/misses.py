"""Says how a request that has no stored answer differs from the nearest one that has."""

import json
import re

from ..api.endpoint import service_of
from ..steps import ATTACHMENT_NAME, Json, clip
from .exchange import Exchange
from .lines import outline, short_digest
from .replay import Replay

_HASH = re.compile(r"#[0-9a-f]{12}")


def difference_from_nearest(replay: Replay, draft: Exchange, private: bool) -> str | None:
    """None if nothing is stored near it."""
    lines = [line for notebook in replay.notebooks for line in notebook.own.by_key.values()]
    if replay.recording:
        lines += replay.recording.by_key.values()
    held = [(line.get("previous"), line["request"]) for line in lines]
    if not held and any(notebook.all.by_key for notebook in replay.notebooks):
        return "the notebook holds no answer of this cell, which is new, or was quiet, private or too large"
    held += [
        (draft.previous_id, outline(other, private))
        for other in replay.journal.requests_after(draft.previous_id)
    ]
    wanted = {hides: outline(draft, hides) for hides in (False, True)}
    candidates = []
    for previous, request in held:
        own = wanted[bool(_HASH.fullmatch(str(request.get("prompt"))))]
        changed = _differences(draft, own, request)
        if not changed and request.get("endpoint") != own.get("endpoint") and previous == draft.previous_id:
            changed.append("the address, which counts for a local or scripted answer")
        if previous != draft.previous_id:
            changed.append(_conversation_before(replay, previous))
        candidates.append((len(changed), request.get("prompt") != own.get("prompt"), changed))
    if not candidates:
        return None
    _, _, changed = min(candidates, key=lambda candidate: candidate[:2])
    what = " and ".join(changed) or "--no-store, a long prompt's end, or how often the cell repeats it"
    return f"this request differs from the nearest stored one in {what}"


def _differences(draft: Exchange, wanted: Json, held: Json) -> list[str]:
    def describe(name: str) -> str:
        label, before = name.replace("_", " "), held.get(name)
        if name == "attachments" and (names := _changed_attachments(draft, before)):
            return f"the attachments ({names})"
        if before is None or isinstance(before, list) or str(before).startswith("#"):
            return f"the {label}"
        return f"the {label} (it was {clip(json.dumps(before, ensure_ascii=False), 80)})"

    wanted, held = _as_keyed(wanted), _as_keyed(held)
    return [describe(name) for name in wanted | held if wanted.get(name) != held.get(name)]


def _as_keyed(brief: Json) -> Json:
    """Without what no key covers."""
    return brief | {"endpoint": service_of(brief.get("endpoint", "")), "service_tier": None}


def _changed_attachments(draft: Exchange, digests: object) -> str:
    name, changed = "", dict[str, None]()
    for block in draft.input[-1].get("content", [])[:-1]:
        if label := ATTACHMENT_NAME.match(block.get("text", "")):
            name = f"@{label[1]}"
        if name and isinstance(digests, list) and short_digest(block) not in digests:
            changed[name] = None
    return ", ".join(changed)


def _conversation_before(replay: Replay, previous: str | None) -> str:
    what = "the conversation before it"
    if previous is None:
        return f"{what} (it had none)"
    for notebook in replay.notebooks:
        if previous in notebook.places:
            return f"{what} (it followed the saved answer of cell {notebook.places[previous]})"
    line = replay.line_with_id(previous)
    if line and (prompt := str(line["request"].get("prompt", ""))) and not _HASH.fullmatch(prompt):
        return f"{what} (it followed “{clip(prompt, 60)}”)"
    return what
