"""`--tier batch`: takes up the unfinished batches that hold a run's rows, and sends the other rows in new ones."""

import asyncio
import json
import secrets
import tempfile
from collections import deque
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path

from ..api import batches as limits
from ..api.batches import batch_request
from ..background_loop import all_of
from ..errors import InputError, JobError, OfflineError, ServiceError
from ..jobs.batch import Batch
from ..jobs.sender import BackgroundSender
from ..journal.exchange import Exchange
from ..journal.pending import BATCH_KEY, Pending
from ..masking import mask
from ..steps import plural
from ..turn.budget import CostsSeen, Reservation
from ..turn.context import TurnContext
from .runner import RowRunner

_ROWS_AT_A_TIME = 200


async def ask_in_batches(context: TurnContext, runner: RowRunner, likely_cost: float) -> None:
    await runner.replay_begun(context)
    if not runner.results.waiting:
        return
    if context.settings.offline:
        raise OfflineError(
            f"Offline, and there is no stored answer for {plural(len(runner.results.waiting), 'row')}. Nothing was sent.\n"
            "Undo the change, or run: %config Interactions.offline = False"
        )
    await _Batches(context, runner).run(likely_cost)


class _Batches:
    """Those of one variant."""

    def __init__(self, context: TurnContext, runner: RowRunner) -> None:
        assert isinstance(context.sender, BackgroundSender)
        self._context, self._runner = context, runner
        self._handle, self._table = context.sender.handle, context.sender.table
        self._hashes = {runner.requests.key_of(hash): hash for hash in runner.results.waiting}
        self._answered: dict[str, str] = {}
        self._batches: list[Batch] = []
        self._sending = asyncio.Lock()
        self._is_stopping = False

    async def run(self, likely_cost: float) -> None:
        self._handle.stoppers.add(self._stop)
        try:
            unsent = await self._take_up_earlier()
            async with self._reserved(likely_cost, is_running=not unsent):
                while unsent:
                    await self._send_some(unsent)
                await all_of(*map(self._finish, self._batches))
        finally:
            self._handle.stoppers.discard(self._stop)
        await self._runner.record(self._context, self._answered)

    def _reserved(self, cost: float, *, is_running: bool) -> AbstractAsyncContextManager[None]:
        """As for a managed agent, the estimate counts as spent while it runs."""
        if self._runner.spec.endpoint.embedded:
            return nullcontext()
        reservation = Reservation("managed agent", cost, cost, CostsSeen())
        if is_running:
            return self._context.budget.hold(reservation)
        return self._context.budget.reserve(reservation, self._runner.results.state.wait)

    async def _take_up_earlier(self) -> deque[str]:
        """Gives the keys of the rows that no batch holds."""
        unsent, runner = dict(self._hashes), self._runner
        for pending in self._table.batches():
            keys = unsent.keys() & pending.rows.split()
            if not keys:
                continue
            if pending.endpoint != runner.spec.endpoint.identity:
                raise JobError(
                    f"These rows are in the job {pending.job}, which is unfinished at another address. Nothing was sent.\n"
                    "Restore the base URL that it started with."
                )
            pending.job = self._handle.id
            batch = self._batch(pending)
            if await batch.exists():
                batch.save()
                self._batches.append(batch)
                runner.results.state.note(
                    "Reattached to the batch that was started earlier; its rows were not sent again."
                )
                for key in keys:
                    del unsent[key]
        return deque(unsent)

    def _batch(self, pending: Pending) -> Batch:
        return Batch(
            self._context, self._runner.spec.endpoint, pending, self._runner.results.state, self._take
        )

    async def _take(self, answer: Exchange, problem: str) -> None:
        assert answer.key
        hash = self._hashes.get(answer.key)
        if hash is not None and hash in self._runner.results.waiting:
            self._answered[hash] = answer.key
            await self._runner.take_answer(self._context, hash, answer, problem)

    async def _send_some(self, unsent: deque[str]) -> None:
        """As many rows as one batch takes. If the project's queue is full, they wait for an earlier batch."""
        self._runner.results.state.wait("Sending the batch")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "requests.jsonl")
            keys = await self._write(unsent, path)
            while keys:
                try:
                    await self._send(path, keys)
                    break
                except ServiceError as error:
                    running = [batch for batch in self._batches if not batch.ended_as]
                    if error.status != 429 or not running:
                        raise
                await self._finish(running[0])

    async def _send(self, path: Path, keys: list[str]) -> None:
        handle, spec = self._handle, self._runner.spec
        pending = Pending(
            key=BATCH_KEY + secrets.token_hex(12),
            job=handle.id,
            prompt=handle.prompt,
            notebook=handle.notebook,
            cell=handle.cell,
            parent=None,
            endpoint=spec.endpoint.identity,
            settings=spec.settings,
            input=[],
            previous=None,
            is_subagent=False,
            rows=" ".join(keys),
        )
        await self._unless_stopping()
        async with self._sending:
            await (batch := self._batch(pending)).send(path)
            self._batches.append(batch)

    async def _write(self, unsent: deque[str], path: Path) -> list[str]:
        """Takes rows from `unsent` until the file is full, and gives their keys."""
        context, runner = self._context, self._runner
        most = max(1, limits.MOST_TOKENS // max(1, runner.survey.input_tokens(context.estimator)))
        client = await context.client(runner.spec.endpoint)
        keys: list[str] = []
        with path.open("wb") as file:
            while unsent and len(keys) < most:
                key = unsent.popleft()
                try:
                    input = await runner.input_of(context, self._hashes[key])
                except InputError as error:
                    runner.results.settle_and_show(self._hashes[key], str(error).splitlines()[0])
                    continue
                input = await context.uploads.resolve(
                    input, client, runner.results.state, context.shared_files, inline=False
                )
                line = mask(
                    json.dumps({"key": key, "request": batch_request(runner.spec.settings, input)})
                ).encode()
                if keys and file.tell() + len(line) >= limits.LARGEST_FILE:
                    unsent.appendleft(key)
                    break
                file.write(line + b"\n")
                keys.append(key)
                if len(keys) % _ROWS_AT_A_TIME == 0:
                    await asyncio.sleep(0)
        return keys

    async def _finish(self, batch: Batch) -> None:
        ended = await batch.finish()
        await self._unless_stopping()
        for key in batch.pending.rows.split():
            hash = self._hashes.get(key)
            if hash is not None and hash in self._runner.results.waiting:
                self._runner.results.settle_and_show(
                    hash,
                    f"The batch ended as {ended.status}, with no answer for this row. {ended.error}".strip(),
                )

    async def _unless_stopping(self) -> None:
        while self._is_stopping:
            await asyncio.sleep(0.1)  # until the job is cancelled, or that has failed

    async def _stop(self) -> bool:
        self._is_stopping = True
        try:
            async with self._sending:
                await all_of(*(batch.cancel() for batch in self._batches if not batch.ended_as))
        except JobError:
            self._is_stopping = False
            raise
        return True
