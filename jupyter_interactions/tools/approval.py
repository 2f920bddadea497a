"""Nothing runs unless the user allowed it.

What they allowed is remembered in their own data folder, never in a journal or a project, which can come from
someone else.
"""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ..errors import ToolError
from ..masking import MASK
from ..questions import YES_OR_NO, YES_OR_NO_PROMPT, Question
from ..settings import data_folder
from ..steps import digest
from ..turn.context import TurnContext
from ..turn.state import APPROVAL, TurnState
from ..turn.tool import DENIED, NOBODY_TO_APPROVE, Call
from .fingerprints import watching_files
from .workspace import project_folders

Verdict = Literal["yes", "always", "no"]
_ANSWERS: dict[str, Verdict] = {"y": "yes", "yes": "yes", "a": "always", "always": "always"}


_REASON = re.compile(r"\s*no?[\s:,]+(\w.*?)\s*", re.IGNORECASE | re.DOTALL)
"""A reply such as `no: use the median`."""


class Denied(ToolError):
    """The user said no, or nobody was there to ask."""


class Approvals:
    """Asks the user before a tool acts, and remembers what they allowed."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._always: set[str] = set()

    @property
    def root(self) -> Path:
        return project_folders(self._folder)[-1]

    async def require(self, call: Call, tool: str, question: Question, *, must_ask: bool = False) -> None:
        """Raises `Denied` unless the call is allowed.

        `--yes` and Always do not count with `must_ask`, nor for a call from the notebook's saved outputs.
        """
        allowed, must_ask = call.state.allowed, must_ask or call.is_from_notebook
        if call.context.approved and not must_ask:
            allowed[call.id] = "allowed by --yes"
            return
        async with call.context.asking:
            if tool in self._always and not must_ask:
                allowed[call.id] = "always allowed by you"
                return
            if must_ask:
                question = replace(question, prompt=YES_OR_NO_PROMPT, replies=YES_OR_NO)
            reply = await put_question(call.context, call.state, question)
            answer = _verdict(reply)
            if answer == "always":
                self._always.add(tool)
        if answer is None:
            remedy = "Run the cell yourself to be asked." if must_ask else "--yes allows it in advance."
            call.state.note(f"{tool} was denied, since nobody was there to approve it. {remedy}")
            raise Denied(NOBODY_TO_APPROVE)
        allowed[call.id] = "denied by you" if answer == "no" else "allowed by you"
        if reason := _REASON.fullmatch(reply or ""):
            raise Denied(f"{DENIED} Their reason: {reason[1]}")
        if answer == "no":
            raise Denied(DENIED)

    async def require_once(
        self, call: Call, tool: str, question: Question, *, must_ask: bool = False
    ) -> None:
        """For a call that a replay runs again. If it was allowed before, its replay asks nothing."""
        facts = ("call", tool, call.id, call.arguments)
        if must_ask or not (call.replayed and self.recall(*facts)):
            await self.require(call, tool, question, must_ask=must_ask)
            if call.is_from_notebook or not call.context.approved:
                self.remember(*facts)
        else:
            call.state.allowed[call.id] = "allowed by you earlier"

    @asynccontextmanager
    async def acting(
        self, call: Call, tool: str, question: Question, *, trusted: bool = False, must_ask: bool = False
    ) -> AsyncIterator[None]:
        """Around an act outside the kernel. None is done a second time without a question."""
        refuse_mask(call)
        if call.repeats_an_act(tool):
            title = f"{question.title.removesuffix(':')}, which an earlier run of this turn did or began:"
            await self.require(call, tool, replace(question, title=title), must_ask=True)
        elif call.is_from_notebook or not trusted:
            await self.require(call, tool, question, must_ask=must_ask)
        call.begin_act(tool)
        with watching_files(call, self.root):
            yield

    async def consent(
        self, context: TurnContext, state: TurnState, what: str, definition: str, who: str = "This project"
    ) -> bool:
        """Whether something that the user did not write may start. `--yes` does not cover it, since they have not
        seen it. The answer holds until the definition changes."""
        async with context.asking:
            if self.recall("consent", what, definition):
                return True
            prompt = "Allow? [y]es, until its definition changes, or [n]o: "
            question = Question(who, f"wants to start {what}:", definition, "json", prompt, YES_OR_NO)
            if _verdict(await put_question(context, state, question)) in (None, "no"):
                state.note(
                    f"Not started: {what}, which needs your consent. Run the cell yourself, and answer yes."
                )
                return False
            self.remember("consent", what, definition)
            return True

    def recall(self, *facts: Any) -> bool:
        with suppress(OSError):
            return self._mark(facts).is_file()
        return False

    def remember(self, *facts: Any) -> None:
        with suppress(OSError):  # the user is then asked again, which is safe
            mark = self._mark(facts)
            mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            mark.touch()

    def forget_reply(self, call_id: str, arguments: Any) -> None:
        """With journal 1, the reply to `ask_user` was kept here too."""
        with suppress(OSError):
            self._mark(("replies", call_id, arguments)).unlink(missing_ok=True)

    def _mark(self, facts: tuple[Any, ...]) -> Path:
        return data_folder() / "approvals" / digest(str(self._folder), facts)


def refuse_mask(call: Call) -> None:
    """The model never saw the key, so writing back what it read would destroy it."""
    if MASK in json.dumps(call.arguments):
        raise ToolError(f"Refused: {MASK} stands for a key that you cannot see. Leave that part as it is.")


async def put_question(context: TurnContext, state: TurnState, question: Question) -> str | None:
    state.wait(APPROVAL)
    try:
        return await context.caller.ask(question)
    finally:
        state.wait("")


def _verdict(reply: str | None) -> Verdict | None:
    if reply is None:
        return None
    return _ANSWERS.get(reply.strip().lower(), "no")
