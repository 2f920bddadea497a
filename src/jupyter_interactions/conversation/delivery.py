"""Sends one request: by its parent's id if the server still has it, and with its history if not."""

import asyncio
import re
import time
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING

from ..api import failures
from ..api.fold import Fold
from ..api.retry import with_retries
from ..errors import ServiceError
from ..steps import Json, Usage, estimate_tokens
from .budget import CostsSeen, RequestKind, Reservation
from .estimates import LONGEST_INPUT, LONGEST_OUTPUT, is_hard_to_estimate
from .exchange import Exchange, as_text, lacks_results
from .scope import Recipe, Scope
from .spending import budget_price, price
from .transcript import Transcript
from .uploads import large_blocks

if TYPE_CHECKING:
    from ..api.client import Client

MOST_HOPS = 64
COSTLY_AGENT_RUN = 3.25
"""Dollars. A sandbox agent mostly costs far less, but until one has ended that is not known."""
WEB_SECONDS = 12 * 3600
_WEB_STEPS = ("google_search_call", "url_context_call", "google_maps_call")
_NOT_ABOUT_HISTORY = re.compile(
    r"Unknown parameter|does not support (?!\w+ input)|Invalid input at '(?!input|prev)"
)
_NO_WORK_DONE = ("key", "model", "credit", "quota", "busy", "invalid", "denied", "missing", "unreachable")


def routes(recipe: Recipe, draft: Exchange) -> Iterator[tuple[Json, str]]:
    """Ways to say where the request stands in the conversation, best first, each with a notice."""
    held = None if recipe.private else draft.previous
    while held is not None and not (held.remote and held.endpoint == draft.endpoint):
        held = held.previous
    if held is not None and not lacks_results(unsent := draft.history(since=held)):
        yield {"previous_interaction_id": held.remote, "input": unsent}, ""
    history = draft.history()
    if lacks_results(history):
        notice = "The recording does not hold what the tools returned, so the conversation was sent as text."
    else:
        notice = "History resent from the journal" + (": the server no longer had it." if held else ".")
        yield {"input": history}, notice if draft.previous and not recipe.private else ""
        notice = "The model refused the stored steps, so it carried on from the text of the conversation."
    if draft.previous is not None:
        plain = as_text(history, keep_media=True)
        if plain != history:
            yield {"input": plain}, notice
        if (bare := as_text(history, keep_media=False)) != plain:
            yield {"input": bare}, notice + " Earlier media was left out."


def request_body(recipe: Recipe, route: Json, *, background: bool = False) -> Json:
    manner = {"background": True} if background else {"stream": True}
    return recipe.settings | route | manner | ({"store": False} if recipe.private else {})


class Delivery:
    """Fills a draft exchange with the model's answer, and accounts for it whether or not it arrives whole."""

    def __init__(self, scope: Scope, recipe: Recipe, draft: Exchange, transcript: Transcript) -> None:
        self.scope = scope
        self.recipe = recipe
        self.draft = draft
        self.transcript = transcript
        self.fold = Fold()
        self._remotes: list[str] = []
        self._noted_remote: str | None = None
        self._charged = 0.0
        self._begun = False
        flex = recipe.settings.get("service_tier") == "flex"
        self.timeout = scope.settings.timeout * (4 if flex else 1)

    async def run(self) -> None:
        self.transcript.begin()
        if self.recipe.endpoint.embedded:
            await self._deliver()
            return
        reservation, ledger = self._reservation(), self.scope.ledger
        async with self._reserve(reservation):
            await self._deliver()
            reservation.seen.add(max(0.0, self._charged - reservation.least))
            output, model = self.draft.usage.output + self.draft.usage.thought, self.recipe.model
            ledger.longest_output[model] = max(ledger.longest_output[model], output)

    def _reservation(self) -> Reservation:
        scope, recipe, draft = self.scope, self.recipe, self.draft
        hard = is_hard_to_estimate(recipe.settings, draft.input)
        seen = scope.cell.costs.setdefault((recipe.fingerprint, hard), CostsSeen())
        if "agent" in recipe.settings:
            return Reservation("managed agent", recipe.likely_cost, COSTLY_AGENT_RUN, seen)
        cost = partial(budget_price, recipe.model, tier=recipe.settings.get("service_tier"))
        read = scope.estimator.input_of(draft.previous, recipe.settings, draft.input)
        most_read = LONGEST_INPUT if hard else read.input + 3 * estimate_tokens(draft.input)  # a token a byte
        most_written = recipe.settings.get("generation_config", {}).get("max_output_tokens", LONGEST_OUTPUT)

        def longest_output() -> float:
            return cost(Usage(output=min(most_written, scope.ledger.longest_output[recipe.model])))

        kind: RequestKind = "job" if scope.ticket else "prompt"
        worst = cost(Usage(input=min(most_read, LONGEST_INPUT), output=most_written))
        return Reservation(kind, cost(read), worst, seen, longest_output)

    def _reserve(self, reservation: Reservation) -> AbstractAsyncContextManager[None]:
        return self.scope.budget.reserve(reservation, self.transcript.wait)

    async def _deliver(self) -> None:
        draft, started = self.draft, time.monotonic()
        self.transcript.rounds.append(self.fold.steps)
        self.transcript.answer = self.fold.steps
        try:
            await self._answer(await self.scope.client(self.recipe.endpoint))
            final = self.fold.interaction
            draft.steps, draft.status = self.fold.steps, _final_status(self.fold)
            draft.remote = self._remotes.pop() if self._remotes else None
        finally:
            self.scope.memory.keep_strays(dict.fromkeys(self._remotes, draft.endpoint))
        draft.environment = final.get("environment_id") or draft.environment
        draft.created, draft.seconds = round(time.time(), 3), round(time.monotonic() - started, 3)
        if any(step["type"] in _WEB_STEPS for step in draft.steps):
            draft.expires = draft.created + WEB_SECONDS
        draft.seal()

    def body(self, route: Json) -> Json:
        return request_body(self.recipe, route)

    async def _answer(self, client: "Client") -> None:
        body = await self._first_request(client)
        for _ in range(MOST_HOPS):
            token = self.fold.interaction.get("continuation_token")
            if self.fold.status != "requires_continuation" or not token:
                return
            if not self.recipe.private:
                body = self.body({"previous_interaction_id": self.fold.interaction.get("id")})
            self.fold.next_hop()
            await self._request(client, body | {"continuation_token": token})

    async def _first_request(self, client: "Client") -> Json:
        refusal = None
        for route, notice in routes(self.recipe, self.draft):
            try:
                body = await self._send_route(client, route)
            except ServiceError as error:
                refused = error.kind in ("invalid", "denied", "missing") and not self.fold.steps
                if not refused or _NOT_ABOUT_HISTORY.search(error.detail):
                    raise
                refusal = error
            else:
                if notice:
                    self.transcript.note(notice)
                return body
        assert refusal
        raise refusal

    async def _send_route(self, client: "Client", route: Json, renew: bool = False) -> Json:
        inline = self.recipe.private or self.recipe.endpoint.kind == "vertex"
        steps = await self.scope.uploads.resolve(
            route["input"], client, self.transcript, inline=inline, renew=renew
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
        attempt, throttle = partial(self._attempt, client, body), self.scope.throttle
        send = partial(throttle.run, attempt) if throttle else attempt
        await with_retries(send, self.scope.settings.retries, self.transcript.wait)

    async def _attempt(self, client: "Client", body: Json) -> None:
        if not (self._begun or self.recipe.endpoint.embedded):
            self.scope.ledger.check()  # it may have been spent while this request waited for its turn
        before = estimate_tokens(self.fold.steps)
        try:
            await client.create(body, self.fold, self._changed, self.timeout)
            if not self.fold.done:
                raise failures.cut()
        except ServiceError as error:
            if len(self.fold.steps) == before == 0 and error.kind in _NO_WORK_DONE:
                raise
            if self.fold.interaction or error.kind == "stalled":
                self._account(before)
            if error.kind == "busy" and estimate_tokens(self.fold.steps) > before:
                raise failures.cut(f"The answer broke off: {error.detail.rstrip('.')}") from None
            if not before and error.kind == "busy":
                self.fold.reconnect()
            raise
        except asyncio.CancelledError:
            self._account(before)
            raise
        self._account(before)

    def _changed(self) -> None:
        remote = self.fold.interaction.get("id")
        if remote and remote != self._noted_remote:
            self._note_remote(remote)
        host = self.recipe.endpoint.host
        self.draft.source = self.transcript.source = self.fold.source or (host and f"via {host}")
        self.draft.model = self.transcript.model = str(
            self.fold.interaction.get("model") or self.recipe.model
        )
        self.transcript.changed()

    def _note_remote(self, remote: str) -> None:
        self._noted_remote, memory = remote, self.scope.memory
        if not (self.recipe.private or self.recipe.endpoint.embedded):
            memory.sent.add(remote, self.draft.endpoint, memory.owner, self.scope.cell.id)

    def _account(self, tokens_before: int = 0) -> None:
        self._begun = True
        draft, final = self.draft, self.fold.interaction
        if final.get("id") and not self.recipe.private:
            self._remotes.append(final["id"])
        wire = final.get("usage") or {}
        usage = Usage.from_wire(wire)
        estimated = not usage.total
        if estimated:
            read = self.scope.estimator.input_of(draft.previous, self.recipe.settings, draft.input).input
            usage = Usage(input=read, output=estimate_tokens(self.fold.steps) - tokens_before)
        model = draft.model or self.recipe.model
        free = self.recipe.endpoint.embedded or draft.source.startswith("local")
        tier = final.get("service_tier") or self.recipe.settings.get("service_tier")
        priced = 0.0 if free else price(model, usage, tier, wire)
        draft.usage += usage
        draft.cost = None if priced is None or draft.cost is None else draft.cost + priced
        self.transcript.paid.add(usage, priced, estimated)
        name = model if not draft.source or model == draft.source else f"{model} ({draft.source})"
        self._charged += self.scope.ledger.add(name, usage, priced, estimated)


def _final_status(fold: Fold) -> str:
    """completed, requires_action or incomplete; any other ending is raised."""
    if fold.status in ("completed", "requires_action"):
        return fold.status
    if fold.status in ("incomplete", "budget_exceeded", "requires_continuation"):
        return "incomplete"
    if fold.status == "cancelled":
        raise ServiceError("The interaction was cancelled.\nRun the cell again to start anew.", "cancelled")
    reasons = fold.interaction.get("errors") or [step["error"] for step in fold.steps if step.get("error")]
    error = failures.from_body(
        None, reasons or {"message": f"its status is {fold.status}, with no reason given"}
    )
    raise ServiceError(str(error), "failed", error.detail)
