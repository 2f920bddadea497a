"""Tools of MCP servers, through the official SDK. A server starts when a turn first needs it, and then stays."""

import asyncio
import json
import os
import re
import tempfile
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from typing_extensions import TypedDict

from ..errors import ConsentError, SetupError, ToolError, missing_extra
from ..questions import Question
from ..settings import path_of
from ..steps import Json, clip, digest, text_in
from ..turn.context import TurnContext
from ..turn.state import TurnState
from ..turn.tool import MCP_PREFIX, Call, Tool
from .approval import Approvals
from .functions import LARGEST_RESULT, bounded, with_blocks

START_SECONDS = 60
_VARIABLE = re.compile(r"\$(\w+)|\$\{(\w+)(?::-([^}]*))?\}")


def with_variables(text: object) -> str:
    """`$NAME`, `${NAME}` and `${NAME:-default}`, from the environment."""
    return _VARIABLE.sub(_value_of_variable, str(text))


def _value_of_variable(found: re.Match[str]) -> str:
    bare_name, name_in_braces, default = found.groups()
    if default is None:
        default = found[0]
    return os.environ.get(bare_name or name_in_braces, default)


def root_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return clip(str(error) or type(error).__name__, 200)


class _Collections(TypedDict, total=False):
    """The keys of a server's settings that hold several values."""

    args: list[Any]
    includetools: list[Any]
    excludetools: list[Any]
    env: dict[Any, Any]
    headers: dict[Any, Any]


@cache
def _adapter(shape: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(shape)


def _configs(given: Any) -> dict[str, Json]:
    """Each server's settings, checked, and with their keys in one spelling."""
    from pydantic import ValidationError

    try:
        entries = _adapter(dict[Any, dict[Any, Any]]).validate_python(given, strict=True)
    except ValidationError:
        raise ValueError("MCP servers must be a mapping from names to their settings") from None
    configs = {}
    for name, entry in entries.items():
        configs[name] = {str(key).replace("_", "").lower(): value for key, value in entry.items()}
    try:
        _adapter(dict[Any, _Collections]).validate_python(configs, strict=True)
    except ValidationError as error:
        problem = error.errors()[0]
        name, key = problem["loc"]
        kind = "list" if problem["type"] == "list_type" else "mapping"
        raise ValueError(f"`{key}` of the MCP server {name} must be a {kind}") from None
    return configs


@dataclass(frozen=True)
class McpServer:
    """A server as a settings file or an agent's file defines it. `McpPool` starts it."""

    name: str
    config: Json
    """With its keys in lower case and without underscores, since settings and agent files spell them apart."""
    folder: Path
    from_project: bool

    @classmethod
    def all_in(cls, given: Any, folder: Path, from_project: bool) -> "dict[str, McpServer]":
        """Raises `ValueError`."""
        if given == {}:  # most agents have none, and listing them should not wait for Pydantic's import
            return {}
        return {name: cls(name, config, folder, from_project) for name, config in _configs(given).items()}

    @property
    def prefix(self) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "_", f"{MCP_PREFIX}{self.name}_")


class _Session:
    """The connection to one server. A task holds it, since the SDK's contexts must be entered and left in one."""

    def __init__(self, server: McpServer) -> None:
        self.server = server
        self.client: Any = None
        self.tools: list[Any] = []
        self.trouble = ""
        self.settled = asyncio.Event()
        self.task = asyncio.create_task(self._hold())

    async def _hold(self) -> None:
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            try:
                async with AsyncExitStack() as stack:
                    await self._open(stack, log)
                    self.settled.set()
                    await asyncio.Future()
            except Exception as error:  # a server is anyone's program
                log.seek(0)
                self.trouble = ". ".join(filter(None, [root_cause(error), clip(log.read()[-200:], 200)]))
            finally:
                self.settled.set()

    async def _open(self, stack: AsyncExitStack, log: IO[str]) -> None:
        import httpx2
        import mcp
        from mcp.client.sse import sse_client
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        config = self.server.config
        env = {name: with_variables(value) for name, value in config.get("env", {}).items()}
        headers = {name: with_variables(value) for name, value in config.get("headers", {}).items()}
        url = with_variables(config.get("httpurl") or config.get("url") or "")
        transport: Any
        if "command" in config:
            parameters = mcp.StdioServerParameters(
                command=with_variables(config["command"]),
                args=list(map(with_variables, config.get("args", ()))),
                env=env,  # the SDK adds only a few harmless variables, so the API key stays here
                cwd=self.server.folder / path_of(with_variables(config.get("cwd", "."))),
            )
            transport = stdio_client(parameters, log)  # type: ignore[arg-type]
        elif not url:
            raise ValueError("it has no command, url or httpUrl")
        elif _uses_sse(config, url):
            transport = sse_client(url, headers)
        else:
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None))
            transport = streamable_http_client(url, http_client=await stack.enter_async_context(http))
        self.client = await stack.enter_async_context(mcp.Client(transport))
        cursor = None
        for _ in range(50):
            page = await self.client.list_tools(cursor=cursor)
            self.tools += page.tools
            cursor = page.next_cursor
            if not cursor:
                break


def _uses_sse(config: Json, url: str) -> bool:
    """Whether the server speaks the older transport, and not streamable HTTP."""
    if "httpurl" in config:
        return False
    if "type" in config:
        return bool(config["type"] == "sse")
    return url.endswith("/sse")


class McpPool:
    """The servers that this kernel has started, and their tools in the form that a turn calls."""

    def __init__(self, approvals: Approvals) -> None:
        self._approvals = approvals
        self._sessions: dict[str, _Session] = {}

    async def tools(self, server: McpServer, context: TurnContext, state: TurnState) -> list[Tool]:
        """Raises `SetupError` if the server does not start, or has no consent."""
        if find_spec("mcp") is None:
            raise missing_extra(f"The MCP server {server.name}", "mcp")
        what, definition = f"the MCP server {server.name}", json.dumps(server.config, indent=2, default=str)
        if server.from_project and not await self._approvals.consent(context, state, what, definition):
            raise ConsentError(
                f"The project defines {what}, and it has no consent.\nRun the cell yourself, and answer yes."
            )
        key = digest(server.name, definition, str(server.folder), server.from_project)
        if key not in self._sessions or self._sessions[key].task.done():
            self._sessions[key] = _Session(server)
            state.begin()
        session = self._sessions[key]
        try:
            await asyncio.wait_for(session.settled.wait(), START_SECONDS)
        except TimeoutError:
            session.task.cancel()
            session.trouble = f"no answer in {START_SECONDS} s"
        if session.trouble:
            raise SetupError(
                f"The MCP server {server.name} did not start: {session.trouble}\nCheck its settings."
            )
        included, excluded = server.config.get("includetools"), server.config.get("excludetools", ())
        wanted = [
            t for t in session.tools if t.name not in excluded and (included is None or t.name in included)
        ]
        return [self._tool(session, tool) for tool in wanted]

    def _tool(self, session: _Session, tool: Any) -> Tool:
        server = session.server
        name = server.prefix + re.sub(r"[^A-Za-z0-9_-]", "_", tool.name)
        if len(name) > 64:
            name = f"{name[:55]}_{digest(name)[:8]}"
        trusted = server.config.get("trust") in (True, "true") and not server.from_project

        async def run(call: Call) -> str | list[Json]:
            arguments = json.dumps(call.arguments, indent=2, ensure_ascii=False)
            question = Question(
                call.spec.who, f"wants to call {tool.name} on {server.name}:", arguments, "json"
            )
            async with self._approvals.acting(call, name, question, trusted=trusted):
                try:
                    seconds = float(server.config.get("timeout", 600_000)) / 1000
                    result = await session.client.call_tool(
                        tool.name, call.arguments, read_timeout_seconds=seconds
                    )
                except Exception as error:
                    if "closed" in root_cause(error).lower():
                        session.task.cancel()  # so that the next turn starts it again
                    raise ToolError(f"The MCP server {server.name} failed: {root_cause(error)}") from None
            texts = [_text_of(block) for block in result.content if block.type != "image"]
            text = bounded("\n".join(texts) or text_in(result.structured_content), LARGEST_RESULT)
            if result.is_error:
                raise ToolError(text)
            images = [
                {"type": "image", "mime_type": b.mime_type, "data": b.data}
                for b in result.content
                if b.type == "image"
            ]
            return with_blocks(text, images[:8])

        schema = {key: value for key, value in tool.input_schema.items() if key != "$schema"}
        return Tool(name, tool.description or tool.name, schema, run, on_replay="act")


def _text_of(block: Any) -> str:
    holder = getattr(block, "resource", block)
    return str(getattr(holder, "text", None) or f"[{block.type} {getattr(holder, 'uri', '')}]")
