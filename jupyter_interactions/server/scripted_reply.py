"""Turns the reply that a script chose into the pieces of an answer."""

import asyncio
import json
import math
import secrets
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from ..steps import Json, clip, estimate_tokens, text_in, wants_json
from .answers import AnswerRequest, EndStatus, call_pieces, usage

_CHARACTERS_PER_DELTA = 40
_CHARACTERS_PER_TOKEN = 4
_GATE_POLL_SECONDS = 0.01


class ScriptedReply:
    """One reply to one request: thoughts, raw steps, text and calls, at the pace that the reply sets."""

    def __init__(self, reply: Json, request: AnswerRequest) -> None:
        self._reply = reply
        self._request = request
        self._config: Json = request.body.get("generation_config") or request.body.get("agent_config") or {}

    async def pieces(self) -> AsyncGenerator[Json, None]:
        reply = self._reply
        await asyncio.sleep(reply.get("delay", 0))
        await self._wait_at_gate(deltas_sent=None)
        async for piece in self._thought_pieces():
            yield piece
        for step in reply.get("steps", ()):
            yield {"step": step}
            await self._keep_pace()
        for path, content in reply.get("files", {}).items():
            self._request.files[path] = content.encode()

        text, end = self._text_and_end()
        await self._wait_at_gate(deltas_sent=0)
        if text:
            async for piece in self._text_pieces(text):
                yield piece
        for step in reply.get("after", ()):
            yield {"step": step}
        for call in reply.get("call", ()):
            for piece in call_pieces(call["name"], call.get("arguments", {})):
                yield piece
            end = _ending("requires_action")

        if "status" in reply:
            end["status"] = reply["status"]
        yield {"end": end | {"usage": self._usage(text)}}

    async def _keep_pace(self) -> None:
        if self._reply.get("pace"):
            await asyncio.sleep(self._reply["pace"])

    async def _wait_at_gate(self, deltas_sent: int | None) -> None:
        """Waits if the reply's gate stands at this place. None is the place before the first step."""
        gate = self._reply.get("gate")
        if gate is None or self._reply.get("gate_after") != deltas_sent:
            return
        while not gate.is_set():  # `gate.wait()` would need a thread, which a cancelled run could not free
            await asyncio.sleep(_GATE_POLL_SECONDS)

    def _thoughts(self) -> list[str]:
        thoughts: str | list[str] = self._reply.get("think", [])
        if isinstance(thoughts, str):
            return [thoughts]
        return thoughts

    async def _thought_pieces(self) -> AsyncIterator[Json]:
        """Every answer has at least one signed thought, even with no summary."""
        has_summaries = (
            self._config.get("thinking_summaries") == "auto" or "environment" in self._request.body
        )
        for thought in self._thoughts() or [""]:
            yield {"step": {"type": "thought"}}
            if thought and has_summaries:
                yield {"delta": {"content": {"text": thought, "type": "text"}, "type": "thought_summary"}}
                await self._keep_pace()
            yield {"delta": {"signature": secrets.token_hex(12), "type": "thought_signature"}}

    async def _text_pieces(self, text: str) -> AsyncIterator[Json]:
        yield {"step": {"type": "model_output"}}
        count = self._reply.get("chunks") or len(text) // _CHARACTERS_PER_DELTA + 1
        for number, part in enumerate(_split(text, count), start=1):
            yield {"delta": {"text": part, "type": "text"}}
            await self._keep_pace()
            await self._wait_at_gate(deltas_sent=number)
        if "annotations" in self._reply:
            yield {"delta": {"annotations": self._reply["annotations"], "type": "text_annotation_delta"}}

    def _text_and_end(self) -> tuple[str, Json]:
        """The part of the text that this request gets, and the ending that says whether there is more."""
        text = self._whole_text()
        end = _ending("completed")
        if hops := self._reply.get("hops"):
            hop = int(self._request.body.get("continuation_token", "0"))
            text = _split(text, hops)[hop]
            if hop + 1 < hops:
                end = _ending("requires_continuation") | {"continuation_token": str(hop + 1)}
        limit = self._config.get("max_output_tokens", math.inf)
        if estimate_tokens(text) > limit:
            return text[: limit * _CHARACTERS_PER_TOKEN], _ending("incomplete")
        return text, end

    def _whole_text(self) -> str:
        reply = self._reply
        results = ""
        if rounds := result_rounds(self._request):
            results = "\n".join(text_in(step["result"]) for step in rounds[-1])
        if "json" in reply:
            return json.dumps(reply["json"], ensure_ascii=False)
        if "say" in reply:
            return str(reply["say"]).replace("{result}", results)
        if "call" in reply or "steps" in reply:
            return ""
        if wants_json(self._request.body):
            schema = self._request.body["response_format"].get("schema") or {"type": "object"}
            return json.dumps(_example(schema, root=schema))
        return f"A scripted answer to: {clip(results or self._request.prompt, 200)}"

    def _usage(self, text: str) -> Json:
        body = self._request.body
        counts = {
            "input": estimate_tokens(
                [self._request.history, body.get("system_instruction"), body.get("tools")]
            ),
            "output": estimate_tokens([text, self._reply.get("call")]),
            "thought": estimate_tokens(self._thoughts()),
        }
        counts.update(self._reply.get("usage", {}))
        return usage(**counts)


def result_rounds(request: AnswerRequest) -> list[list[Json]]:
    """The rounds of function results since the user last spoke."""
    rounds: list[list[Json]] = []
    previous_kind = None
    for step in request.history:
        if step["type"] == "user_input":
            rounds.clear()
        elif step["type"] == "function_result" and "is_error" in step:
            if previous_kind != "function_result":
                rounds.append([])
            rounds[-1].append(step)
        previous_kind = step["type"]
    return rounds


def _ending(status: EndStatus) -> Json:
    return {"status": status}


def _split(text: str, count: int) -> list[str]:
    """At most `count` parts of about the same length, none of them empty."""
    count = min(count, len(text))
    return [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]


def _example(schema: Json, root: Json, depth: int = 0) -> Any:
    """A plain value that fits a JSON schema. `depth` counts references, so that a recursive schema ends."""
    if "$ref" in schema:
        return _example(root["$defs"][schema["$ref"].rpartition("/")[2]], root, depth + 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        if depth > 3:
            return _example(choices[-1], root, depth)  # where an optional value has its null
        return _example(choices[0], root, depth)
    if "enum" in schema:
        return schema["enum"][0]
    if "const" in schema:
        return schema["const"]
    kind = schema.get("type", "null")
    if kind == "object":
        return {name: _example(part, root, depth) for name, part in schema.get("properties", {}).items()}
    if kind == "array":
        return _example_array(schema, root, depth)
    number = schema.get("minimum", 1)
    return {"string": "scripted", "integer": number, "number": number, "boolean": True}.get(kind)


def _example_array(schema: Json, root: Json, depth: int) -> list[Any]:
    if schema.get("prefixItems"):
        return [_example(item, root, depth) for item in schema["prefixItems"]]
    if "minItems" in schema:
        length = schema["minItems"]
    elif depth < 3:
        length = 1
    else:
        length = 0
    return [_example(schema.get("items", {}), root, depth) for _ in range(length)]
