"""Follows which cell is running, and tells the session."""

import asyncio
import os
import re
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..conversation.side_lines import begin_cell_in_this_task
from ..garbage import no_collection
from ..lab.protocol import NAME, NotebookCells
from ..live_page import PageLine
from ..notebook_files import CARRIES_ANSWERS, holds
from ..settings import Interactions

if TYPE_CHECKING:
    from ..conversation.cells import CellKey
    from ..session.kept import Kept
    from ..session.session import Session

_MAY_BE_PRIVATE = re.compile(r"no[-_]store|\blocal\b")


class CellTracker:
    """Reads each execute request for its cell's id and page. It makes the session when one is first needed."""

    def __init__(self, shell: Any, settings: Interactions, kept: "Kept | None") -> None:
        self._shell = shell
        self._settings = settings
        self.kept = kept
        self._early_cells: dict[CellKey, None] = {}
        """The ids of the cells that ran before there was a session."""
        notebook = Path(os.environ.get("JPY_SESSION_NAME") or shell.user_ns.get("__vsc_ipynb_file__") or "")
        folder = Path.cwd()
        if notebook.is_absolute() and notebook.parent.is_dir():
            folder = notebook.parent
        self._notebook = folder, notebook.name or None
        self._depth = 0
        self._loading = True
        """True in the cell that loads the extension, which our transformers have not seen."""
        self._request = self.request()
        self._first_page = self.metadata.get(NAME)
        """Run All clears the outputs one by one, so only its first request shows what the cells had."""
        begin_cell_in_this_task()
        self._source: str = self._request.get("content", {}).get("code", "")
        self.page: NotebookCells | None = None
        """What the JupyterLab extension said with this cell."""
        self.page_line: PageLine | None = None
        self._lock = threading.RLock()
        self.started: Session | None = None
        self._loop = None
        if hasattr(shell, "kernel"):
            with suppress(RuntimeError):  # no loop runs while a kernel loads its configured extensions
                self._loop = asyncio.get_running_loop()

    @property
    def session(self) -> "Session":
        """Made at its first use, which keeps `%load_ext` quick."""
        with no_collection():
            from ..session.session import Session

        with self._lock:
            if self.started is None:
                self.started = Session(self._shell, self._settings, *self._notebook, self.kept)
                self.kept = self.started.kept
                self.kept.cells_run |= self._early_cells
                self.started.queue.idle_loop, self.started.page_line = self._loop, self.page_line
                if page := NotebookCells.read(self._first_page):
                    self.started.follow_page(page.notebook, page.cells)
                self._announce(self.started)
                if error := getattr(sys, "last_value", None):  # from before the extension was loaded
                    self.started.note_error(error)
            return self.started

    def take_in_saved_answers(self) -> None:
        """At once, since Run All has cleared the outputs, and an autosave may come before the first prompt."""
        folder, name = self._notebook
        if name and holds(folder / name, CARRIES_ANSWERS):
            self.session.take_in_saved_answers()

    @property
    def metadata(self) -> dict[str, Any]:
        return self._request.get("metadata") or {}

    def while_running(self, action: Callable[[dict[str, Any]], None]) -> None:
        """From any thread: act on the running cell's request, if there is one, before that cell can end."""
        with self._lock:
            if self._depth:
                action(self._request)

    def request(self) -> dict[str, Any]:
        if not hasattr(self._shell, "kernel"):
            return {}
        return dict(self._shell.get_parent() or {})

    def begin(self, source: str) -> None:
        request = self.request()
        # The depth alone would mislead, since an interrupt can skip `end`.
        if self._depth and request.get("header") == self._request.get("header"):
            self._depth += 1  # `%%capture` and `%run` run cells inside a cell
            return
        begin_cell_in_this_task()
        with self._lock:
            self._depth, self._loading, self._request, self._source = 1, False, request, source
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

    def close(self) -> None:
        if self.started:
            self.started.close()

    def echoes(self, name: str, line: str) -> bool:
        """Whether this line magic ends the loading cell, whose last value IPython would show."""
        if not self._loading:
            return False
        code = self.request().get("content", {}).get("code") or self._shell.history_manager.input_hist_raw[-1]
        return bool(code.rstrip().rpartition("\n")[2].split() == f"%{name} {line}".split())

    def _cell_id(self) -> str | None:
        colab = self.metadata.get("colab")
        id = self.metadata.get("cellId") or (isinstance(colab, dict) and colab.get("cell_id"))
        if not id:
            return None
        return str(id)

    def _announce(self, session: "Session") -> None:
        from ..conversation.cells import RunningCell
        from ..conversation.privacy import Page

        id = self._cell_id()
        if id is None:
            session.kept.cells_without_id += 1
        key = id or session.kept.cells_without_id
        cell, live_page = RunningCell(key, source=self._source), None
        self.page = NotebookCells.read(self.metadata.get(NAME))
        if self.page:
            session.follow_page(self.page.notebook, self.page.cells)
            cell = RunningCell(key, self.page.above(id), self.page.fresh, self._source)
            if cell.above is not None:
                live_page = Page(self.page.cells)
        deleted = self.metadata.get("deletedCells")
        if not isinstance(deleted, list):
            deleted = []
        session.begin_cell(cell, deleted, live_page)
