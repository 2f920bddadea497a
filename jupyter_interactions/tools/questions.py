"""The model's questions to the user."""

from typing import NotRequired, TypedDict

from ..errors import ToolError
from ..questions import Question
from ..turn.context import NOBODY_TO_ANSWER, Call
from .approval import put_question


class Choice(TypedDict):
    label: str
    description: NotRequired[str]


class Asked(TypedDict):
    question: str
    header: NotRequired[str]
    type: NotRequired[str]
    options: NotRequired[list[Choice]]
    multiSelect: NotRequired[bool]
    placeholder: NotRequired[str]


class QuestionTools:
    async def ask_user(self, call: Call, questions: list[Asked]) -> str:
        """Ask the user up to four questions, each with optional choices. Use it only when you cannot go on without."""
        replies = []
        async with call.context.asking:
            for asked in questions[:4]:
                choices = asked.get("options", [])
                lines = [
                    f"{n}. {c['label']}  {c.get('description', '')}".rstrip()
                    for n, c in enumerate(choices, 1)
                ]
                question = Question(
                    call.spec.who,
                    f"asks: {asked['question']}",
                    "\n".join(lines),
                    prompt="Answer: ",
                    replies=(),
                )
                reply = await put_question(call.context, call.state, question)
                if reply is None:
                    raise ToolError(NOBODY_TO_ANSWER)
                labels = {str(n): choice["label"] for n, choice in enumerate(choices, 1)}
                picked = reply.replace(",", " ").split()
                reply = (
                    ", ".join(map(labels.__getitem__, picked))
                    if picked and labels.keys() >= set(picked)
                    else reply
                )
                replies.append(f"{asked['question']}\n{reply or '(no answer)'}")
        return "\n\n".join(replies)
