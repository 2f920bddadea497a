"""Answers one round of tool calls. A replayed round tells what happened, and does not do it again."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from ..background_loop import all_of
from ..errors import ToolError
from ..journal.calls import StoredCall
from ..journal.exchange import NOT_KEPT, Exchange
from ..journal.lines import short_digest
from ..masking import mask
from ..steps import StepDict, plots_in
from .context import TurnContext
from .later_edits import left_by_later_edit
from .spec import RequestSpec
from .state import TurnState
from .tool import CELL_TOOLS, UNATTENDED, Call, EarlierCall, KeepEarlierResult, Tool


async def run_calls(
    context: TurnContext,
    spec: RequestSpec,
    tools: Mapping[str, Tool],
    tip: Exchange,
    calls: list[StepDict],
    state: TurnState,
    replayed: bool,
) -> list[StepDict]:
    """All results of a round, in the order of the calls."""
    context = replace(context, is_delegated=True)
    shown: list[StepDict] = []
    state.rounds.append(shown)
    state.answer = []
    state.begin()

    def tool_of(step: StepDict) -> Tool | None:
        return tools.get(str(step.get("name")).removeprefix("default_api:"))

    async def answer(position: int) -> StepDict:
        step = calls[position]
        arguments = step.get("arguments") or {}
        call = Call(str(step.get("id")), arguments, context, spec, state, replayed, step, tip, position)
        if tool := tool_of(step):
            result = await _answer(tool, call)
        else:
            known = ", ".join(tools) or "none"
            result = call.result(f"There is no tool {step.get('name')} in this turn. Tools: {known}.", True)
        shown.append(result)
        state.changed()
        return result

    results: list[StepDict] = []
    together: list[int] = []
    for position, step in enumerate(calls):
        tool = tool_of(step)
        if tool and tool.sequential:
            results += [*await all_of(*map(answer, together)), await answer(position)]
            together = []
        else:
            together.append(position)
    results += await all_of(*map(answer, together))
    shown[:] = results
    return results


async def _answer(tool: Tool, call: Call) -> StepDict:
    assert call.exchange
    log = call.context.replay.calls
    stored = None
    if call.replayed:
        stored = log.get(call.exchange.id, call.position)
    if stored:
        call.act = stored.act
    call.earlier = earlier = earlier_call(call, stored)
    if earlier and call.turn_left_cells():
        call.state.root.left_cells = True
        note_not_run(call, tool)
        return _earlier_result(call, earlier)
    if earlier and tool.on_replay == "look-up":
        return _earlier_result(call, earlier)
    if earlier and tool.on_replay == "act":
        call.note_not_repeated()
        return _earlier_result(call, earlier)
    try:
        result = await _run(tool, call)
    except KeepEarlierResult:
        assert earlier
        return _earlier_result(call, earlier)
    log.watch(*call.saw)
    if earlier and tool.on_replay == "read" and not earlier.gave(result) and _reads_the_same(call, earlier):
        return _earlier_result(call, earlier)
    is_news = not stored or (stored.result, stored.saw) != (result, call.saw)
    may_be_needed = tool.on_replay != "run again" or CELL_TOOLS & call.spec.own_tools
    if call.act or (is_news and may_be_needed):
        log.put(call.exchange.id, call.position, StoredCall(time.time(), call.act, result, call.saw))
    return result


def note_not_run(call: Call, tool: Tool) -> None:
    """For a call of a turn that left cells: say when it acted, and show the plots that it drew."""
    assert call.earlier
    result = call.earlier.result or call.result("")
    if tool.on_replay in ("act", "own rule") and not result["is_error"]:
        call.state.not_repeated[call.id] = call.earlier.time
    if tool.name == "run_python":
        call.state.charts += plots_in(result)


async def _run(tool: Tool, call: Call) -> StepDict:
    try:
        return call.result(mask(await tool.run(call) or "(no output)"))
    except ToolError as error:
        return call.result(mask(error.result or str(error) or "It failed."), True)


def earlier_call(call: Call, stored: StoredCall | None) -> EarlierCall | None:
    """How the call ended before. None if it did not end, or found nobody to ask."""
    assert call.exchange
    earlier = None
    if stored and stored.result:
        earlier = EarlierCall(
            stored.time,
            short_digest(stored.result),
            stored.result,
            set(stored.saw.values()),
            stored.saw.keys(),
        )
    elif call.replayed and not stored and (line := call.context.replay.line_after(call.exchange.id)):
        with suppress(IndexError):
            result = line["request"]["tool results"][call.position]
            saw = line.get("saw", {}).get(str(call.position), ())
            earlier = EarlierCall(line["answer"]["created"], result, None, set(saw))
    if earlier and any(earlier.gave(call.result(text, True)) for text in UNATTENDED):
        return None
    return earlier


def _earlier_result(call: Call, earlier: EarlierCall) -> StepDict:
    return earlier.result or call.result(NOT_KEPT)


def _reads_the_same(call: Call, earlier: EarlierCall) -> bool:
    """Whether all that it read is as it was then, or as a later edit by this notebook's agent left it."""
    assert call.exchange
    if not call.saw or len(call.saw) < len(earlier.saw):
        return False
    return all(
        fingerprint in earlier.saw
        or left_by_later_edit(call.context, name, fingerprint, call.exchange, call.turn)
        for name, fingerprint in call.saw.items()
    )
