"""Finds out which cell is running."""

import asyncio
from contextlib import suppress
from itertools import count
from typing import Any

from ..conversation.tree import Cell
from ..runtime.state import Runtime


class CellTracker:
    def __init__(self, shell: Any, runtime: Runtime) -> None:
        self._shell = shell
        self._runtime = runtime
        self._numbers = count(1)
        self._depth = 0
        self.begin("")
        self._depth = 0
        self.loading = True
        """True in the cell that loads the extension, which our transformers have not seen."""
        with suppress(RuntimeError):
            if hasattr(shell, "kernel"):
                runtime.desk.idle_loop = asyncio.get_running_loop()

    def request(self) -> dict[str, Any]:
        return dict(self._shell.get_parent() or {}) if hasattr(self._shell, "kernel") else {}

    def begin(self, source: str) -> None:
        self._depth += 1
        if self._depth > 1:  # `%%capture`, `%run` and `run_python` run cells inside a cell
            return
        self.loading = False
        metadata = self.request().get("metadata") or {}
        colab = metadata.get("colab")
        id = metadata.get("cellId") or (isinstance(colab, dict) and colab.get("cell_id"))
        deleted = metadata.get("deletedCells")
        cell = Cell(str(id or f"#{next(self._numbers)}"))
        self._runtime.begin_cell(cell, deleted if isinstance(deleted, list) else ())

    def end(self) -> None:
        self._depth = max(0, self._depth - 1)

    def echoes(self, name: str, line: str) -> bool:
        """Whether this line magic is the last statement of the loading cell, whose value IPython would show."""
        if not self.loading:
            return False
        code = self.request().get("content", {}).get("code") or self._shell.history_manager.input_hist_raw[-1]
        return bool(code.rstrip().rpartition("\n")[2].split() == f"%{name} {line}".split())
