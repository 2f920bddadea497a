"""The model that an agent's file names, as one that exists."""

import re

_TIERS = {
    "flash-lite": "gemini-flash-lite-latest",
    "flash": "gemini-flash-latest",
    "pro": "gemini-pro-latest",
    "haiku": "gemini-flash-lite-latest",
    "sonnet": "gemini-flash-latest",
    "opus": "gemini-pro-latest",
}
_CURRENT = re.compile(r"gemma-[\w.-]+|gemini-(?!1\.|2\.0|3-pro-preview|exp|pro$)[a-z0-9.-]+")


def same_tier(name: str, main: str) -> str:
    """The current model of that name's tier; the main model if it names none."""
    words = "-".join(re.findall("[a-z]+", name.lower()))
    return next((model for tier, model in _TIERS.items() if f"-{tier}-" in f"-{words}-"), main)


def resolve_model(name: str, main: str) -> tuple[str, bool]:
    """The model, and whether it is a fallback that the user should hear of. A local conversation stays local."""
    name = name.removeprefix("models/")
    if (
        main in ("local", "scripted")
        or name.lower() in ("inherit", "default")
        or name.lower().startswith("auto")
    ):
        return main, False
    if _CURRENT.fullmatch(name):
        return name, False
    return same_tier(name, main), name.lower() not in ("pro", "flash", "flash-lite")
