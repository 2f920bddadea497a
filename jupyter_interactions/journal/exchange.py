"""One request to the model with its answer. A turn is one exchange, or several if tools are called."""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ..api.models import EMBEDDED
from ..api.wire import HttpCall
from ..steps import Json, StepDict, Usage, digest, open_calls, output_blocks

NOT_KEPT = "(This result is not in the recording. Call the tool again if you need it.)"
"""Stands for a tool's result, of which a recording holds only a digest."""

AnswerStatus = Literal["completed", "requires_action", "incomplete"]
Origin = Literal["journal", "recording", "notebook"]
"""Where a stored answer was found."""


@dataclass(slots=True, eq=False, repr=False)
class Exchange:
    """A request, its answer, and the exchange before it. One that has no answer yet is called a draft."""

    previous: "Exchange | None"
    input: list[StepDict]
    endpoint: str | None = None
    """The endpoint's identity. None for a subagent's report in a journal of format 1."""
    settings: Json = field(default_factory=dict)
    """The request's body, without its input, parent and way of delivery."""
    key: str | None = None
    """Hashes what the user chose, as `turn/keys.py` says. None for an exchange that is never replayed."""
    portable_key: str | None = None
    """For an agent's request: the same, without what its folder adds."""
    id: str = field(init=False)
    """Hashes the key and the answer, and so the whole conversation up to here. A draft has none."""
    steps: list[StepDict] = field(default_factory=list)
    status: AnswerStatus = "completed"
    model: str = ""
    source: str = ""
    """Who answered: empty for Google, else `scripted`, `local NAME` or `via HOST`."""
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0.0
    """None if the price is not known."""
    seconds: float = 0.0
    created: float = 0.0
    expires: float | None = None
    interaction_id: str | None = None
    """The server's id, if the server stores it."""
    environment: str | None = None
    """The id of a managed agent's sandbox."""
    origin: Origin = "journal"
    wire: list[HttpCall] = field(default_factory=list)
    """What crossed the network for it, if this kernel sent it. It is not stored."""

    @property
    def previous_id(self) -> str | None:
        return id_of(self.previous)

    @property
    def is_empty(self) -> bool:
        """Whether a model met a prompt with no words, media or call. After tools, or from an agent, that is an answer."""
        if "model" not in self.settings or self.input[-1]["type"] != "user_input":
            return False
        has_output = any(
            block.get("type") != "text" or block.get("text", "").strip()
            for block in output_blocks(self.steps)
        )
        return not (has_output or open_calls(self.steps))

    def seal(self) -> "Exchange":
        """Give it its id, once the answer is whole."""
        self.id = digest(self.key or [self.previous_id, self.input], self.steps)
        return self

    def moved_to(self, previous: "Exchange | None") -> "Exchange":
        """The same words after another history. No server holds that conversation yet."""
        return replace(self, previous=previous, key=None, portable_key=None, interaction_id=None).seal()

    def lineage(self, since: "Exchange | None" = None) -> list["Exchange"]:
        """The exchanges after `since`, oldest first, ending with this one."""
        if since and getattr(self, "id", None) == since.id:
            return []
        found = [self]
        while (previous := found[-1].previous) and previous.id != id_of(since):
            found.append(previous)
        return found[::-1]

    def history(self, since: "Exchange | None" = None) -> list[StepDict]:
        """The steps before this exchange, then its input."""
        steps: list[StepDict] = []
        for exchange in self.lineage(since)[:-1]:
            steps += exchange.input + exchange.steps
        return steps + self.input

    def answer_json(self) -> Json:
        """The answer as the journal and recordings hold it."""
        usage = self.usage
        return {
            "steps": self.steps,
            "status": self.status,
            "model": self.model,
            "source": self.source,
            "usage": {
                "input": usage.input,
                "cached": usage.cached,
                "thought": usage.thought,
                "output": usage.output,
            },
            "cost": self.cost,
            "seconds": self.seconds,
            "created": self.created,
            "expires": self.expires,
            "environment": self.environment,
        } | ({"portable_key": self.portable_key} if self.portable_key else {})

    def take_answer(self, stored: "StoredAnswer") -> "Exchange":
        answer = stored.answer
        self.key = stored.key
        self.id = stored.id
        self.endpoint = stored.endpoint
        self.interaction_id = stored.interaction_id
        self.steps = answer["steps"]
        self.status = answer["status"]
        self.model = answer["model"]
        self.source = answer["source"]
        self.usage = Usage(**answer["usage"])
        self.cost = answer["cost"]
        self.seconds = answer["seconds"]
        self.created = answer["created"]
        self.expires = answer.get("expires")
        self.environment = answer.get("environment")
        self.portable_key = self.portable_key or answer.get("portable_key")
        self.origin = stored.origin
        return self


class StoredAnswer(NamedTuple):
    """What a key replays. It is left as JSON, since a run over rows reads a great many."""

    key: str | None
    id: str
    endpoint: str | None
    """The one that gave it, where alone its ids mean something."""
    interaction_id: str | None
    answer: Json
    origin: Origin = "journal"

    def answers_at(self, endpoint: str | None) -> bool:
        """Gemini's answer replays at any address; a local or scripted one only at the address that gave it."""
        return self.endpoint == endpoint or not self.answer["source"].startswith(EMBEDDED)


def id_of(exchange: Exchange | None) -> str | None:
    if exchange is None:
        return None
    return exchange.id


def lacks_results(steps: list[StepDict]) -> bool:
    return any(step.get("result") == NOT_KEPT for step in steps)
