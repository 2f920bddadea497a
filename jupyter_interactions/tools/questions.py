"""The model's questions to the user."""

from typing import NotRequired, TypedDict

from ..errors import ToolError
from ..questions import Question
from ..turn.tool import NOBODY_TO_ANSWER, Call
from .approval import put_question


# One answer that the model offers. The names of this class and the next are in the tool's schema, and so in the
# keys of stored answers. Their docstrings would be too.
class Choice(TypedDict):
    label: str
    description: NotRequired[str]


# One question, in Gemini CLI's shape. Only `question` and `options` are used.
class Asked(TypedDict):
    question: str
    header: NotRequired[str]
    type: NotRequired[str]
    options: NotRequired[list[Choice]]
    multiSelect: NotRequired[bool]
    placeholder: NotRequired[str]


class QuestionTools:
    """The tool through which the model asks the user something."""

    async def ask_user(self, call: Call, questions: list[Asked]) -> str:
        """Ask the user up to four questions, each with optional choices. Use it only when you cannot go on without."""
        replies = []
        async with call.context.asking:
            for asked in questions[:4]:
                choices = asked.get("options", [])
                question = Question(
                    call.spec.who, f"asks: {asked['question']}", _menu(choices), prompt="Answer: ", replies=()
                )
                reply = await put_question(call.context, call.state, question)
                if reply is None:
                    raise ToolError(NOBODY_TO_ANSWER)
                answer = _in_words(reply, choices) or "(no answer)"
                replies.append(f"{asked['question']}\n{answer}")
        return "\n\n".join(replies)


def _menu(choices: list[Choice]) -> str:
    lines = []
    for number, choice in enumerate(choices, 1):
        lines.append(f"{number}. {choice['label']}  {choice.get('description', '')}".rstrip())
    return "\n".join(lines)


def _in_words(reply: str, choices: list[Choice]) -> str:
    """The labels of the choices, if the reply holds only their numbers; else the reply."""
    labels = {str(number): choice["label"] for number, choice in enumerate(choices, 1)}
    picked = reply.replace(",", " ").split()
    if picked and all(number in labels for number in picked):
        return ", ".join(labels[number] for number in picked)
    return reply
