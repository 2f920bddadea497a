"""Starts a plan as a job, and shows a job in a cell."""

import asyncio
from dataclasses import dataclass, replace
from functools import partial

from ..conversation.cells import cell_id
from ..conversation.node import Node, tip_of
from ..conversation.tree import Tree
from ..errors import JobError
from ..jobs.handle import JobHandle
from ..jobs.job import Job
from ..jobs.sender import BackgroundSender
from ..journal.exchange import id_of
from ..journal.holdings import Held, cancelled_mark
from ..journal.pending import PendingTable
from ..steps import digest
from ..turn.context import TurnContext
from ..turn.keys import Keys
from ..turn.loop import Outcome, run_to_end
from ..turn.samples import Samples, sample_number
from ..views.output import say
from .plan import Plan, with_answer
from .session import Session

START_SECONDS = 0.25
"""A cell waits this long for the service to take its job, so that a replay or a missing key needs no card."""


def launch(session: Session, plan: Plan) -> Job:
    """Gives the running job instead, if this kernel has already started the same one."""
    key = session.samples.next_key(_job_hash(session, plan))
    id = digest(key)[:8]
    session.cell_run.jobs.add(id)
    hold = partial(session.samples.hold, key, Held())
    if cell_id(plan.node.cell):
        hold()
    same = session.jobs.jobs.get(id)
    if same and same.node and not same.future.done():
        session.tree.add_running_job(same.node)
        return same
    node = replace(plan.node, job=id)
    handle = JobHandle(id, node.prompt, session.tree.store.notebook, cell_id(node.cell))
    context = replace(
        session.context(node.chain, session.caller(is_job=True), plan.options.yes, plan.state.carried),
        sender=BackgroundSender(handle, PendingTable(session.journal)),
        samples=Samples(sample_number(key), session.samples),
    )
    plan.state.label = " · ".join(filter(None, [plan.state.label, f"job {id}"]))
    plan.state.printed = context.caller.printed
    earlier = None
    if node.parent and node.parent.job:
        earlier = session.jobs.jobs.get(node.parent.job)
    run = _JobRun(plan, node, session.tree, context, handle, same, earlier)
    if session.samples.had_key(cancelled_mark(id)) and not plan.task.spec.fresh:
        session.samples.hold(cancelled_mark(id), Held())
        run.stays_cancelled = True
    session.tree.add_running_job(node)

    async def run_and_hold() -> Node:
        """With no cell id, the same prompt takes up a job that is still running, and does not start a second."""
        finished = await run.run()
        if handle.cell is None:
            hold()
        return finished

    return session.jobs.add(Job(handle, plan.state, context.caller, node, run_and_hold))


def _job_hash(session: Session, plan: Plan) -> str:
    """A job that continues another is named by that one's id, which is known before its answer is."""
    parent = plan.node.parent
    follows = parent and (parent.job or id_of(parent.tip))
    keys, agent = Keys(session.replay(plan.node.chain), plan.task.spec), plan.options.agent
    return keys.hash(lambda form: digest("job", form.fingerprint, agent, follows, plan.task.identity(form)))


@dataclass
class _JobRun:
    """A job's work on the background loop."""

    plan: Plan
    node: Node
    """The one in the tree, which has no answer."""
    tree: Tree
    context: TurnContext
    handle: JobHandle
    replaces: Job | None
    """The same job as `%jobs` took it up, without its tools."""
    continues: Job | None
    parent: Node | None = None
    stays_cancelled: bool = False

    async def run(self) -> Node:
        finished = None
        try:
            outcome = await run_to_end(self.context, self.plan.state, self._work())
            finished = with_answer(replace(self.node, parent=self.parent), self.plan.state, outcome).sealed()
            if not self.tree.is_frozen:
                self.tree.store.save_job(finished)  # now, since the kernel may be busy until it is shut down
            return finished
        finally:
            self.context.caller.queue.post(partial(self.tree.end_job, self.node, finished))

    async def _work(self) -> Outcome:
        if self.stays_cancelled:
            self.plan.state.note("You cancelled this job, so it was not started again. --fresh starts it.")
            self.plan.state.end("cancelled")
            raise asyncio.CancelledError
        if self.replaces and not self.replaces.future.done():
            await self.replaces.detach()
        self.parent = await self._finished_parent()
        if self.parent:
            self.handle.parent = self.parent.id
        if self.plan.task.is_slow:
            self.handle.accept()
        return await self.plan.task.run(self.context, tip_of(self.parent), self.plan.state)

    async def _finished_parent(self) -> Node | None:
        parent, earlier, state = self.node.parent, self.continues, self.plan.state
        if earlier and not earlier.future.done():
            state.wait(f"Waiting for the job {earlier.id}")
            self.handle.accept()
            await asyncio.wait([earlier.ended()])
            state.wait("")
        if parent is None or parent.id:
            return parent
        if earlier and earlier.node and earlier.node.id:
            return earlier.node
        raise JobError(
            f"The job {parent.job}, which this one continues, did not finish.\nRun its cell first."
        )


def present(session: Session, job: Job, quiet: bool = False) -> None:
    """Show a job in this cell: its card, or its record if it has ended. Raises its error if it has."""
    kind = session.frontend.kind
    session.queue.wait(job.handle.accepted, timeout=START_SECONDS)
    if kind == "headless" or job.future.done():
        try:
            job.wait()
            if job.known_status != "cancelled":  # the user chose that, so Run All goes on
                job.turn()
        finally:
            if job.future.done():
                session.frontend.view(job.state, quiet, session.saved.records).finish(job.metadata)
    elif kind == "notebook" and not quiet:
        session.cards.show_card(job, session.tree.cell.key)
    elif kind == "terminal" and not quiet:
        say(f"The job {job.id} is running. `%jobs wait {job.id}` shows its answer.")
