"""`%agent @name`: the task and the report join the conversation, and nothing that lay between them."""

from collections.abc import Awaitable, Callable

from ..errors import AnswerError, InteractionsError, ToolError
from ..journal.exchange import Exchange
from ..steps import Json, answer_text, model_output, text_block, user_input
from ..turn.context import Call
from ..turn.loop import Outcome, conclude
from .subagents import CutShort


async def run_directly(
    call: Call, previous: Exchange | None, run: Callable[[], Awaitable[Outcome]]
) -> Outcome:
    """`call` stands for the `invoke_agent` that a model would have made."""
    state, name, status = call.state, call.arguments["agent_name"], "completed"
    steps: list[Json] = [
        {"type": "function_call", "id": call.id, "name": "invoke_agent", "arguments": call.arguments}
    ]
    state.rounds.append(steps)
    state.private = call.spec.private
    try:
        outcome = await run()
        answer, value = [step for step in outcome.tip.steps if step["type"] == "model_output"], outcome.value
    except ToolError as error:
        if call.spec.parse or not isinstance(error, CutShort):
            state.end("failed", message := f"{str(error).splitlines()[0]}\nCheck `%agent --show {name}`.")
            raise AnswerError(message) from None
        answer, value, status = [model_output(str(error))], str(error), "incomplete"
    except InteractionsError as error:
        state.end("failed", str(error))
        raise
    child = state.children[call.id]
    steps.append({"type": "function_result", "call_id": call.id, "name": "invoke_agent", "result": ""})
    state.rounds.append(answer)
    state.answer, state.model, state.source = answer, child.model, child.source
    task = user_input(text_block(f"@{name} {call.arguments['prompt']}"))
    report = model_output(answer_text(answer) or "(an empty report)")
    tip = Exchange(previous, [task], steps=[report], status=status, model=child.model, source=child.source)
    call.context.replay.keep(tip.seal())
    return conclude(call.context, state, Outcome(tip, value))
