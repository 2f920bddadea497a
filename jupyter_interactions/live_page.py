"""Asks the JupyterLab page for something while a cell runs.

A busy kernel reads no shell message, so the page replies on the control channel. `labextension/src/protocol.ts` defines
each request and its reply.
"""

import queue
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

SILENCE_SECONDS = 5.0
"""A page that says nothing for this long counts as having no extension."""
_REPEAT_SECONDS = 1.0


class PageLine:
    """Matches the page's replies to the kernel's requests. Any thread may use it."""

    def __init__(self, send: Callable[[Any], None]) -> None:
        self.send = send
        self._waiting: dict[str, queue.SimpleQueue[Any]] = {}

    @contextmanager
    def listening(self) -> Iterator[tuple[str, "queue.SimpleQueue[Any]"]]:
        """A request's id, and the queue in which its replies arrive."""
        id = secrets.token_hex(8)
        self._waiting[id] = queue.SimpleQueue()
        try:
            yield id, self._waiting[id]
        finally:
            del self._waiting[id]

    def take_reply(self, id: str, value: Any) -> None:
        if replies := self._waiting.get(id):
            replies.put(value)


@dataclass
class LivePage:
    """The page, for one run of one cell."""

    line: PageLine
    cell: str
    is_silent: bool = False
    was_reloaded: bool = False
    """If so, the page no longer shows what this run displays."""

    def request(self, kind: str, **fields: Any) -> Any:
        """None if the page is silent."""
        with self.line.listening() as (id, replies):
            return self._first_reply({"kind": kind, "id": id, "cell": self.cell, **fields}, replies)

    def ask(self, **fields: Any) -> str | None:
        """The user's reply, however long that takes. It is repeated, so that a page which was reloaded gets it too."""
        with self.line.listening() as (id, replies):
            message = {"kind": "question", "id": id, "cell": self.cell, **fields}
            try:
                reply = self._first_reply(message, replies)
                while reply is not None and "answer" not in reply:
                    self.was_reloaded |= not reply.get("running")
                    try:
                        reply = replies.get(timeout=_REPEAT_SECONDS)
                    except queue.Empty:
                        self.line.send(message)
            finally:
                self.line.send({"kind": "answered", "id": id})
        if reply is None:
            return None
        return str(reply["answer"])

    def _first_reply(self, message: dict[str, Any], replies: "queue.SimpleQueue[Any]") -> Any:
        if self.is_silent:
            return None
        self.line.send(message)
        try:
            return replies.get(timeout=SILENCE_SECONDS)
        except queue.Empty:
            self.is_silent = True
            return None
