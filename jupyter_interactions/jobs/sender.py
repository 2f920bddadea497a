"""Sends a job's request to run on the service, and journals its id so that it is never sent twice."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from ..api.accumulator import StreamAccumulator
from ..api.models import FLASH
from ..api.retry import with_retries
from ..errors import InteractionsError, JobError, ServiceError
from ..journal.exchange import Exchange
from ..journal.pending import Pending, PendingTable
from ..steps import Json, answer_text, estimate_tokens
from ..turn.context import TurnContext
from ..turn.sending import ModelRequest, StreamSender
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from .handle import JobHandle
from .reader import JobReader
from .sandbox import prepare_sandbox

if TYPE_CHECKING:
    from ..api.client import Client

MAY_BE_RUNNING = (
    "This job was sent, but its id never came back, so it may be running and cannot be followed.\n"
    "Add --fresh to start another, which is billed as well."
)


@dataclass(frozen=True)
class BackgroundSender:
    """A job's sender: the service keeps each request running, and we follow it by its id."""

    handle: JobHandle
    table: PendingTable

    def is_unfinished(self, key: str) -> bool:
        return self.table.owner(key) is not None

    async def send(self, context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
        request = ModelRequest(context, spec, draft, state, background=True)
        try:
            await _BackgroundRequest(request, self.handle, self.table).run()
        except ServiceError as error:
            if error.kind != "invalid" or "background" not in error.detail.lower():
                raise
            if state.parent is None:
                message = (
                    f"{spec.model} does not run in the background.\nRemove --background, or use `-m {FLASH}`."
                )
                raise ServiceError(message, error.kind, error.detail, status=error.status) from None
            await StreamSender().send(
                context, spec, draft, state
            )  # a subagent's file chose the model, not the user


class _BackgroundRequest:
    """One request of a job, with its continuations."""

    def __init__(self, request: ModelRequest, handle: JobHandle, table: PendingTable) -> None:
        draft = request.draft
        assert draft.key and draft.endpoint
        self._request, self._handle, self._table = request, handle, table
        found = table.get(draft.key)
        if found and request.spec.fresh and (found.lost or found.sending or found.endpoint != draft.endpoint):
            request.context.replay.keep_strays(found.interaction_ids, found.endpoint)
            found = None
        self._was_sent_earlier = found is not None
        self._pending = found or Pending(
            key=draft.key,
            job=handle.id,
            prompt=handle.prompt,
            notebook=handle.notebook,
            cell=handle.cell,
            parent=handle.parent,
            endpoint=draft.endpoint,
            settings=draft.settings,
            input=draft.input,
            previous=draft.previous_id,
            is_subagent=request.state.parent is not None,
        )
        self._hop = 0
        """How many of its interactions have been read to their end."""
        self._creating: asyncio.Task[None] | None = None
        self._reader: JobReader | None = None

    async def run(self) -> None:
        request, pending = self._request, self._pending
        if self._was_sent_earlier and pending.sending:
            raise JobError(MAY_BE_RUNNING)
        if pending.endpoint != request.draft.endpoint:
            raise JobError(
                f"The job {pending.job} is unfinished at another address, so nothing was sent.\n"
                "Restore the base URL that it started with; or add --fresh to start another, which is billed as well."
            )
        if pending.job != self._handle.id:  # an earlier release gave the job another id
            pending.job = self._handle.id
            self._save()
        if not (self._was_sent_earlier or request.spec.fresh):
            self._refuse_second_job()
        self._handle.stoppers.add(self._stop)
        try:
            async with request.within_budget(self._wait_for_budget, is_running=self._was_sent_earlier):
                await request.complete(self._start, self._post)
        except ServiceError:
            if request.accumulator.done:  # it ended, badly
                self._table.drop(pending.key)
            raise
        except JobError:
            pending.lost = True
            if pending.interaction_ids:
                self._save()
            raise
        except asyncio.CancelledError:
            if not self._handle.detached:
                with suppress(InteractionsError):  # its row stays, so `%jobs` still lists it
                    await self._stop()
            raise
        finally:
            self._handle.stoppers.discard(self._stop)
        request.draft.expires = None
        request.draft.environment = request.draft.environment or pending.environment

    def _refuse_second_job(self) -> None:
        """A cell that has an unfinished job does not start another in its place unless it is asked to."""
        request, handle = self._request, self._handle
        if handle.cell is None or any(member.exchanges for member in request.state.root.family()):
            return
        for other in self._table.of_cell(handle.notebook, handle.cell):
            if other.job not in request.context.cell.jobs:
                raise JobError(
                    f"This cell's job {other.job} is unfinished, and its prompt, data or history was different. "
                    "Nothing was sent.\n"
                    f"Get it with `%jobs show {other.job}`, or run `%jobs cancel {other.job}`; --fresh starts another too."
                )

    def _wait_for_budget(self, reason: str) -> None:
        self._request.state.wait(reason)
        self._handle.accept()

    async def _start(self, client: "Client") -> Json:
        request = self._request
        if self._was_sent_earlier:
            request.state.note("Reattached to the job that was started earlier; nothing was sent again.")
            await self._post(client, {})
            return {}
        if "environment" in request.spec.settings:
            sandbox = await prepare_sandbox(
                request.context, client, request.spec, request.draft, request.state
            )
            request.extra_fields = {"environment": sandbox}
            if isinstance(sandbox, str):
                self._pending.environment = sandbox
            else:
                self._pending.environment = sandbox.get("environment_id")
        return await request.send_by_best_route(client, self._post)

    async def _post(self, client: "Client", body: Json) -> None:
        """Send the body unless it has been sent, and read its answer."""
        request, accumulator = self._request, self._request.accumulator
        before = estimate_tokens(accumulator.steps)
        if self._hop:  # a reconnection may start an accumulator's steps again
            accumulator = StreamAccumulator()
        if self._hop == len(self._pending.interaction_ids):
            send = partial(self._send, client, body, accumulator)
            await with_retries(send, request.context.settings.retries, request.state.wait)
        self._handle.accept()
        reader = self._start_reading(client, self._pending.interaction_ids[self._hop])
        accumulator.interaction.setdefault("id", reader.id)
        wanted = ["usage"]
        if "environment" in request.spec.settings:
            wanted.append("environment_id")
        try:
            await reader.follow(accumulator)
            await reader.complete(accumulator, *wanted)
        except asyncio.CancelledError:
            request.account(before)
            raise
        if accumulator.status == "idle" and answer_text(accumulator.steps):
            accumulator.interaction["status"] = "completed"
        if accumulator is not request.accumulator:
            request.accumulator.absorb(accumulator)
        self._hop, self._reader = self._hop + 1, None
        request.changed()
        request.account(before)

    def _start_reading(self, client: "Client", id: str) -> JobReader:
        request = self._request
        self._reader = JobReader(client, id, request.context.settings, request.state, request.changed)
        return self._reader

    async def _send(self, client: "Client", body: Json, accumulator: StreamAccumulator) -> None:
        self._creating = asyncio.create_task(self._create(client, body, accumulator))
        await asyncio.shield(self._creating)  # a cancel must wait for the id, or the job would run unseen

    async def _create(self, client: "Client", body: Json, accumulator: StreamAccumulator) -> None:
        request, pending = self._request, self._pending
        pending.sending = True
        self._save()
        try:
            await client.create(body, accumulator, request.changed, request.timeout)
        except ServiceError as error:
            if error.kind in ("stalled", "cut"):
                raise JobError(MAY_BE_RUNNING) from None
            pending.sending = False
            if pending.interaction_ids:
                self._save()
            else:
                self._table.drop(pending.key)
            raise
        id = accumulator.interaction.get("id")
        if not id:
            raise JobError(MAY_BE_RUNNING)
        pending.interaction_ids.append(id)
        pending.sending = False
        pending.environment = accumulator.interaction.get("environment_id", pending.environment)
        self._start_reading(client, id)
        if not self._save():
            request.state.note(f"The job's id could not be journalled. It is {id}.")

    def _save(self) -> bool:
        """An embedded server ends with its kernel, so there is nothing to reattach to."""
        request = self._request
        return request.spec.endpoint.embedded or self._table.put(self._pending, request.context.replay.owner)

    async def _stop(self) -> bool:
        if self._creating:
            await asyncio.wait([self._creating])
        if reader := self._reader:
            if not await cancel_on_service(reader):
                return False
            self._reader = None
            self._table.drop(self._pending.key)
        return True


async def cancel_on_service(reader: JobReader) -> bool:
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
