"""Answers from a local model, through any chat-completions endpoint."""

import json
import re
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from typing import Literal

import httpx2

from ..api.sse import EventReader
from ..steps import Json, estimate_tokens
from .answers import Answer, AnswerRequest, EndStatus, call_pieces, usage
from .chat_request import chat_request, has_images, lacks
from .context_check import ContextCheck
from .prompted_tools import calls_in, with_tools_in_prompt
from .refusals import Refusal

_ABOUT_IMAGES = re.compile("image|multimodal|vision", re.IGNORECASE)


class ChatModel:
    """An answer source that translates each request to chat completions, and the reply back to steps."""

    signs = False
    may_cut_prompts = True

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
        self._properties: Json | None = None
        self._context = ContextCheck()

    async def answer(self, request: AnswerRequest) -> Answer:
        body = chat_request(request) | {"model": self._model}
        is_prompted = not await self._takes_tools(body)
        if is_prompted:
            body = with_tools_in_prompt(body)
        try:
            call = self._http.build_request("POST", self._url + "/chat/completions", json=body)
            response = await self._http.send(call, stream=True)
        except httpx2.HTTPError as error:
            message = f"The local model's server does not answer ({error}). Start it, or check `local_url`."
            raise Refusal(502, message) from None
        if response.status_code != 200:
            detail = (await response.aread()).decode(errors="replace")
            if has_images(body) and _ABOUT_IMAGES.search(detail):
                raise lacks("image input")
            if "tools" in body and "does not support tools" in detail:
                self._properties = {"chat_template": ""}
                return await self.answer(request)
            status = response.status_code
            if status not in (400, 404, 429, 503):
                status = 502
            raise Refusal(status, f"The local model's server says: {detail}")
        completion = _Completion(partial(self._check_count, body), is_prompted=is_prompted)
        return Answer(_pieces(response, request, completion))

    def _check_count(self, body: Json, read: int) -> None:
        if self.may_cut_prompts:
            self._context.check(body, read)

    async def _takes_tools(self, body: Json) -> bool:
        """llama.cpp ignores what a model's template lacks, so it is asked. Other servers refuse by themselves."""
        if not ("tools" in body or "reasoning_effort" in body):
            return True
        if self._properties is None:
            try:
                self._properties = dict(
                    (await self._http.get(self._url.removesuffix("/v1") + "/props")).json()
                )
            except (httpx2.HTTPError, ValueError, TypeError):
                return True
        template = self._properties.get("chat_template")
        if template and "reasoning_effort" in body and not re.search("think|reasoning", template):
            raise lacks("--think")
        return template is None or "tools" not in body or "tools" in template


async def _pieces(
    response: httpx2.Response, request: AnswerRequest, completion: "_Completion"
) -> AsyncGenerator[Json, None]:
    reader = EventReader()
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

    def __init__(self, check_count: Callable[[int], None], *, is_prompted: bool) -> None:
        """Where tools were in the prompt, the text may be a call, and so is held back until its end."""
        self._check_count = check_count
        self._is_prompted = is_prompted
        self._held = ""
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
            if self._is_prompted:
                self._held += delta.get("content") or ""
            elif text := delta.get("content"):
                yield from self._text_pieces("model_output", text)
            for part in delta.get("tool_calls") or ():
                self._add_to_call(part)

    def last_pieces(self, request: AnswerRequest) -> Iterator[Json]:
        if self._finish_reason is None:
            raise RuntimeError("The local model stopped before its answer was complete.")
        if read := self._reported_usage.get("prompt_tokens"):
            self._check_count(read)
        if self._is_prompted:
            words, self._calls = calls_in(self._held)
            if words:
                yield from self._text_pieces("model_output", words)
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
