"""Resumable uploads, and the Files API on top of them."""

import secrets
from collections.abc import Callable

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..steps import Json
from .source import Refusal


def begin_upload(request: Request, finish: Callable[[bytes], Json]) -> Response:
    id = secrets.token_hex(8)
    request.app.state.uploads[id] = (bytearray(), finish)
    return JSONResponse({}, headers={"x-goog-upload-url": f"{request.base_url}uploading/{id}"})


async def _chunk(request: Request) -> Response:
    if request.path_params["id"] not in request.app.state.uploads:
        raise Refusal(404)
    data, finish = request.app.state.uploads[request.path_params["id"]]
    data += await request.body()
    if "finalize" not in request.headers.get("x-goog-upload-command", ""):
        return JSONResponse({}, headers={"x-goog-upload-status": "active"})
    del request.app.state.uploads[request.path_params["id"]]
    return JSONResponse(finish(bytes(data)), headers={"x-goog-upload-status": "final"})


def _described(request: Request, id: str, state: str) -> Json:
    return {"name": f"files/{id}", "uri": f"{request.base_url}v1beta/files/{id}", "state": state}


async def _create_file(request: Request) -> Response:
    def finish(data: bytes) -> Json:
        request.app.state.service.files[id := secrets.token_hex(6)] = data
        is_video = request.headers.get("x-goog-upload-header-content-type", "").startswith("video")
        return {"file": _described(request, id, "PROCESSING" if is_video else "ACTIVE")}

    return begin_upload(request, finish)


async def _get_file(request: Request) -> Response:
    if request.path_params["id"] not in request.app.state.service.files:
        raise Refusal(403, "You do not have permission to access the File or it may not exist.")
    return JSONResponse(_described(request, request.path_params["id"], "ACTIVE"))


ROUTES = [
    Route("/upload/{version}/files", _create_file, methods=["POST"]),
    Route("/uploading/{id}", _chunk, methods=["POST"]),
    Route("/{version}/files/{id}", _get_file),
]
