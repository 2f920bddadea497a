"""Answers in the form in which they are handed to others: one line of JSON for each exchange."""

import json
from functools import lru_cache
from typing import Any

from ..masking import mask
from ..steps import Json, digest, text_in
from .exchange import Exchange, Origin, StoredAnswer

FORMAT = "jupyter-interactions recording"
VERSION = 2
HEADER = json.dumps({"format": FORMAT, "version": VERSION})
NOT_RECORDED = {"expires": None, "environment": None}
"""A recorded answer does not expire, and a sandbox is only its owner's."""
_SHOWN_SETTINGS = ("model", "agent", "generation_config", "agent_config", "service_tier")


def short_digest(value: Any) -> str:
    return digest(value)[:12]


def block_digest(block: Json) -> str:
    if all(isinstance(value, str) for value in block.values()):
        return _digest_of_fields(tuple(block.items()))
    return short_digest(block)


@lru_cache(8)
def _digest_of_fields(fields: tuple[tuple[str, str], ...]) -> str:
    """Every row of a table may hold the same file."""
    return short_digest(dict(fields))


def outline(request: Exchange, hides_prompt: bool = False) -> Json:
    """A request in brief: the prompt, and hashes of whatever could be large or could name a local path."""
    blocks = []
    if request.input[-1]["type"] == "user_input":
        blocks = request.input[-1]["content"]
    prompt = mask(text_in(blocks[-1:]))
    if hides_prompt:
        prompt = "#" + short_digest(prompt)
    brief: Json = {
        "prompt": prompt[:2000],
        "attachments": [block_digest(block) for block in blocks[:-1]],
        "tool results": [short_digest(step) for step in request.input if step["type"] == "function_result"],
        "endpoint": request.endpoint,
    }
    for name, value in request.settings.items():
        if name in _SHOWN_SETTINGS:
            brief[name] = value
        else:
            brief[name] = "#" + short_digest(value)
    return {name: value for name, value in brief.items() if value}


def as_text(line: Json) -> str:
    return json.dumps(mask(line), ensure_ascii=False)


def parse(text: Any) -> Any:
    """None if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return None


def is_whole(line: Any) -> bool:
    from .recording_line import fits  # Pydantic loads only if there are someone else's lines

    return fits(line)


def stored_answer(line: Json, origin: Origin = "recording") -> StoredAnswer:
    return StoredAnswer(
        line["key"], line["id"], line["request"].get("endpoint"), None, line["answer"], origin
    )


class Lines:
    """Lines that have been checked, and the ways to look one up."""

    def __init__(self) -> None:
        self.by_key: dict[str, Json] = {}
        """A later line replaces an earlier one."""
        self.by_id: dict[str, Json] = {}
        self.by_portable_key: dict[str | None, Json] = {}
        self.left: dict[str, float] = {}
        """The fingerprints with which tools left files, each with the time of the latest."""
        self._keys_after: dict[str | None, list[str]] = {}

    def after(self, exchange: str) -> list[Json]:
        """The lines that carry tool results back to an exchange, latest first."""
        lines = (self.by_key[key] for key in reversed(self._keys_after.get(exchange, ())))
        return [line for line in lines if "tool results" in line["request"]]

    def index(self, line: Json) -> None:
        line["answer"] |= NOT_RECORDED
        self.by_key[line["key"]] = self.by_id[line["id"]] = line
        if portable_key := line["answer"].get("portable_key"):
            self.by_portable_key[portable_key] = line
        self._keys_after.setdefault(line.get("previous"), []).append(line["key"])
        for fingerprint in line.get("left", ()):
            self.left[fingerprint] = max(self.left.get(fingerprint, 0), line["answer"]["created"])
