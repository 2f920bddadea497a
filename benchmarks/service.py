"""The one loopback server: Interactions for us, and generateContent for the peers, with the same answers.

A prompt orders its own answer, with words such as `delay=0.5 deltas=20 size=400 pace=0.002`.
"""

import asyncio
import json
import re
import sys
from collections.abc import AsyncIterator

from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from jupyter_interactions.server import Script, Server
from jupyter_interactions.server.run import Run
from jupyter_interactions.steps import Json, text_in

PARAGRAPH = (
    "The **rate** grows as $x^2 + {n}$, from $5 to $10, and `f({n})` follows it closely in every trial.\n\n"
)
TABLE_HEAD = "| Site | Count | Change | Seen | Note |\n|---|--:|--:|---|---|\n"
TABLE_ROW = "| Marsh {n} | {n} | +{n}.5% | yes | **late** in `May` |\n"
STATS = {"requests": 0, "bytes": 0, "tokens": 0, "received": 0}


def order(prompt: str) -> Json:
    asked = {}
    if "calls=" not in prompt:
        asked = {name: float(value) for name, value in re.findall(r"(\w+)=([\d.]+)", prompt[-2000:])}
    size = int(asked.get("size", 400))
    text = "".join(PARAGRAPH.format(n=n) for n in range(size // 90 + 1))[:size]
    if "table" in asked:
        text = (TABLE_HEAD + "".join(TABLE_ROW.format(n=n) for n in range(size // 50)))[:size]
    reply = {"say": text, "chunks": int(asked.get("deltas", 20)), "delay": asked.get("delay", 0)}
    return reply | {
        "pace": asked.get("pace", 0),
        "think": [f"Step {n}" for n in range(int(asked.get("steps", 0)))],
    }


def rule(request: Json) -> Json:
    STATS.update(requests=STATS["requests"] + 1, bytes=request.size)
    reply = order(request.prompt)
    if request.history[-1]["type"] == "user_input" and (
        calls := re.search(r"calls=(\[.*\])", request.prompt)
    ):
        return {"call": json.loads(calls[1])}
    if request.history[-1]["type"] == "function_result":
        return {"say": "Done."}
    if ids := re.findall(r'<row id="(\d+)">', text_in(request.history[-1]["content"])):
        return {"delay": reply["delay"], "json": [{"id": int(id), "answer": reply["say"]} for id in ids]}
    return reply


async def generate(request: HttpRequest) -> Response:
    body = await request.body()
    STATS.update(requests=STATS["requests"] + 1, bytes=len(body))
    reply = order(json.loads(body)["contents"][-1]["parts"][-1]["text"])
    await asyncio.sleep(reply["delay"])

    def chunk(text: str, last: bool) -> Json:
        candidate: Json = {"content": {"role": "model", "parts": [{"text": text}]}}
        if last:
            candidate["finishReason"] = "STOP"
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 9, "totalTokenCount": 18}
        return {"candidates": [candidate], "usageMetadata": usage}

    async def stream() -> AsyncIterator[str]:
        text, count = reply["say"], reply["chunks"]
        for n in range(count):
            piece = text[len(text) * n // count : len(text) * (n + 1) // count]
            yield f"data: {json.dumps(chunk(piece, n == count - 1))}\r\n\r\n"
            if reply["pace"]:
                await asyncio.sleep(reply["pace"])

    if "stream" in request.url.path:
        return StreamingResponse(stream(), media_type="text/event-stream")
    return JSONResponse(chunk(reply["say"], True))


async def control(request: HttpRequest) -> Response:
    service = request.app.state.service
    vars(service.quirks).update(await request.json())
    return JSONResponse(STATS | {"creates": len(service.bodies)})


def recent_history(run: Run) -> list[Json]:
    """Only the last turns, or the server's own work on a long conversation would be timed as ours."""
    runs = [run]
    while runs[-1].parent and (len(runs) < 20 or runs[-1].input[0]["type"] != "user_input"):
        runs.append(runs[-1].parent)
    return [step for run in reversed(runs) for step in (*run.input, *run.accumulator.steps)]


def counting(app: ASGIApp) -> ASGIApp:
    async def counted(scope: Scope, receive: Receive, send: Send) -> None:
        STATS["received"] += int(dict(scope["headers"]).get(b"content-length", 0))
        await app(scope, receive, send)

    return counted


if __name__ == "__main__":
    Run.history = recent_history
    server = Server(Script([rule]), token=sys.argv[1], remember=50_000)
    server.app.add_route("/{version}/models/{action}", generate, ["POST"])
    server.app.add_route("/control", control, ["POST"])
    server.app.add_middleware(counting)
    with server:
        print(server.url, flush=True)
        sys.stdin.read()
