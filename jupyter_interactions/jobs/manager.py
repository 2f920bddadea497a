"""The kernel's list of jobs, and the one way to cancel one by its id."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial

from ..background_loop import BackgroundLoop
from ..errors import InteractionsError
from ..journal.exchanges import Journal
from ..journal.holdings import Held, Holdings, cancelled_mark
from ..journal.pending import Pending, PendingTable
from ..turn.context import TurnContext
from .job import CANCELLED, Job
from .orphans import cancel_orphan, follow_orphan


class JobManager:
    """The jobs that this kernel has started or followed, and the folder's unfinished ones."""

    def __init__(
        self, journal: Journal, loop: BackgroundLoop, new_context: Callable[[], TurnContext]
    ) -> None:
        self.jobs: dict[str, Job] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.loop = loop
        self._journal = journal
        self._new_context = new_context

    def add(self, job: Job) -> Job:
        self.jobs.pop(job.id, None)
        self.jobs[job.id] = job
        job.handle.on_cancel = partial(self._remember_cancelled, job.id, job.handle.notebook, job.handle.cell)
        job.future.add_done_callback(lambda _: self.on_change())
        self.on_change()
        return job

    def get(self, id: str) -> Job:
        """One that an earlier kernel left is followed from now on."""
        if requests := self.orphans().get(id):
            return self.add(follow_orphan(self._new_context(), requests))
        return self.jobs[id]

    def follow_quietly(self, id: str, on_end: Callable[[Job], None]) -> None:
        """Follow an earlier kernel's job that nobody asked for. If it cannot be reached, it stays as it was."""

        def end(job: Job) -> None:
            if self.jobs.get(id) is not job or job.handle.detached:
                return
            if id in self.orphans():
                del self.jobs[id]
                self.on_change()
            else:
                on_end(job)

        job = self.get(id)
        job.future.add_done_callback(lambda _: end(job))

    def ids(self) -> set[str]:
        return {*self.jobs, *self.orphans()}

    def running(self) -> list[Job]:
        return [job for job in list(self.jobs.values()) if not job.future.done()]

    def orphans(self) -> dict[str, list[Pending]]:
        """The requests of the folder's unfinished jobs that this kernel is not following."""
        found = defaultdict(list)
        for pending in PendingTable(self._journal).apart_from([job.id for job in self.running()]):
            found[pending.job].append(pending)
        return found

    async def cancel(self, id: str) -> str:
        """Gives what became of the job. Raises `JobError` if it is still running."""
        try:
            if requests := self.orphans().get(id):
                outcome = await cancel_orphan(self._new_context(), requests)
                if outcome == CANCELLED:
                    self._remember_cancelled(id, requests[0].notebook, requests[0].cell)
                return outcome
            if id not in self.jobs:
                return "had already ended"
            return await self.jobs[id].stop()
        finally:
            self.on_change()

    def cancel_soon(self, id: str, on_problem: Callable[[str], None]) -> None:
        """For a button, which has no cell to raise in."""

        async def cancel() -> None:
            try:
                await self.cancel(id)
            except InteractionsError as error:
                on_problem(str(error))

        self.loop.start(cancel())

    def close(self) -> None:
        for job in self.running():
            self.loop.start(job.detach())

    def _remember_cancelled(self, id: str, notebook: str, cell: str | None) -> None:
        if cell:
            Holdings(self._journal, notebook).hold(cell, cancelled_mark(id), Held())
            self._journal.database.write()
