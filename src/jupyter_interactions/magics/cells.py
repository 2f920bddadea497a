"""Follows which cell is running, and tells the runtime."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..settings import Interactions
from .protocol import NAME, Order

if TYPE_CHECKING:
    from ..runtime.state import Runtime


class CellTracker:
    def __init__(self, shell: Any, settings: Interactions) -> None:
        self._shell = shell
        self._settings = settings
        notebook = Path(os.environ.get("JPY_SESSION_NAME", ""))
        folder = notebook.parent if notebook.is_absolute() and notebook.parent.is_dir() else Path.cwd()
        self._notebook = folder, notebook.name
        self._numbers = count(1)
        self._depth = 0
        self._loading = True
        """True in the cell that loads the extension, which our transformers have not seen."""
        self._request = self.request()
        self.order: Order | None = None
        """What the JupyterLab extension said with this cell."""
        self._lock = threading.RLock()
        self.started: Runtime | None = None
        self._loop = None
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop() if hasattr(shell, "kernel") else None

    @property
    def runtime(self) -> "Runtime":
        """Made at its first use, which keeps `%load_ext` quick."""
        from ..runtime.state import Runtime

        with self._lock:
            if self.started is None:
                self.started = Runtime(self._shell, self._settings, *self._notebook)
                self.started.desk.idle_loop = self._loop
                self._announce(self.started)
                if error := getattr(sys, "last_value", None):  # from before the extension was loaded
                    self.started.note_error(error)
            return self.started

    @property
    def metadata(self) -> dict[str, Any]:
        return self._request.get("metadata") or {}

    def while_running(self, action: Callable[[dict[str, Any]], None]) -> None:
        """From any thread: act on the running cell's request, if there is one, before that cell can end."""
        with self._lock:
            if self._depth:
                action(self._request)

    def request(self) -> dict[str, Any]:
        return dict(self._shell.get_parent() or {}) if hasattr(self._shell, "kernel") else {}

    def begin(self) -> None:
        request = self.request()
        # The depth alone would mislead, since an interrupt can skip `end`.
        nested = self._depth and request.get("header") == self._request.get("header")
        self._depth = self._depth + 1 if nested else 1
        if not nested:  # `%%capture` and `%run` run cells inside a cell
            with self._lock:
                self._loading, self._request = False, request
                if self.started:
                    self._announce(self.started)

    def end(self, result: Any) -> None:
        with self._lock:
            self._depth = max(0, self._depth - 1)
        if result and (error := result.error_in_exec or result.error_before_exec):
            self.runtime.note_error(error, result.info.raw_cell)

    def echoes(self, name: str, line: str) -> bool:
        """Whether this line magic ends the loading cell, whose last value IPython would show."""
        if not self._loading:
            return False
        code = self.request().get("content", {}).get("code") or self._shell.history_manager.input_hist_raw[-1]
        return bool(code.rstrip().rpartition("\n")[2].split() == f"%{name} {line}".split())

    def _announce(self, runtime: "Runtime") -> None:
        from ..conversation.tree import Cell

        metadata = self.metadata
        colab = metadata.get("colab")
        id = metadata.get("cellId") or (isinstance(colab, dict) and colab.get("cell_id"))
        deleted = metadata.get("deletedCells")
        cell = Cell(str(id or f"#{next(self._numbers)}"))
        self.order = Order.read(metadata.get(NAME))
        if self.order:
            runtime.name_notebook(self.order.notebook, self.order.cells)
            cell = Cell(cell.id, self.order.above(cell.id), self.order.fresh)
        runtime.begin_cell(cell, deleted if isinstance(deleted, list) else ())
