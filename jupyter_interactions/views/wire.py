"""A finished turn's requests and replies."""

from collections.abc import Iterable

from ..api.wire import HttpCall, cut
from ..journal.exchange import Exchange
from . import markup

REPLAYED = "replayed, so nothing was sent; rebuilt from the stored answer"


class Wire(list[HttpCall]):
    """In the order in which they were answered, with those of subagents."""

    @classmethod
    def of(cls, exchanges: Iterable[Exchange]) -> "Wire":
        asked = [exchange for exchange in exchanges if exchange.settings]
        asked.sort(key=lambda exchange: exchange.created)
        return cls(call for exchange in asked for call in exchange.wire or [_rebuilt(exchange)])

    def __repr__(self) -> str:
        parts = [
            f"── Request {number} of {len(self)}{f' ({REPLAYED})' * (call.status is None)}\n{call!r}"
            for number, call in enumerate(self, 1)
        ]
        return markup.plain("\n\n".join(parts) or "No request to a model is known for this answer.")


def _rebuilt(exchange: Exchange) -> HttpCall:
    body = exchange.settings | {"input": exchange.history()}
    if parent := exchange.previous and exchange.previous.interaction_id:
        body |= {"input": exchange.input, "previous_interaction_id": parent}
    answer = exchange.answer_json()
    reply = {"id": exchange.interaction_id} | {
        name: answer[name] for name in ("status", "model", "steps", "usage")
    }
    return HttpCall("POST", "/v1beta/interactions", {}, None, cut(body), cut(reply))
