"""The Batch API. Each request goes to the same source of answers as an interaction does."""

import asyncio
import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from ..steps import Json, answer_text, text_block, user_input
from .refusals import NO_ACCESS_TO_FILE, Refusal

_FINISH_REASONS = {"completed": "STOP", "incomplete": "MAX_TOKENS"}


@dataclass
class Batch:
    """One batch, and the results that it has so far."""

    id: str
    model: str
    label: str
    file: str
    requests: list[Json]
    results: list[Json] = field(default_factory=list)
    state: str = "PENDING"
    task: "asyncio.Task[None] | None" = None

    @property
    def is_done(self) -> bool:
        return self.state not in ("PENDING", "RUNNING")

    def described(self) -> Json:
        name = f"batches/{self.id}"
        about: Json = {
            "model": f"models/{self.model}",
            "displayName": self.label,
            "inputConfig": {"fileName": self.file},
            "batchStats": {"requestCount": str(len(self.requests))},
            "state": f"BATCH_STATE_{self.state}",
            "name": name,
        }
        if not self.is_done:
            return {"name": name, "metadata": about}
        output = {"responsesFile": f"files/batch-{self.id}"}
        return {"name": name, "metadata": about | {"output": output}, "done": True, "response": output}


def _interaction_body(model: str, request: Json) -> Json:
    blocks = []
    for part in request["contents"][0]["parts"]:
        if "text" in part:
            blocks.append(text_block(part["text"]))
        elif data := part.get("inlineData"):
            kind = data["mimeType"].partition("/")[0].replace("application", "document")
            blocks.append({"type": kind, "mime_type": data["mimeType"], "data": data["data"]})
        else:
            blocks.append({"type": "document", "uri": part["fileData"]["fileUri"]})
    body: Json = {"model": model, "input": [user_input(*blocks)], "store": False}
    config = request.get("generationConfig", {})
    if "systemInstruction" in request:
        body["system_instruction"] = request["systemInstruction"]["parts"][0]["text"]
    if "maxOutputTokens" in config:
        body["generation_config"] = {"max_output_tokens": config["maxOutputTokens"]}
    if "responseMimeType" in config:
        body["response_format"] = {"type": "text", "mime_type": config["responseMimeType"]}
    if "responseJsonSchema" in config:
        body["response_format"]["schema"] = config["responseJsonSchema"]
    return body


async def _result(service: Any, model: str, request: Json) -> Json:
    try:
        run, _ = await service.create(_interaction_body(model, request), 0)
    except Refusal as refusal:
        body = json.loads(bytes(refusal.response().body))
        return {"error": (body[0] if isinstance(body, list) else body)["error"]}
    await asyncio.wait([run.task])
    ended = run.accumulator
    usage = ended.interaction.get("usage", {})
    content = {"parts": [{"text": answer_text(ended.steps)}], "role": "model"}
    response = {
        "candidates": [
            {"content": content, "finishReason": _FINISH_REASONS.get(ended.status, "OTHER"), "index": 0}
        ],
        "usageMetadata": {
            "promptTokenCount": usage.get("total_input_tokens", 0),
            "candidatesTokenCount": usage.get("total_output_tokens", 0),
            "thoughtsTokenCount": usage.get("total_thought_tokens", 0),
        },
        "modelVersion": ended.interaction.get("model", model),
    }
    return {"response": response, "answeredBy": run.label}


async def _work(service: Any, batch: Batch) -> None:
    batch.state = "RUNNING"
    for line in batch.requests:
        batch.results.append({"key": line["key"]} | await _result(service, batch.model, line["request"]))
    _end(service, batch, "SUCCEEDED")


def _end(service: Any, batch: Batch, state: str) -> None:
    """The service promises no order, so the results come last first."""
    service.files[f"batch-{batch.id}"] = "".join(
        json.dumps(line) + "\n" for line in batch.results[::-1]
    ).encode()
    batch.state = state


def _find(request: Request) -> Batch:
    batches: dict[str, Batch] = request.app.state.service.batches
    if request.path_params["id"] not in batches:
        raise Refusal(404)
    return batches[request.path_params["id"]]


async def _create(request: Request) -> Response:
    service, given = request.app.state.service, (await request.json())["batch"]
    file = given["inputConfig"]["fileName"]
    if file.removeprefix("files/") not in service.files:
        raise Refusal(403, NO_ACCESS_TO_FILE)
    if sum(not batch.is_done for batch in service.batches.values()) >= service.most_batches:
        raise Refusal(429, "You exceeded your current quota.")
    lines = [json.loads(line) for line in service.files[file.removeprefix("files/")].splitlines()]
    batch = Batch(
        secrets.token_hex(8), request.path_params["model"], given.get("displayName", ""), file, lines
    )
    service.batches[batch.id] = batch
    batch.task = asyncio.create_task(_work(service, batch))
    return JSONResponse(batch.described())


async def _list(request: Request) -> Response:
    return JSONResponse(
        {"operations": [batch.described() for batch in request.app.state.service.batches.values()]}
    )


async def _get(request: Request) -> Response:
    return JSONResponse(_find(request).described())


async def _cancel(request: Request) -> Response:
    batch = _find(request)
    if batch.task and not batch.is_done:
        batch.task.cancel()
        _end(request.app.state.service, batch, "CANCELLED")
    return JSONResponse({})


async def _delete(request: Request) -> Response:
    del request.app.state.service.batches[_find(request).id]
    return JSONResponse({})


async def _download(request: Request) -> Response:
    files = request.app.state.service.files
    if request.path_params["id"] not in files:
        raise Refusal(403, NO_ACCESS_TO_FILE)
    return Response(files[request.path_params["id"]])


ROUTES = [
    Route("/{version}/models/{model}:batchGenerateContent", _create, methods=["POST"]),
    Route("/{version}/batches", _list),
    Route("/{version}/batches/{id}:cancel", _cancel, methods=["POST"]),
    Route("/{version}/batches/{id}", _get),
    Route("/{version}/batches/{id}", _delete, methods=["DELETE"]),
    Route("/{version}/files/{id}:download", _download),
]
