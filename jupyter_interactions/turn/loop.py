"""The one turn loop. It serves prompts, subagents, rows and jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..errors import AnswerError, InteractionsError, RoundLimitError
from ..jobs.sender import BackgroundDelivery
from ..journal.exchange import Exchange
from ..journal.pending import PendingStore
from ..steps import Json, answer_text, clip, open_calls, text_block, user_input
from .calls import run_calls
from .context import RequestSpec, TurnContext
from .later_edits import input_before_edits
from .request import Delivery
from .state import TurnState


@dataclass
class Outcome:
    tip: Exchange
    value: Any


Performer = Callable[[TurnContext, RequestSpec, Exchange | None, list[Json], TurnState], Awaitable[Outcome]]


async def run_turn(
    context: TurnContext,
    spec: RequestSpec,
    previous: Exchange | None,
    input: list[Json],
    state: TurnState,
    first_hash: str | None = None,
) -> Outcome:
    """Ask, run the tools that the model calls, and repeat until it answers. Ends the transcript.

    `first_hash` names the first request, for a caller that has looked it up already.
    """
    state.private = spec.private
    try:
        outcome = await _rounds(context, spec, previous, input, state, first_hash)
    except asyncio.CancelledError:
        state.end("interrupted")
        raise
    except Exception as error:
        if isinstance(error, AnswerError) and not (isinstance(error, RoundLimitError) and state.parent):
            context.replay.retire(state.exchanges)  # or every later run would replay the failure
        state.end("failed", str(error))
        raise
    return conclude(context, state, outcome)


def conclude(context: TurnContext, state: TurnState, outcome: Outcome) -> Outcome:
    if state.parent is None:
        for member in state.family():
            context.replay.record(member.exchanges, member.private)
    context.replay.report_to(state)
    state.value = outcome.value
    state.end("incomplete" if outcome.tip.status == "incomplete" else "completed")
    return outcome


async def _rounds(
    context: TurnContext,
    spec: RequestSpec,
    tip: Exchange | None,
    input: list[Json],
    state: TurnState,
    first_hash: str | None,
) -> Outcome:
    rounds, repaired = 0, False
    if spec.attached:
        input = input_before_edits(context, spec.opening(), tip, input)
    while True:
        current, known = (spec, None) if rounds or repaired else (spec.opening(), first_hash)
        request_hash = known or current.request_hash(tip, input)
        tip, replayed = await _exchange(context, current, tip, input, state, request_hash)
        calls = open_calls(tip.steps) if tip.status == "requires_action" or "model" in spec.settings else []
        if tip.status == "incomplete" and (calls or spec.parse):
            raise AnswerError("The answer was cut short before it was usable.\nRaise or remove --max-tokens.")
        if calls:
            if rounds == spec.max_rounds:
                raise RoundLimitError(
                    f"The model was still calling tools after {rounds} rounds.\n"
                    f"Narrow the task, or allow more: %config Interactions.max_rounds = {rounds * 2}"
                )
            rounds += 1
            input = await run_calls(tip, calls, context, spec, state, replayed)
            continue
        text = answer_text(tip.steps)
        try:
            return Outcome(tip, spec.parse(text) if spec.parse else text)
        except ValueError as error:
            if repaired:
                raise AnswerError(
                    f"The answer does not fit the schema, even after one repair: {clip(str(error), 300)}\n"
                    "Simplify the schema, or say more about its fields in the prompt."
                ) from None
            repaired = True
            state.note("The first answer did not fit the schema, so the model was asked to repair it.")
            input = [
                user_input(text_block(f"That answer is not valid: {error}\nSend the corrected JSON alone."))
            ]


async def _exchange(
    context: TurnContext,
    spec: RequestSpec,
    previous: Exchange | None,
    input: list[Json],
    state: TurnState,
    request_hash: str,
) -> tuple[Exchange, bool]:
    draft = spec.draft(previous, input, context.ordinals.next_key(request_hash))
    resumed = context.handle is not None and PendingStore(context.replay.journal).owner(
        draft.key
    )  # from --fresh
    replayed = not (spec.fresh or (resumed and not context.settings.offline)) and context.replay.recall(draft)
    if replayed:
        count_replay(context, draft, state)
        state.rounds.append(draft.steps)
        state.answer = draft.steps
    else:
        try:
            if context.settings.offline:
                raise context.replay.explain_miss(draft, spec.fresh, spec.private)
            await (BackgroundDelivery if context.handle else Delivery)(context, spec, draft, state).run()
        except (InteractionsError, asyncio.CancelledError):
            context.ordinals.give_back(draft.key)
            raise
        context.replay.keep(draft)
    state.exchanges.append(draft)
    return draft, replayed


def count_replay(context: TurnContext, exchange: Exchange, state: TurnState) -> None:
    state.count_replay(exchange)
    context.ledger.replayed.add(exchange.usage, exchange.cost)
