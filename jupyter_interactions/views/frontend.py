"""Which kind of front end is there, and how to put a question to it."""

import contextvars
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from ..kernel_queue import TICK
from ..live_page import LivePage
from ..questions import Question
from ..steps import Json
from ..turn.state import TurnState
from . import markup
from .output import Slot
from .saved_records import SavedRecord

if TYPE_CHECKING:
    from .turn_views import View

FrontendKind = Literal["notebook", "headless", "terminal", "script"]


@dataclass(frozen=True)
class Frontend:
    """Where the user's code runs, which decides how a turn is shown and whether anyone can be asked.

    `headless` is a kernel that nobody watches, as under nbclient. `script` is Python without IPython.
    """

    kind: FrontendKind

    @classmethod
    def of(cls, shell: Any) -> "Frontend":
        if shell is None:
            return cls("script")
        if getattr(shell, "kernel", None) is None:
            return cls("terminal")
        request = shell.get_parent() or {}
        if request.get("content", {}).get("allow_stdin", True):
            return cls("notebook")
        return cls("headless")

    @property
    def can_ask(self) -> bool:
        if self.kind == "notebook":
            return True
        if self.kind == "headless":
            return False
        return bool(sys.stdin) and sys.stdin.isatty()

    @property
    def saves_outputs(self) -> bool:
        return self.kind in ("notebook", "headless")

    def view(self, state: TurnState, quiet: bool, saved: list[SavedRecord] | None = None) -> "View":
        from .turn_views import FinalView, LiveView, TerminalView, View  # late: only a turn needs them

        if quiet or self.kind == "script":
            return View(state)
        if self.kind == "notebook":
            return LiveView(state)
        if self.kind == "headless":
            return FinalView(state, saved)
        return TerminalView(state)

    def ask(self, question: Question, page: LivePage | None, tick: Callable[[bool], None]) -> str | None:
        """Show the question whole, and read the reply. None if nobody is there. It leaves nothing in the notebook."""
        if not self.can_ask:
            return None
        title = markup.plain(f"{question.who} {question.title}")
        detail = markup.plain(question.detail)
        if self.kind != "notebook":
            print(f"\n{title}\n{detail}".rstrip())
            return _read_reply(question.prompt)
        with _ticking(tick):
            reply = None
            if page:
                reply = _ask_page(page, question, title, detail)
            if reply is None:
                reply = _ask_in_output(question, _question_bundle(title, detail, question.language))
        return reply


def _ask_page(page: LivePage, question: Question, title: str, detail: str) -> str | None:
    if question.edit:  # the page draws the diff itself
        detail = ""
    markdown = _question_bundle(title, detail, question.language)["text/markdown"]
    return page.ask(markdown=markdown, replies=question.replies, edit=question.edit)


def _ask_in_output(question: Question, bundle: Json) -> str | None:
    from IPython.core.getipython import get_ipython

    shell: Any = get_ipython()
    prompt = question.prompt
    if "deletedCells" in shell.get_parent().get(
        "metadata", {}
    ):  # JupyterLab, which would save the prompt as an output
        bundle["text/markdown"] += "\n\n" + markup.div(markup.QUIET, markup.escape(prompt))
        prompt = ""
    slot = Slot()
    slot.put(bundle)
    try:
        return _read_reply(prompt)
    finally:
        slot.put({})


@contextmanager
def _ticking(tick: Callable[[bool], None]) -> Iterator[None]:
    """Keeps the timeline moving while the kernel's thread waits for the user."""
    done = threading.Event()

    def keep_ticking() -> None:
        while not done.wait(TICK):
            tick(False)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[keep_ticking], daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _question_bundle(title: str, detail: str, language: str) -> Json:
    markdown = markup.div(markup.WARNING, f"<strong>{markup.escape(title)}</strong>")
    if detail and language == "diff":
        markdown += "\n\n" + markup.diff(detail)
    elif detail:
        markdown += "\n\n" + markup.fence(detail, language)
    return {"text/markdown": markdown, "text/plain": f"{title}\n{detail}"}


def _read_reply(prompt: str) -> str | None:
    from IPython.core.error import StdinNotImplementedError
    from IPython.core.getipython import get_ipython

    kernel = getattr(get_ipython(), "kernel", None)
    messaging = getattr(kernel, "session", None)
    try:
        if messaging is None:
            return input(prompt)
        with _only_own_reply(messaging):
            return input(prompt)
    except (StdinNotImplementedError, EOFError):
        return None


@contextmanager
def _only_own_reply(messaging: Any) -> Iterator[None]:
    """ipykernel takes any reply as the answer to its question, even one typed in the box of an earlier question."""
    receive = messaging.recv
    asked = datetime.now(UTC)

    def receive_own(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        sender, message = receive(*arguments, **options)
        if message and message["msg_type"] == "input_reply":
            question_date = message["parent_header"].get("date")
            if isinstance(question_date, datetime) and question_date < asked:
                return None, None
        return sender, message

    with _replacing(messaging, "recv", receive_own):
        yield


@contextmanager
def _replacing(instance: object, method: str, replacement: object) -> Iterator[None]:
    """Replaces one object's method within the block. A replacement that was already there comes back after it."""
    earlier = vars(instance).get(method)
    setattr(instance, method, replacement)
    try:
        yield
    finally:
        if earlier is None:
            delattr(instance, method)
        else:
            setattr(instance, method, earlier)
