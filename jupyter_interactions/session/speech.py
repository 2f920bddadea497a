"""Speech and transcription models, which take a prompt alone."""

from dataclasses import replace

from ..api.models import VOICE, facts_of
from ..errors import InputError
from ..options import TABLE, Options
from ..prompts.expand import Expansion
from ..steps import Json

_REFUSED = ("system", "think", "after", "tools", "skills", "agent", "schema", "format", "fix", "pack")


def alone_if_needed(options: Options, default_model: str) -> Options:
    """Such a turn sees no conversation, and leaves the chain where it is."""
    model = options.model or default_model
    facts = facts_of(model)
    if not facts.takes_prompt_alone:
        return options
    for name in (*_REFUSED, *["map"] * (facts.makes == "audio")):
        if options.has(name):
            raise InputError(f"{model} takes only a prompt, and no {TABLE[name].flags[-1]}.\nRemove it.")
    return replace(options, alone=True, new=False)


def speech_settings(settings: Json) -> Json:
    """Without the defaults that are meant for a conversation, and with the form of the answer."""
    settings = {name: value for name, value in settings.items() if name != "system_instruction"}
    config = {
        name: value
        for name, value in settings.pop("generation_config", {}).items()
        if name != "thinking_level"
    }
    if facts_of(settings["model"]).makes == "audio":
        settings["response_format"] = {"type": "audio"}
        config["speech_config"] = [{"voice": VOICE}]
    if config:
        settings["generation_config"] = config
    return settings


def check_speakable(model: str, expansion: Expansion) -> None:
    for item in expansion.attachments.values():
        if facts_of(model).makes == "audio" and not (item.blocks and item.blocks[0]["type"] == "text"):
            raise InputError(
                f"{model} reads only text, and @{item.name} is not text.\nAsk another model for its text first."
            )
