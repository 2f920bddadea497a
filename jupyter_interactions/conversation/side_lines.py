"""Prompts in child tasks and other threads. Which of them ends first must not decide any history.

Each task or thread is a line of its own. It starts from the turn before it, and does not move the chain.
"""

import asyncio
import inspect
import sysconfig
import threading
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .node import Node


@dataclass(frozen=True)
class _Position:
    """Where a line stands in the conversation. A child task starts with its parent's."""

    own_task: object = None
    """The task that runs the cell's own code, whose turns move the chain."""
    last: Mapping[str, "Node"] = field(default_factory=dict)
    """By chain, the latest turn of this line, or of its parent before it began."""
    work: FrameType | None = None
    """In another thread: the call of the user's function in which those turns were made."""


_position: ContextVar[_Position] = ContextVar("position")


def begin_cell_in_this_task() -> None:
    _position.set(_Position(_current_task()))


def is_side_line(*, has_cells: bool) -> bool:
    """In a script, every task is. In a kernel, one that no cell started, such as a button's, is not."""
    if _in_other_thread():
        return True
    task, position = _current_task(), _position.get(None)
    if task is None:
        return False
    if not has_cells:
        return True
    return position is not None and position.own_task is not task


def last_turn_of_line(chain: str) -> "Node | None":
    return _last_turns().get(chain)


def note_turn_of_line(node: "Node") -> None:
    position = _position.get(None) or _Position(_current_task())
    _position.set(replace(position, last={**_last_turns(), node.chain: node}, work=_work_of_thread()))


def forget_turns_of_line() -> None:
    """After a `%chain` command, the tree says where the chain stands."""
    if position := _position.get(None):
        _position.set(_Position(position.own_task))


def _last_turns() -> Mapping[str, "Node"]:
    """A pool gives its threads their work by chance, so one piece of work does not continue another."""
    position = _position.get(_Position())
    if position.work and position.work is not _work_of_thread():
        return {}
    return position.last


def _in_other_thread() -> bool:
    """ipykernel's own threads run cells and widgets' callbacks."""
    thread = threading.current_thread()
    return thread is not threading.main_thread() and not type(thread).__module__.startswith("ipykernel")


def _work_of_thread() -> FrameType | None:
    """The outermost call in this thread that is not a library's. With none, this very call, which ends at once."""
    if not _in_other_thread():
        return None
    frame = work = inspect.currentframe()
    while frame:
        if not _is_in_library(frame.f_code.co_filename):
            work = frame
        frame = frame.f_back
    return work


def _is_in_library(file: str) -> bool:
    return file.startswith(sysconfig.get_path("stdlib")) or "site-packages" in file or "dist-packages" in file


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop is running
        return None
