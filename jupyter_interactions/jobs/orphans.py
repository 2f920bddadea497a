"""Jobs that an earlier kernel sent, and that no cell of this one has taken up."""

import asyncio
import time
from dataclasses import replace

from ..api.endpoint import Endpoint
from ..background_loop import all_of
from ..conversation.node import Node
from ..conversation.store import NodeStore
from ..errors import JobError, ServiceError
from ..journal.pending import Pending, PendingTable
from ..steps import answer_text
from ..turn.context import TurnContext
from ..turn.loop import Outcome, replay_or_send, run_to_end
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from .batch import Batch
from .handle import JobHandle
from .job import CANCELLED, Job
from .reader import JobReader
from .sender import MAY_BE_RUNNING, BackgroundSender, cancel_on_service


def follow_orphan(context: TurnContext, requests: list[Pending]) -> Job:
    """Follow it without its cell. The answer goes to the journal, so the cell then replays."""
    first, journal = requests[0], context.replay.journal
    handle = JobHandle(first.job, first.prompt, first.notebook, first.cell, first.parent)
    table = PendingTable(journal)
    replay = replace(
        context.replay, owner=table.owner(first.key) or context.replay.owner, recording=None, notebooks=()
    )
    context = replace(context, sender=BackgroundSender(handle, table), replay=replay)
    state = TurnState(label=f"job {first.job}")
    state.started -= max(0.0, time.time() - first.started)

    async def follow(pending: Pending) -> None:
        spec = RequestSpec(_endpoint(context, pending), pending.settings)
        draft = spec.draft(journal.load(pending.previous, {}), pending.input, pending.key)
        await replay_or_send(context, spec, draft, state)

    async def follow_all() -> Outcome:
        if first.rows:
            return await _collect(context, requests, state)
        await all_of(*map(follow, requests))
        last = state.exchanges[-1]
        if len(requests) > 1 or last.status == "requires_action" or first.is_subagent:
            raise JobError(
                "This job needs the tools of its cell to go on.\nRun that cell: it continues from here."
            )
        return Outcome(last, answer_text(last.steps), last.status == "incomplete")

    async def run() -> None:
        outcome = await run_to_end(context, state, follow_all())
        if outcome.tip:
            _store_turn(NodeStore(journal, first.notebook), first, replay.owner.chain, outcome)

    return Job(handle, state, context.caller, None, run)


def _batches(context: TurnContext, requests: list[Pending], state: TurnState) -> list[Batch]:
    owner = PendingTable(context.replay.journal).owner(requests[0].key) or context.replay.owner
    context = replace(context, replay=replace(context.replay, owner=owner))
    return [Batch(context, _endpoint(context, pending), pending, state) for pending in requests]


async def _collect(context: TurnContext, requests: list[Pending], state: TurnState) -> Outcome:
    """Put a batch's rows in the journal. Only its cell has the table that they belong in."""
    assert isinstance(context.sender, BackgroundSender)
    batches = [batch for batch in _batches(context, requests, state) if await batch.exists()]
    context.sender.handle.accept()
    context.sender.handle.stoppers.update(batch.cancel for batch in batches)
    state.begin()
    endings = {ended.status for ended in await all_of(*(batch.finish() for batch in batches))}
    if "cancelled" in endings:
        state.end("cancelled")
        raise asyncio.CancelledError
    state.note(
        f"The batch has ended ({', '.join(sorted(endings)) or 'it never reached the service'}), and its answers are kept. "
        "Run its cell to get the table; only rows with no answer are sent again."
    )
    return Outcome(None, None)


def _store_turn(store: NodeStore, pending: Pending, chain: str, outcome: Outcome) -> None:
    """So that `%jobs show` and a saved card find it in any later kernel."""
    assert outcome.tip
    parent = None
    if pending.parent:
        parent = store.load(pending.parent)
    node = Node(
        pending.cell or 0,
        chain,
        "job",
        parent,
        outcome.tip,
        prompt=pending.prompt,
        pinned=True,
        agent=pending.settings.get("agent"),
        job=pending.job,
        planning=pending.settings.get("agent_config", {}).get("collaborative_planning", False),
        exchanges=[outcome.tip.id],
        tokens=outcome.tip.usage.total,
        cost=outcome.tip.cost,
    )
    store.save_job(node.sealed())


async def cancel_orphan(context: TurnContext, requests: list[Pending]) -> str:
    """Gives what became of it."""
    outcome = CANCELLED
    if requests[0].rows:
        if any(await all_of(*(batch.cancel() for batch in _batches(context, requests, TurnState())))):
            return CANCELLED
        return "had already ended. Run its cell to get the table"
    for pending in requests:
        if pending.sending:
            outcome = f"is no longer listed. {MAY_BE_RUNNING.splitlines()[0].rstrip('.')}"
        else:
            client = await context.client(_endpoint(context, pending))
            reader = JobReader(
                client, pending.interaction_ids[-1], context.settings, TurnState(), lambda: None
            )
            try:
                if not await cancel_on_service(reader):
                    return f"had already finished. `%jobs show {pending.job}` shows it"
            except JobError:
                if not (pending.lost and await _is_gone(reader)):
                    raise
                outcome = "is no longer listed: the service does not know it"
        context.replay.keep_strays(pending.interaction_ids, pending.endpoint)
        PendingTable(context.replay.journal).drop(pending.key)
    return outcome


async def _is_gone(reader: JobReader) -> bool:
    try:
        await reader.poll()
    except ServiceError as error:
        return error.kind == "missing"
    return False


def _endpoint(context: TurnContext, pending: Pending) -> Endpoint:
    endpoint = Endpoint.choose(context.settings, "gemini")
    if context.settings.offline:
        cause = "offline is set"
    elif endpoint.identity != pending.endpoint:
        cause = "it runs on another endpoint"
    else:
        return endpoint
    raise JobError(
        f"The job {pending.job} cannot be reached: {cause}.\nRestore the settings that it started with."
    )
