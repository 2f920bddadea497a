"""Follows which cell is running, and tells the runtime."""

import asyncio
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import StorageError
from ..lab.protocol import NAME, NotebookCells
from ..settings import Interactions

if TYPE_CHECKING:
    from ..session.kept import Kept
    from ..session.session import Session

_MAY_BE_PRIVATE = re.compile(r"no[-_]store|\blocal\b")


class CellTracker:
    def __init__(self, shell: Any, settings: Interactions, kept: "Kept | None") -> None:
        self._shell = shell
        self._settings = settings
        self.kept = kept
        self._early_cells: dict[str, None] = {}
        """The ids of the cells that ran before there was a runtime."""
        notebook = Path(os.environ.get("JPY_SESSION_NAME") or shell.user_ns.get("__vsc_ipynb_file__") or "")
        folder = notebook.parent if notebook.is_absolute() and notebook.parent.is_dir() else Path.cwd()
        self._notebook = folder, notebook.name or None
        self._depth = 0
        self._loading = True
        """True in the cell that loads the extension, which our transformers have not seen."""
        self._request = self.request()
        self._source: str = self._request.get("content", {}).get("code", "")
        self.order: NotebookCells | None = None
        """What the JupyterLab extension said with this cell."""
        self._lock = threading.RLock()
        self.started: Session | None = None
        self._loop = None
        with suppress(RuntimeError):
            self._loop = asyncio.get_running_loop() if hasattr(shell, "kernel") else None

    @property
    def session(self) -> "Session":
        """Made at its first use, which keeps `%load_ext` quick."""
        from ..session.session import Session

        with self._lock:
            if self.started is None:
                self.started = Session(self._shell, self._settings, *self._notebook, self.kept)
                self.kept = self.started.kept
                self.kept.cells_run |= self._early_cells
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

    def begin(self, source: str) -> None:
        request = self.request()
        # The depth alone would mislead, since an interrupt can skip `end`.
        nested = self._depth and request.get("header") == self._request.get("header")
        self._depth = self._depth + 1 if nested else 1
        if not nested:  # `%%capture` and `%run` run cells inside a cell
            with self._lock:
                self._loading, self._request, self._source = False, request, source
                if self.started:
                    self._announce(self.started)
                elif self.kept or self.metadata.get("deletedCells") or _MAY_BE_PRIVATE.search(source):
                    self.session  # noqa: B018 (privacy must hear of this cell)
                elif id := self._cell_id():
                    self._early_cells.setdefault(id)

    def end(self, result: Any) -> None:
        with self._lock:
            self._depth = max(0, self._depth - 1)
        if result and (error := result.error_in_exec or result.error_before_exec):
            self.session.note_error(error, result.info.raw_cell)
        if self.started and not self._depth:
            self.started.end_cell(succeeded=bool(result and result.success))

    def echoes(self, name: str, line: str) -> bool:
        """Whether this line magic ends the loading cell, whose last value IPython would show."""
        if not self._loading:
            return False
        code = self.request().get("content", {}).get("code") or self._shell.history_manager.input_hist_raw[-1]
        return bool(code.rstrip().rpartition("\n")[2].split() == f"%{name} {line}".split())

    def _cell_id(self) -> str | None:
        colab = self.metadata.get("colab")
        id = self.metadata.get("cellId") or (isinstance(colab, dict) and colab.get("cell_id"))
        return str(id) if id else None

    def _announce(self, session: "Session") -> None:
        from ..conversation.privacy import Page
        from ..conversation.tree import RunningCell

        metadata = self.metadata
        id = self._cell_id()
        deleted = metadata.get("deletedCells")
        if not id:
            session.kept.cells_without_id += 1
            id = f"#{session.kept.cells_without_id}"
        cell, page = RunningCell(str(id), source=self._source), None
        self.order = NotebookCells.read(metadata.get(NAME))
        if self.order:
            with suppress(StorageError):  # it is tried again with the next cell
                session.name_notebook(self.order.notebook, self.order.cells)
            cell = RunningCell(cell.id, self.order.above(cell.id), self.order.fresh, self._source)
            page = None if cell.above is None else Page(self.order.cells)
        session.begin_cell(cell, deleted if isinstance(deleted, list) else (), page)
