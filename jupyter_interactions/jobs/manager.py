"""The kernel's jobs, and the one task that keeps their cards and table current."""

import asyncio
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..errors import JobError
from ..journal.pending import Pending, PendingStore
from ..steps import Json, clip
from .job import Job

if TYPE_CHECKING:
    from ..session.session import Session
    from ..views.jobs import Card, Table

TICK = 0.25
REDRAWS = 6
"""The most cards that one tick redraws for their progress, so that many jobs cost no more than a few."""


class JobManager:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self.jobs: dict[str, Job] = {}
        self.on_change: Callable[[], None] = lambda: None
        self._cards: dict[Job, dict[str, Card]] = defaultdict(dict)
        """By the cell that shows each."""
        self._table: Table | None = None
        self._ticking = False
        self._lock = threading.RLock()

    def add(self, job: Job) -> None:
        self.jobs.pop(job.id, None)
        self.jobs[job.id] = job
        job.future.add_done_callback(lambda _: self._finish(job))
        self.on_change()

    def running(self) -> list[Job]:
        return [job for job in list(self.jobs.values()) if not job.future.done()]

    def orphans(self) -> dict[str, list[Pending]]:
        """The requests of the folder's unfinished jobs that this kernel is not following."""
        found = defaultdict(list)
        for pending in PendingStore(self._session.journal).apart_from([job.id for job in self.running()]):
            found[pending.job].append(pending)
        return found

    def rows(self) -> list[Json]:
        from ..views.jobs import job_row, orphan_row

        rows = {id: orphan_row(pending[0]) for id, pending in self.orphans().items() if id not in self.jobs}
        return [*rows.values(), *self._own_rows(job_row)]

    def show_card(self, job: Job) -> None:
        from ..views.jobs import Card

        with self._lock:
            cell = self._session.tree.cell.id
            if earlier := self._cards[job].get(cell):
                earlier.finish(job.about)
            self._cards[job][cell] = Card(job.id, job.state, lambda: self.cancel_soon(job))
            self._finish(job) if job.future.done() else self._start_ticking()

    def show_table(self) -> None:
        from ..views.jobs import Table

        with self._lock:
            if self._table:
                self._table.finish(self.rows())
            self._table = Table(self.rows())
            self._start_ticking()

    def cancel_soon(self, job: Job) -> None:
        """For a button, which has no cell to raise in."""

        async def cancel() -> None:
            try:
                await job.stop()
            except JobError as error:
                job.state.note(clip(str(error), 400))

        self._session.engine.start(cancel())

    def close(self) -> None:
        for job in self.jobs.values():
            job.handle.detached = True
            job.state.end("detached")

    def _own_rows(self, row: Callable[..., Json]) -> list[Json]:
        return [
            row(job.id, job.known_status, job.prompt, job.handle.cell, job.state)
            for job in list(self.jobs.values())
        ]

    def _finish(self, job: Job) -> None:
        with self._lock:
            for card in self._cards.pop(job, {}).values():
                card.finish(job.about)
            if self._table and not self.running():
                self._table.finish(self.rows())
                self._table = None
        self.on_change()

    def _start_ticking(self) -> None:
        if not self._ticking:
            self._ticking = True
            self._session.engine.start(self._tick())

    async def _tick(self) -> None:
        from ..views.jobs import job_row

        table_due = 0.0
        while True:
            await asyncio.sleep(TICK)
            with self._lock:
                cards = [card for shown in self._cards.values() for card in shown.values()]
                if not self.running():
                    self._ticking = False
                    if self._table:
                        self._table.finish(self.rows())
                    self._table = None
                    return
                for card in sorted((card for card in cards if card.due), key=lambda card: card.turn)[
                    :REDRAWS
                ]:
                    card.draw()
                if self._table and time.monotonic() >= table_due:
                    table_due = time.monotonic() + 1
                    self._table.draw(self._own_rows(job_row))
