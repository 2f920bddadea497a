"""What the real service refuses in a request."""

from typing import Any

from ..api.models import facts_of, is_deep_research
from ..settings import THINKING, TIERS
from ..steps import MEDIA, Json, text_block, user_input
from .refusals import Refusal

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


def _refuse_if(wrong: object, message: str | None = None) -> None:
    if wrong:
        raise Refusal(400, message)


def check_request(body: Any) -> None:
    _refuse_if(not isinstance(body, dict), "Invalid JSON payload received.")
    _refuse_if(("model" in body) == ("agent" in body), "Exactly one of 'model' and 'agent' must be set.")
    _check_names(body)
    _refuse_if(not body.get("input") and not body.get("continuation_token"), "Missing input.")
    _refuse_if(body.get("background") and body.get("store") is False, "'background' requires 'store'.")
    _refuse_if(body.get("service_tier", "flex") not in TIERS, "Invalid input at 'service_tier'.")
    if "model" in body:
        _check_for_model(body)
    else:
        _check_for_agent(body)


def _check_names(body: Json) -> None:
    known = set(SHARED)
    if "model" in body:
        known |= {"model", "generation_config"}
    else:
        known |= {"agent", "agent_config"}
    config = body.get("generation_config") or {}
    unknown = sorted(body.keys() - known) + sorted(config.keys() - GENERATION)
    if unknown:
        raise Refusal(400, f"Unknown parameter '{unknown[0]}'.")


def _checked_tool_kinds(body: Json) -> set[str]:
    kinds = {tool.get("type") for tool in body.get("tools") or ()}
    _refuse_if(kinds - TOOLS, "Invalid input at 'tools'.")
    _refuse_if(
        "file_search" in kinds and kinds & {"google_search", "url_context"},
        "'file_search' does not support other search tools.",
    )
    return kinds


def _check_for_model(body: Json) -> None:
    model = body["model"]
    facts = facts_of(model)
    config = body.get("generation_config") or {}
    if "thinking_level" in config:
        level = config["thinking_level"]
        _refuse_if(
            level not in THINKING or level in facts.refused_thinking,
            f"Model '{model}' does not support thinking level '{level}'.",
        )
    _refuse_if(
        body.get("background") and not facts.runs_in_background,
        f"Model '{model}' does not support background interactions.",
    )
    is_chat = body.get("previous_interaction_id") or body.get("system_instruction")
    _refuse_if(facts.takes_prompt_alone and is_chat, "Multiturn chat is not enabled for this model")
    kinds = _checked_tool_kinds(body)
    if "function" in kinds and len(kinds) > 1:
        _refuse_if(
            not facts.mixes_tools or config.get("tool_choice") == "auto",
            f"Model '{model}' does not support built-in tools with function calling in this mode.",
        )


def _check_for_agent(body: Json) -> None:
    kinds = _checked_tool_kinds(body)
    if is_deep_research(body["agent"]):
        _refuse_if(not body.get("background"), "Deep Research requires 'background'.")
        for name in ("system_instruction", "response_format"):
            _refuse_if(name in body, f"The agent does not support '{name}'.")
        _refuse_if("function" in kinds, "The agent does not support function calling.")
    else:
        _refuse_if("environment" not in body, "The agent requires 'environment'.")
        _refuse_if("response_format" in body, "The agent does not support 'response_format'.")


def input_steps(given: Any) -> list[Json]:
    """The `input` as steps. It may be a text, one block or step, or a list of them."""
    if not given:
        return []
    if isinstance(given, str):
        items = [text_block(given)]
    elif isinstance(given, list):
        items = given
    else:
        items = [given]
    for number, item in enumerate(items):
        _refuse_if(not isinstance(item, dict) or "type" not in item, f"Invalid input at 'input[{number}]'.")
    steps = items
    if all(item["type"] in _CONTENT for item in items):
        steps = [dict(user_input(*items))]
    for number, step in enumerate(steps):
        _check_step(step, f"input[{number}]")
    return steps


def _check_step(step: Json, where: str) -> None:
    _refuse_if(step["type"] in _CONTENT, f"Invalid input at '{where}'.")
    if step["type"] == "user_input":
        bad_content = f"Invalid input at '{where}.content'."
        _refuse_if("content" not in step, bad_content)
        for block in step["content"]:
            _refuse_if(block.get("type") not in _CONTENT, bad_content)
            _refuse_if(not any(block.get(name) for name in ("text", "data", "uri")), bad_content)
            _refuse_if(
                block.get("data") and block.get("mime_type") in _NOT_DOCUMENTS,
                f"Invalid input at '{where}.mime_type'.",
            )
    elif step["type"] == "function_result":
        _refuse_if(not _is_result(step.get("result")), f"Invalid input at '{where}.result'.")


def _is_result(value: object) -> bool:
    if isinstance(value, list):
        return all(isinstance(block, dict) and "type" in block for block in value)
    return isinstance(value, str | dict)


def check_history(before: list[Json], new: list[Json], *, signed: bool) -> None:
    """Every call needs its result before the user speaks again, and a resent call needs its signature."""
    waiting: set[Any] = set()
    has_signature = False
    for number, step in enumerate([*before, *new]):
        kind = step["type"]
        if step.get("signature"):
            has_signature = True
        elif kind == "user_input":
            has_signature = False
        if kind == "function_call":
            is_resent = number >= len(before)
            _refuse_if(signed and is_resent and not has_signature, "Function call lacks a signature.")
            waiting.add(step.get("id"))
        elif kind == "function_result":
            _refuse_if(step.get("call_id") not in waiting)
            waiting.discard(step.get("call_id"))
        elif kind == "user_input":
            _refuse_if(waiting)
    _refuse_if(waiting)
