"""What the server needs from a source of answers."""

import json
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Literal, Protocol

from ..steps import Json, text_in
from .streaming import StreamFault

EndStatus = Literal[
    "completed", "requires_action", "requires_continuation", "incomplete", "failed", "cancelled"
]


@dataclass
class AnswerRequest:
    """What a source is asked to answer: an accepted body, with the history that it continues."""

    body: Json
    history: list[Json]
    """Every step that the model sees, ending with this request's input."""
    size: int = 0
    """The body's length in bytes."""
    files: dict[str, bytes] = field(default_factory=dict)
    """The sandbox's files, for a managed agent."""

    @property
    def prompt(self) -> str:
        """The last text that the user sent."""
        for step in reversed(self.history):
            if step["type"] == "user_input":
                return text_in([block for block in step["content"] if block["type"] == "text"][-1:])
        return ""


@dataclass
class Answer:
    """What a source gives back. The pieces are produced as the run reads them."""

    pieces: AsyncGenerator[Json, None]
    """`{"step": …}` starts a step, `{"delta": …}` adds to it, and `{"end": …}` gives status and usage."""
    fault: StreamFault | None = None
    """How the script wants the stream of this answer to break."""


class AnswerSource(Protocol):
    """Where the answers come from: a script or a local model."""

    label: str
    """Names the source in the `x-answered-by` header, and so in an answer's footer."""
    signs: bool
    """Whether the source signs its steps, and so refuses unsigned calls in a history."""

    async def answer(self, request: AnswerRequest) -> Answer: ...


def usage(input: int, output: int, thought: int = 0, cached: int = 0) -> Json:
    return {
        "total_tokens": input + output + thought,
        "total_input_tokens": input,
        "total_cached_tokens": cached,
        "total_output_tokens": output,
        "total_tool_use_tokens": 0,
        "total_thought_tokens": thought,
    }


def call_pieces(name: str, arguments: Json) -> list[Json]:
    """A function call, as the service streams it."""
    step = {"id": secrets.token_hex(4), "type": "function_call", "name": name, "arguments": {}}
    return [{"step": step}, {"delta": {"arguments": json.dumps(arguments), "type": "arguments_delta"}}]
