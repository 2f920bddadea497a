"""Answers from a script, with faults on request. docs/server.md describes the format."""

import math
import re
from collections.abc import Callable
from pathlib import Path

from ..api.endpoint import NOT_SCRIPTED
from ..api.models import EMBEDDED
from ..steps import Json, text_in
from .answers import Answer, AnswerRequest
from .refusals import Refusal
from .scripted_agents import agent_reply
from .scripted_reply import ScriptedReply, result_rounds
from .streaming import FAULT_KINDS, STALL_SECONDS, StreamFault

_PLAUSIBLE_MODEL = re.compile(r"(gemini|gemma)-(?!1\.|2\.0).*(flash|pro|\d-[a-z]+).*")
"""The ids that a script answers for. Any other is not found, as a mistyped one would be at Google."""

Rule = Json | Callable[[AnswerRequest], Json | None]


class Script:
    """An answer source that replies as the first matching rule says, or else with a placeholder."""

    label = "scripted"
    signs = True

    def __init__(self, rules: list[Rule] | None = None) -> None:
        self.rules = rules or []
        """Tried in order. In Python a rule may also be a function from the request to a reply, or to None."""
        self.gives_placeholders = True
        """If not, a model's request that no rule matches is refused."""

    @classmethod
    def load(cls, path: str | Path) -> "Script":
        from .script_file import read_rules  # a server with no file does not wait for Pydantic

        return cls(list(read_rules(path)))

    async def answer(self, request: AnswerRequest) -> Answer:
        model = request.body.get("model", "scripted")
        if model not in EMBEDDED and not _PLAUSIBLE_MODEL.fullmatch(model):
            raise Refusal(404, f"Model '{model}' not found.")
        reply = self._reply(request)
        fault = reply.get("fault") or {}
        if "status" in fault:
            raise Refusal(
                fault["status"], fault.get("message"), body=fault.get("body"), wait=fault.get("wait")
            )
        return Answer(ScriptedReply(reply, request).pieces(), _stream_fault(fault))

    def _reply(self, request: AnswerRequest) -> Json:
        for rule in self.rules:
            if callable(rule):
                if (reply := rule(request)) is not None:
                    return reply
            elif _matches(rule, request):
                if "times" in rule:
                    rule["times"] -= 1
                return _reply_after(len(result_rounds(request)), rule)
        if "agent" in request.body:
            return agent_reply(request)
        if not self.gives_placeholders:
            raise Refusal(400, NOT_SCRIPTED)
        return {}


def _matches(rule: Json, request: AnswerRequest) -> bool:
    texts = {
        "when": request.prompt,
        "system": request.body.get("system_instruction", ""),
        "agent": request.body.get("agent", ""),
        "attached": _attached(request) if "attached" in rule else "",
    }
    found = all(re.search(rule[name], text) for name, text in texts.items() if name in rule)
    return found and rule.get("times", 1) > 0


def _attached(request: AnswerRequest) -> str:
    """The text of what the latest prompt attaches."""
    prompts = [step for step in request.history if step["type"] == "user_input"]
    return "\n".join(text_in(step["content"][:-1]) for step in prompts[-1:])


def _reply_after(rounds: int, rule: Json) -> Json:
    """Follows `then` once for each round of results. With no `then`, only a reply with a fault is repeated."""
    reply = rule
    for _ in range(rounds):
        if reply.get("then"):
            reply = reply["then"]
        elif "fault" not in reply:
            return {}
    return reply


def _stream_fault(fault: Json) -> StreamFault | None:
    if fault.get("kind") not in FAULT_KINDS:
        return None
    return StreamFault(
        fault["kind"],
        after_events=fault.get("after", math.inf),
        after_bytes=fault.get("after_bytes", math.inf),
        error={name: fault[name] for name in ("message", "code") if name in fault},
        stall_seconds=fault.get("seconds", STALL_SECONDS),
    )
