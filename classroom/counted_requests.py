"""Makes LiteLLM refuse the requests that it would not count against a cap. Keep it beside litellm.yaml."""

from typing import Any

from fastapi import HTTPException
from litellm.integrations.custom_logger import CustomLogger

FIELDS = {
    "background",
    "generation_config",
    "input",
    "model",
    "previous_interaction_id",
    "response_format",
    "response_modalities",
    "store",
    "stream",
    "system_instruction",
    "tools",
}
"""LiteLLM counts nothing for `agent` or `no-log`, lets `extra_body` change the model, and drops `service_tier`."""
ADDED_BY_LITELLM = {"custom_llm_provider", "metadata"}


class CountedRequests(CustomLogger):
    async def async_pre_call_hook(
        self, user_api_key_dict: object, cache: object, data: dict[str, Any], call_type: str
    ) -> dict[str, Any]:
        if call_type != "acreate_interaction":
            return data
        others = set(data["proxy_server_request"]["body"]) - FIELDS - ADDED_BY_LITELLM
        if data["custom_llm_provider"] != "gemini":
            others.add("custom_llm_provider")
        if others:
            raise HTTPException(400, f"The class's gateway does not pass on: {', '.join(sorted(others))}.")
        if data.get("background"):
            data["stream"] = False  # LiteLLM then follows the job itself, even if the student hangs up
        return data


only = CountedRequests()
