"""`%agent @name`: the task and the report join the conversation, and nothing that lay between them."""

from collections.abc import Awaitable, Callable

from ..conversation.exchange import Exchange
from ..conversation.loop import Outcome, conclude
from ..conversation.scope import Call, ToolError
from ..errors import AnswerError, InteractionsError
from ..steps import Json, answer_text, model_output, text_block, user_input
from .delegation import CutShort


async def run_directly(
    call: Call, previous: Exchange | None, run: Callable[[], Awaitable[Outcome]]
) -> Outcome:
    """`call` stands for the `invoke_agent` that a model would have made."""
    transcript, name, status = call.transcript, call.arguments["agent_name"], "completed"
    steps: list[Json] = [
        {"type": "function_call", "id": call.id, "name": "invoke_agent", "arguments": call.arguments}
    ]
    transcript.rounds.append(steps)
    transcript.private = call.recipe.private
    try:
        outcome = await run()
        answer, value = [step for step in outcome.tip.steps if step["type"] == "model_output"], outcome.value
    except ToolError as error:
        if call.recipe.parse or not isinstance(error, CutShort):
            transcript.end(
                "failed", message := f"{str(error).splitlines()[0]}\nCheck `%agent --show {name}`."
            )
            raise AnswerError(message) from None
        answer, value, status = [model_output(str(error))], str(error), "incomplete"
    except InteractionsError as error:
        transcript.end("failed", str(error))
        raise
    child = transcript.children[call.id]
    steps.append({"type": "function_result", "call_id": call.id, "name": "invoke_agent", "result": ""})
    transcript.rounds.append(answer)
    transcript.answer, transcript.model, transcript.source = answer, child.model, child.source
    task = user_input(text_block(f"@{name} {call.arguments['prompt']}"))
    report = model_output(answer_text(answer) or "(an empty report)")
    tip = Exchange(previous, [task], steps=[report], status=status, model=child.model, source=child.source)
    call.scope.memory.keep(tip.seal())
    return conclude(call.scope, transcript, Outcome(tip, value))
