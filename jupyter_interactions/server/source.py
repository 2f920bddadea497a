"""What the server needs from a source of answers."""

import json
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from typing import Protocol

from ..steps import Json, text_in

_CODES = {
    400: "invalid_request",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    409: "already_exists",
    429: "too_many_requests",
    503: "service_unavailable",
}


class Refusal(Exception):
    """An HTTP error, with the body that the real service would send."""

    def __init__(
        self, status: int, message: str = "", *, body: object = None, wait: float | None = None
    ) -> None:
        super().__init__(message)
        default = (
            "Requested entity was not found." if status == 404 else "Request contains an invalid argument."
        )
        self.status = status
        self.error = {"message": message or default, "code": _CODES.get(status, "api_error")}
        self.body = body or {"error": self.error}
        self.headers = {} if wait is None else {"retry-after": f"{wait:g}"}


@dataclass
class Request:
    body: Json
    history: list[Json]
    """Every step that the model sees, ending with this request's input."""
    size: int = 0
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
    pieces: AsyncGenerator[Json, None]
    """`{"step": …}` starts a step, `{"delta": …}` adds to it, and `{"end": …}` gives status and usage."""
    fault: Json = field(default_factory=dict)


class Source(Protocol):
    label: str
    signs: bool
    """Whether the source signs its steps, and so refuses unsigned calls in a history."""

    async def answer(self, request: Request) -> Answer: ...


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
