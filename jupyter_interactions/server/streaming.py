"""Events to the bytes of a stream, and the ways in which a stream can break."""

import asyncio
import json
import math
import re
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from ..steps import Json

FaultKind = Literal["cut", "reset", "stall", "error_event", "bare_error", "malformed"]
FAULT_KINDS: tuple[FaultKind, ...] = get_args(FaultKind)
STALL_SECONDS = 3600

_DEADLINE = {"message": "Deadline expired before operation could complete.", "code": "gateway_timeout"}
_FRAME_OR_REST = re.compile(rb".*?\n\n|.+", re.DOTALL)


class ConnectionReset(Exception):
    """Raised in a response, so that the connection breaks."""


@dataclass(frozen=True)
class StreamFault:
    """How a stream breaks, and where: at the first limit that it reaches, or else before its last event."""

    kind: FaultKind
    after_events: float = math.inf
    after_bytes: float = math.inf
    error: Json = field(default_factory=dict)
    """A `message` and a `code`, for the kinds that send an error."""
    stall_seconds: float = STALL_SECONDS

    async def strike(self) -> bytes:
        """Stall, or reset the connection, or give the last bytes of the broken stream."""
        error = _DEADLINE | self.error
        if self.kind == "error_event":
            return frame({"error": error, "event_type": "error"})
        if self.kind == "bare_error":
            return json.dumps([{"error": error}], indent=2).encode()
        if self.kind == "malformed":
            return b'event: step.delta\ndata: {"index": 1, "delta": {"te\n\n'
        if self.kind == "reset":
            raise ConnectionReset
        if self.kind == "stall":
            await asyncio.sleep(self.stall_seconds)
        return b""


def frame(event: Json) -> bytes:
    """One event, as it is sent."""
    return f"event: {event['event_type']}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode()


def split_frames(chunk: bytes) -> list[bytes]:
    return _FRAME_OR_REST.findall(chunk)


def event_in(framed: bytes) -> Json | None:
    """The inverse of `frame`. The closing `[DONE]` holds no event, and nor does a broken frame."""
    if not framed.endswith(b"\n\n"):
        return None
    _, _, data = framed.partition(b"\ndata: ")
    try:
        event: Json = json.loads(data)
    except ValueError:
        return None
    return event


async def encode(batches: AsyncIterator[list[Json]]) -> AsyncIterator[bytes]:
    """A whole stream, with one chunk for each batch."""
    async for batch in batches:
        yield b"".join(frame(event) for event in batch)
    yield b"event: done\ndata: [DONE]\n\n"


async def encode_until(fault: StreamFault, batches: AsyncIterator[list[Json]]) -> AsyncIterator[bytes]:
    """A stream that ends in a script's fault."""
    events_sent = 0
    bytes_sent = 0
    async for batch in batches:
        chunk = bytearray()
        for event in batch:
            framed = frame(event)
            fits = bytes_sent + len(framed) <= fault.after_bytes
            is_last = event["event_type"] == "interaction.completed"
            if not fits:
                chunk += framed[: int(fault.after_bytes) - bytes_sent]
            if not fits or is_last or events_sent >= fault.after_events:
                yield bytes(chunk)
                yield await fault.strike()
                return
            chunk += framed
            events_sent += 1
            bytes_sent += len(framed)
        yield bytes(chunk)
