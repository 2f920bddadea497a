"""Sends one request to a model or managed agent, and accounts for it whether or not its answer arrives whole."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

from ..api import failures
from ..api.accumulator import StreamAccumulator
from ..api.models import COSTLY_AGENT_RUN, LONGEST_INPUT, LONGEST_OUTPUT, usual_cost
from ..api.retry import wait_out, with_retries
from ..errors import OfflineError, ServiceError
from ..journal.exchange import AnswerStatus, Exchange
from ..logs import logger
from ..steps import Json, Usage, digest, estimate_tokens
from .budget import CostsSeen, RequestKind, Reservation
from .context import TurnContext
from .costs import agent_price, budget_price, price
from .estimates import is_hard_to_estimate
from .routes import Route, request_body, routes
from .spec import RequestSpec
from .state import TurnState
from .uploads import large_blocks

if TYPE_CHECKING:
    from ..api.client import Client

MOST_CONTINUATIONS = 64
WEB_SECONDS = 12 * 3600
"""How long an answer from the web replays."""
_WEB_STEPS = ("google_search_call", "url_context_call", "google_maps_call")
_NO_WORK_DONE = (
    "key",
    "model",
    "credit",
    "billing",
    "quota",
    "busy",
    "too long",
    "invalid",
    "denied",
    "missing",
    "unreachable",
)

Post = Callable[["Client", Json], Awaitable[None]]
"""Sends one body, and reads its answer to the end."""


class ModelRequest:
    """A request on its way. It holds what the senders share: the reservation, routes, continuations and costs."""

    def __init__(
        self,
        context: TurnContext,
        spec: RequestSpec,
        draft: Exchange,
        state: TurnState,
        *,
        background: bool = False,
    ) -> None:
        self.context = context
        self.spec = spec
        self.draft = draft
        self.state = state
        self.accumulator = StreamAccumulator(draft.input)
        self.extra_fields: Json = {}
        """For every body, such as a sandbox."""
        self.has_begun = False
        """Whether some of it is paid for."""
        self.timeout = context.settings.timeout
        if spec.tier == "flex":
            self.timeout *= 4
        self._background = background
        self._interaction_ids: list[str] = []
        self._noted_id: str | None = None
        self._charged = 0.0

    @asynccontextmanager
    async def within_budget(
        self, on_wait: Callable[[str], None], *, is_running: bool = False
    ) -> AsyncIterator[None]:
        """Reserve its cost, and afterwards learn from it. A request that `is_running` already does not wait."""
        self.state.root.is_connecting = not (
            self.context.connections.has_client or self.spec.endpoint.embedded
        )
        self.state.begin()
        if self.spec.endpoint.embedded:
            yield
            return
        budget, reservation = self.context.budget, self._reservation()
        async with budget.hold(reservation) if is_running else budget.reserve(reservation, on_wait):
            yield
            reservation.seen.add(max(0.0, self._charged - reservation.least))
            self.context.ledger.note_output(self.spec.model, self.draft.usage)

    async def complete(self, first: Callable[["Client"], Awaitable[Json]], post: Post) -> None:
        """Fill the draft. `first` sends the request and gives its body, and `post` sends each continuation."""
        draft, accumulator = self.draft, self.accumulator
        self.state.rounds.append(accumulator.steps)
        self.state.answer = accumulator.steps
        try:
            client = await self.context.client(self.spec.endpoint)
            started, self.state.root.is_connecting = time.monotonic(), False
            await self._continue_to_end(client, await first(client), post)
            draft.steps, draft.status = accumulator.steps, _final_status(accumulator)
            if self._interaction_ids:
                draft.interaction_id = self._interaction_ids.pop()
        finally:
            self.context.replay.keep_strays(self._interaction_ids, self.spec.endpoint.identity)
        draft.environment = accumulator.interaction.get("environment_id") or draft.environment
        draft.created, draft.seconds = round(time.time(), 3), round(time.monotonic() - started, 3)
        self.state.paid.seconds += draft.seconds
        if _comes_from_web(draft):
            draft.expires = draft.created + WEB_SECONDS
        draft.seal()
        logger.info("Answered %s: %s in %.2f s, %s", draft.key, draft.status, draft.seconds, draft.usage)

    async def send_by_best_route(self, client: "Client", post: Post) -> Json:
        """Try each route until one is taken. Gives the body that was."""
        refusal = None
        for route in routes(self.spec, self.draft):
            try:
                body = await self._send_route(client, route, post)
            except ServiceError as error:
                by_id = "previous_interaction_id" in route.fields
                if self.accumulator.steps or not failures.is_about_history(error, by_id=by_id):
                    raise
                logger.info("Route refused for %s: %s %s", self.draft.key, error.kind, error.status)
                refusal = error
            else:
                if route.notice:
                    self.state.note(route.notice)
                return body
        assert refusal
        raise refusal

    def changed(self) -> None:
        """Call this whenever the accumulator has grown."""
        interaction, endpoint = self.accumulator.interaction, self.spec.endpoint
        if interaction.get("id") and interaction["id"] != self._noted_id:
            self._note_id(interaction["id"])
        source = self.accumulator.source
        if not source and endpoint.host:
            source = f"via {endpoint.host}"
        self.draft.source = self.state.source = source
        self.draft.model = self.state.model = str(interaction.get("model") or self.spec.model)
        self.state.changed()

    def account(self, tokens_before: int) -> None:
        """Count one body's answer, or what arrived of it after the accumulator held `tokens_before`."""
        self.has_begun = True
        draft, spec, interaction = self.draft, self.spec, self.accumulator.interaction
        if interaction.get("id") and not spec.private:
            self._interaction_ids.append(interaction["id"])
        reported = interaction.get("usage") or {}
        usage = Usage.from_wire(reported)
        estimated = not usage.total
        if estimated:
            read = self.context.estimator.input_of(draft.previous, spec.settings, draft.input).input
            usage = Usage(input=read, output=estimate_tokens(self.accumulator.steps) - tokens_before)
        model = draft.model or spec.model
        cost: float | None = 0.0
        if not (spec.endpoint.embedded or draft.source.startswith("local")):
            tier = interaction.get("service_tier") or spec.tier
            if spec.is_managed_agent:
                cost = agent_price(spec.settings, usage, tier, reported, self.accumulator.steps)
            else:
                cost = price(model, usage, tier, reported)
        draft.usage += usage
        if cost is None or draft.cost is None:
            draft.cost = None
        else:
            draft.cost += cost
        self.state.paid.add(usage, cost, estimated)
        if draft.source and model != draft.source:
            model = f"{model} ({draft.source})"
        self._charged += self.context.ledger.add(model, usage, cost, estimated)

    def _reservation(self) -> Reservation:
        context, spec, draft = self.context, self.spec, self.draft
        is_uncertain = is_hard_to_estimate(spec.settings, draft.input)
        seen = context.cell.costs.setdefault((digest(spec.settings), is_uncertain), CostsSeen())
        if spec.is_managed_agent:
            return Reservation("managed agent", usual_cost(spec.model), COSTLY_AGENT_RUN, seen)
        cost = partial(budget_price, spec.model, tier=spec.tier)
        read = context.estimator.input_of(draft.previous, spec.settings, draft.input)
        most_read = min(read.input + 3 * estimate_tokens(draft.input), LONGEST_INPUT)  # a token for each byte
        if is_uncertain:
            most_read = LONGEST_INPUT
        most_written = spec.generation_config.get("max_output_tokens", LONGEST_OUTPUT)

        def longest_output() -> float:
            return cost(Usage(output=min(most_written, context.ledger.longest_output[spec.model])))

        kind: RequestKind = "job" if self._background else "prompt"
        return Reservation(
            kind, cost(read), cost(Usage(input=most_read, output=most_written)), seen, longest_output
        )

    def _body(self, fields: Json) -> Json:
        return request_body(self.spec, fields, background=self._background) | self.extra_fields

    async def _continue_to_end(self, client: "Client", body: Json, post: Post) -> None:
        for _ in range(MOST_CONTINUATIONS):
            token = self.accumulator.interaction.get("continuation_token")
            if self.accumulator.status != "requires_continuation" or not token:
                return
            if not self.spec.private:
                body = self._body({"previous_interaction_id": self.accumulator.interaction.get("id")})
            self.accumulator.next_hop()
            await post(client, body | {"continuation_token": token})

    async def _send_route(
        self, client: "Client", route: Route, post: Post, gone: Collection[str] = ()
    ) -> Json:
        inline, shared = not self.spec.may_upload, self.context.shared_files
        steps = await self.context.uploads.resolve(
            route.fields["input"], client, self.state, shared, inline=inline, gone=gone
        )
        body = self._body(route.fields | {"input": steps})
        parent = body.get("previous_interaction_id")
        logger.info(
            "Sending %s to %s: %d steps after %s", self.draft.key, self.spec.model, len(steps), parent
        )
        try:
            await post(client, body)
        except ServiceError as error:
            if error.kind != "denied" or inline or gone or not large_blocks(route.fields["input"], shared):
                raise
            sent = [block["uri"] for step in steps for block in step.get("content") or () if "uri" in block]
            return await self._send_route(client, route, post, sent)  # an upload is gone before its time
        return body

    def _note_id(self, interaction_id: str) -> None:
        self._noted_id = interaction_id
        replay, endpoint = self.context.replay, self.spec.endpoint
        if not (self.spec.private or endpoint.embedded):
            replay.sent.add(interaction_id, endpoint.identity, replay.owner, self.context.cell.key)


class StreamSender:
    """The usual sender: the answer streams back on the request's own connection."""

    def is_unfinished(self, key: str) -> bool:
        return False

    async def send(self, context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
        request = ModelRequest(context, spec, draft, state)

        def last_progress() -> float:
            return context.throttle.served_at if context.throttle else 0.0

        async def post(client: "Client", body: Json) -> None:
            attempt: Callable[[], Awaitable[None]] = partial(_stream, request, client, body)
            if context.throttle:
                attempt = partial(context.throttle.run, attempt)
            if spec.tier == "flex":
                await wait_out(attempt, context.settings.job_timeout, last_progress, state.wait)
            else:
                await with_retries(attempt, context.settings.retries, state.wait)

        async with request.within_budget(state.wait):
            await request.complete(partial(request.send_by_best_route, post=post), post)


class NoSender:
    """For a turn that may only replay."""

    def is_unfinished(self, key: str) -> bool:
        return False

    async def send(self, context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
        raise OfflineError("This request has no stored answer.")


async def _stream(request: ModelRequest, client: "Client", body: Json) -> None:
    accumulator = request.accumulator
    if not (request.has_begun or request.spec.endpoint.embedded):
        request.context.ledger.check()  # it may have been spent while this request waited for its turn
    before = estimate_tokens(accumulator.steps)
    try:
        await client.create(body, accumulator, request.changed, request.timeout)
        if not accumulator.done:
            raise failures.cut()
    except ServiceError as error:
        if not accumulator.steps and not before and error.kind in _NO_WORK_DONE:
            accumulator.reconnect()
            raise
        if accumulator.interaction or error.kind == "stalled":
            request.account(before)
        if error.kind in ("cut", "stalled") and accumulator.return_to_checkpoint():
            return
        if error.kind == "busy" and estimate_tokens(accumulator.steps) > before:
            raise failures.cut(f"The answer broke off: {error.detail.rstrip('.')}") from None
        if error.kind == "busy" and not before:
            accumulator.reconnect()
        raise
    except asyncio.CancelledError:
        request.account(before)
        raise
    request.account(before)


def _comes_from_web(exchange: Exchange) -> bool:
    """Whether Google searched or fetched for it. A video at an address is taken not to change."""
    if any(step["type"] in _WEB_STEPS for step in exchange.steps):
        return True
    blocks = [block for step in exchange.input for block in step.get("content") or ()]
    return any("uri" in block and block["type"] != "video" for block in blocks)


def _final_status(accumulator: StreamAccumulator) -> AnswerStatus:
    """Any other ending is raised."""
    status = accumulator.status
    if status == "completed":
        return "completed"
    if status == "requires_action":
        return "requires_action"
    if status in ("incomplete", "budget_exceeded", "requires_continuation"):
        return "incomplete"
    if status == "cancelled":
        raise ServiceError("The interaction was cancelled.\nRun the cell again to start anew.", "cancelled")
    reasons = accumulator.interaction.get("errors") or [
        step["error"] for step in accumulator.steps if step.get("error")
    ]
    error = failures.from_body(None, reasons or {"message": f"its status is {status}, with no reason given"})
    if error.kind in ("blocked", "output", "too long") or error.stops_all:
        raise error
    raise ServiceError(str(error), "failed", error.detail)
