"""Tells from a server's own count that it dropped a part of the prompt. Ollama does so without a word."""

import json

from ..steps import Json, digest, estimate_tokens, text_in

_USUAL_CONTEXTS = [2**power for power in range(11, 18)]
_SMALLEST_CUT = 1500
"""Tokens. A shorter prompt fits in any context."""


class ContextCheck:
    """It remembers the count of each request, since a conversation that has grown must count more."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def check(self, chat: Json, read: int) -> None:
        """Raises `RuntimeError` if `read` tokens cannot be all of the request."""
        hashes = [digest(chat.get("tools"))]
        for message in chat["messages"]:
            hashes.append(digest(hashes[-1], message))
        texts = [text_in(message["content"]) for message in chat["messages"]]
        likely = estimate_tokens(" ".join(" ".join([*texts, json.dumps(chat.get("tools", ""))]).split()))
        earlier = max(self._counts.get(hash, 0) for hash in hashes[:-1])
        fills_context = likely > read * 1.1 and any(size - 2 <= read <= size for size in _USUAL_CONTEXTS)
        if max(likely, earlier) > _SMALLEST_CUT and (read < likely / 2 or read <= earlier or fills_context):
            raise RuntimeError(
                f"The local model's server read only {read:,} tokens of about {max(likely, earlier):,}, so its answer is "
                "not used. Raise its context length; for Ollama, restart it with OLLAMA_CONTEXT_LENGTH=32768."
            )
        self._counts[hashes[-1]] = read
