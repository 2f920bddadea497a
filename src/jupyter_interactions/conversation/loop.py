"""The one turn loop. It serves prompts, subagents, rows and jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ..errors import AnswerError, InteractionsError, RoundLimitError
from ..steps import Json, answer_text, clip, open_calls, text_block, user_input
from .background import BackgroundDelivery
from .calls import run_calls
from .delivery import Delivery
from .exchange import Exchange
from .later_edits import input_before_edits
from .pending import PendingStore
from .scope import Recipe, Scope
from .transcript import Transcript


@dataclass
class Outcome:
    tip: Exchange
    value: Any


Performer = Callable[[Scope, Recipe, Exchange | None, list[Json], Transcript], Awaitable[Outcome]]


async def run_turn(
    scope: Scope,
    recipe: Recipe,
    previous: Exchange | None,
    input: list[Json],
    transcript: Transcript,
    first_hash: str | None = None,
) -> Outcome:
    """Ask, run the tools that the model calls, and repeat until it answers. Ends the transcript.

    `first_hash` names the first request, for a caller that has looked it up already.
    """
    transcript.private = recipe.private
    try:
        outcome = await _rounds(scope, recipe, previous, input, transcript, first_hash)
    except asyncio.CancelledError:
        transcript.end("interrupted")
        raise
    except Exception as error:
        if isinstance(error, AnswerError) and not (isinstance(error, RoundLimitError) and transcript.parent):
            scope.memory.retire(transcript.exchanges)  # or every later run would replay the failure
        transcript.end("failed", str(error))
        raise
    return conclude(scope, transcript, outcome)


def conclude(scope: Scope, transcript: Transcript, outcome: Outcome) -> Outcome:
    if transcript.parent is None:
        for member in transcript.family():
            scope.memory.record(member.exchanges, member.private)
    scope.memory.report_to(transcript)
    transcript.value = outcome.value
    transcript.end("incomplete" if outcome.tip.status == "incomplete" else "completed")
    return outcome


async def _rounds(
    scope: Scope,
    recipe: Recipe,
    tip: Exchange | None,
    input: list[Json],
    transcript: Transcript,
    first_hash: str | None,
) -> Outcome:
    rounds, repaired = 0, False
    if recipe.attached:
        input = input_before_edits(scope, recipe.opening(), tip, input)
    while True:
        current, known = (recipe, None) if rounds or repaired else (recipe.opening(), first_hash)
        request_hash = known or current.request_hash(tip, input)
        tip, replayed = await _exchange(scope, current, tip, input, transcript, request_hash)
        calls = open_calls(tip.steps) if tip.status == "requires_action" or "model" in recipe.settings else []
        if tip.status == "incomplete" and (calls or recipe.parse):
            raise AnswerError("The answer was cut short before it was usable.\nRaise or remove --max-tokens.")
        if calls:
            if rounds == recipe.max_rounds:
                raise RoundLimitError(
                    f"The model was still calling tools after {rounds} rounds.\n"
                    f"Narrow the task, or allow more: %config Interactions.max_rounds = {rounds * 2}"
                )
            rounds += 1
            input = await run_calls(tip, calls, scope, recipe, transcript, replayed)
            continue
        text = answer_text(tip.steps)
        try:
            return Outcome(tip, recipe.parse(text) if recipe.parse else text)
        except ValueError as error:
            if repaired:
                raise AnswerError(
                    f"The answer does not fit the schema, even after one repair: {clip(str(error), 300)}\n"
                    "Simplify the schema, or say more about its fields in the prompt."
                ) from None
            repaired = True
            transcript.note("The first answer did not fit the schema, so the model was asked to repair it.")
            input = [
                user_input(text_block(f"That answer is not valid: {error}\nSend the corrected JSON alone."))
            ]


async def _exchange(
    scope: Scope,
    recipe: Recipe,
    previous: Exchange | None,
    input: list[Json],
    transcript: Transcript,
    request_hash: str,
) -> tuple[Exchange, bool]:
    draft = recipe.draft(previous, input, scope.ordinals.next_key(request_hash))
    resumed = scope.ticket is not None and PendingStore(scope.memory.journal).owner(draft.key)  # from --fresh
    replayed = not (recipe.fresh or (resumed and not scope.settings.offline)) and scope.memory.recall(draft)
    if replayed:
        count_replay(scope, draft, transcript)
        transcript.rounds.append(draft.steps)
        transcript.answer = draft.steps
    else:
        try:
            if scope.settings.offline:
                raise scope.memory.explain_miss(draft, recipe.fresh, recipe.private)
            await (BackgroundDelivery if scope.ticket else Delivery)(scope, recipe, draft, transcript).run()
        except (InteractionsError, asyncio.CancelledError):
            scope.ordinals.give_back(draft.key)
            raise
        scope.memory.keep(draft)
    transcript.exchanges.append(draft)
    return draft, replayed


def count_replay(scope: Scope, exchange: Exchange, transcript: Transcript) -> None:
    transcript.count_replay(exchange)
    scope.ledger.replayed.add(exchange.usage, exchange.cost)
