"""Starts a plan as a job, or takes up a job that an earlier kernel left."""

import asyncio
import time
from dataclasses import replace

from ..api.endpoint import Endpoint
from ..conversation.background import MAY_BE_RUNNING, BackgroundDelivery, cancel_remote
from ..conversation.engine import all_of
from ..conversation.following import Follower
from ..conversation.pending import Pending, PendingStore, Ticket
from ..conversation.scope import Ordinals, Recipe, Scope
from ..conversation.transcript import Transcript
from ..conversation.tree import MAIN
from ..errors import JobError, ServiceError
from ..steps import answer_text, digest
from ..views.output import say
from .job import Job
from .plan import Plan
from .state import Runtime

START_SECONDS = 0.25
"""A cell waits this long for the service to take its job, so that a replay or a missing key needs no card."""


def launch(runtime: Runtime, plan: Plan) -> Job:
    node, tree, board = plan.node, runtime.tree, runtime.board
    parent = node.parent and (node.parent.job or (node.before and node.before.id))
    key = runtime.ordinals.next_key(
        digest("job", plan.recipe.fingerprint, plan.options.agent, parent, plan.input)
    )
    node.job = digest(key)[:8]
    job = board.jobs.get(node.job)
    if job and not job.future.done() and job.node:
        tree.hold(job.node)
        return job
    plan.transcript.label = " · ".join(filter(None, [plan.transcript.label, f"job {node.job}"]))
    cell = "" if node.cell.startswith("#") else node.cell
    ticket = Ticket(node.job, node.prompt, tree.store.notebook, cell)
    visitor = runtime.visitor(background=True)
    plan.transcript.printed = visitor.printed
    ordinals = Ordinals((int(key.rpartition(".")[2]) - 1) * 1000)  # apart from an identical job of this cell
    scope = replace(runtime.scope(node.chain, visitor, plan.options.yes), ticket=ticket, ordinals=ordinals)
    earlier = board.jobs.get(node.parent.job or "") if node.parent else None

    async def run() -> None:
        try:
            if job and not job.future.done():  # `%jobs` took it up without its tools, so this one takes over
                await job.detach()
            if earlier and not earlier.future.done():
                plan.transcript.wait(f"Waiting for the job {earlier.id}")
                ticket.accept()
                await asyncio.wait([earlier.ended()])
                plan.transcript.wait("")
            if node.parent and node.parent.kind == "job" and not node.parent.id:
                raise JobError(
                    f"The job {node.parent.job}, which this one continues, did not finish.\nRun its cell first."
                )
            ticket.parent = node.parent.id if node.parent else None
            await plan.run(scope)
        finally:
            tree.settle(node, finished=plan.transcript.status in ("completed", "incomplete"))

    tree.hold(node)
    board.add(started := Job(runtime, ticket, plan.transcript, node, visitor, run))
    return started


def present(runtime: Runtime, job: Job, quiet: bool = False) -> None:
    """Show a job in this cell: its card, or its record if it has ended. Raises its error if it has."""
    kind = runtime.frontend.kind
    runtime.desk.wait(job.ticket.accepted, timeout=START_SECONDS)
    if kind == "headless" or job.future.done():
        try:
            job.turn()
        finally:
            if job.future.done():
                runtime.frontend.view(job.transcript, quiet).finish(job.about)
    elif kind == "notebook" and not quiet:
        runtime.board.show_card(job)
    elif kind == "terminal" and not quiet:
        say(f"The job {job.id} is running. `%jobs wait {job.id}` shows its answer.")


def adopt(runtime: Runtime, requests: list[Pending]) -> Job:
    """Follow an earlier kernel's job without its cell. The answer goes to the journal, so the cell then replays."""
    first = requests[0]
    ticket = Ticket(first.job, first.prompt, first.notebook, first.cell, first.parent)
    visitor = runtime.visitor(background=True)
    scope = replace(runtime.scope(MAIN, visitor), ticket=ticket)
    scope.memory.owner = PendingStore(runtime.journal).owner(first.key) or scope.memory.owner
    transcript = Transcript(label=f"job {first.job}", listener=runtime.desk.listener())
    transcript.started -= max(0.0, time.time() - first.started)

    async def take(pending: Pending) -> None:
        recipe = Recipe(_endpoint(runtime, pending), pending.settings)
        draft = recipe.draft(runtime.journal.load(pending.previous, {}), pending.input, pending.key)
        await BackgroundDelivery(scope, recipe, draft, transcript).run()
        scope.memory.keep(draft)
        transcript.exchanges.append(draft)

    async def run() -> None:
        await all_of(*map(take, requests))
        last = transcript.exchanges[-1]
        if len(requests) > 1 or last.status == "requires_action" or first.helper:
            raise JobError(
                "This job needs the tools of its cell to go on.\nRun that cell: it continues from here."
            )
        transcript.value = answer_text(last.steps)
        transcript.end(last.status)

    runtime.board.add(job := Job(runtime, ticket, transcript, None, visitor, run))
    return job


async def cancel_orphan(runtime: Runtime, scope: Scope, requests: list[Pending]) -> str:
    """What became of a job that no kernel here follows."""
    store, outcome = PendingStore(runtime.journal), "was cancelled"
    for pending in requests:
        if pending.sending:
            outcome = f"is no longer listed. {MAY_BE_RUNNING.splitlines()[0].rstrip('.')}"
        else:
            client = await scope.client(_endpoint(runtime, pending))
            follower = Follower(client, pending.remotes[-1], scope.settings, Transcript(), lambda: None)
            try:
                if not await cancel_remote(follower):
                    return f"had already finished. `%jobs show {pending.job}` shows it"
            except JobError:
                if not (pending.lost and await _is_gone(follower)):
                    raise
                outcome = "is no longer listed: the service does not know it"
        scope.memory.keep_strays(dict.fromkeys(pending.remotes, pending.endpoint))
        store.drop(pending.key)
    return outcome


async def _is_gone(follower: Follower) -> bool:
    try:
        await follower.poll()
    except ServiceError as error:
        return error.kind == "missing"
    return False


def _endpoint(runtime: Runtime, pending: Pending) -> Endpoint:
    endpoint = Endpoint.choose(runtime.settings, "gemini")
    if endpoint.identity != pending.endpoint or runtime.settings.offline:
        cause = "offline is set" if runtime.settings.offline else "it runs on another endpoint"
        raise JobError(
            f"The job {pending.job} cannot be reached: {cause}.\nRestore the settings that it started with."
        )
    return endpoint
