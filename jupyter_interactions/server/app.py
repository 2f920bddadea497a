"""The HTTP routes of interactions, behind the token."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Callable

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ..steps import Json
from . import sandboxes as managed
from . import streaming, uploads
from .run import Run
from .service import Service
from .source import Refusal

LARGEST_BODY = 100 * 2**20
_BAD_KEY = {
    "code": 400,
    "message": "API key not valid. Please pass a valid API key.",
    "status": "INVALID_ARGUMENT",
    "details": [{"reason": "API_KEY_INVALID"}],
}


def make_app(service: Service, token: str) -> Starlette:
    def guard(app: ASGIApp) -> ASGIApp:
        async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
            headers = dict(scope["headers"])
            uploading = scope["path"].startswith("/uploading/")  # its random address is its key
            if not uploading and not secrets.compare_digest(
                headers.get(b"x-goog-api-key", b""), token.encode()
            ):
                await JSONResponse([{"error": _BAD_KEY}], 400)(scope, receive, send)
            elif int(headers.get(b"content-length", 0)) > LARGEST_BODY:
                await _refused(None, Refusal(400, "Request payload size exceeds the limit."))(
                    scope, receive, send
                )
            else:
                await app(scope, receive, send)

        return guarded

    routes = [
        Route("/{version}/interactions", _create, methods=["POST"]),
        Route("/{version}/interactions/{id}", _get, methods=["GET"]),
        Route("/{version}/interactions/{id}", _delete, methods=["DELETE"]),
        Route("/{version}/interactions/{id}/cancel", _cancel, methods=["POST"]),
        *uploads.ROUTES,
        *managed.ROUTES,
    ]
    app = Starlette(routes=routes, middleware=[Middleware(guard)], exception_handlers={Refusal: _refused})
    app.state.service, app.state.uploads = service, {}
    return app


def _refused(_: Request | None, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    return JSONResponse(refusal.body, refusal.status, refusal.headers)


def _label(run: Run) -> dict[str, str]:
    return {"x-answered-by": run.label.encode("ascii", "replace").decode()}


def _stream(
    run: Run, batches: AsyncIterator[list[Json]], fault: Json, closed: Callable[[], None]
) -> Response:
    async def content() -> AsyncIterator[bytes]:
        try:
            async for chunk in streaming.encode(batches, fault):
                yield chunk
        finally:
            closed()

    return StreamingResponse(content(), media_type="text/event-stream", headers=_label(run))


async def _create(request: Request) -> Response:
    service: Service = request.app.state.service
    content = await request.body()
    try:
        body = json.loads(content)
        run, fault = await service.create(body, len(content))
    except (ValueError, TypeError, AttributeError):
        raise Refusal(400, "Invalid JSON payload received.") from None
    if body.get("background"):
        await asyncio.sleep(service.quirks.create_delay)
    if body.get("stream"):  # dropping a foreground stream cancels the run
        return _stream(run, run.follow(), fault, (lambda: None) if body.get("background") else run.cancel)
    if not body.get("background"):
        await asyncio.wait([run.task])
    return JSONResponse(run.stored(with_input=False), headers=_label(run))


async def _get(request: Request) -> Response:
    service: Service = request.app.state.service
    quirks = service.quirks
    if quirks.get_status:
        raise Refusal(quirks.get_status)
    run = service.find(request.path_params["id"])
    if request.query_params.get("stream") != "true":
        return JSONResponse(run.stored(with_input=True), headers=_label(run))
    if quirks.refuse_streams or not run.body.get("background"):
        raise Refusal(400, "This interaction does not support streaming.")
    run.hold_stream(quirks.reconnect_gap)
    last = None if quirks.ignore_last_event_id else request.query_params.get("last_event_id")
    start = next((n + 1 for n, event in enumerate(run.events) if last and event.get("event_id") == last), 0)
    fault = {"kind": quirks.stream_fault, "after": quirks.stream_events, "spare_last": True}

    async def batches() -> AsyncIterator[list[Json]]:
        async for batch in run.follow(start):
            final = batch[-1]
            if final["event_type"] == "interaction.completed" and not quirks.streamed_usage:
                batch[-1] = final | {
                    "interaction": {k: v for k, v in final["interaction"].items() if k != "usage"}
                }
            yield batch

    def closed() -> None:
        run.stream_free_at = time.monotonic() + quirks.reconnect_gap

    return _stream(run, batches(), fault if quirks.stream_events else {}, closed)


async def _cancel(request: Request) -> Response:
    return JSONResponse(request.app.state.service.cancel(request.path_params["id"]).stored(with_input=False))


async def _delete(request: Request) -> Response:
    request.app.state.service.delete(request.path_params["id"])
    return JSONResponse({})
