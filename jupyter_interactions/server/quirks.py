"""Faults of the real service that can be switched on, for tests and lessons.

`QuirksMiddleware` stands in front of the routes and is the only reader of `Quirks`. It refuses a request, or
changes it on its way in, or changes the response on its way out. The service behind it always behaves well.
"""

import asyncio
import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..steps import Json
from . import rules, streaming
from .answers import AnswerSource
from .refusals import MALFORMED_BODY, Refusal
from .service import NOT_CANCELLABLE, NOT_STREAMABLE, Service, UnknownParent
from .streaming import FAULT_KINDS, FaultKind, StreamFault

_CREATE_PATH = re.compile(r"/[^/]+/interactions")
_RUN_PATH = re.compile(r"/[^/]+/interactions/(?P<id>[^/]+)")
_CANCEL_PATH = re.compile(r"/[^/]+/interactions/(?P<id>[^/]+)/cancel")


@dataclass
class Quirks:
    """The switches. All are off by default, and any may be changed while the server runs."""

    gone_status: int = 400
    """The status for an unknown `previous_interaction_id`: 400, 403 or 404."""
    reject_signatures: bool = False
    """Refuse every history that holds a signature."""
    requests_per_minute: int = 0
    """Answer 429 beyond this rate, with a burst of one second's worth."""
    event_ids: bool = True
    """Give the deltas of background model streams an `event_id`."""
    ignore_last_event_id: bool = False
    """Replay a resumed stream from its start."""
    stream_events: int = 0
    """Cut each stream of a background run after this many events, as the service does near 600 s."""
    stream_fault: FaultKind = "cut"
    """How it is cut: any `kind` of a script's fault."""
    reconnect_gap: float = 0.0
    """Refuse a second stream of one run, or a reconnection within this many seconds."""
    refuse_streams: bool = False
    """Refuse every GET with `stream=true`, so that only polling works."""
    get_status: int = 0
    """Answer every GET of an interaction with this status."""
    refuse_cancel: bool = False
    """Refuse to cancel any run."""
    cancel_lag: float = 0.0
    """Seconds for which a cancelled run still reads `in_progress`."""
    create_delay: float = 0.0
    """Seconds between starting a background run and replying with its id."""
    streamed_usage: bool = True
    """Include usage in a background run's last event."""
    delete_status: int = 0
    """Answer every DELETE with this status."""


class ServiceWithQuirks(Service):
    """The plain service, carrying the switches where its users reach them: `service.quirks`."""

    def __init__(self, source: AnswerSource, quirks: Quirks, *, remember: int = 0) -> None:
        super().__init__(source, remember=remember)
        self.quirks = quirks


class QuirksMiddleware:
    """Applies the quirks to the routes of interactions, with one method for each route."""

    def __init__(self, app: ASGIApp, service: ServiceWithQuirks) -> None:
        self._app = app
        self._service = service
        self._rate_limit = _RateLimit()
        self._stream_free_at: dict[str, float] = {}
        """By a run's id, when it may next be streamed."""

    @property
    def _quirks(self) -> Quirks:
        return self._service.quirks

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        method, path = scope["method"], scope["path"]
        try:
            if method == "POST" and _CREATE_PATH.fullmatch(path):
                await self._create(request, send)
            elif method == "POST" and (found := _CANCEL_PATH.fullmatch(path)):
                await self._cancel(found["id"], request, send)
            elif method == "GET" and (found := _RUN_PATH.fullmatch(path)):
                await self._get(found["id"], request, send)
            elif method == "DELETE" and _RUN_PATH.fullmatch(path):
                await self._delete(request, send)
            else:
                await self._app(scope, receive, send)
        except Refusal as refusal:
            await refusal.response()(scope, receive, send)

    async def _create(self, request: Request, send: Send) -> None:
        quirks = self._quirks
        content = await request.body()
        if quirks.requests_per_minute or quirks.reject_signatures or quirks.gone_status != 400:
            with suppress(*MALFORMED_BODY):  # the route refuses such a body
                self._check_create(await request.json())

        async def send_late(message: Message) -> None:
            is_accepted = message["type"] == "http.response.start" and message["status"] == 200
            if is_accepted and quirks.create_delay and (await request.json()).get("background"):
                await asyncio.sleep(quirks.create_delay)
            await send(message)

        editor = _StreamEditor(send_late, event_ids=quirks.event_ids)
        await self._app(request.scope, _receive_again(content, request.receive), editor.send)

    def _check_create(self, body: Any) -> None:
        """Repeats the service's first checks, so that a quirk hides no mistake that the service finds earlier."""
        try:
            rules.check_request(body)
            if self._quirks.requests_per_minute:
                self._rate_limit.admit(self._quirks.requests_per_minute)
            steps = rules.input_steps(body.get("input"))
            try:
                self._service.find_parent(body)
            except UnknownParent:
                raise Refusal(self._quirks.gone_status) from None
            if self._quirks.reject_signatures and any(step.get("signature") for step in steps):
                raise Refusal(400, "Corrupted thought signature.")
        except Refusal:
            self._service.bodies.append(body)
            raise

    async def _get(self, id: str, request: Request, send: Send) -> None:
        if self._quirks.get_status:
            raise Refusal(self._quirks.get_status)
        if request.query_params.get("stream") == "true":
            await self._stream(id, request, send)
        else:
            await self._app(request.scope, request.receive, send)

    async def _stream(self, id: str, request: Request, send: Send) -> None:
        quirks = self._quirks
        self._service.find_streamable(id)
        if quirks.refuse_streams:
            raise Refusal(400, NOT_STREAMABLE)
        if quirks.reconnect_gap and time.monotonic() < self._stream_free_at.get(id, 0.0):
            raise Refusal(400, "Precondition check failed.")
        scope = request.scope
        if quirks.ignore_last_event_id or not quirks.event_ids:
            scope = _without_parameter(request, "last_event_id")
        fault = None
        if quirks.stream_events and quirks.stream_fault in FAULT_KINDS:
            fault = StreamFault(quirks.stream_fault, after_events=quirks.stream_events)
        editor = _StreamEditor(send, event_ids=quirks.event_ids, usage=quirks.streamed_usage, fault=fault)
        self._stream_free_at[id] = math.inf
        try:
            with suppress(_StreamEnded):
                await self._app(scope, request.receive, editor.send)
        finally:
            self._stream_free_at[id] = time.monotonic() + quirks.reconnect_gap

    async def _cancel(self, id: str, request: Request, send: Send) -> None:
        run = self._service.find_cancellable(id)
        if self._quirks.refuse_cancel:
            raise Refusal(400, NOT_CANCELLABLE)
        respond = self._app
        if self._quirks.cancel_lag:
            asyncio.get_running_loop().call_later(self._quirks.cancel_lag, run.cancel)
            respond = JSONResponse(run.described(with_input=False))
        await respond(request.scope, request.receive, send)

    async def _delete(self, request: Request, send: Send) -> None:
        if self._quirks.delete_status:
            raise Refusal(self._quirks.delete_status, "The interaction cannot be deleted now.")
        await self._app(request.scope, request.receive, send)


class _RateLimit:
    """A token bucket that holds one second's worth of requests, and at least one."""

    def __init__(self) -> None:
        self._left = 0.0
        self._counted_at = -math.inf

    def admit(self, per_minute: int) -> None:
        per_second = per_minute / 60
        now = time.monotonic()
        self._left = min(max(per_second, 1.0), self._left + (now - self._counted_at) * per_second)
        self._counted_at = now
        if self._left < 1:
            raise Refusal(429, "Resource has been exhausted (e.g. check quota).")
        self._left -= 1


class _StreamEnded(Exception):
    """Stops the route from sending more, once a fault has ended its stream."""


class _StreamEditor:
    """Stands in for ASGI's `send`: takes fields out of a stream's events, and breaks the stream off."""

    def __init__(
        self, send: Send, *, event_ids: bool, usage: bool = True, fault: StreamFault | None = None
    ) -> None:
        self._send = send
        self._keeps_event_ids = event_ids
        self._keeps_usage = usage
        self._fault = fault
        self._events_sent = 0

    async def send(self, message: Message) -> None:
        changes_nothing = self._keeps_event_ids and self._keeps_usage and self._fault is None
        is_part_of_stream = message.get("more_body", False)
        if changes_nothing or not is_part_of_stream:
            await self._send(message)
            return
        chunk = bytearray()
        for framed in streaming.split_frames(message["body"]):
            event = streaming.event_in(framed)
            if event is None:
                chunk += framed
                continue
            if self._fault and self._events_sent >= self._fault.after_events:
                await self._send_body(bytes(chunk))
                await self._send_body(await self._fault.strike(), is_last=True)
                raise _StreamEnded
            self._remove_fields(event)
            chunk += streaming.frame(event)
            self._events_sent += 1
        await self._send_body(bytes(chunk))

    async def _send_body(self, body: bytes, *, is_last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": not is_last})

    def _remove_fields(self, event: Json) -> None:
        if not self._keeps_event_ids:
            event.pop("event_id", None)
        if not self._keeps_usage and event["event_type"] == "interaction.completed":
            event["interaction"].pop("usage", None)


def _receive_again(content: bytes, receive: Receive) -> Receive:
    """Hands the route a body that the middleware has already read."""
    unread: list[Message] = [{"type": "http.request", "body": content}]

    async def receive_again() -> Message:
        if unread:
            return unread.pop()
        return await receive()

    return receive_again


def _without_parameter(request: Request, unwanted: str) -> Scope:
    kept = [(name, value) for name, value in request.query_params.multi_items() if name != unwanted]
    return {**request.scope, "query_string": urlencode(kept).encode()}
