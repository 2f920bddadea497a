"""`%agent @name`: the task and the report join the conversation, and nothing that lay between them."""

from dataclasses import dataclass

from ..api.models import resolve_model
from ..errors import AnswerError, ToolError
from ..journal.exchange import AnswerStatus, Exchange
from ..steps import StepDict, answer_text, model_output, text_block, text_in, user_input
from ..tools.toolbox import Toolbox
from ..turn.context import TurnContext
from ..turn.loop import Outcome, Request
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from ..turn.tool import Call
from .definitions import Subagent
from .subagents import CutShort, Subagents

CALL_ID = "direct"


@dataclass
class SubagentAnswerer:
    """A subagent that takes the prompt in the model's place."""

    subagents: Subagents
    agent: Subagent
    extra: Toolbox
    """The tools that the user gave it, beyond those of its file."""

    @property
    def is_plain(self) -> bool:
        return False

    def first_request(self, spec: RequestSpec, previous: Exchange | None, input: list[StepDict]) -> Request:
        model, _ = resolve_model(self.agent.model, spec.model)
        toolbox = self.subagents.toolbox(self.agent, spec, self.extra)
        return Request(self.subagents.spec(self.agent, spec, toolbox, input[0], model), None, input)

    async def answer(
        self,
        context: TurnContext,
        spec: RequestSpec,
        previous: Exchange | None,
        input: list[StepDict],
        state: TurnState,
    ) -> Outcome:
        """The steps are those of a model that delegates, so that the views show both alike."""
        extra = await self.extra.started(context, state)
        name, prompt = self.agent.name, text_in(input[0]["content"][-1:])
        arguments = {"agent_name": name, "prompt": prompt}
        step: StepDict = {
            "type": "function_call",
            "id": CALL_ID,
            "name": "invoke_agent",
            "arguments": arguments,
        }
        call = Call(CALL_ID, arguments, context, spec, state, replayed=False, step=step)
        steps = [step]
        state.rounds.append(steps)
        state.private = spec.private
        status: AnswerStatus = "completed"
        try:
            outcome = await self.subagents.run(call, self.agent, input[0], named=True, extra=extra)
            answer, value = [step for step in outcome.steps if step["type"] == "model_output"], outcome.value
        except ToolError as error:
            if spec.parser or not isinstance(error, CutShort):
                raise AnswerError(f"{str(error).splitlines()[0]}\nCheck `%agent --show {name}`.") from None
            answer, value, status = [model_output(str(error))], str(error), "incomplete"
        child = state.children[CALL_ID]
        steps.append({"type": "function_result", "call_id": CALL_ID, "name": "invoke_agent", "result": ""})
        state.rounds.append(answer)
        state.answer, state.model, state.source = answer, child.model, child.source
        task = user_input(text_block(f"@{name} {prompt}"))
        report = model_output(answer_text(answer) or "(an empty report)")
        tip = Exchange(
            previous,
            [task],
            spec.endpoint.identity,
            steps=[report],
            status=status,
            model=child.model,
            source=child.source,
        )
        context.replay.keep(tip.seal())
        return Outcome(tip, value, status == "incomplete")
