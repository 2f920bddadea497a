"""Sends a job's request to run on the service, and journals its id so that it is never sent twice."""

import asyncio
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import TYPE_CHECKING

from ..api.fold import Fold
from ..api.retry import with_retries
from ..errors import InteractionsError, JobError, ServiceError
from ..steps import Json, answer_text, estimate_tokens
from .budget import Reservation
from .delivery import Delivery, request_body
from .exchange import Exchange
from .following import Follower
from .pending import Pending, PendingStore
from .sandbox import prepare_sandbox
from .scope import Recipe, Scope
from .transcript import Transcript

if TYPE_CHECKING:
    from ..api.client import Client

MAY_BE_RUNNING = (
    "This job was sent, but its id never came back, so it may be running and cannot be followed.\n"
    "Add --fresh to start another, which is billed as well."
)


class BackgroundDelivery(Delivery):
    def __init__(self, scope: Scope, recipe: Recipe, draft: Exchange, transcript: Transcript) -> None:
        super().__init__(scope, recipe, draft, transcript)
        assert scope.ticket
        self._ticket = ticket = scope.ticket
        self._store = PendingStore(scope.memory.journal)
        self._found = self._store.get(draft.key)
        if self._found and recipe.fresh and (self._found.lost or self._found.sending):
            scope.memory.keep_strays(dict.fromkeys(self._found.remotes, draft.endpoint))
            self._found = None
        self._pending = self._found or Pending(
            draft.key, ticket.id, ticket.prompt, ticket.notebook, ticket.cell, ticket.parent,
            draft.endpoint, draft.settings, draft.input, draft.previous.id if draft.previous else None, bool(transcript.parent),
        )  # fmt: skip
        self._hop = 0
        self._environment: Json = {}
        self._creating: asyncio.Task[None] | None = None
        self._follower: Follower | None = None

    async def run(self) -> None:
        if self._found and self._found.sending:
            raise JobError(MAY_BE_RUNNING)
        self._ticket.stoppers.add(self._stop)
        try:
            await super().run()
        except ServiceError:
            if self.fold.done:  # it ended, badly
                self._store.drop(self.draft.key)
            raise
        except JobError:
            self._pending.lost = True
            self._save() if self._pending.remotes else None
            raise
        except asyncio.CancelledError:
            if not self._ticket.detached:
                with suppress(InteractionsError):  # its row stays, so `%jobs` still lists it
                    await self._stop()
            raise
        finally:
            self._ticket.stoppers.discard(self._stop)
        self.draft.expires = None
        self.draft.environment = self.draft.environment or self._pending.environment

    def body(self, route: Json) -> Json:
        return request_body(self.recipe, route, background=True) | self._environment

    def _reserve(self, reservation: Reservation) -> AbstractAsyncContextManager[None]:
        def on_wait(reason: str) -> None:
            self.transcript.wait(reason)
            self._ticket.accept()  # so that its cell need not wait

        budget = self.scope.budget
        return budget.hold(reservation) if self._found else budget.reserve(reservation, on_wait)

    async def _first_request(self, client: "Client") -> Json:
        if self._found:
            self.transcript.note("Reattached to the job that was started earlier; nothing was sent again.")
            await self._request(client, {})
            return {}
        if "environment" in self.recipe.settings:
            sandbox = await prepare_sandbox(self.scope, client, self.recipe, self.draft, self.transcript)
            self._environment = {"environment": sandbox}
            self._pending.environment = sandbox if isinstance(sandbox, str) else sandbox.get("environment_id")
        return await super()._first_request(client)

    async def _request(self, client: "Client", body: Json) -> None:
        settings, before = self.scope.settings, estimate_tokens(self.fold.steps)
        fold = Fold() if self._hop else self.fold  # a reconnection may start a fold's steps again
        if self._hop == len(self._pending.remotes):
            await with_retries(
                partial(self._send, client, body, fold), settings.retries, self.transcript.wait
            )
        self._ticket.accept()
        id = self._pending.remotes[self._hop]
        self._follower = follower = Follower(client, id, settings, self.transcript, self._changed)
        fold.interaction.setdefault("id", id)
        try:
            await follower.follow(fold)
            await follower.complete(
                fold, "usage", *["environment_id"] * ("environment" in self.recipe.settings)
            )
        except asyncio.CancelledError:
            self._account(before)
            raise
        if fold.status == "idle" and answer_text(fold.steps):
            fold.interaction["status"] = "completed"
        if fold is not self.fold:
            self.fold.absorb(fold)
        self._hop, self._follower = self._hop + 1, None
        self._changed()
        self._account(before)

    async def _send(self, client: "Client", body: Json, fold: Fold) -> None:
        self._creating = asyncio.create_task(self._create(client, body, fold))
        await asyncio.shield(self._creating)  # a cancel must wait for the id, or the job would run unseen

    async def _create(self, client: "Client", body: Json, fold: Fold) -> None:
        pending = self._pending
        pending.sending = True
        self._save()
        try:
            await client.create(body, fold, self._changed, self.timeout)
        except ServiceError as error:
            if error.kind in ("stalled", "cut"):
                raise JobError(MAY_BE_RUNNING) from None
            pending.sending = False
            self._save() if pending.remotes else self._store.drop(pending.key)
            raise
        if not fold.interaction.get("id"):
            raise JobError(MAY_BE_RUNNING)
        pending.remotes.append(fold.interaction["id"])
        pending.sending, pending.environment = (
            False,
            fold.interaction.get("environment_id", pending.environment),
        )
        self._follower = Follower(
            client, pending.remotes[-1], self.scope.settings, self.transcript, self._changed
        )
        if not self._save():
            self.transcript.note(f"The job's id could not be journalled. It is {pending.remotes[-1]}.")

    def _save(self) -> bool:
        """An embedded server ends with its kernel, so there is nothing to reattach to."""
        return self.recipe.endpoint.embedded or self._store.put(self._pending, self.scope.memory.owner)

    async def _stop(self) -> bool:
        if self._creating:
            await asyncio.wait([self._creating])
        if follower := self._follower:
            if not await cancel_remote(follower):
                return False
            self._follower = None
            self._store.drop(self.draft.key)
        return True


async def cancel_remote(follower: Follower) -> bool:
    """False if it had finished by itself. Raises `JobError` if it is still running."""
    try:
        await with_retries(partial(follower.client.cancel, follower.id), min(2, follower.settings.retries))
    except ServiceError as refusal:
        with suppress(ServiceError):
            if (state := await follower.poll()).done:
                return state.status == "cancelled"
        raise JobError(
            f"The job is still running, and is billed: it could not be cancelled. {str(refusal).splitlines()[0]}\n"
            "Try again later, or let it finish."
        ) from None
    return True
