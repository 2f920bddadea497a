"""What the real service refuses in a request."""

from typing import Any

from ..settings import THINKING, TIERS
from ..steps import MEDIA, Json, text_block, user_input
from .source import Refusal

SHARED = {
    "input", "previous_interaction_id", "system_instruction", "tools", "response_format", "environment",
    "stream", "store", "background", "service_tier", "labels", "safety_settings", "webhook_config",
    "continuation_token",
}  # fmt: skip
GENERATION = {
    "thinking_level", "thinking_summaries", "max_output_tokens", "seed", "stop_sequences", "tool_choice",
    "stream_function_call_arguments", "temperature", "top_p", "image_config", "speech_config",
}  # fmt: skip
TOOLS = {
    "function",
    "google_search",
    "url_context",
    "code_execution",
    "google_maps",
    "file_search",
    "mcp_server",
}
_CONTENT = {"text", *MEDIA}
_NOT_DOCUMENTS = {"text/plain", "text/markdown", "text/html", "application/json"}


def _refuse_if(wrong: object, message: str = "") -> None:
    if wrong:
        raise Refusal(400, message)


def check_request(body: Any) -> None:
    _refuse_if(not isinstance(body, dict), "Invalid JSON payload received.")
    _refuse_if(("model" in body) == ("agent" in body), "Exactly one of 'model' and 'agent' must be set.")
    own = {"model", "generation_config"} if "model" in body else {"agent", "agent_config"}
    config = body.get("generation_config") or {}
    for name in sorted(body.keys() - SHARED - own) + sorted(config.keys() - GENERATION):
        raise Refusal(400, f"Unknown parameter '{name}'.")
    _refuse_if(not body.get("input") and not body.get("continuation_token"), "Missing input.")
    _refuse_if(body.get("background") and body.get("store") is False, "'background' requires 'store'.")
    _refuse_if(body.get("service_tier", "flex") not in TIERS, "Invalid input at 'service_tier'.")
    model, level = body.get("model", ""), config.get("thinking_level", "low")
    _refuse_if(
        level not in THINKING or (model, level) == ("gemini-3.8-flash", "minimal"),
        f"Model '{model}' does not support thinking level '{level}'.",
    )
    _refuse_if(
        body.get("background") and model == "gemini-2.5-flash",
        f"Model '{model}' does not support background interactions.",
    )
    kinds = {tool.get("type") for tool in body.get("tools") or ()}
    _refuse_if(kinds - TOOLS, "Invalid input at 'tools'.")
    _refuse_if(
        "file_search" in kinds and kinds & {"google_search", "url_context"},
        "'file_search' does not support other search tools.",
    )
    _refuse_if(
        model
        and "function" in kinds
        and len(kinds) > 1
        and (model.startswith("gemini-2") or config.get("tool_choice") == "auto"),
        f"Model '{model}' does not support built-in tools with function calling in this mode.",
    )
    if body.get("agent", "").startswith("deep-research"):
        _refuse_if(not body.get("background"), "Deep Research requires 'background'.")
        for name in ("system_instruction", "response_format"):
            _refuse_if(name in body, f"The agent does not support '{name}'.")
        _refuse_if("function" in kinds, "The agent does not support function calling.")
    elif "agent" in body:
        _refuse_if("environment" not in body, "The agent requires 'environment'.")
        _refuse_if("response_format" in body, "The agent does not support 'response_format'.")


def input_steps(given: Any) -> list[Json]:
    """The three forms of `input`, as steps."""
    if not given:
        return []
    items = [text_block(given)] if isinstance(given, str) else given if isinstance(given, list) else [given]
    for number, item in enumerate(items):
        _refuse_if(not isinstance(item, dict) or "type" not in item, f"Invalid input at 'input[{number}]'.")
    steps = [user_input(*items)] if all(item["type"] in _CONTENT for item in items) else items
    for number, step in enumerate(steps):
        where = f"Invalid input at 'input[{number}]"
        _refuse_if(step["type"] in _CONTENT, f"{where}'.")
        for block in step.get("content", [{}]) if step["type"] == "user_input" else ():
            _refuse_if(block.get("type") not in _CONTENT, f"{where}.content'.")
            _refuse_if(not any(block.get(name) for name in ("text", "data", "uri")), f"{where}.content'.")
            _refuse_if(block.get("data") and block.get("mime_type") in _NOT_DOCUMENTS, f"{where}.mime_type'.")
        if step["type"] == "function_result":
            result = step.get("result")
            blocks = isinstance(result, list) and all(isinstance(b, dict) and "type" in b for b in result)
            _refuse_if(not (blocks or isinstance(result, str | dict)), f"{where}.result'.")
    return steps


def check_history(before: list[Json], new: list[Json], *, signed: bool) -> None:
    """Every call needs its result before the user speaks again, and a resent call needs its signature."""
    waiting: set[Any] = set()
    has_signature = False
    for number, step in enumerate([*before, *new]):
        kind = step["type"]
        has_signature = bool(step.get("signature")) or (has_signature and kind != "user_input")
        if kind == "function_call":
            _refuse_if(
                signed and number >= len(before) and not has_signature, "Function call lacks a signature."
            )
            waiting.add(step.get("id"))
        elif kind == "function_result":
            _refuse_if(step.get("call_id") not in waiting)
            waiting.discard(step.get("call_id"))
        elif kind == "user_input":
            _refuse_if(waiting)
    _refuse_if(waiting)
