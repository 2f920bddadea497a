"""One request to the model with its answer. A turn is one exchange, or several if tools are called."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..steps import Json, Usage, digest, model_output, text_block, text_in, user_input

NOT_KEPT = "(This result is not in the recording. Call the tool again if you need it.)"
"""Stands for a tool's result, of which a recording holds only a digest."""


@dataclass(slots=True, eq=False, repr=False)
class Exchange:
    previous: "Exchange | None"
    input: list[Json]
    endpoint: str = ""
    settings: Json = field(default_factory=dict)
    """The request's body, without its input, parent and delivery."""
    key: str = ""
    """Hashes all that could change the answer. Empty for an exchange that is never replayed."""
    id: str = ""
    """Hashes the key and the answer, and so the whole conversation up to here."""
    steps: list[Json] = field(default_factory=list)
    status: str = "completed"
    model: str = ""
    source: str = ""
    """Who answered: empty for Google, else `scripted`, `local NAME` or `via HOST`."""
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0.0
    seconds: float = 0.0
    created: float = 0.0
    expires: float | None = None
    remote: str | None = None
    """The server's id, if the server stores it."""
    environment: str | None = None

    def seal(self) -> "Exchange":
        self.id = digest(self.key or [self.previous and self.previous.id, self.input], self.steps)
        return self

    def moved_to(self, previous: "Exchange | None") -> "Exchange":
        """The same words after another history. No server holds that conversation yet."""
        return replace(self, previous=previous, key="", remote=None).seal()

    def lineage(self, since: "Exchange | None" = None) -> list["Exchange"]:
        """The exchanges after `since`, oldest first, ending with this one."""
        found = []
        exchange: Exchange | None = self
        while exchange is not None and not (since and exchange.id == since.id):
            found.append(exchange)
            exchange = exchange.previous
        return found[::-1]

    def history(self, since: "Exchange | None" = None) -> list[Json]:
        """The steps before this exchange, then its input."""
        earlier = self.lineage(since)[:-1]
        return [step for exchange in earlier for step in (*exchange.input, *exchange.steps)] + self.input


ANSWER_FIELDS = (
    "steps",
    "status",
    "model",
    "source",
    "usage",
    "cost",
    "seconds",
    "created",
    "expires",
    "environment",
)


def answer_of(exchange: Exchange) -> Json:
    """The answer's fields as JSON, as the journal and recordings hold them."""
    usage = exchange.usage
    counts = {"input": usage.input, "cached": usage.cached, "thought": usage.thought, "output": usage.output}
    return {name: getattr(exchange, name) for name in ANSWER_FIELDS} | {"usage": counts}


def take_answer(exchange: Exchange, answer: Json) -> None:
    for name in ANSWER_FIELDS:
        setattr(exchange, name, Usage(**answer[name]) if name == "usage" else answer.get(name))


def lacks_results(steps: list[Json]) -> bool:
    return any(step.get("result") == NOT_KEPT for step in steps)


def as_text(history: list[Json], keep_media: bool) -> list[Json]:
    """The conversation in words alone, for a model that refuses its signatures, calls or media."""
    plain: list[Json] = []

    def add(step: Json) -> None:
        if plain and plain[-1]["type"] == step["type"]:
            plain[-1]["content"] += step["content"]
        elif step["content"]:
            plain.append(step)

    def words(block: Json) -> Json:
        return block if keep_media or block["type"] == "text" else text_block(f"[{block['type']} left out]")

    last_prompt = max(number for number, step in enumerate(history) if step["type"] == "user_input")
    for number, step in enumerate(history):
        kind = step["type"]
        content: Any = step.get("content") or []
        if kind == "user_input":
            add(user_input(*(content if number == last_prompt else map(words, content))))
        elif kind == "model_output" and (text := text_in(content)):
            add(model_output(text))
        elif kind == "function_call":
            add(model_output(f"[Called {step.get('name')} with {text_in(step.get('arguments'))}]"))
        elif kind == "function_result":
            add(user_input(text_block(f"[Result of {step.get('name')}]\n{text_in(step.get('result'))}")))
    return plain
