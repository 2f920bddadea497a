"""Resumable uploads, and the Files API on top of them."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..steps import Json
from .refusals import NO_ACCESS_TO_FILE, Refusal

FileState = Literal["PROCESSING", "ACTIVE"]


@dataclass
class _Upload:
    """An upload that has begun. `finish` keeps its data, and gives the body of the last response."""

    finish: Callable[[bytes], Json]
    data: bytearray = field(default_factory=bytearray)


def begin_upload(request: Request, finish: Callable[[bytes], Json]) -> Response:
    id = secrets.token_hex(8)
    request.app.state.uploads[id] = _Upload(finish)
    return JSONResponse({}, headers={"x-goog-upload-url": f"{request.base_url}uploading/{id}"})


async def _take_chunk(request: Request) -> Response:
    uploads: dict[str, _Upload] = request.app.state.uploads
    id = request.path_params["id"]
    if id not in uploads:
        raise Refusal(404)
    upload = uploads[id]
    upload.data += await request.body()
    if "finalize" not in request.headers.get("x-goog-upload-command", ""):
        return JSONResponse({}, headers={"x-goog-upload-status": "active"})
    del uploads[id]
    return JSONResponse(upload.finish(bytes(upload.data)), headers={"x-goog-upload-status": "final"})


def _described(request: Request, id: str, state: FileState) -> Json:
    return {"name": f"files/{id}", "uri": f"{request.base_url}v1beta/files/{id}", "state": state}


async def _create_file(request: Request) -> Response:
    def finish(data: bytes) -> Json:
        id = secrets.token_hex(6)
        request.app.state.service.files[id] = data
        state: FileState = "ACTIVE"
        if request.headers.get("x-goog-upload-header-content-type", "").startswith("video"):
            state = "PROCESSING"
        return {"file": _described(request, id, state)}

    return begin_upload(request, finish)


async def _get_file(request: Request) -> Response:
    if request.path_params["id"] not in request.app.state.service.files:
        raise Refusal(403, NO_ACCESS_TO_FILE)
    return JSONResponse(_described(request, request.path_params["id"], "ACTIVE"))


ROUTES = [
    Route("/upload/{version}/files", _create_file, methods=["POST"]),
    Route("/uploading/{id}", _take_chunk, methods=["POST"]),
    Route("/{version}/files/{id}", _get_file),
]
