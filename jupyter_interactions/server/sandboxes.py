"""Sandboxes and custom agents. A sandbox here is only its files: nothing runs in it.

The API calls a sandbox an `environment`, and what is mounted in it its `sources`.
"""

import base64
import io
import secrets
import tarfile
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..api.models import MANAGED_AGENTS, is_deep_research, is_googles_agent
from ..steps import Json
from .refusals import Refusal
from .uploads import begin_upload

PAGE_SIZE = 100
LARGEST_INLINE_FILE = 2**20
LARGEST_INLINE_TOTAL = 2**21


@dataclass
class Sandbox:
    """The files that a managed agent works on, and the settings that it was made with."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    files: dict[str, bytes] = field(default_factory=dict)
    mounts: list[Json] = field(default_factory=list)
    network: Any = None

    def configure(self, environment: Json) -> None:
        mounts = environment.get("sources") or ()
        inline = [mount for mount in mounts if mount.get("type") == "inline"]
        sizes = [len(mount.get("content", "")) for mount in inline]
        if sum(sizes) > LARGEST_INLINE_TOTAL or max(sizes, default=0) > LARGEST_INLINE_FILE:
            raise Refusal(400, "Inline sources exceed the size limit.")
        for mount in mounts:
            if not mount.get("target", "").strip("/"):
                raise Refusal(400, "Invalid input at 'environment.sources.target'.")
            self.mounts.append(mount)
        for mount in inline:
            self.files[mount["target"].lstrip("/")] = _inline_data(mount)
        self.network = environment.get("network", self.network)

    def described(self) -> Json:
        return {
            "id": self.id,
            "sources": self.mounts,
            "status": "active",
            "file_count": str(len(self.files)),
            "size_bytes": str(sum(map(len, self.files.values()))),
        }


def _inline_data(mount: Json) -> bytes:
    content: str = mount.get("content", "")
    if mount.get("encoding") == "base64":
        return base64.b64decode(content)
    return content.encode()


class Sandboxes:
    """Every sandbox of the service, and the custom agents that new ones can start from."""

    def __init__(self) -> None:
        self.by_id: dict[str, Sandbox] = {}
        self.custom_agents: dict[str, Json] = {}

    def find(self, id: str) -> Sandbox:
        if id not in self.by_id:
            raise Refusal(404)
        return self.by_id[id]

    def create(self, *environments: Json) -> Sandbox:
        """A new sandbox, with each environment applied over the one before."""
        sandbox = Sandbox()
        for environment in environments:
            sandbox.configure(environment)
        self.by_id[sandbox.id] = sandbox
        return sandbox

    def for_request(self, body: Json) -> Sandbox | None:
        """The sandbox that a request runs in, which is made if the request names none."""
        agent = body.get("agent")
        if not agent:
            return None
        if agent not in (*MANAGED_AGENTS.values(), *self.custom_agents):
            raise Refusal(404, f"Agent '{agent}' not found.")
        environment = body.get("environment")
        if environment is None:
            return None
        if environment == "remote":
            environment = {}
        elif isinstance(environment, str):
            environment = {"environment_id": environment}
        if "environment_id" in environment:
            sandbox = self.find(environment["environment_id"])
            sandbox.configure(environment | {"sources": []})
            return sandbox
        base = self.custom_agents.get(agent, {}).get("base_environment")
        if isinstance(base, dict):
            return self.create(base, environment)
        return self.create(environment)


def _sandboxes(request: Request) -> Sandboxes:
    sandboxes: Sandboxes = request.app.state.service.sandboxes
    return sandboxes


def _page(request: Request, name: str, items: list[Json]) -> Response:
    start = int(request.query_params.get("page_token") or 0)
    end = start + PAGE_SIZE
    page: Json = {}
    if items:
        page[name] = items[start:end]
    if len(items) > end:
        page["next_page_token"] = str(end)
    return JSONResponse(page)


def _is_antigravity(agent: str) -> bool:
    return is_googles_agent(agent) and not is_deep_research(agent)


async def _list_or_create_agents(request: Request) -> Response:
    agents = _sandboxes(request).custom_agents
    if request.method == "GET":
        return _page(request, "agents", list(agents.values()))
    agent = await request.json()
    if not agent.get("id") or not _is_antigravity(agent.get("base_agent", "")):
        raise Refusal(400, "'id' and an Antigravity 'base_agent' are required.")
    if agent["id"] in agents:
        raise Refusal(409, f"Agent '{agent['id']}' already exists.")
    agents[agent["id"]] = agent
    return JSONResponse(agent)


async def _get_or_delete_agent(request: Request) -> Response:
    agents = _sandboxes(request).custom_agents
    id = request.path_params["id"]
    if id not in agents:
        raise Refusal(404)
    if request.method == "DELETE":
        del agents[id]
        return JSONResponse({})
    return JSONResponse(agents[id])


async def _create_sandbox(request: Request) -> Response:
    environment = {}
    if await request.body():
        environment = await request.json()
    return JSONResponse(_sandboxes(request).create(environment).described())


async def _get_or_delete_sandbox(request: Request) -> Response:
    sandboxes = _sandboxes(request)
    sandbox = sandboxes.find(request.path_params["id"])
    if request.method == "DELETE":
        del sandboxes.by_id[sandbox.id]
        return JSONResponse({})
    return JSONResponse(sandbox.described())


def _file_entry(path: str, data: bytes) -> Json:
    return {"name": path.rpartition("/")[2], "path": path, "type": "file", "size_bytes": str(len(data))}


def _tar(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


async def _list_or_download_files(request: Request) -> Response:
    files = _sandboxes(request).find(request.path_params["id"]).files
    path = request.path_params["path"].strip("/")
    inside = {
        name: data for name, data in sorted(files.items()) if not path or f"{name}/".startswith(f"{path}/")
    }
    if request.query_params.get("alt") != "media":
        return _page(request, "files", [_file_entry(name, data) for name, data in inside.items()])
    if not inside:
        raise Refusal(404)
    if path in files:
        return Response(files[path], media_type="application/octet-stream")
    return Response(_tar(inside), media_type="application/x-tar")


async def _upload_file(request: Request) -> Response:
    files = _sandboxes(request).find(request.path_params["id"]).files
    path = request.path_params["path"].strip("/")
    if path in files and request.query_params.get("overwrite") != "true":
        raise Refusal(409, f"'{path}' already exists.")

    def finish(data: bytes) -> Json:
        files[path] = data
        return {"files": [_file_entry(path, data)]}

    return begin_upload(request, finish)


ROUTES = [
    Route("/{version}/agents", _list_or_create_agents, methods=["GET", "POST"]),
    Route("/{version}/agents/{id}", _get_or_delete_agent, methods=["GET", "DELETE"]),
    Route("/{version}/environments", _create_sandbox, methods=["POST"]),
    Route("/{version}/environments/{id}", _get_or_delete_sandbox, methods=["GET", "DELETE"]),
    Route("/{version}/environments/{id}/files/{path:path}", _list_or_download_files),
    Route("/upload/{version}/environments/{id}/files/{path:path}", _upload_file, methods=["PUT", "POST"]),
]
