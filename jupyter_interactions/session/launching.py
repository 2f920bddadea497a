"""Starts a plan as a job, or takes up a job that an earlier kernel left."""

import asyncio
import time
from dataclasses import replace

from ..api.endpoint import Endpoint
from ..conversation.tree import MAIN
from ..errors import JobError, ServiceError
from ..jobs.job import Job
from ..jobs.reader import JobReader
from ..jobs.sender import MAY_BE_RUNNING, BackgroundDelivery, cancel_remote
from ..journal.pending import JobHandle, Pending, PendingStore
from ..steps import answer_text, digest
from ..threads import all_of
from ..turn.context import Ordinals, RequestSpec, TurnContext
from ..turn.state import TurnState
from ..views.output import say
from .plan import Plan
from .session import Session

START_SECONDS = 0.25
"""A cell waits this long for the service to take its job, so that a replay or a missing key needs no card."""


def launch(session: Session, plan: Plan) -> Job:
    node, tree, board = plan.node, session.tree, session.board
    parent = node.parent and (node.parent.job or (node.before and node.before.id))
    key = session.ordinals.next_key(
        digest("job", plan.spec.fingerprint, plan.options.agent, parent, plan.input)
    )
    node.job = digest(key)[:8]
    job = board.jobs.get(node.job)
    if job and not job.future.done() and job.node:
        tree.hold(job.node)
        return job
    plan.state.label = " · ".join(filter(None, [plan.state.label, f"job {node.job}"]))
    cell = "" if node.cell.startswith("#") else node.cell
    handle = JobHandle(node.job, node.prompt, tree.store.notebook, cell)
    caller = session.caller(background=True)
    plan.state.printed = caller.printed
    ordinals = Ordinals((int(key.rpartition(".")[2]) - 1) * 1000)  # apart from an identical job of this cell
    context = replace(session.context(node.chain, caller, plan.options.yes), handle=handle, ordinals=ordinals)
    earlier = board.jobs.get(node.parent.job or "") if node.parent else None

    async def run() -> None:
        try:
            if job and not job.future.done():  # `%jobs` took it up without its tools, so this one takes over
                await job.detach()
            if earlier and not earlier.future.done():
                plan.state.wait(f"Waiting for the job {earlier.id}")
                handle.accept()
                await asyncio.wait([earlier.ended()])
                plan.state.wait("")
            if node.parent and node.parent.kind == "job" and not node.parent.id:
                raise JobError(
                    f"The job {node.parent.job}, which this one continues, did not finish.\nRun its cell first."
                )
            handle.parent = node.parent.id if node.parent else None
            await plan.run(context)
        finally:
            tree.settle(node, finished=plan.state.status in ("completed", "incomplete"))

    tree.hold(node)
    board.add(started := Job(session, handle, plan.state, node, caller, run))
    return started


def present(session: Session, job: Job, quiet: bool = False) -> None:
    """Show a job in this cell: its card, or its record if it has ended. Raises its error if it has."""
    kind = session.frontend.kind
    session.desk.wait(job.handle.accepted, timeout=START_SECONDS)
    if kind == "headless" or job.future.done():
        try:
            job.turn()
        finally:
            if job.future.done():
                session.frontend.view(job.state, quiet).finish(job.about)
    elif kind == "notebook" and not quiet:
        session.board.show_card(job)
    elif kind == "terminal" and not quiet:
        say(f"The job {job.id} is running. `%jobs wait {job.id}` shows its answer.")


def adopt(session: Session, requests: list[Pending]) -> Job:
    """Follow an earlier kernel's job without its cell. The answer goes to the journal, so the cell then replays."""
    first = requests[0]
    handle = JobHandle(first.job, first.prompt, first.notebook, first.cell, first.parent)
    caller = session.caller(background=True)
    context = replace(session.context(MAIN, caller), handle=handle)
    context.replay.owner = PendingStore(session.journal).owner(first.key) or context.replay.owner
    state = TurnState(label=f"job {first.job}", listener=session.desk.listener())
    state.started -= max(0.0, time.time() - first.started)

    async def take(pending: Pending) -> None:
        spec = RequestSpec(_endpoint(session, pending), pending.settings)
        draft = spec.draft(session.journal.load(pending.previous, {}), pending.input, pending.key)
        await BackgroundDelivery(context, spec, draft, state).run()
        context.replay.keep(draft)
        state.exchanges.append(draft)

    async def run() -> None:
        await all_of(*map(take, requests))
        last = state.exchanges[-1]
        if len(requests) > 1 or last.status == "requires_action" or first.helper:
            raise JobError(
                "This job needs the tools of its cell to go on.\nRun that cell: it continues from here."
            )
        state.value = answer_text(last.steps)
        state.end(last.status)

    session.board.add(job := Job(session, handle, state, None, caller, run))
    return job


async def cancel_orphan(session: Session, context: TurnContext, requests: list[Pending]) -> str:
    """What became of a job that no kernel here follows."""
    store, outcome = PendingStore(session.journal), "was cancelled"
    for pending in requests:
        if pending.sending:
            outcome = f"is no longer listed. {MAY_BE_RUNNING.splitlines()[0].rstrip('.')}"
        else:
            client = await context.client(_endpoint(session, pending))
            reader = JobReader(client, pending.remotes[-1], context.settings, TurnState(), lambda: None)
            try:
                if not await cancel_remote(reader):
                    return f"had already finished. `%jobs show {pending.job}` shows it"
            except JobError:
                if not (pending.lost and await _is_gone(reader)):
                    raise
                outcome = "is no longer listed: the service does not know it"
        context.replay.keep_strays(dict.fromkeys(pending.remotes, pending.endpoint))
        store.drop(pending.key)
    return outcome


async def _is_gone(reader: JobReader) -> bool:
    try:
        await reader.poll()
    except ServiceError as error:
        return error.kind == "missing"
    return False


def _endpoint(session: Session, pending: Pending) -> Endpoint:
    endpoint = Endpoint.choose(session.settings, "gemini")
    if endpoint.identity != pending.endpoint or session.settings.offline:
        cause = "offline is set" if session.settings.offline else "it runs on another endpoint"
        raise JobError(
            f"The job {pending.job} cannot be reached: {cause}.\nRestore the settings that it started with."
        )
    return endpoint
