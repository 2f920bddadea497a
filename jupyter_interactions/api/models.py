"""The one table of facts about models and managed agents. Prices come from `genai-prices`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

FLASH = "gemini-flash-latest"
FLASH_LITE = "gemini-flash-lite-latest"
PRO = "gemini-pro-latest"
EMBEDDED = ("local", "scripted")
"""The models that the embedded server answers for."""

SUGGESTED = (
    FLASH,
    FLASH_LITE,
    PRO,
    "gemini-3.8-flash",
    "gemini-3.5-flash-lite",
    "gemini-3.1-pro-preview",
    "gemini-3.1-flash-image",
    "gemini-3.8-flash-tts",
    "gemini-3.5-transcribe",
    "gemini-4-hydrogen",
    "gemini-4-neon",
    *EMBEDDED,
)
"""What Tab offers after `-m`."""
VOICE = "Kore"
"""Of a speech model, unless `--set` names another."""
WEB_MODEL = FLASH
"""Reads the web for an agent's search and fetch tools."""
STAND_IN = PRO
"""A model with no known price counts against the budget at this one's."""

LONGEST_INPUT = 1_048_576
LONGEST_OUTPUT = 65_536
LONG_INPUT = 200_000
"""Tokens beyond which some models cost more."""


@dataclass(frozen=True)
class ModelFacts:
    """What a model accepts. The defaults are those of a current Gemini model."""

    is_current: bool = True
    """False for an id that is retired, or is not Google's."""
    thinks: bool = True
    mixes_tools: bool = True
    """Whether it takes Google's tools together with functions."""
    runs_in_background: bool = True
    refused_thinking: tuple[str, ...] = ()
    takes_prompt_alone: bool = False
    """No history, system instruction or label: a speech model would read them aloud."""
    makes: Literal["text", "image", "audio"] = "text"


_DIFFERENCES: tuple[tuple[str, dict[str, object]], ...] = (
    (r"^(?!gemma-[\w.-]+$|gemini-(?!1\.|2\.0|3-pro-preview|exp|pro$)[a-z0-9.-]+$)", {"is_current": False}),
    (r"gemma|tts|transcribe|lyria|2\.5-flash-image", {"thinks": False}),
    (r"^gemini-[12]\b", {"mixes_tools": False}),
    (r"tts|transcribe", {"takes_prompt_alone": True}),
    (r"tts", {"makes": "audio"}),
    (r"-image|nano-banana", {"makes": "image"}),
    (r"^gemini-2\.5-flash$|flash-lite|-image|nano-banana", {"runs_in_background": False}),
    (r"^gemini-3\.8-flash$", {"refused_thinking": ("minimal",)}),
)
"""A pattern that is searched in the model's id, and how those models differ from the defaults."""


@lru_cache(256)
def facts_of(model: str) -> ModelFacts:
    differences: dict[str, Any] = {}
    for pattern, facts in _DIFFERENCES:
        if re.search(pattern, model):
            differences |= facts
    return ModelFacts(**differences)


MANAGED_AGENTS = {
    "deep-research": "deep-research-preview-04-2026",
    "deep-research-max": "deep-research-max-preview-04-2026",
    "antigravity": "antigravity-preview-09-2026",
}
COSTLY_AGENT_RUN = 3.25
"""Dollars. A sandbox agent mostly costs far less, but until one has ended that is not known."""


def is_deep_research(agent: str) -> bool:
    return agent.startswith("deep-research")


def is_googles_agent(agent: str) -> bool:
    return agent.startswith(("deep-research", "antigravity"))


def model_of_agent(agent: str) -> str:
    """The model at whose prices it bills, unless another is chosen."""
    if is_deep_research(agent):
        return PRO
    return FLASH


def usual_cost(agent: str) -> float:
    """Dollars for one run of a managed agent."""
    if "-max-" in agent:
        return 7.0
    if is_deep_research(agent):
        return 3.0
    return 0.5


_TIERS = {
    "flash-lite": FLASH_LITE,
    "flash": FLASH,
    "pro": PRO,
    "haiku": FLASH_LITE,
    "sonnet": FLASH,
    "opus": PRO,
}
"""The words in a model's name that tell its tier, with the current model of that tier."""


def same_tier(name: str, main: str) -> str:
    """The current model of that name's tier; the main model if it names none."""
    words = "-".join(re.findall("[a-z]+", name.lower()))
    for tier, model in _TIERS.items():
        if f"-{tier}-" in f"-{words}-":
            return model
    return main


def resolve_model(name: str, main: str) -> tuple[str, bool]:
    """The model that an agent's file means, and whether that is a fallback which the user should hear of.

    A local conversation stays local.
    """
    name = name.removeprefix("models/")
    if main in EMBEDDED or name.lower() in ("inherit", "default") or name.lower().startswith("auto"):
        return main, False
    if facts_of(name).is_current:
        return name, False
    return same_tier(name, main), name.lower() not in ("pro", "flash", "flash-lite")
