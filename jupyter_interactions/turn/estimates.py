"""How many tokens a request is likely to take, worked out without asking the service."""

import base64
import io
import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import BinaryIO

from ..api.models import LONGEST_INPUT
from ..journal.exchange import Exchange
from ..steps import IMAGE_TOKENS, Json, StepDict, Usage, estimate_tokens

PAGE_TOKENS = 560
TOKENS_A_SECOND = {"audio": 32, "video": 295}
BYTES_A_TOKEN = {"document": 30, "audio": 500, "video": 400}
"""For a file whose pages or length cannot be read."""
LINKED_TOKENS = {"document": 20 * PAGE_TOKENS, "audio": 600 * 32, "video": 600 * 295}
"""For an address, which only Google fetches: twenty pages, or ten minutes."""
logging.getLogger("pypdf").addHandler(logging.NullHandler())  # else its warnings are printed in the cell


class Estimator:
    """Counts the tokens of text and media. It measures each document, sound and video once."""

    def __init__(self, large_files: Mapping[str, Path]) -> None:
        self._large_files = large_files
        self._measured: dict[int, int] = {}

    def tokens(self, value: object) -> int:
        return estimate_tokens(value, self._media_tokens)

    def input_of(self, previous: Exchange | None, settings: Json, input: list[StepDict]) -> Usage:
        """What a request reads: its own input, and the conversation before it as the service last counted it."""
        tokens, cached = self.tokens([input, settings]), 0
        while previous:
            if previous.usage.input and "model" in previous.settings:  # an agent's count sums many requests
                tokens, cached = tokens + previous.usage.input + previous.usage.output, previous.usage.cached
                break
            tokens += self.tokens([previous.input, previous.steps])
            previous = previous.previous
        tokens = min(tokens, LONGEST_INPUT)
        return Usage(input=tokens, cached=min(cached, tokens))

    def _media_tokens(self, block: Json) -> int:
        kind, content = block["type"], block.get("data") or block.get("sha256")
        if kind == "image":
            return IMAGE_TOKENS
        if not content:
            return LINKED_TOKENS[kind]
        if hash(content) not in self._measured:
            size = block.get("size") or len(content) * 3 // 4
            guess = max(IMAGE_TOKENS, size // BYTES_A_TOKEN[kind])
            self._measured[hash(content)] = min(self._measure(block) or guess, LONGEST_INPUT)
        return self._measured[hash(content)]

    def _measure(self, block: Json) -> int | None:
        try:
            if "data" in block:
                return _tokens_in(io.BytesIO(base64.b64decode(block["data"])), block)
            with self._large_files[block["sha256"]].open("rb") as file:
                return _tokens_in(file, block)
        except Exception:  # a damaged file can raise anything in a parser, and the service may still read it
            return None


def _tokens_in(file: BinaryIO, block: Json) -> int | None:
    if block["mime_type"] == "application/pdf":
        import pypdf

        return len(pypdf.PdfReader(file).pages) * PAGE_TOKENS
    if block["type"] in TOKENS_A_SECOND:
        from tinytag import TinyTag

        seconds = TinyTag.get(file_obj=file, tags=False).duration or 0
        return math.ceil(seconds * TOKENS_A_SECOND[block["type"]])
    return None


def is_hard_to_estimate(settings: Json, input: Iterable[StepDict]) -> bool:
    """Whether the request holds a document, sound or video, or has a tool of Google's that reads more."""
    if any(tool["type"] != "function" for tool in settings.get("tools", ())):
        return True
    return any(block["type"] in BYTES_A_TOKEN for step in input for block in step.get("content") or ())
