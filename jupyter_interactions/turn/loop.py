"""The one turn loop. It serves prompts, subagents, rows and jobs."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..api import wire
from ..api.endpoint import NOT_SCRIPTED
from ..api.keys import HOW_TO_GET_KEY
from ..errors import (
    AnswerError,
    InteractionsError,
    NoKeyError,
    OfflineError,
    RoundLimitError,
    ServiceError,
    SetupError,
    ToolError,
)
from ..journal.exchange import Exchange
from ..journal.holdings import Held
from ..journal.misses import difference_from_nearest
from ..journal.replay import Replay
from ..logs import log_traceback, logger
from ..steps import StepDict, answer_text, clip, open_calls, output_blocks, text_block, user_input
from ..wording import own_words
from .calls import run_calls
from .context import TurnContext
from .keys import Keys, portable_key
from .later_edits import input_before_edits
from .spec import RequestSpec
from .state import TurnState
from .tool import Tool

_NOT_VALID = own_words("not valid", "That answer is not valid:")
_REPAIR = own_words("repair", "Send the corrected JSON alone.")


@dataclass(frozen=True)
class Outcome:
    """How a turn ended."""

    tip: Exchange | None
    """Its last exchange, which later turns continue. A run over rows has none."""
    value: Any
    is_cut_short: bool = False

    @property
    def steps(self) -> list[StepDict]:
        if self.tip is None:
            return []
        return self.tip.steps


class Request(NamedTuple):
    """All of one request."""

    spec: RequestSpec
    previous: Exchange | None
    input: list[StepDict]


class Answerer(Protocol):
    """Who takes a prompt: the model with its tools, or a subagent in the model's place."""

    @property
    def is_plain(self) -> bool:
        """Whether the spec and the input are the whole first request, so that its key is known beforehand."""

    def first_request(self, spec: RequestSpec, previous: Exchange | None, input: list[StepDict]) -> Request:
        """What would be sent first, for a dry run."""

    async def answer(
        self,
        context: TurnContext,
        spec: RequestSpec,
        previous: Exchange | None,
        input: list[StepDict],
        state: TurnState,
    ) -> Outcome: ...


async def run_to_end(context: TurnContext, state: TurnState, work: Awaitable[Outcome]) -> Outcome:
    """Await a turn's work, and end its state with the status that fits. Every turn ends here."""
    try:
        outcome = await work
        if state.parent is None:
            record(context.replay, state)
    except asyncio.CancelledError:
        state.end("interrupted")
        raise
    except (InteractionsError, ToolError) as error:
        state.end("failed", str(error))
        raise
    except Exception as error:
        log_traceback(error, "A turn failed")
        state.end("failed", repr(error))
        raise
    for problem in context.replay.take_problems():
        state.note(problem)
    state.value = outcome.value
    state.end("incomplete" if outcome.is_cut_short else "completed")
    return outcome


def record(replay: Replay, state: TurnState) -> None:
    """Add a finished turn to its output, and to the recording."""
    if state.carried and not state.progress:
        blocks = [block for own in (state, *state.variants) for block in output_blocks(own.answer)]
        state.carried.allow(sum(len(block.get("text") or block.get("data") or "") for block in blocks))
    for member in state.family():
        replay.record(member.exchanges, member.private)


async def run_rounds(
    context: TurnContext,
    spec: RequestSpec,
    tools: Mapping[str, Tool],
    previous: Exchange | None,
    input: list[StepDict],
    state: TurnState,
) -> Outcome:
    """Ask, run the tools that the model calls, and repeat until it answers."""
    state.private = spec.private
    try:
        return await _rounds(context, spec, tools, previous, input, state)
    except AnswerError as error:
        if not isinstance(error, RoundLimitError):  # with a higher limit, the turn goes on from those rounds
            context.replay.retire(state.exchanges)  # or every later run would replay the failure
        raise


async def _rounds(
    context: TurnContext,
    spec: RequestSpec,
    tools: Mapping[str, Tool],
    tip: Exchange | None,
    input: list[StepDict],
    state: TurnState,
) -> Outcome:
    rounds, repaired, current = 0, False, spec.opening()
    if spec.attached:
        input = input_before_edits(context, current, tip, input)
    known_hash = spec.first_hash
    while True:
        key = context.next_key(known_hash or Keys(context.replay, current).request_hash(tip, input))
        tip = current.draft(tip, input, key)
        tip.portable_key = portable_key(current, tip)
        replayed = await replay_or_send(context, current, tip, state)
        current, known_hash = spec, None
        calls = []
        if tip.status == "requires_action" or not spec.is_managed_agent:
            calls = open_calls(tip.steps)
        if tip.status == "incomplete" and (calls or spec.parser or tip.is_empty):
            raise AnswerError("The answer was cut short before it was usable.\nRaise or remove --max-tokens.")
        if tip.is_empty:
            raise AnswerError("The answer is empty.\nRun the cell again to ask again, or reword the prompt.")
        if calls and rounds == spec.max_rounds:
            raise RoundLimitError(
                f"The model was still calling tools after {rounds} rounds.\n"
                f"Narrow the task, or go on from here with more: %config Interactions.max_rounds = {rounds * 2}"
            )
        if calls:
            rounds += 1
            input = await run_calls(context, spec, tools, tip, calls, state, replayed)
            continue
        text = answer_text(tip.steps)
        if spec.parser is None:
            return Outcome(tip, text, tip.status == "incomplete")
        try:
            return Outcome(tip, await context.parse(spec.parser, text))
        except ValueError as error:
            if repaired:
                raise AnswerError(
                    f"The answer does not fit the schema, even after one repair: {clip(str(error), 300)}\n"
                    "Simplify the schema, or say more about its fields in the prompt."
                ) from None
            repaired = True
            state.note("The first answer did not fit the schema, so the model was asked to repair it.")
            input = [user_input(text_block(f"{_NOT_VALID} {error}\n{_REPAIR}"))]


def take_replayed(context: TurnContext, exchange: Exchange, state: TurnState) -> None:
    state.count_replay(exchange.answer_json(), exchange.origin)
    context.ledger.replayed.add(exchange.usage, exchange.cost)
    state.rounds.append(exchange.steps)
    state.answer = exchange.steps
    state.exchanges.append(exchange)


async def replay_or_send(context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> bool:
    """Look a request up; else send it, and keep its answer. True if it was replayed."""
    replay, offline, key = context.replay, context.settings.offline, draft.key
    assert key
    must_send = spec.fresh or (not offline and context.sender.is_unfinished(key))
    if not must_send and replay.recall(draft, context.samples.had(key).exchange):
        context.samples.hold(key, Held(draft.id))
        logger.info("Replayed %s", key)
        take_replayed(context, draft, state)
        return True
    logger.info("Not replayed: %s (fresh: %s, offline: %s)", key, spec.fresh, offline)
    try:
        await _send(context, spec, draft, state)
    except (InteractionsError, asyncio.CancelledError):
        context.samples.give_back(key)
        raise
    context.samples.hold(key, Held(draft.id))
    replay.keep(draft)
    state.exchanges.append(draft)
    return False


async def _send(context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
    """Where it cannot be sent, the error says why no stored answer fits."""

    def miss() -> str | None:
        if spec.fresh:
            return "--fresh asks for a new answer"
        return difference_from_nearest(context.replay, draft, spec.private)

    if context.settings.offline:
        raise OfflineError(
            f"Offline, and {miss() or 'nothing is stored for this point of the conversation'}. Nothing was sent.\n"
            "Undo the change to get the stored answer back, or run: %config Interactions.offline = False"
        )
    try:
        with nullcontext() if context.throttle else wire.noting(draft.wire):  # rows keep none
            await context.sender.send(context, spec, draft, state)
    except NoKeyError as error:
        if cause := miss():
            raise SetupError(
                f"There is no Gemini API key, and {cause}. Nothing was sent.\n"
                f"If you changed something, undo the change to get the stored answer back. For a new one: {HOW_TO_GET_KEY}"
            ) from None
        raise SetupError(str(error)) from None
    except ServiceError as error:
        if error.detail != NOT_SCRIPTED:
            raise
        raise SetupError(
            "There is no Gemini API key, so the answers here are scripted, and the script has no answer for that.\n"
            f"Undo your change, or add `-m local` for a model on this machine. For Gemini's answer: {HOW_TO_GET_KEY}"
        ) from None
