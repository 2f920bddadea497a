"""Keeps requests and replies as they crossed the network, with the key masked and long data cut."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from ..masking import MASK, mask
from ..steps import parse_json

LONGEST_TEXT = 2000
LONGEST_LIST = 100
MOST_CALLS = 10
"""For one request, with its retries and a job's polls. A later one replaces the last."""
_LARGE = 32_000
_PLAIN_HEADERS = ("content-type", "accept", "user-agent", "api-revision")
_KEY_HEADERS = ("x-goog-api-key", "authorization")
_noted: "ContextVar[list[HttpCall] | None]" = ContextVar("wire", default=None)


@dataclass(repr=False)
class HttpCall:
    """One request with its reply."""

    method: str
    url: str
    headers: dict[str, str]
    status: int | None
    """None if the answer was replayed, so that this was rebuilt from what is stored."""
    sent: Any
    received: Any = field(default_factory=bytearray)
    """Each of the two is bytes until it is first read."""

    @property
    def request(self) -> Any:
        """The body as JSON."""
        if isinstance(self.sent, bytes):
            self.sent = cut(_json_or_text(self.sent)) if self.sent else None
        return self.sent

    @property
    def reply(self) -> Any:
        """The body as JSON; for a stream, the list of its events."""
        if isinstance(self.received, bytearray):
            self.received = _reply_in(bytes(self.received))
        return self.received

    def __repr__(self) -> str:
        lines = [f"{self.method} {self.url}", *(f"{name}: {value}" for name, value in self.headers.items())]
        if self.request is not None:
            lines += ["", _indented(self.request)]
        lines += ["", f"Reply: {self.status}" if self.status else "Reply, as it is stored:"]
        if isinstance(self.reply, list):
            return "\n".join([*lines, *(json.dumps(event, ensure_ascii=False) for event in self.reply)])
        return "\n".join([*lines, _indented(self.reply)])


@contextmanager
def noting(calls: list[HttpCall]) -> Iterator[None]:
    """Add to the list the calls that this task makes within the block."""
    token = _noted.set(calls)
    try:
        yield
    finally:
        _noted.reset(token)
        for call in calls:
            if len(call.sent or b"") + len(call.received) > _LARGE:
                call.request, call.reply  # noqa: B018 (reading them lets go of what is cut)


def is_noting() -> bool:
    return _noted.get() is not None


def note(method: str, url: str, headers: Mapping[str, str], body: bytes, status: int) -> None:
    shown = {name: headers[name] for name in _PLAIN_HEADERS if name in headers}
    shown |= {name: MASK for name in _KEY_HEADERS if name in headers}
    if (calls := _noted.get()) is not None:
        calls[MOST_CALLS - 1 :] = [HttpCall(method, mask(url), shown, status, body)]


def note_received(chunk: bytes) -> None:
    if (calls := _noted.get()) and isinstance(calls[-1].received, bytearray):
        calls[-1].received += chunk


def cut(value: Any, longest: int = LONGEST_TEXT) -> Any:
    """Bytes in base64 and signatures say nothing to a reader, so they are cut shorter than words."""
    if isinstance(value, dict):
        return {
            name: cut(item, 60 if name in ("data", "signature") else LONGEST_TEXT)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [cut(item) for item in _ends(value)]
    if isinstance(value, str) and len(value := mask(value)) > longest:
        return f"{value[:longest]}… ({len(value) - longest:,} more characters)"
    return value


def _ends(items: list[Any]) -> list[Any]:
    if len(items) <= LONGEST_LIST:
        return items
    return [*items[: LONGEST_LIST - 20], f"… ({len(items) - LONGEST_LIST + 1:,} more)", *items[-19:]]


def _reply_in(content: bytes) -> Any:
    events = [line[5:].strip() for line in content.splitlines() if line.startswith(b"data:")]
    if not events:
        return cut(_json_or_text(content))
    return [cut(_json_or_text(event)) if isinstance(event, bytes) else event for event in _ends(events)]


def _json_or_text(content: bytes) -> Any:
    try:
        return parse_json(content)
    except ValueError:
        return content.decode(errors="replace")


def _indented(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)
