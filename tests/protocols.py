"""An MCP server and an A2A agent, made with their SDKs."""

import socket
import threading
from contextlib import contextmanager, suppress

import uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

SUMS_SERVER = """
import os, pathlib
from mcp.server import MCPServer
server = MCPServer("sums")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
@server.tool()
def environment() -> str:
    return str(dict(os.environ))
if __name__ == "__main__":
    pathlib.Path("started").touch()
    server.run()
"""


@contextmanager
def serving(make_app, port=0):
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(
            uvicorn.Config(make_app(url), log_config=None, ws="none", timeout_graceful_shutdown=1)
        )
        (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(10)


def echo_agent(url, heard):
    from a2a import helpers, types
    from a2a.server import routes
    from a2a.server.agent_execution import AgentExecutor
    from a2a.server.request_handlers import DefaultRequestHandler
    from a2a.server.tasks import InMemoryTaskStore
    from starlette.applications import Starlette

    class Echo(AgentExecutor):
        async def execute(self, context, event_queue):
            heard.append(context.call_context.state["headers"].get("authorization"))
            await event_queue.enqueue_event(helpers.new_text_message(context.get_user_input().upper()))

        async def cancel(self, context, event_queue):
            raise NotImplementedError

    interface = types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")
    card = types.AgentCard(
        name="echo",
        description="Shouts.",
        version="1",
        supported_interfaces=[interface],
        capabilities=types.AgentCapabilities(),
    )
    handler = DefaultRequestHandler(Echo(), InMemoryTaskStore(), card)
    return Starlette(
        routes=[*routes.create_agent_card_routes(card), *routes.create_jsonrpc_routes(handler, "/")]
    )


@contextmanager
def replying(replies):
    """A loopback server that gives these bodies in turn. Yields its address and the JSON bodies that it got."""
    bodies, left = [], list(replies)

    async def reply(request):
        with suppress(ValueError):
            bodies.append(await request.json())
        content = left.pop(0)
        return Response(
            content, media_type="text/event-stream" if content.startswith(b"data:") else "application/json"
        )

    with serving(
        lambda _: Starlette(routes=[Route("/{path:path}", reply, methods=["GET", "POST", "PUT"])])
    ) as url:
        yield url, bodies
