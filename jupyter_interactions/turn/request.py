"""Sends one request: by its parent's id if the server still has it, and with its history if not."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING

from ..api import failures
from ..api.accumulator import StreamAccumulator
from ..api.models import COSTLY_AGENT_RUN, LONGEST_INPUT, LONGEST_OUTPUT
from ..api.retry import with_retries
from ..errors import ServiceError
from ..journal.exchange import Exchange, as_text, lacks_results
from ..steps import Json, Usage, estimate_tokens
from .budget import CostsSeen, RequestKind, Reservation
from .context import RequestSpec, TurnContext
from .costs import budget_price, price
from .estimates import is_hard_to_estimate
from .state import TurnState
from .uploads import large_blocks

if TYPE_CHECKING:
    from ..api.client import Client

MOST_HOPS = 64
WEB_SECONDS = 12 * 3600
_WEB_STEPS = ("google_search_call", "url_context_call", "google_maps_call")
_NOT_ABOUT_HISTORY = re.compile(
    r"Unknown parameter|does not support (?!\w+ input)|Invalid input at '(?!input|prev)"
)
_NO_WORK_DONE = ("key", "model", "credit", "quota", "busy", "invalid", "denied", "missing", "unreachable")


def routes(spec: RequestSpec, draft: Exchange) -> Iterator[tuple[Json, str]]:
    """Ways to say where the request stands in the conversation, best first, each with a notice."""
    held = None if spec.private else draft.previous
    while held is not None and not (held.remote and held.endpoint == draft.endpoint):
        held = held.previous
    if held is not None and not lacks_results(unsent := draft.history(since=held)):
        yield {"previous_interaction_id": held.remote, "input": unsent}, ""
    history = draft.history()
    if lacks_results(history):
        notice = "The recording does not hold what the tools returned, so the conversation was sent as text."
    else:
        notice = "History resent from the journal" + (": the server no longer had it." if held else ".")
        yield {"input": history}, notice if draft.previous and not spec.private else ""
        notice = "The model refused the stored steps, so it carried on from the text of the conversation."
    if draft.previous is not None:
        plain = as_text(history, keep_media=True)
        if plain != history:
            yield {"input": plain}, notice
        if (bare := as_text(history, keep_media=False)) != plain:
            yield {"input": bare}, notice + " Earlier media was left out."


def request_body(spec: RequestSpec, route: Json, *, background: bool = False) -> Json:
    manner = {"background": True} if background else {"stream": True}
    return spec.settings | route | manner | ({"store": False} if spec.private else {})


class Delivery:
    """Fills a draft exchange with the model's answer, and accounts for it whether or not it arrives whole."""

    def __init__(self, context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
        self.context = context
        self.spec = spec
        self.draft = draft
        self.state = state
        self.accumulator = StreamAccumulator()
        self._remotes: list[str] = []
        self._noted_remote: str | None = None
        self._charged = 0.0
        self._begun = False
        flex = spec.settings.get("service_tier") == "flex"
        self.timeout = context.settings.timeout * (4 if flex else 1)

    async def run(self) -> None:
        self.state.begin()
        if self.spec.endpoint.embedded:
            await self._deliver()
            return
        reservation, ledger = self._reservation(), self.context.ledger
        async with self._reserve(reservation):
            await self._deliver()
            reservation.seen.add(max(0.0, self._charged - reservation.least))
            output, model = self.draft.usage.output + self.draft.usage.thought, self.spec.model
            ledger.longest_output[model] = max(ledger.longest_output[model], output)

    def _reservation(self) -> Reservation:
        context, spec, draft = self.context, self.spec, self.draft
        hard = is_hard_to_estimate(spec.settings, draft.input)
        seen = context.cell.costs.setdefault((spec.fingerprint, hard), CostsSeen())
        if "agent" in spec.settings:
            return Reservation("managed agent", spec.likely_cost, COSTLY_AGENT_RUN, seen)
        cost = partial(budget_price, spec.model, tier=spec.settings.get("service_tier"))
        read = context.estimator.input_of(draft.previous, spec.settings, draft.input)
        most_read = LONGEST_INPUT if hard else read.input + 3 * estimate_tokens(draft.input)  # a token a byte
        most_written = spec.settings.get("generation_config", {}).get("max_output_tokens", LONGEST_OUTPUT)

        def longest_output() -> float:
            return cost(Usage(output=min(most_written, context.ledger.longest_output[spec.model])))

        kind: RequestKind = "job" if context.handle else "prompt"
        worst = cost(Usage(input=min(most_read, LONGEST_INPUT), output=most_written))
        return Reservation(kind, cost(read), worst, seen, longest_output)

    def _reserve(self, reservation: Reservation) -> AbstractAsyncContextManager[None]:
        return self.context.budget.reserve(reservation, self.state.wait)

    async def _deliver(self) -> None:
        draft, started = self.draft, time.monotonic()
        self.state.rounds.append(self.accumulator.steps)
        self.state.answer = self.accumulator.steps
        try:
            await self._answer(await self.context.client(self.spec.endpoint))
            final = self.accumulator.interaction
            draft.steps, draft.status = self.accumulator.steps, _final_status(self.accumulator)
            draft.remote = self._remotes.pop() if self._remotes else None
        finally:
            self.context.replay.keep_strays(dict.fromkeys(self._remotes, draft.endpoint))
        draft.environment = final.get("environment_id") or draft.environment
        draft.created, draft.seconds = round(time.time(), 3), round(time.monotonic() - started, 3)
        if any(step["type"] in _WEB_STEPS for step in draft.steps):
            draft.expires = draft.created + WEB_SECONDS
        draft.seal()

    def body(self, route: Json) -> Json:
        return request_body(self.spec, route)

    async def _answer(self, client: "Client") -> None:
        body = await self._first_request(client)
        for _ in range(MOST_HOPS):
            token = self.accumulator.interaction.get("continuation_token")
            if self.accumulator.status != "requires_continuation" or not token:
                return
            if not self.spec.private:
                body = self.body({"previous_interaction_id": self.accumulator.interaction.get("id")})
            self.accumulator.next_hop()
            await self._request(client, body | {"continuation_token": token})

    async def _first_request(self, client: "Client") -> Json:
        refusal = None
        for route, notice in routes(self.spec, self.draft):
            try:
                body = await self._send_route(client, route)
            except ServiceError as error:
                refused = error.kind in ("invalid", "denied", "missing") and not self.accumulator.steps
                if not refused or _NOT_ABOUT_HISTORY.search(error.detail):
                    raise
                refusal = error
            else:
                if notice:
                    self.state.note(notice)
                return body
        assert refusal
        raise refusal

    async def _send_route(self, client: "Client", route: Json, renew: bool = False) -> Json:
        inline = self.spec.private or self.spec.endpoint.kind == "vertex"
        steps = await self.context.uploads.resolve(
            route["input"], client, self.state, inline=inline, renew=renew
        )
        body = self.body(route | {"input": steps})
        try:
            await self._request(client, body)
        except ServiceError as error:
            if error.kind != "denied" or inline or renew or not large_blocks(route["input"]):
                raise
            return await self._send_route(client, route, renew=True)  # an upload is gone before its time
        return body

    async def _request(self, client: "Client", body: Json) -> None:
        attempt, throttle = partial(self._attempt, client, body), self.context.throttle
        send = partial(throttle.run, attempt) if throttle else attempt
        await with_retries(send, self.context.settings.retries, self.state.wait)

    async def _attempt(self, client: "Client", body: Json) -> None:
        if not (self._begun or self.spec.endpoint.embedded):
            self.context.ledger.check()  # it may have been spent while this request waited for its turn
        before = estimate_tokens(self.accumulator.steps)
        try:
            await client.create(body, self.accumulator, self._changed, self.timeout)
            if not self.accumulator.done:
                raise failures.cut()
        except ServiceError as error:
            if len(self.accumulator.steps) == before == 0 and error.kind in _NO_WORK_DONE:
                raise
            if self.accumulator.interaction or error.kind == "stalled":
                self._account(before)
            if error.kind == "busy" and estimate_tokens(self.accumulator.steps) > before:
                raise failures.cut(f"The answer broke off: {error.detail.rstrip('.')}") from None
            if not before and error.kind == "busy":
                self.accumulator.reconnect()
            raise
        except asyncio.CancelledError:
            self._account(before)
            raise
        self._account(before)

    def _changed(self) -> None:
        remote = self.accumulator.interaction.get("id")
        if remote and remote != self._noted_remote:
            self._note_remote(remote)
        host = self.spec.endpoint.host
        self.draft.source = self.state.source = self.accumulator.source or (host and f"via {host}")
        self.draft.model = self.state.model = str(
            self.accumulator.interaction.get("model") or self.spec.model
        )
        self.state.changed()

    def _note_remote(self, remote: str) -> None:
        self._noted_remote, replay = remote, self.context.replay
        if not (self.spec.private or self.spec.endpoint.embedded):
            replay.sent.add(remote, self.draft.endpoint, replay.owner, self.context.cell.id)

    def _account(self, tokens_before: int = 0) -> None:
        self._begun = True
        draft, final = self.draft, self.accumulator.interaction
        if final.get("id") and not self.spec.private:
            self._remotes.append(final["id"])
        wire = final.get("usage") or {}
        usage = Usage.from_wire(wire)
        estimated = not usage.total
        if estimated:
            read = self.context.estimator.input_of(draft.previous, self.spec.settings, draft.input).input
            usage = Usage(input=read, output=estimate_tokens(self.accumulator.steps) - tokens_before)
        model = draft.model or self.spec.model
        free = self.spec.endpoint.embedded or draft.source.startswith("local")
        tier = final.get("service_tier") or self.spec.settings.get("service_tier")
        priced = 0.0 if free else price(model, usage, tier, wire)
        draft.usage += usage
        draft.cost = None if priced is None or draft.cost is None else draft.cost + priced
        self.state.paid.add(usage, priced, estimated)
        name = model if not draft.source or model == draft.source else f"{model} ({draft.source})"
        self._charged += self.context.ledger.add(name, usage, priced, estimated)


def _final_status(accumulator: StreamAccumulator) -> str:
    """completed, requires_action or incomplete; any other ending is raised."""
    if accumulator.status in ("completed", "requires_action"):
        return accumulator.status
    if accumulator.status in ("incomplete", "budget_exceeded", "requires_continuation"):
        return "incomplete"
    if accumulator.status == "cancelled":
        raise ServiceError("The interaction was cancelled.\nRun the cell again to start anew.", "cancelled")
    reasons = accumulator.interaction.get("errors") or [
        step["error"] for step in accumulator.steps if step.get("error")
    ]
    error = failures.from_body(
        None, reasons or {"message": f"its status is {accumulator.status}, with no reason given"}
    )
    raise ServiceError(str(error), "failed", error.detail)
