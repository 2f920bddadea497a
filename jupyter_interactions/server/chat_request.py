"""An Interactions request as a chat-completions request."""

import json

from ..steps import Json, text_block, text_in
from .answers import AnswerRequest
from .refusals import Refusal

_SAMPLING = {
    "max_output_tokens": "max_tokens",
    "seed": "seed",
    "temperature": "temperature",
    "top_p": "top_p",
    "stop_sequences": "stop",
}
_EFFORT = {"minimal": "low", "xhigh": "high"}


def lacks(feature: str) -> Refusal:
    return Refusal(400, f"The local model does not support {feature}; that needs Gemini.")


def chat_request(request: AnswerRequest) -> Json:
    body = request.body
    config = body.get("generation_config") or {}
    if "agent" in body:
        raise lacks("managed agents")
    if body.get("service_tier", "standard") != "standard":
        raise lacks("--tier")
    chat: Json = {"stream": True, "stream_options": {"include_usage": True}}
    chat |= {theirs: config[ours] for ours, theirs in _SAMPLING.items() if ours in config}
    if level := config.get("thinking_level"):
        chat["reasoning_effort"] = _EFFORT.get(level, level)
    for tool in body.get("tools") or ():
        if tool["type"] != "function":
            raise lacks(f"the tool {tool['type']}")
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
            raise lacks(f"{wanted.get('type')} output")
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
            messages.append({"role": "user", "content": _user_content(step["content"])})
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


def _user_content(blocks: list[Json]) -> str | list[Json]:
    """Plain text where that is all, since not every server takes a list."""
    if all(block["type"] == "text" for block in blocks):
        return text_in(blocks)
    parts: list[Json] = []
    for block in blocks:
        if block["type"] == "text":
            parts.append(text_block(block["text"]))
        elif block["type"] == "image" and "data" in block:
            parts.append(
                {
                    "type": "image_url",
                    "image_url": {"url": f"data:{block['mime_type']};base64,{block['data']}"},
                }
            )
        else:
            raise lacks(f"{block['type']} input")
    return parts


def has_images(chat: Json) -> bool:
    return any(isinstance(message["content"], list) for message in chat["messages"])
