"""Answers from a local model, through any chat-completions endpoint."""

import json
from collections.abc import AsyncGenerator, Iterator
from typing import Literal

import httpx2

from ..api.sse import EventReader
from ..steps import Json, estimate_tokens, text_in
from .answers import Answer, AnswerRequest, EndStatus, call_pieces, usage
from .refusals import Refusal

_SAMPLING = {
    "max_output_tokens": "max_tokens",
    "seed": "seed",
    "temperature": "temperature",
    "stop_sequences": "stop",
}


def _lacks(feature: str) -> Refusal:
    return Refusal(400, f"The local model does not support {feature}; that needs Gemini.")


class ChatModel:
    """An answer source that translates each request to chat completions, and the reply back to steps."""

    signs = False

    def __init__(self, url: str, model: str, key: str | None = None) -> None:
        self.label = f"local {model}"
        self._model = model
        self._url = url.rstrip("/").removesuffix("/chat/completions")
        if httpx2.URL(self._url).path == "/":
            self._url += "/v1"
        headers = {}
        if key:
            headers["authorization"] = f"Bearer {key}"
        self._http = httpx2.AsyncClient(
            headers=headers,
            timeout=httpx2.Timeout(None, connect=10),
            trust_env=False,  # a proxy would take the data off the machine
        )

    async def answer(self, request: AnswerRequest) -> Answer:
        body = chat_request(request) | {"model": self._model}
        try:
            call = self._http.build_request("POST", self._url + "/chat/completions", json=body)
            response = await self._http.send(call, stream=True)
        except httpx2.HTTPError as error:
            message = f"The local model's server does not answer ({error}). Start it, or check `local_url`."
            raise Refusal(502, message) from None
        if response.status_code != 200:
            detail = (await response.aread()).decode(errors="replace")
            status = response.status_code
            if status not in (400, 404, 429, 503):
                status = 502
            raise Refusal(status, f"The local model's server says: {detail}")
        return Answer(_pieces(response, request))


def chat_request(request: AnswerRequest) -> Json:
    body = request.body
    config = body.get("generation_config") or {}
    if "thinking_level" in config:
        raise _lacks("--think")
    if body.get("service_tier", "standard") != "standard":
        raise _lacks("--tier")
    chat: Json = {"stream": True, "stream_options": {"include_usage": True}}
    chat |= {theirs: config[ours] for ours, theirs in _SAMPLING.items() if ours in config}
    for tool in body.get("tools") or ():
        if tool["type"] != "function":
            raise _lacks(f"the tool {tool['type']}")
        function = {"description": ""} | {name: value for name, value in tool.items() if name != "type"}
        chat.setdefault("tools", []).append({"type": "function", "function": function})
    if isinstance(choice := config.get("tool_choice"), dict) and choice["allowed_tools"].get("mode") == "any":
        chat["tools"] = [
            tool for tool in chat["tools"] if tool["function"]["name"] in choice["allowed_tools"]["tools"]
        ]
        chat["tool_choice"] = "required"
    system = body.get("system_instruction", "")
    if wanted := body.get("response_format"):
        if wanted.get("type") != "text":
            raise _lacks(f"{wanted.get('type')} output")
        schema = wanted.get("schema", {"type": "object"})
        system += f"\n\nGive your final answer as JSON that fits this schema: {json.dumps(schema)}"
        if "tools" not in chat:  # a grammar for the answer would rule out every call
            chat["response_format"] = {
                "type": "json_schema",
                "json_schema": {"name": "answer", "schema": schema},
            }
    messages = _messages(request.history)
    if system:
        messages.insert(0, {"role": "system", "content": system.strip()})
    return chat | {"messages": messages}


def _messages(history: list[Json]) -> list[Json]:
    messages: list[Json] = []
    for step in history:
        kind = step["type"]
        if kind == "user_input":
            for block in step["content"]:
                if block["type"] != "text":
                    raise _lacks(f"{block['type']} input")
            messages.append({"role": "user", "content": text_in(step["content"])})
        elif kind == "function_result":
            messages.append(
                {"role": "tool", "tool_call_id": step["call_id"], "content": text_in(step["result"])}
            )
        elif kind in ("model_output", "function_call"):
            if not messages or messages[-1]["role"] != "assistant":
                messages.append({"role": "assistant", "content": ""})
            if kind == "model_output":
                messages[-1]["content"] += text_in(step.get("content"))
            else:
                function = {"name": step["name"], "arguments": json.dumps(step.get("arguments", {}))}
                call = {"id": step["id"], "type": "function", "function": function}
                messages[-1].setdefault("tool_calls", []).append(call)
    return messages


async def _pieces(response: httpx2.Response, request: AnswerRequest) -> AsyncGenerator[Json, None]:
    reader = EventReader()
    completion = _Completion()
    try:
        async for data in response.aiter_bytes():
            for chunk in reader.feed(data):
                for piece in completion.take(chunk):
                    yield piece
    finally:
        await response.aclose()
    for piece in completion.last_pieces(request):
        yield piece


class _Completion:
    """One streamed chat completion. Its text becomes pieces at once, and its calls when they are whole."""

    def __init__(self) -> None:
        self._open_step: str | None = None
        self._finish_reason: str | None = None
        self._calls: list[Json] = []
        self._reported_usage: Json = {}
        self._estimated_output = 0

    def take(self, chunk: Json) -> Iterator[Json]:
        if "error" in chunk or chunk.get("event_type") == "malformed":
            raise RuntimeError(f"The local model failed: {chunk.get('error', 'unreadable event')}")
        if chunk.get("usage"):
            self._reported_usage = chunk["usage"]
        for choice in chunk.get("choices") or ():
            if choice.get("finish_reason"):
                self._finish_reason = choice["finish_reason"]
            delta = choice.get("delta") or {}
            if thought := delta.get("reasoning_content") or delta.get("reasoning"):
                yield from self._text_pieces("thought", thought)
            if text := delta.get("content"):
                yield from self._text_pieces("model_output", text)
            for part in delta.get("tool_calls") or ():
                self._add_to_call(part)

    def last_pieces(self, request: AnswerRequest) -> Iterator[Json]:
        if self._finish_reason is None:
            raise RuntimeError("The local model stopped before its answer was complete.")
        status: EndStatus = "completed"
        if self._finish_reason == "length":
            status = "incomplete"
        elif self._calls:
            status = "requires_action"
            for call in self._calls:
                yield from call_pieces(call["name"], json.loads(call["arguments"] or "{}"))
        read = self._reported_usage.get("prompt_tokens") or estimate_tokens(request.history)
        written = self._reported_usage.get("completion_tokens", self._estimated_output)
        yield {"end": {"status": status, "usage": usage(read, written)}}

    def _text_pieces(self, kind: Literal["thought", "model_output"], text: str) -> Iterator[Json]:
        if kind != self._open_step:
            self._open_step = kind
            yield {"step": {"type": kind}}
        self._estimated_output += estimate_tokens(text)
        block = {"text": text, "type": "text"}
        if kind == "thought":
            yield {"delta": {"content": block, "type": "thought_summary"}}
        else:
            yield {"delta": block}

    def _add_to_call(self, part: Json) -> None:
        """A part with a name starts a call; later parts add to the arguments of the call with their index."""
        function = part.get("function") or {}
        if function.get("name"):
            self._calls.append({"index": part.get("index"), "name": function["name"], "arguments": ""})
        call = next(call for call in reversed(self._calls) if call["index"] == part.get("index"))
        call["arguments"] += function.get("arguments") or ""
