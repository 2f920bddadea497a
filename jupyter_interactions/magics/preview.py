"""Serves a page that shows answers while its new kernel has not loaded the magics."""

from typing import Any

from ..lab.link import ExtensionLink
from ..settings import Interactions
from .cells import CellTracker


class Preview:
    """Gives the page its stale marks, its other answers and its jobs' reports.

    It has a session of its own, which ends when the magics load. So they read the settings only after the cells
    above them have run.
    """

    def __init__(self, shell: Any) -> None:
        self._cells = CellTracker(shell, Interactions(config=shell.config), None)
        self._link = ExtensionLink(shell.kernel, self._cells, is_loaded=False)
        self._cells.take_in_saved_answers()

    def close(self) -> None:
        self._link.close()
        self._cells.close()
