"""Keeps the jobs' cards and table current, with one task for them all."""

import asyncio
import threading
import time
from collections import defaultdict
from typing import TYPE_CHECKING

from ..conversation.cells import CellKey
from ..steps import clip
from ..views.messages import JobRow
from .job import Job
from .manager import JobManager

if TYPE_CHECKING:
    from ..views.jobs import Card, Table

TICK = 0.25
REDRAWS = 6
"""The most cards that one tick redraws for their progress, so that many jobs cost no more than a few."""


class JobCards:
    """The live outputs that show jobs."""

    def __init__(self, manager: JobManager) -> None:
        self._manager = manager
        self._cards: dict[Job, dict[CellKey, Card]] = defaultdict(dict)
        """By the cell that shows each."""
        self._table: Table | None = None
        self._ticking = False
        self._lock = threading.RLock()

    def rows(self) -> list[JobRow]:
        """For a table: the folder's unfinished jobs, and then this kernel's."""
        from ..views.jobs import orphan_row

        orphans = self._manager.orphans()
        rows = [orphan_row(requests[0]) for id, requests in orphans.items() if id not in self._manager.jobs]
        return rows + self._own_rows()

    def show_card(self, job: Job, cell: CellKey) -> None:
        from ..views.jobs import Card

        def cancel() -> None:
            self._manager.cancel_soon(
                job.id, lambda problem: job.state.note_while_running(clip(problem, 400))
            )

        with self._lock:
            if earlier := self._cards[job].get(cell):
                earlier.finish(job.metadata)
            self._cards[job][cell] = Card(job.id, job.state, cancel)
            self._start_ticking()
        job.future.add_done_callback(lambda _: self._finish(job))

    def show_table(self) -> None:
        from ..views.jobs import Table

        with self._lock:
            self._finish_table()
            self._table = Table(self.rows())
            self._start_ticking()
        for job in self._manager.running():
            job.future.add_done_callback(lambda _: self._finish(None))

    def _own_rows(self) -> list[JobRow]:
        from ..views.jobs import job_row

        jobs = list(self._manager.jobs.values())
        return [job_row(job.id, job.known_status, job.prompt, job.handle.cell, job.state) for job in jobs]

    def _finish(self, job: Job | None) -> None:
        with self._lock:
            if job:
                for card in self._cards.pop(job, {}).values():
                    card.finish(job.metadata)
            if not self._manager.running():
                self._finish_table()

    def _finish_table(self) -> None:
        if self._table:
            self._table.finish(self.rows())
        self._table = None

    def _start_ticking(self) -> None:
        if not self._ticking:
            self._ticking = True
            self._manager.loop.start(self._tick())

    async def _tick(self) -> None:
        table_due = 0.0
        while True:
            await asyncio.sleep(TICK)
            with self._lock:
                if not self._manager.running():
                    self._ticking = False
                    self._finish_table()
                    return
                due = [card for shown in self._cards.values() for card in shown.values() if card.due]
                due.sort(key=lambda card: card.turn)
                for card in due[:REDRAWS]:
                    card.draw()
                if self._table and time.monotonic() >= table_due:
                    table_due = time.monotonic() + 1
                    self._table.draw(self._own_rows())
