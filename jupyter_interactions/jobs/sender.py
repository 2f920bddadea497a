"""Sends a job's request to run on the service, and journals its id so that it is never sent twice."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING

from ..api.accumulator import StreamAccumulator
from ..api.retry import with_retries
from ..errors import InteractionsError, JobError, ServiceError
from ..journal.exchange import Exchange
from ..journal.pending import Pending, PendingStore
from ..steps import Json, answer_text, estimate_tokens
from ..turn.budget import Reservation
from ..turn.context import RequestSpec, TurnContext
from ..turn.request import Delivery, request_body
from ..turn.state import TurnState
from .reader import JobReader
from .sandbox import prepare_sandbox

if TYPE_CHECKING:
    from ..api.client import Client

MAY_BE_RUNNING = (
    "This job was sent, but its id never came back, so it may be running and cannot be followed.\n"
    "Add --fresh to start another, which is billed as well."
)


class BackgroundDelivery(Delivery):
    def __init__(self, context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
        super().__init__(context, spec, draft, state)
        assert context.handle
        self._handle = handle = context.handle
        self._store = PendingStore(context.replay.journal)
        self._found = self._store.get(draft.key)
        if self._found and spec.fresh and (self._found.lost or self._found.sending):
            context.replay.keep_strays(dict.fromkeys(self._found.remotes, draft.endpoint))
            self._found = None
        self._pending = self._found or Pending(
            draft.key, handle.id, handle.prompt, handle.notebook, handle.cell, handle.parent,
            draft.endpoint, draft.settings, draft.input, draft.previous.id if draft.previous else None, bool(state.parent),
        )  # fmt: skip
        self._hop = 0
        self._environment: Json = {}
        self._creating: asyncio.Task[None] | None = None
        self._reader: JobReader | None = None

    async def run(self) -> None:
        if self._found and self._found.sending:
            raise JobError(MAY_BE_RUNNING)
        self._handle.stoppers.add(self._stop)
        try:
            await super().run()
        except ServiceError:
            if self.accumulator.done:  # it ended, badly
                self._store.drop(self.draft.key)
            raise
        except JobError:
            self._pending.lost = True
            self._save() if self._pending.remotes else None
            raise
        except asyncio.CancelledError:
            if not self._handle.detached:
                with suppress(InteractionsError):  # its row stays, so `%jobs` still lists it
                    await self._stop()
            raise
        finally:
            self._handle.stoppers.discard(self._stop)
        self.draft.expires = None
        self.draft.environment = self.draft.environment or self._pending.environment

    def body(self, route: Json) -> Json:
        return request_body(self.spec, route, background=True) | self._environment

    def _reserve(self, reservation: Reservation) -> AbstractAsyncContextManager[None]:
        def on_wait(reason: str) -> None:
            self.state.wait(reason)
            self._handle.accept()  # so that its cell need not wait

        budget = self.context.budget
        return budget.hold(reservation) if self._found else budget.reserve(reservation, on_wait)

    async def _first_request(self, client: "Client") -> Json:
        if self._found:
            self.state.note("Reattached to the job that was started earlier; nothing was sent again.")
            await self._request(client, {})
            return {}
        if "environment" in self.spec.settings:
            sandbox = await prepare_sandbox(self.context, client, self.spec, self.draft, self.state)
            self._environment = {"environment": sandbox}
            self._pending.environment = sandbox if isinstance(sandbox, str) else sandbox.get("environment_id")
        return await super()._first_request(client)

    async def _request(self, client: "Client", body: Json) -> None:
        settings, before = self.context.settings, estimate_tokens(self.accumulator.steps)
        accumulator = (
            StreamAccumulator() if self._hop else self.accumulator
        )  # a reconnection may start a fold's steps again
        if self._hop == len(self._pending.remotes):
            await with_retries(
                partial(self._send, client, body, accumulator), settings.retries, self.state.wait
            )
        self._handle.accept()
        id = self._pending.remotes[self._hop]
        self._reader = reader = JobReader(client, id, settings, self.state, self._changed)
        accumulator.interaction.setdefault("id", id)
        try:
            await reader.follow(accumulator)
            await reader.complete(
                accumulator, "usage", *["environment_id"] * ("environment" in self.spec.settings)
            )
        except asyncio.CancelledError:
            self._account(before)
            raise
        if accumulator.status == "idle" and answer_text(accumulator.steps):
            accumulator.interaction["status"] = "completed"
        if accumulator is not self.accumulator:
            self.accumulator.absorb(accumulator)
        self._hop, self._reader = self._hop + 1, None
        self._changed()
        self._account(before)

    async def _send(self, client: "Client", body: Json, accumulator: StreamAccumulator) -> None:
        self._creating = asyncio.create_task(self._create(client, body, accumulator))
        await asyncio.shield(self._creating)  # a cancel must wait for the id, or the job would run unseen

    async def _create(self, client: "Client", body: Json, accumulator: StreamAccumulator) -> None:
        pending = self._pending
        pending.sending = True
        self._save()
        try:
            await client.create(body, accumulator, self._changed, self.timeout)
        except ServiceError as error:
            if error.kind in ("stalled", "cut"):
                raise JobError(MAY_BE_RUNNING) from None
            pending.sending = False
            self._save() if pending.remotes else self._store.drop(pending.key)
            raise
        if not accumulator.interaction.get("id"):
            raise JobError(MAY_BE_RUNNING)
        pending.remotes.append(accumulator.interaction["id"])
        pending.sending, pending.environment = (
            False,
            accumulator.interaction.get("environment_id", pending.environment),
        )
        self._reader = JobReader(
            client, pending.remotes[-1], self.context.settings, self.state, self._changed
        )
        if not self._save():
            self.state.note(f"The job's id could not be journalled. It is {pending.remotes[-1]}.")

    def _save(self) -> bool:
        """An embedded server ends with its kernel, so there is nothing to reattach to."""
        return self.spec.endpoint.embedded or self._store.put(self._pending, self.context.replay.owner)

    async def _stop(self) -> bool:
        if self._creating:
            await asyncio.wait([self._creating])
        if reader := self._reader:
            if not await cancel_remote(reader):
                return False
            self._reader = None
            self._store.drop(self.draft.key)
        return True


async def cancel_remote(reader: JobReader) -> bool:
    """False if it had finished by itself. Raises `JobError` if it is still running."""
    try:
        await with_retries(partial(reader.client.cancel, reader.id), min(2, reader.settings.retries))
    except ServiceError as refusal:
        with suppress(ServiceError):
            if (polled := await reader.poll()).done:
                return polled.status == "cancelled"
        raise JobError(
            f"The job is still running, and is billed: it could not be cancelled. {str(refusal).splitlines()[0]}\n"
            "Try again later, or let it finish."
        ) from None
    return True
