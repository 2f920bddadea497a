"""Nothing runs unless the user allowed it.

What they allowed is remembered in their own data folder, never in a journal or a project, which can come from
someone else.
"""

import os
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

    async def require(self, call: Call, tool: str, title: str, detail: str, language: str = "") -> None:
        """Raises `ToolError` unless the call is allowed. A replayed call that was allowed before asks nothing."""
        mark = self._mark("call", tool, call.id, call.arguments)
        if call.scope.approved or (call.replayed and os.path.exists(mark)):  # noqa: PTH110 (never raises)
            return
        async with call.scope.asking:
            question = Question(call.recipe.who, title, detail, language)
            answer = "yes" if tool in self._always else await _ask(call.scope, call.transcript, question)
        if answer is None:
            call.transcript.note(
                f"{tool} was denied, since nobody was there to approve it. --yes allows it in advance."
            )
            raise ToolError("Denied: nobody is there to approve this call. Go on without it, and say so.")
        if answer == "no":
            raise ToolError("The user denied this call. Do not try it in another way.")
        if answer == "always":
            self._always.add(tool)
        _remember(mark)

    async def consent(self, scope: Scope, transcript: Transcript, what: str, definition: str) -> bool:
        """Whether something that a project's file defines may start. `--yes` does not cover it: the user has not
        seen it. The answer holds until the definition changes."""
        mark = self._mark("consent", what, definition)
        async with scope.asking:
            if os.path.exists(mark):  # noqa: PTH110
                return True
            prompt = "Allow? [y]es, until its definition changes, or [n]o: "
            question = Question("This project", f"wants to start {what}:", definition, "json", prompt)
            answer = await _ask(scope, transcript, question)
        if answer in (None, "no"):
            transcript.note(
                f"Not started: {what}, which needs your consent. Run the cell yourself, and answer yes."
            )
            return False
        _remember(mark)
        return True

    def _mark(self, *facts: Any) -> Path:
        from platformdirs import user_data_path

        return user_data_path("jupyter-interactions") / "approvals" / digest(self._folder, facts)


async def _ask(scope: Scope, transcript: Transcript, question: Question) -> str | None:
    transcript.wait(APPROVAL)
    try:
        reply = await scope.host.ask(question)
    finally:
        transcript.wait("")
    return None if reply is None else _ANSWERS.get(reply.strip().lower(), "no")


def _remember(mark: Path) -> None:
    with suppress(OSError):  # the user is then asked again, which is safe
        mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.touch()
