"""Bytes of an event stream to JSON events.

A standard SSE reader drops lines that have no field name, and that is how the service reports some errors.
"""

from typing import Any

from ..steps import Json, parse_json

MALFORMED: Json = {"event_type": "malformed"}


class EventReader:
    """Reads one stream, whose chunks may end anywhere, even inside a character."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._bare: list[bytes] = []

    def feed(self, chunk: bytes) -> list[Json]:
        """The events that this chunk completes."""
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        self._unfinished.append(rest)
        events: list[Json] = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif not line.strip():
                payload = b"\n".join(self._data).strip()
                self._data.clear()
                if payload not in (b"[DONE]", b""):
                    event = _load(payload)
                    if not isinstance(event, dict):
                        event = MALFORMED
                    events.append(event)
            elif not line.startswith((b"event:", b"id:", b"retry:", b":")):
                self._bare.append(line)
        return events

    def close(self) -> list[Json]:
        """What is left at the end of the stream: a last whole event, or a bare error."""
        events = [event for event in self.feed(b"\n\n") if event is not MALFORMED]
        bare = _load(b"\n".join(self._bare))
        if isinstance(bare, list) and bare:
            bare = bare[0]
        if isinstance(bare, dict) and "error" in bare:
            events.append({"event_type": "error", "error": bare["error"]})
        return events


def _load(payload: bytes) -> Any:
    try:
        return parse_json(payload)
    except ValueError:
        return None
