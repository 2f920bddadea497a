"""The kernel's end of the line to the JupyterLab extension. It is silent until a page speaks."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from ..errors import InteractionsError
from ..live_page import PageLine
from .protocol import CONTROL, NAME, VERSION, NotebookCells, ToPage

if TYPE_CHECKING:
    from ..session.session import Session
    from .panel import PanelReporter


class Cells(Protocol):
    """What the link needs to know of the running cell."""

    page: NotebookCells | None
    page_line: PageLine | None

    @property
    def session(self) -> "Session": ...
    @property
    def metadata(self) -> dict[str, Any]: ...
    def while_running(self, action: Callable[[dict[str, Any]], None]) -> None: ...


class ExtensionLink:
    """Takes the page's requests, and starts the panel's reports when a page first speaks."""

    def __init__(self, kernel: Any, cells: Cells, *, is_loaded: bool) -> None:
        """`is_loaded` says whether the magics are."""
        from ipykernel.comm import comm

        # Colab's ipykernel has only the older class.
        comm_class = getattr(comm, "BaseComm", None) or comm.Comm

        self._kernel, self._cells = kernel, cells
        self._is_loaded = is_loaded
        self._panel: PanelReporter | None = None
        # A comm with a fixed id and no opening: any page can join at any time, and other clients see nothing.
        self._comm = comm_class(target_name=NAME, comm_id=NAME, primary=False)
        kernel.comm_manager.register_comm(self._comm)
        self._comm.on_msg(self._receive)
        self._line = cells.page_line = PageLine(self._send)
        self._controls = getattr(kernel, "control_handlers", {})
        self._controls[CONTROL] = self._receive_urgent
        if NAME in cells.metadata:
            self._send({"kind": "hello"})

    @property
    def panel(self) -> "PanelReporter":
        from .panel import PanelReporter

        self._panel = self._panel or PanelReporter(self._cells.session, self._send)
        return self._panel

    def follow(self, *, busy: bool) -> None:
        """Called as each cell begins and ends."""
        if self._panel or (busy and NAME in self._cells.metadata):
            panel = self.panel  # first, since making the session reads the request
            panel.follow(self._cells.page, busy=busy)

    def close(self) -> None:
        self._controls.pop(CONTROL, None)
        self._comm.close()

    def _send(self, message: ToPage) -> None:
        self._comm.send({"version": VERSION, "loaded": self._is_loaded, **message})

    def _receive(self, message: dict[str, Any]) -> None:
        request = message["content"]["data"]
        try:
            match request:
                case {"version": version} if version != VERSION:
                    self._send({"kind": "hello"})
                case {"kind": "sync", "cards": list(cards)} if page := NotebookCells.read(request):
                    self._cells.session.name_notebook(page.notebook, page.cells)
                    self.panel.resend(page, cards)
                case {"kind": "choose", "cell": str(cell), "turn": str(turn)}:
                    self.panel.choose(cell, turn)
                case {"kind": "wire", "turns": list(turns)}:
                    self.panel.show_wire(list(map(str, turns)))
                case {"kind": "cancel", "job": str(job)}:
                    self.panel.cancel(job)
                case {"kind": "reply", "id": str(id), "value": value}:
                    self._line.take_reply(id, value)
                case {"kind": "file", "id": str(id), "path": str(path)}:
                    self.panel.serve_file(id, path, request.get("text"))
        except InteractionsError as error:
            self._send({"kind": "problem", "text": str(error)})

    def _receive_urgent(self, stream: Any, identities: Any, message: dict[str, Any]) -> None:
        """On the control thread, which is free while a cell runs."""
        if message["content"]["data"].get("kind") in ("cancel", "reply", "file"):
            self._receive(message)
        asyncio.get_running_loop().call_later(0.1, self._cells.while_running, self._say_busy)

    def _say_busy(self, request: dict[str, Any]) -> None:
        """The kernel reports `idle` after each control message, and the page believes it."""
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": "busy"}, request)
