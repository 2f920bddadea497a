"""The model's questions to the user."""

from typing import NotRequired, TypedDict

from ..conversation.scope import Call, Question, ToolError
from .approval import Approvals, put_question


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
    def __init__(self, approvals: Approvals) -> None:
        self._approvals = approvals

    async def ask_user(self, call: Call, questions: list[Asked]) -> str:
        """Ask the user up to four questions, each with optional choices. Use it only when you cannot go on without."""
        facts = ("replies", call.id, call.arguments)
        if call.replayed and (earlier := self._approvals.recall(*facts)):
            return earlier
        replies = []
        async with call.scope.asking:
            for asked in questions[:4]:
                choices = asked.get("options", [])
                lines = [
                    f"{n}. {c['label']}  {c.get('description', '')}".rstrip()
                    for n, c in enumerate(choices, 1)
                ]
                question = Question(
                    call.recipe.who, f"asks: {asked['question']}", "\n".join(lines), prompt="Answer: "
                )
                reply = await put_question(call.scope, call.transcript, question)
                if reply is None:
                    raise ToolError("Nobody is there to answer. Choose what is most reasonable, and say so.")
                labels = {str(n): choice["label"] for n, choice in enumerate(choices, 1)}
                picked = reply.replace(",", " ").split()
                reply = (
                    ", ".join(map(labels.__getitem__, picked))
                    if picked and labels.keys() >= set(picked)
                    else reply
                )
                replies.append(f"{asked['question']}\n{reply or '(no answer)'}")
        self._approvals.remember(text := "\n\n".join(replies), *facts)
        return text
