"""Events to the bytes of a stream, with a script's fault in it."""

import asyncio
import json
from collections.abc import AsyncIterator

from ..steps import Json

STREAM_FAULTS = ("cut", "reset", "stall", "error_event", "bare_error", "malformed")
_DEADLINE = {"message": "Deadline expired before operation could complete.", "code": "gateway_timeout"}


class Reset(Exception):
    """Raised in a response, so that the connection breaks."""


def frame(event: Json) -> bytes:
    return f"event: {event['event_type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


async def encode(batches: AsyncIterator[list[Json]], fault: Json) -> AsyncIterator[bytes]:
    """A fault strikes after `after` events or `after_bytes` bytes; by default, just before the last event."""
    kind = fault.get("kind") if fault.get("kind") in STREAM_FAULTS else None
    events_left = fault.get("after", float("inf"))
    bytes_left = fault.get("after_bytes", float("inf"))
    async for batch in batches:
        data = bytearray()
        for event in batch:
            last = event["event_type"] == "interaction.completed" and not fault.get("spare_last")
            framed = frame(event)
            if kind and (last or events_left <= 0 or len(framed) > bytes_left):
                yield bytes(data) + (framed[:bytes_left] if len(framed) > bytes_left else b"")
                async for ending in _strike(kind, fault):
                    yield ending
                return
            data += framed
            events_left -= 1
            bytes_left -= len(framed)
        yield bytes(data)
    yield b"event: done\ndata: [DONE]\n\n"


async def _strike(kind: str, fault: Json) -> AsyncIterator[bytes]:
    error = _DEADLINE | {name: fault[name] for name in ("message", "code") if name in fault}
    if kind == "error_event":
        yield frame({"error": error, "event_type": "error"})
    elif kind == "bare_error":
        yield json.dumps([{"error": error}], indent=2).encode()
    elif kind == "malformed":
        yield b'event: step.delta\ndata: {"index": 1, "delta": {"te\n\n'
    elif kind == "stall":
        await asyncio.sleep(fault.get("seconds", 3600))
    elif kind == "reset":
        raise Reset
