"""The Batch API. It takes and gives generateContent's shapes, and this is where ours become those."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..steps import Json, StepDict, Usage, model_output
from . import failures

if TYPE_CHECKING:
    from .client import Client

LARGEST_FILE = 1_900_000_000
"""Bytes of requests in one batch. The service takes 2 GB."""
MOST_TOKENS = 2_500_000
"""Of input in one batch. A project that has just set up billing may queue about 3 million for a model."""
PREFIX = "batches/"
_RENAMED = {"max_output_tokens": "maxOutputTokens", "seed": "seed"}


def batch_request(settings: Json, input: list[StepDict]) -> Json:
    parts = [_part(block) for step in input for block in step["content"]]
    request: Json = {"contents": [{"role": "user", "parts": parts}]}
    if system := settings.get("system_instruction"):
        request["systemInstruction"] = {"parts": [{"text": system}]}
    given = settings.get("generation_config", {})
    config = {theirs: given[ours] for ours, theirs in _RENAMED.items() if ours in given}
    if level := given.get("thinking_level"):
        config["thinkingConfig"] = {"thinkingLevel": level.upper()}
    if form := settings.get("response_format"):
        config["responseMimeType"] = form["mime_type"]
        if "schema" in form:
            config["responseJsonSchema"] = form["schema"]
    return request | {"generationConfig": config}


def _part(block: Json) -> Json:
    if block["type"] == "text":
        return {"text": block["text"]}
    kind = {"mimeType": block["mime_type"]} if "mime_type" in block else {}
    if "data" in block:
        return {"inlineData": kind | {"data": block["data"]}}
    return {"fileData": kind | {"fileUri": block.get("uri", "(its address, once it is uploaded)")}}


class Result(NamedTuple):
    """One line of a batch's results."""

    steps: list[StepDict]
    usage: Usage
    model: str
    problem: str
    """Why it is no answer; empty if it is one."""


def result_in(line: Json) -> Result:
    response = line.get("response")
    if not response:
        error = line.get("error") or line.get("status") or {}
        return Result([], Usage(), "", str(failures.from_body(None, {"error": error})).splitlines()[0])
    counts = response.get("usageMetadata", {})
    usage = Usage(
        *(
            counts.get(f"{name}TokenCount", 0)
            for name in ("prompt", "cachedContent", "thoughts", "candidates")
        )
    )
    candidate = (response.get("candidates") or [{}])[0]
    parts = candidate.get("content", {}).get("parts", ())
    text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
    reason = response.get("promptFeedback", {}).get("blockReason") or candidate.get("finishReason", "STOP")
    problem = ""
    if reason == "MAX_TOKENS":
        problem = "The answer was cut short."
    elif reason != "STOP":
        problem = str(failures.from_body(None, {"error": {"code": reason.lower()}})).splitlines()[0]
    elif not text.strip():
        problem = "The answer is empty."
    return Result([model_output(text)], usage, response.get("modelVersion", ""), problem)


class BatchState(NamedTuple):
    """How a batch stands."""

    name: str
    status: str
    """Such as `pending`, `running`, `succeeded` or `cancelled`."""
    results: str | None
    """The name of their file."""
    error: str

    @property
    def has_ended(self) -> bool:
        return self.status in ("succeeded", "partially_succeeded", "failed", "cancelled", "expired")


@dataclass(frozen=True)
class BatchApi:
    """Its calls. Each is sent once, and raises `ServiceError`."""

    client: "Client"

    async def upload(self, requests: Path) -> str:
        """Gives the file's name."""
        with failures.upload_errors(), self.client.errors():
            return str(
                (
                    await self.client.sdk.files.upload(
                        file=requests, config={"mime_type": "application/jsonl"}
                    )
                ).name
            )

    async def create(self, model: str, file: str, label: str) -> str:
        with self.client.errors():
            return str(
                (
                    await self.client.sdk.batches.create(
                        model=model, src=file, config={"display_name": label}
                    )
                ).name
            )

    async def find(self, label: str) -> str | None:
        with self.client.errors():
            async for batch in await self.client.sdk.batches.list(config={"page_size": 100}):
                if batch.display_name == label:
                    return str(batch.name)
        return None

    async def get(self, name: str) -> BatchState:
        with self.client.errors():
            batch: Any = await self.client.sdk.batches.get(name=name)
        status = str(getattr(batch.state, "value", batch.state)).partition("_STATE_")[2].lower()
        return BatchState(
            name, status, batch.dest and batch.dest.file_name, (batch.error and batch.error.message) or ""
        )

    async def cancel(self, name: str) -> None:
        with self.client.errors():
            await self.client.sdk.batches.cancel(name=name)

    async def delete(self, name: str) -> None:
        with self.client.errors():
            await self.client.sdk.batches.delete(name=name)

    async def download(self, file: str, to: Path) -> None:
        with self.client.errors():
            await self.client.sdk.files.download(file=file, destination=to)
