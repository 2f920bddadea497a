"""Sandboxes and custom agents. A sandbox here is only its files: nothing runs in it."""

import base64
import io
import secrets
import tarfile
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..api.models import MANAGED_AGENTS
from ..steps import Json
from .source import Refusal
from .uploads import begin_upload

PAGE = 100


@dataclass
class Environment:
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    files: dict[str, bytes] = field(default_factory=dict)
    sources: list[Json] = field(default_factory=list)
    network: Any = None

    def mount(self, fields: Json) -> "Environment":
        inline = [source for source in fields.get("sources") or () if source.get("type") == "inline"]
        sizes = [len(source.get("content", "")) for source in inline]
        if sum(sizes) > 2**21 or max(sizes, default=0) > 2**20:
            raise Refusal(400, "Inline sources exceed the size limit.")
        for source in fields.get("sources") or ():
            if not source.get("target", "").strip("/"):
                raise Refusal(400, "Invalid input at 'environment.sources.target'.")
            self.sources.append(source)
        for source in inline:
            content = source.get("content", "")
            data = base64.b64decode(content) if source.get("encoding") == "base64" else content.encode()
            self.files[source["target"].lstrip("/")] = data
        self.network = fields.get("network", self.network)
        return self

    def described(self) -> Json:
        size = sum(map(len, self.files.values()))
        counts = {"file_count": str(len(self.files)), "size_bytes": str(size)}
        return {"id": self.id, "sources": self.sources, "status": "active"} | counts


class Workshop:
    def __init__(self) -> None:
        self.environments: dict[str, Environment] = {}
        self.agents: dict[str, Json] = {}

    def find(self, id: str) -> Environment:
        if id not in self.environments:
            raise Refusal(404)
        return self.environments[id]

    def create(self, *layers: Json) -> Environment:
        environment = Environment()
        for fields in layers:
            environment.mount(fields)
        return self.environments.setdefault(environment.id, environment)

    def enter(self, body: Json) -> Environment | None:
        """The sandbox that a request runs in."""
        agent, wanted = body.get("agent"), body.get("environment")
        if agent and agent not in (*MANAGED_AGENTS.values(), *self.agents):
            raise Refusal(404, f"Agent '{agent}' not found.")
        if not agent or wanted is None:
            return None
        fields = (
            {} if wanted == "remote" else {"environment_id": wanted} if isinstance(wanted, str) else wanted
        )
        if "environment_id" in fields:
            return self.find(fields["environment_id"]).mount(fields | {"sources": []})
        base = self.agents.get(agent, {}).get("base_environment")
        return self.create(base if isinstance(base, dict) else {}, fields)


def _workshop(request: Request) -> Workshop:
    workshop: Workshop = request.app.state.service.workshop
    return workshop


def _page(request: Request, name: str, items: list[Json]) -> Response:
    start = int(request.query_params.get("page_token") or 0)
    more = {"next_page_token": str(start + PAGE)} if len(items) > start + PAGE else {}
    return JSONResponse(({name: items[start : start + PAGE]} if items else {}) | more)


async def _agents(request: Request) -> Response:
    agents = _workshop(request).agents
    if request.method == "GET":
        return _page(request, "agents", list(agents.values()))
    agent = await request.json()
    if not agent.get("id") or not agent.get("base_agent", "").startswith("antigravity"):
        raise Refusal(400, "'id' and an Antigravity 'base_agent' are required.")
    if agent["id"] in agents:
        raise Refusal(409, f"Agent '{agent['id']}' already exists.")
    return JSONResponse(agents.setdefault(agent["id"], agent))


async def _agent(request: Request) -> Response:
    agents, id = _workshop(request).agents, request.path_params["id"]
    if id not in agents:
        raise Refusal(404)
    return JSONResponse(agents[id] if request.method == "GET" else agents.pop(id) and {})


async def _new_environment(request: Request) -> Response:
    return JSONResponse(
        _workshop(request).create(await request.json() if await request.body() else {}).described()
    )


async def _environment(request: Request) -> Response:
    environment = _workshop(request).find(request.path_params["id"])
    if request.method == "DELETE":
        del _workshop(request).environments[environment.id]
    return JSONResponse(environment.described() if request.method == "GET" else {})


def _entry(path: str, data: bytes) -> Json:
    return {"name": path.rpartition("/")[2], "path": path, "type": "file", "size_bytes": str(len(data))}


async def _files(request: Request) -> Response:
    files, path = (
        _workshop(request).find(request.path_params["id"]).files,
        request.path_params["path"].strip("/"),
    )
    inside = {
        name: data for name, data in sorted(files.items()) if not path or f"{name}/".startswith(f"{path}/")
    }
    if request.query_params.get("alt") != "media":
        return _page(request, "files", [_entry(*item) for item in inside.items()])
    if not inside:
        raise Refusal(404)
    if path in files:
        return Response(files[path], media_type="application/octet-stream")
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in inside.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return Response(buffer.getvalue(), media_type="application/x-tar")


async def _upload(request: Request) -> Response:
    files, path = (
        _workshop(request).find(request.path_params["id"]).files,
        request.path_params["path"].strip("/"),
    )
    if path in files and request.query_params.get("overwrite") != "true":
        raise Refusal(409, f"'{path}' already exists.")

    def finish(data: bytes) -> Json:
        files[path] = data
        return {"files": [_entry(path, data)]}

    return begin_upload(request, finish)


ROUTES = [
    Route("/{version}/agents", _agents, methods=["GET", "POST"]),
    Route("/{version}/agents/{id}", _agent, methods=["GET", "DELETE"]),
    Route("/{version}/environments", _new_environment, methods=["POST"]),
    Route("/{version}/environments/{id}", _environment, methods=["GET", "DELETE"]),
    Route("/{version}/environments/{id}/files/{path:path}", _files),
    Route("/upload/{version}/environments/{id}/files/{path:path}", _upload, methods=["PUT", "POST"]),
]
