"""One batch at the service: sent once, followed from any kernel, and its rows put in the journal."""

import asyncio
import json
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path

from ..api.batches import BatchApi, BatchState, result_in
from ..api.endpoint import Endpoint
from ..api.retry import with_retries
from ..errors import JobError, ServiceError
from ..journal.exchange import Exchange
from ..journal.pending import Pending, PendingTable
from ..steps import Json, text_block, user_input
from ..turn.context import TurnContext
from ..turn.costs import price
from ..turn.state import TurnState

FIRST_PAUSE, LONGEST_PAUSE = 0.25, 60.0
CANCEL_SECONDS = 60.0
_ROWS_IN_A_WRITE = 1000
_PASSING = ("busy", "unreachable", "stalled", "cut", "failed")

OnAnswer = Callable[[Exchange, str], Awaitable[None]]
"""Takes a row's exchange, and why it is no answer, if it is none."""


@dataclass
class Batch:
    """A batch, and its row in the journal, which stays until the answers are there."""

    context: TurnContext
    endpoint: Endpoint
    pending: Pending
    state: TurnState
    on_answer: OnAnswer | None = None
    ended_as: BatchState | None = None
    """Set once its answers are in the journal."""
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def send(self, requests: Path) -> None:
        api, pending, retries = await self._api(), self.pending, self.context.settings.retries
        file = await with_retries(partial(api.upload, requests), retries, self.state.wait)
        if not self.save():
            raise JobError(
                "The journal cannot be written, so a batch could not be found again. Nothing was sent.\n"
                "Make its folder writable, or use --tier flex."
            )
        try:
            name = await api.create(pending.settings["model"], file, pending.key)
        except ServiceError as error:
            if error.kind in ("stalled", "cut", "failed"):
                raise JobError(
                    "The batch was sent, but its name never came back.\n"
                    "Run the cell again: it looks for the batch before it sends another."
                ) from None
            self._table.drop(pending.key)
            raise
        self._name(name)

    async def exists(self) -> bool:
        """One whose name never came back is looked for by its label, and forgotten if it is not there."""
        if self.pending.sending:
            if name := await (await self._api()).find(self.pending.key):
                self._name(name)
            else:
                self._table.drop(self.pending.key)
        return not self.pending.sending

    def save(self) -> bool:
        """An embedded server ends with its kernel, so there is nothing to reattach to."""
        return self.endpoint.embedded or self._table.put(self.pending, self.context.replay.owner)

    async def finish(self) -> BatchState:
        """Wait for its end, and take its answers. It may be queued for a day, so only silence has a time limit."""
        pause, heard = FIRST_PAUSE, time.monotonic()
        while self.ended_as is None:
            try:
                await self._look()
                heard = time.monotonic()
            except ServiceError as error:
                if error.kind not in _PASSING or time.monotonic() - heard > self.context.settings.job_timeout:
                    raise JobError(
                        f"The batch cannot be followed: {str(error).splitlines()[0]}\n"
                        "Run the cell again to reattach, with the key that sent it; "
                        f"or give it up with `%jobs cancel {self.pending.job}`."
                    ) from None
            if self.ended_as is None:
                await asyncio.sleep(pause)
                pause = min(LONGEST_PAUSE, pause * 1.3)
        return self.ended_as

    async def cancel(self) -> bool:
        """False if it had ended by itself. The rows that it had answered are kept."""
        if not await self.exists():
            return True
        api, name = await self._api(), self.pending.interaction_ids[0]
        try:
            with suppress(ServiceError):  # as when it has just ended; its state decides
                await with_retries(partial(api.cancel, name), min(2, self.context.settings.retries))
            async with asyncio.timeout(CANCEL_SECONDS):
                while not (await api.get(name)).has_ended:
                    await asyncio.sleep(1)
        except (ServiceError, TimeoutError) as error:
            if isinstance(error, ServiceError) and error.kind in ("missing", "model"):
                self._table.drop(self.pending.key)
                return True
            raise JobError(
                "The batch is still running, and is billed: it could not be cancelled.\nTry again later, or let it finish."
            ) from None
        return (await self.finish()).status == "cancelled"

    @property
    def _table(self) -> PendingTable:
        return PendingTable(self.context.replay.journal)

    async def _api(self) -> BatchApi:
        return BatchApi(await self.context.client(self.endpoint))

    def _name(self, name: str) -> None:
        self.pending.interaction_ids, self.pending.sending = [name], False
        self.save()

    async def _look(self) -> None:
        async with self._lock:
            if self.ended_as:
                return
            api = await self._api()
            batch = await api.get(self.pending.interaction_ids[0])
            if not batch.has_ended:
                self.state.wait(
                    f"The batch is {batch.status} at Google, which aims to finish within 24 hours"
                )
                return
            self.state.wait("")
            if batch.results:
                with tempfile.TemporaryDirectory() as folder:
                    await api.download(batch.results, Path(folder, "results"))
                    await self._take(Path(folder, "results"))
            replay = self.context.replay
            replay.keep_strays([batch.name], self.pending.endpoint)
            if not replay.unsaved:
                self._table.drop(self.pending.key)
            self.ended_as = batch

    async def _take(self, results: Path) -> None:
        """Results come in any order, and are matched by their keys."""
        wanted = set(self.pending.rows.split())
        is_first_to_take = self.endpoint.embedded or self._table.owner(self.pending.key) is not None
        with results.open("rb") as file:
            while some := list(islice(file, _ROWS_IN_A_WRITE)):
                rows = []
                for line in map(json.loads, filter(bytes.strip, some)):
                    if line.get("key") in wanted:
                        wanted.remove(line["key"])
                        rows.append(self._exchange(line))
                self.context.replay.keep(*(row for row, problem in rows if not problem))
                for row, problem in rows:
                    if is_first_to_take and row.usage.total:
                        self._account(row)
                    if self.on_answer:
                        await self.on_answer(row, problem)
                await asyncio.sleep(0)

    def _exchange(self, line: Json) -> tuple[Exchange, str]:
        """Its input is the prompt with no row filled in, since a kernel that collects it may not have the table."""
        pending, result = self.pending, result_in(line)
        row = Exchange(
            None, [user_input(text_block(pending.prompt))], pending.endpoint, pending.settings, line["key"]
        )
        row.steps, row.usage, row.created = result.steps, result.usage, round(time.time(), 3)
        row.model = result.model or pending.settings["model"]
        row.source = line.get("answeredBy", "")
        if not row.source and self.endpoint.host:
            row.source = f"via {self.endpoint.host}"
        if not self.endpoint.embedded:
            row.cost = price(row.model, row.usage, "batch")
        return row.seal(), result.problem

    def _account(self, row: Exchange) -> None:
        self.state.paid.add(row.usage, row.cost)
        self.state.model, self.state.source = row.model, row.source
        name = row.model
        if row.source and row.source != name:
            name += f" ({row.source})"
        self.context.ledger.add(name, row.usage, row.cost, False)
