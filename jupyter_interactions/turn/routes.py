"""The ways to tell the service where a request stands in its conversation."""

from collections.abc import Iterator
from typing import NamedTuple

from ..api.models import facts_of
from ..journal.exchange import Exchange, lacks_results
from ..steps import Json, StepDict, model_output, text_block, text_in, user_input
from .bare_input import bare
from .spec import RequestSpec


class Route(NamedTuple):
    """The parent and input of a request's body, and what the user is told if this way is taken."""

    fields: Json
    notice: str | None = None


def routes(spec: RequestSpec, draft: Exchange) -> Iterator[Route]:
    """Best first: by the parent's id, with the whole history, and with the history as text."""
    stored = _last_on_server(spec, draft)
    if stored:
        unsent = draft.history(since=stored)
        if not lacks_results(unsent):
            yield Route({"previous_interaction_id": stored.interaction_id, "input": unsent})
    history = draft.history()
    if draft.previous is None:
        yield Route({"input": history})
        return
    notice = "The model refused the stored steps, so it carried on from the text of the conversation."
    if lacks_results(history):
        notice = "The recording does not hold what the tools returned, so the conversation was sent as text."
    elif spec.private:
        yield Route({"input": history})
    elif stored:
        yield Route({"input": history}, "History resent from the journal: the server no longer had it.")
    else:
        yield Route({"input": history}, "History resent from the journal.")
    with_media, without_media = as_text(history, keep_media=True), as_text(history, keep_media=False)
    if with_media != history:
        yield Route({"input": with_media}, notice)
    if without_media != with_media:
        yield Route({"input": without_media}, notice + " Earlier media was left out.")


def request_body(spec: RequestSpec, fields: Json, *, background: bool) -> Json:
    body = spec.settings | fields
    if "input" in body:
        body["input"] = [_as_taken(spec, step) for step in body["input"]]
    if background:
        body["background"] = True
    else:
        body["stream"] = True
    if spec.private:
        body["store"] = False
    return body


def _as_taken(spec: RequestSpec, step: StepDict) -> StepDict:
    """The step in the form that this model and endpoint read."""
    facts = facts_of(spec.model)
    if step["type"] == "user_input" and facts.takes_prompt_alone:
        return bare(step, takes_media=facts.makes == "text")
    if (
        spec.endpoint.kind == "vertex"
        and step["type"] == "function_result"
        and isinstance(step["result"], str)
    ):
        return step | {"result": [text_block(step["result"])]}  # Vertex ignores a string
    return step


def _last_on_server(spec: RequestSpec, draft: Exchange) -> Exchange | None:
    if spec.private:
        return None
    exchange = draft.previous
    while exchange and not (exchange.interaction_id and exchange.endpoint == draft.endpoint):
        exchange = exchange.previous
    return exchange


def as_text(history: list[StepDict], keep_media: bool) -> list[StepDict]:
    """The conversation in words alone, for a model that refuses its signatures, calls or media."""
    plain: list[StepDict] = []

    def add(step: StepDict) -> None:
        if plain and plain[-1]["type"] == step["type"]:
            plain[-1]["content"] += step["content"]
        elif step["content"]:
            plain.append(step)

    def in_words(block: Json) -> Json:
        if keep_media or block["type"] == "text":
            return block
        return text_block(f"[{block['type']} left out]")

    last_prompt = max(number for number, step in enumerate(history) if step["type"] == "user_input")
    for number, step in enumerate(history):
        kind, content = step["type"], step.get("content") or []
        if number == last_prompt:
            add(user_input(*content))
        elif kind == "user_input":
            add(user_input(*map(in_words, content)))
        elif kind == "model_output" and text_in(content):
            add(model_output(text_in(content)))
        elif kind == "function_call":
            add(model_output(f"[Called {step.get('name')} with {text_in(step.get('arguments'))}]"))
        elif kind == "function_result":
            add(user_input(text_block(f"[Result of {step.get('name')}]\n{text_in(step.get('result'))}")))
    return plain
