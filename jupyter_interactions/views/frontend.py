"""Which kind of front end is there, and how to put a question to it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from ..questions import Question
from ..turn.state import TurnState
from . import markup
from .output import Slot

if TYPE_CHECKING:
    from .turn_views import View


@dataclass(frozen=True)
class Frontend:
    kind: str
    """notebook, headless, terminal or script."""

    @classmethod
    def of(cls, shell: Any) -> "Frontend":
        if shell is None:
            return cls("script")
        if getattr(shell, "kernel", None) is None:
            return cls("terminal")
        watched = (shell.get_parent() or {}).get("content", {}).get("allow_stdin", True)
        return cls("notebook" if watched else "headless")

    @property
    def can_ask(self) -> bool:
        return self.kind == "notebook" or (self.kind != "headless" and bool(sys.stdin) and sys.stdin.isatty())

    def view(self, state: TurnState, quiet: bool) -> "View":
        from .turn_views import FinalView, LiveView, TerminalView, View

        views = {"notebook": LiveView, "headless": FinalView, "terminal": TerminalView}
        return (View if quiet else views.get(self.kind, View))(state)

    def ask(self, question: Question) -> str | None:
        """Show the question whole, and read the reply. None if nobody is there."""
        if not self.can_ask:
            return None
        from IPython.core.error import StdinNotImplementedError

        title, detail = markup.plain(f"{question.who} {question.title}"), markup.plain(question.detail)
        slot = Slot()
        if self.kind == "notebook":
            heading = markup.div(markup.WARNING, f"<strong>{markup.escape(title)}</strong>")
            block = (
                markup.diff(detail)
                if question.language == "diff"
                else markup.fence(detail, question.language)
            )
            code = f"\n\n{block}" if detail else ""
            slot.put({"text/markdown": heading + code, "text/plain": f"{title}\n{detail}"})
        else:
            print(f"\n{title}\n{detail}".rstrip())
        try:
            with _only_own_reply():
                return input(question.prompt)
        except (StdinNotImplementedError, EOFError):
            return None
        finally:
            if self.kind == "notebook":
                slot.put({"text/html": markup.div(markup.QUIET, markup.escape(title)), "text/plain": title})


@contextmanager
def _only_own_reply() -> Iterator[None]:
    """ipykernel takes any reply as the answer to its question, even one typed in the box of an earlier question."""
    from IPython.core.getipython import get_ipython

    session = getattr(getattr(get_ipython(), "kernel", None), "session", None)
    if session is None:
        yield
        return
    receive, asked = session.recv, datetime.now(UTC)

    def receive_own(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        sender, message = receive(*arguments, **options)
        if message and message["msg_type"] == "input_reply":
            question_date = message["parent_header"].get("date")
            if isinstance(question_date, datetime) and question_date < asked:
                return None, None
        return sender, message

    session.recv = receive_own
    try:
        yield
    finally:
        del session.recv
