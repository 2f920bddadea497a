"""The hash under which a request's answers are stored.

It covers what the user chose: the conversation, model, settings, prompt, attachments, tools and agent files. It leaves out
the billing tier, the address, and our own wording. Journals 1 and 2 and recording 1 covered those too, and a request that
they hold keeps the hash that it had there.
"""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ..api.endpoint import service_of
from ..journal.earlier_keys import Billing, field_order
from ..journal.exchange import Exchange, id_of
from ..journal.replay import Replay
from ..steps import Json, StepDict, digest
from ..wording import reworded
from .samples import sample_number
from .spec import RequestSpec
from .tool import MCP_PREFIX

_FOLDERS_TOOLS = ("activate_skill", MCP_PREFIX)
"""How the names start of the tools that an agent has only where there are skills or MCP servers."""


class KeyForm(NamedTuple):
    """One way to hash a spec's requests: today's, or an earlier format's."""

    fingerprint: str
    """Hashes the spec."""
    substitute: Callable[[str], str]
    """What stands for one of our own texts."""

    def blocks(self, blocks: list[Json]) -> list[Json]:
        return [self._block(block) for block in blocks]

    def steps(self, steps: list[StepDict]) -> list[StepDict]:
        if steps and steps[0]["type"] == "user_input":
            return [step | {"content": self.blocks(step["content"])} for step in steps]
        return steps

    def _block(self, block: Json) -> Json:
        if block["type"] != "text":
            return block
        return block | {"text": reworded(block["text"], self.substitute)}


class Keys:
    """Hashes the requests of one spec."""

    def __init__(self, replay: Replay, spec: RequestSpec) -> None:
        self._replay = replay
        self._spec = spec
        current = _current_form(spec)
        own = Billing(spec.endpoint.identity, spec.tier)
        others = replay.earlier.billings(replay.recording, service_of(own.endpoint))
        forms = [_earlier_form(spec, billing) for billing in others if billing == own]
        forms.append(current)
        forms += [_earlier_form(spec, billing) for billing in others if billing != own]
        self.forms = forms
        """In the order of preference: what replayed before an upgrade still does."""
        self._current = forms.index(current)

    def choose(self, hashes: list[str]) -> str:
        """From a request's hash in each of the forms, the one that it goes by."""
        current, replay, spec = hashes[self._current], self._replay, self._spec
        if len(set(hashes)) == 1:
            return current
        return replay.earlier.choose(hashes, current, replay.recording, spec.endpoint.identity, spec.settings)

    def hash(self, make: Callable[[KeyForm], str]) -> str:
        return self.choose([make(form) for form in self.forms])

    def request_hash(self, previous: Exchange | None, input: list[StepDict]) -> str:
        """With the number of the sample, this makes the key of a stored answer."""
        return self.hash(lambda form: digest(form.fingerprint, id_of(previous), form.steps(input)))


def is_stored(replay: Replay, spec: RequestSpec, previous: Exchange | None, input: list[StepDict]) -> bool:
    """Whether a request would replay, the first time that a cell makes it."""
    request_hash = Keys(replay, spec).request_hash(previous, input)
    return any(replay.find([f"{request_hash}.1"], spec.endpoint.identity))


def portable_key(spec: RequestSpec, draft: Exchange) -> str | None:
    """An agent's key without what the folder adds, by which its answer is found in a notebook that was handed on."""
    if spec.portable_system is None or draft.key is None:
        return None
    tools = [
        tool for tool in spec.settings.get("tools", ()) if not tool.get("name", "").startswith(_FOLDERS_TOOLS)
    ]
    form = _current_form(spec.with_settings(system_instruction=spec.portable_system, tools=tools))
    return (
        f"{digest(form.fingerprint, draft.previous_id, form.steps(draft.input))}.{sample_number(draft.key)}"
    )


def _current_form(spec: RequestSpec) -> KeyForm:
    def placeholder(name: str) -> str:
        return f"\0{name}\0"

    settings = _settings(spec, placeholder, lambda tool: tool["name"])
    parts = [service_of(spec.endpoint.identity), settings, spec.private, *field_order(spec.settings)]
    return KeyForm(digest(*parts), placeholder)


def _earlier_form(spec: RequestSpec, billing: Billing) -> KeyForm:
    settings = _settings(spec, _earlier_text, _earlier_declaration)
    if billing.tier:
        settings["service_tier"] = billing.tier
    return KeyForm(digest(billing.endpoint, settings, spec.private), _earlier_text)


def _settings(spec: RequestSpec, substitute: Callable[[str], str], own_tool: Callable[[Json], Any]) -> Json:
    """Without the tier, and with something else in place of our own texts and tools."""
    settings = dict(spec.settings)
    settings.pop("service_tier", None)
    if "system_instruction" in settings:
        settings["system_instruction"] = reworded(settings["system_instruction"], substitute)
    if spec.own_tools:
        tools = []
        for tool in settings["tools"]:
            if tool.get("name") in spec.own_tools:
                tool = own_tool(tool)
            if tool:
                tools.append(tool)
        settings["tools"] = tools
    return settings


@cache
def _earlier_wording() -> Json:
    """Our texts and tools as the earlier formats hashed them. That file never changes."""
    return dict(json.loads(Path(__file__).with_name("earlier_wording.json").read_bytes()))


def _earlier_text(name: str) -> str:
    return str(_earlier_wording()["texts"].get(name, ""))


def _earlier_declaration(tool: Json) -> Json | None:
    """None for a tool that is newer. A parameter's choices, such as the agents' names, are the user's."""
    earlier: Json | None = _earlier_wording()["tools"].get(tool["name"])
    if earlier is None:
        return None
    choices = {name: about for name, about in tool["parameters"]["properties"].items() if "enum" in about}
    properties = earlier["parameters"]["properties"] | choices
    return earlier | {"parameters": earlier["parameters"] | {"properties": properties}}
