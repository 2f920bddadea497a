"""The HTTP routes of interactions, behind the token."""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from . import batches, sandboxes, streaming, uploads
from .refusals import MALFORMED_BODY, Refusal
from .run import Run
from .service import Service

LARGEST_BODY = 100 * 2**20
_BAD_KEY = {
    "code": 400,
    "message": "API key not valid. Please pass a valid API key.",
    "status": "INVALID_ARGUMENT",
    "details": [{"reason": "API_KEY_INVALID"}],
}


def make_app(service: Service, token: str, *middleware: Middleware) -> Starlette:
    """The `middleware` sees only the requests that the guard lets in."""
    routes = [
        Route("/{version}/interactions", _create, methods=["POST"]),
        Route("/{version}/interactions/{id}", _get, methods=["GET"]),
        Route("/{version}/interactions/{id}", _delete, methods=["DELETE"]),
        Route("/{version}/interactions/{id}/cancel", _cancel, methods=["POST"]),
        *batches.ROUTES,
        *uploads.ROUTES,
        *sandboxes.ROUTES,
    ]
    app = Starlette(
        routes=routes,
        middleware=[Middleware(_Guard, token), *middleware],
        exception_handlers={Refusal: _refused},
    )
    app.state.service = service
    app.state.uploads = {}
    return app


class _Guard:
    """Middleware that turns away a request with the wrong token, or with too large a body."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app = app
        self._token = token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        has_token = secrets.compare_digest(headers.get(b"x-goog-api-key", b""), self._token)
        is_upload = scope["path"].startswith("/uploading/")  # its random address is its key
        respond = self._app
        if not has_token and not is_upload:
            respond = JSONResponse([{"error": _BAD_KEY}], 400)
        elif int(headers.get(b"content-length", 0)) > LARGEST_BODY:
            respond = Refusal(400, "Request payload size exceeds the limit.").response()
        await respond(scope, receive, send)


def _refused(_: Request, refusal: Exception) -> Response:
    assert isinstance(refusal, Refusal)
    return refusal.response()


def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def _headers(run: Run) -> dict[str, str]:
    return {"x-answered-by": run.label.encode("ascii", "replace").decode()}


def _stream(run: Run, chunks: AsyncIterator[bytes]) -> Response:
    async def content() -> AsyncIterator[bytes]:
        try:
            async for chunk in chunks:
                yield chunk
        finally:
            if not run.is_background:  # dropping a foreground stream cancels the run
                run.cancel()

    return StreamingResponse(content(), media_type="text/event-stream", headers=_headers(run))


async def _create(request: Request) -> Response:
    content = await request.body()
    try:
        body = json.loads(content)
        run, fault = await _service(request).create(body, len(content))
    except MALFORMED_BODY:
        raise Refusal(400, "Invalid JSON payload received.") from None
    if body.get("stream"):
        if fault:
            return _stream(run, streaming.encode_until(fault, run.follow()))
        return _stream(run, streaming.encode(run.follow()))
    if not run.is_background:
        await asyncio.wait([run.task])
    return JSONResponse(run.described(with_input=False), headers=_headers(run))


async def _get(request: Request) -> Response:
    id = request.path_params["id"]
    if request.query_params.get("stream") == "true":
        run = _service(request).find_streamable(id)
        return _stream(run, streaming.encode(run.follow(request.query_params.get("last_event_id"))))
    run = _service(request).find(id)
    return JSONResponse(run.described(with_input=True), headers=_headers(run))


async def _cancel(request: Request) -> Response:
    run = _service(request).find_cancellable(request.path_params["id"])
    run.cancel()
    return JSONResponse(run.described(with_input=False))


async def _delete(request: Request) -> Response:
    _service(request).delete(request.path_params["id"])
    return JSONResponse({})
