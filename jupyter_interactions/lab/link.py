"""The kernel's end of the line to the JupyterLab extension. It is silent until a page speaks."""

import asyncio
from typing import TYPE_CHECKING, Any

from ..errors import InteractionsError
from ..magics.cells import CellTracker
from .protocol import CONTROL, NAME, VERSION, NotebookCells

if TYPE_CHECKING:
    from .panel import PanelReporter


class ExtensionLink:
    def __init__(self, kernel: Any, cells: CellTracker) -> None:
        import comm

        self._kernel, self._cells = kernel, cells
        self._feed: PanelReporter | None = None
        # A comm with a fixed id and no opening: any page can join at any time, and other clients see nothing.
        self._comm = comm.create_comm(target_name=NAME, comm_id=NAME, primary=False)
        comm.get_comm_manager().register_comm(self._comm)
        self._comm.on_msg(self._receive)
        self._controls = getattr(kernel, "control_handlers", {})
        self._controls[CONTROL] = self._receive_urgent
        if NAME in cells.metadata:
            self._send({"kind": "hello"})

    @property
    def feed(self) -> "PanelReporter":
        from .panel import PanelReporter

        self._feed = self._feed or PanelReporter(self._cells.session, self._send)
        return self._feed

    def follow(self, *, busy: bool) -> None:
        """Called as each cell begins and ends."""
        if self._feed or (busy and NAME in self._cells.metadata):
            feed, order = self.feed, self._cells.order  # in this order: making the runtime reads the request
            feed.follow(order.cells if order else None, busy=busy)

    def close(self) -> None:
        self._controls.pop(CONTROL, None)
        self._comm.close()

    def _send(self, message: dict[str, Any]) -> None:
        self._comm.send({"version": VERSION} | message)

    def _receive(self, message: dict[str, Any]) -> None:
        request = message["content"]["data"]
        try:
            match request:
                case {"version": version} if version != VERSION:
                    self._send({"kind": "hello"})
                case {"kind": "sync", "cards": list(cards)} if order := NotebookCells.read(request):
                    self._cells.session.name_notebook(order.notebook, order.cells)
                    self.feed.resend(order.cells, cards)
                case {"kind": "choose", "cell": str(cell), "turn": str(turn)}:
                    self.feed.choose(cell, turn)
                case {"kind": "cancel", "job": str(job)}:
                    self.feed.cancel(job)
        except InteractionsError as error:
            self._send({"kind": "problem", "text": str(error)})

    def _receive_urgent(self, stream: Any, identities: Any, message: dict[str, Any]) -> None:
        """On the control thread, which is free while a cell runs."""
        if message["content"]["data"].get("kind") == "cancel":
            self._receive(message)
        asyncio.get_running_loop().call_later(0.1, self._cells.while_running, self._say_busy)

    def _say_busy(self, request: dict[str, Any]) -> None:
        """The kernel reports `idle` after each control message, and the page believes it."""
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": "busy"}, request)
