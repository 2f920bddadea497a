"""Finds the notebook in which a cell runs."""

from ..conversation.cells import cell_id
from ..prompts.history import cells_run
from ..prompts.notebook_view import NotebookView
from .session import Session


class RunningNotebook:
    """It keeps the cell that was running when it was made, since a job reads it later."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cell = session.tree.cell
        self._is_headless = session.frontend.kind == "headless"
        self.page = session.live_page

    def read(self) -> NotebookView:
        """On the kernel's thread."""
        session = self._session
        if self.page and (view := NotebookView.live(self.page)):
            return view
        if view := self.saved():
            return view
        if session.shell is None:
            return NotebookView.of_history([])
        return NotebookView.of_history(cells_run(session.shell, session.privacy.is_private_source))

    def saved(self) -> NotebookView | None:
        session = self._session
        if session.notebook_path:
            return NotebookView.saved(session.notebook_path, cell_id(self._cell.key), self._cell.source)
        if self._is_headless:
            return NotebookView.being_run(session.folder, session.shell.history_manager.input_hist_raw)
        return None
