"""Nothing runs unless the user allowed it.

What they allowed is remembered in their own data folder, never in a journal or a project, which can come from
someone else.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

from ..conversation.scope import Call, Question, Scope, ToolError
from ..conversation.transcript import APPROVAL, Transcript
from ..steps import digest

_ANSWERS = {"y": "yes", "yes": "yes", "a": "always", "always": "always"}


class Approvals:
    def __init__(self, folder: Path) -> None:
        self._folder = str(folder.resolve())
        self._always: set[str] = set()

    async def require(
        self, call: Call, tool: str, title: str, detail: str, language: str = "", *, again: bool = False
    ) -> None:
        """Raises `ToolError` unless the call is allowed. A replayed call that was allowed before asks nothing,
        unless `again` says that it would now do something else."""
        facts = ("call", tool, call.id, call.arguments)
        if call.scope.approved or (call.replayed and not again and self.recall(*facts) is not None):
            return
        async with call.scope.asking:
            question = Question(call.recipe.who, title, detail, language)
            answer = (
                "yes"
                if tool in self._always
                else _verdict(await put_question(call.scope, call.transcript, question))
            )
            if answer == "always":
                self._always.add(tool)
        if answer is None:
            call.transcript.note(
                f"{tool} was denied, since nobody was there to approve it. --yes allows it in advance."
            )
            raise ToolError("Denied: nobody is there to approve this call. Go on without it, and say so.")
        if answer == "no":
            raise ToolError("The user denied this call. Do not try it in another way.")
        self.remember("", *facts)

    async def consent(
        self, scope: Scope, transcript: Transcript, what: str, definition: str, who: str = "This project"
    ) -> bool:
        """Whether something that the user did not write may start. `--yes` does not cover it, since they have not
        seen it. The answer holds until the definition changes."""
        async with scope.asking:
            if self.recall("consent", what, definition) is not None:
                return True
            prompt = "Allow? [y]es, until its definition changes, or [n]o: "
            question = Question(who, f"wants to start {what}:", definition, "json", prompt)
            if _verdict(await put_question(scope, transcript, question)) in (None, "no"):
                transcript.note(
                    f"Not started: {what}, which needs your consent. Run the cell yourself, and answer yes."
                )
                return False
            self.remember("", "consent", what, definition)
            return True

    def recall(self, *facts: Any) -> str | None:
        try:
            return self._mark(facts).read_text("utf-8")
        except OSError:
            return None

    def remember(self, text: str, *facts: Any) -> None:
        with suppress(OSError):  # the user is then asked again, which is safe
            mark = self._mark(facts)
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.write_text(text, "utf-8", errors="replace")

    def _mark(self, facts: tuple[Any, ...]) -> Path:
        from platformdirs import user_data_path

        return user_data_path("jupyter-interactions") / "approvals" / digest(self._folder, facts)


async def put_question(scope: Scope, transcript: Transcript, question: Question) -> str | None:
    transcript.wait(APPROVAL)
    try:
        return await scope.host.ask(question)
    finally:
        transcript.wait("")


def _verdict(reply: str | None) -> str | None:
    return None if reply is None else _ANSWERS.get(reply.strip().lower(), "no")
