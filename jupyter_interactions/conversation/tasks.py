"""Prompts in child tasks, as `asyncio.gather` makes them. Which of them ends first must not decide any history."""

import asyncio
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .node import Node


@dataclass(frozen=True)
class _Position:
    """Where a task stands in the conversation. A child task starts with its parent's."""

    own_task: object
    """The task that runs the cell's own code, whose turns move the chain."""
    last: Mapping[str, "Node"] = field(default_factory=dict)
    """By chain, the latest turn of this task, or of its parent before it began."""


_position: ContextVar[_Position] = ContextVar("position")


def begin_cell_in_this_task() -> None:
    _position.set(_Position(_current_task()))


def is_child_task(*, has_cells: bool) -> bool:
    """In a script, every task is. In a kernel, one that no cell started, such as a button's, is not."""
    task, position = _current_task(), _position.get(None)
    if task is None:
        return False
    if not has_cells:
        return True
    return position is not None and position.own_task is not task


def last_turn_of_task(chain: str) -> "Node | None":
    return _position.get(_Position(None)).last.get(chain)


def note_turn_of_task(node: "Node") -> None:
    position = _position.get(None) or _Position(_current_task())
    _position.set(replace(position, last={**position.last, node.chain: node}))


def forget_turns_of_task() -> None:
    """After a `%chain` command, the tree says where the chain stands."""
    if position := _position.get(None):
        _position.set(_Position(position.own_task))


def _current_task() -> object:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no loop is running
        return None
