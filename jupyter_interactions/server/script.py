"""Answers from a script, with faults on request. docs/server.md describes the format."""

import asyncio
import json
import re
import secrets
from collections.abc import AsyncGenerator, Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import SetupError, did_you_mean
from ..steps import Json, clip, estimate_tokens, text_in
from ..text_files import decode
from .scripted_agents import agent_reply
from .source import Answer, Refusal, Request, call_pieces, usage
from .streaming import STREAM_FAULTS

_MATCHING = {"when", "system", "agent", "times"}
_REPLYING = {
    "think", "steps", "say", "json", "annotations", "after", "call", "then", "files",
    "delay", "pace", "chunks", "hops", "status", "usage", "fault",
}  # fmt: skip
_MODEL = re.compile(r"local|scripted|(gemini|gemma)-(?!1\.|2\.0).*(flash|pro|\d-[a-z]+).*")

Rule = Json | Callable[[Request], Json | None]


class Script:
    label = "scripted"
    signs = True

    def __init__(self, rules: list[Rule] | None = None) -> None:
        self.rules = rules or []
        """Tried in order. In Python a rule may also be a function from the request to a reply, or to None."""

    @classmethod
    def load(cls, path: str | Path) -> "Script":
        try:
            file = decode(Path(path).read_bytes())
            rules = file and json.loads(file.text)
            if not isinstance(rules, list):
                raise ValueError("it must be a list of rules")
            for rule in rules:
                _check(rule, _MATCHING | _REPLYING)
        except (OSError, ValueError, TypeError, re.error) as error:
            raise SetupError(f"The script {path} cannot be used: {error}. See docs/server.md.") from None
        return cls(rules)

    async def answer(self, request: Request) -> Answer:
        model = request.body.get("model", "scripted")
        if not _MODEL.fullmatch(model):
            raise Refusal(404, f"Model '{model}' not found.")
        reply = self._reply(request)
        fault = reply.get("fault") or {}
        if "status" in fault:
            raise Refusal(
                fault["status"], fault.get("message", ""), body=fault.get("body"), wait=fault.get("wait")
            )
        return Answer(_perform(reply, request), fault)

    def _reply(self, request: Request) -> Json:
        for rule in self.rules:
            if callable(rule):
                if (reply := rule(request)) is not None:
                    return reply
            elif _matches(rule, request):
                if "times" in rule:
                    rule["times"] -= 1
                reply = rule
                for _ in _results(request):
                    reply = reply.get("then") or (reply if "fault" in reply else {})
                return reply
        return agent_reply(request) if "agent" in request.body else {}


def _check(rule: Any, known: set[str]) -> None:
    if not isinstance(rule, dict):
        raise ValueError(f"a rule must be an object, not {rule!r}")
    for name in rule.keys() - known:
        raise ValueError(f"a rule has the unknown key {name!r}{did_you_mean(name, known)}")
    for name in ("when", "system", "agent"):
        re.compile(rule.get(name, ""))
    kind = dict(rule.get("fault", {})).get("kind", "cut")
    if kind not in STREAM_FAULTS:
        raise ValueError(f"a fault's kind is one of {', '.join(STREAM_FAULTS)}, not {kind!r}")
    if "then" in rule:
        _check(rule["then"], _REPLYING)


def _matches(rule: Json, request: Request) -> bool:
    texts = {
        "when": request.prompt,
        "system": request.body.get("system_instruction", ""),
        "agent": request.body.get("agent", ""),
    }
    found = all(re.search(rule[name], text) for name, text in texts.items() if name in rule)
    return found and rule.get("times", 1) > 0


def _results(request: Request) -> list[list[Json]]:
    """The rounds of function results since the user last spoke."""
    rounds: list[list[Json]] = []
    previous = ""
    for step in request.history:
        if step["type"] == "user_input":
            rounds.clear()
        elif step["type"] == "function_result" and "is_error" in step:
            rounds += [] if previous == "function_result" else [[]]
            rounds[-1].append(step)
        previous = step["type"]
    return rounds


def _text(reply: Json, request: Request) -> str:
    schema = (request.body.get("response_format") or {}).get("schema")
    results = "\n".join(text_in(step["result"]) for step in (_results(request) or [[]])[-1])
    if "json" in reply:
        return json.dumps(reply["json"], ensure_ascii=False)
    if "say" in reply:
        return str(reply["say"]).replace("{result}", results)
    if "call" in reply or "steps" in reply:
        return ""
    if request.body.get("response_format"):
        return json.dumps(_example(schema or {"type": "object"}, schema or {}))
    return f"A scripted answer to: {clip(results or request.prompt, 200)}"


def _example(schema: Json, root: Json, depth: int = 0) -> Any:
    """A plain value that fits a JSON schema."""
    if "$ref" in schema:
        return _example(root["$defs"][schema["$ref"].rpartition("/")[2]], root, depth + 1)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _example(choices[-1 if depth > 3 else 0], root, depth)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    kind = schema.get("type", "null")
    if kind == "object":
        return {name: _example(part, root, depth) for name, part in schema.get("properties", {}).items()}
    if kind == "array":
        items = schema.get("prefixItems") or [schema.get("items", {})] * schema.get("minItems", depth < 3)
        return [_example(item, root, depth) for item in items]
    number = schema.get("minimum", 1)
    return {"string": "scripted", "integer": number, "number": number, "boolean": True}.get(kind)


def _slices(text: str, count: int) -> Iterator[str]:
    count = min(count, len(text))
    return (text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count))


async def _perform(reply: Json, request: Request) -> AsyncGenerator[Json, None]:
    async def pause() -> None:
        if reply.get("pace"):
            await asyncio.sleep(reply["pace"])

    await asyncio.sleep(reply.get("delay", 0))
    config = request.body.get("generation_config") or request.body.get("agent_config") or {}
    thoughts = [reply["think"]] if isinstance(reply.get("think"), str) else reply.get("think", [])
    for thought in thoughts or [""]:
        yield {"step": {"type": "thought"}}
        if thought and (config.get("thinking_summaries") == "auto" or "environment" in request.body):
            yield {"delta": {"content": {"text": thought, "type": "text"}, "type": "thought_summary"}}
            await pause()
        yield {"delta": {"signature": secrets.token_hex(12), "type": "thought_signature"}}
    for step in reply.get("steps", ()):
        yield {"step": step}
        await pause()
    request.files.update({path: text.encode() for path, text in reply.get("files", {}).items()})

    text, end = _text(reply, request), {"status": "completed"}
    if hops := reply.get("hops"):
        hop = int(request.body.get("continuation_token", "0"))
        text = list(_slices(text, hops))[hop]
        if hop + 1 < hops:
            end = {"status": "requires_continuation", "continuation_token": str(hop + 1)}
    if estimate_tokens(text) > config.get("max_output_tokens", float("inf")):
        text, end = text[: config["max_output_tokens"] * 4], {"status": "incomplete"}
    if text:
        yield {"step": {"type": "model_output"}}
        for piece in _slices(text, reply.get("chunks") or len(text) // 40 + 1):
            yield {"delta": {"text": piece, "type": "text"}}
            await pause()
        if "annotations" in reply:
            yield {"delta": {"annotations": reply["annotations"], "type": "text_annotation_delta"}}
    for step in reply.get("after", ()):
        yield {"step": step}
    for call in reply.get("call", ()):
        for part in call_pieces(call["name"], call.get("arguments", {})):
            yield part
        end = {"status": "requires_action"}

    seen = [request.history, request.body.get("system_instruction"), request.body.get("tools")]
    counts = {
        "input": estimate_tokens(seen),
        "output": estimate_tokens([text, reply.get("call")]),
        "thought": estimate_tokens(thoughts),
    }
    status = {"status": reply["status"]} if "status" in reply else {}
    yield {"end": end | status | {"usage": usage(**counts | reply.get("usage", {}))}}
