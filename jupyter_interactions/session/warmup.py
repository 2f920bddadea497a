"""Loads the slow libraries while the user types, so that neither `%load_ext` nor the first turn waits."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .session import Session

IDLE_SECONDS = 0.3


class WarmUp:
    """A timer that starts when a cell ends, and is stopped when the next begins."""

    def __init__(self, session: "Callable[[], Session]") -> None:
        self._session = session
        self._timer: threading.Timer | None = None
        self._done = False
        self._loading = threading.Lock()

    def idle(self) -> None:
        self.busy()
        if not self._done and not self._loading.locked():
            self._timer = threading.Timer(IDLE_SECONDS, self._load)
            self._timer.daemon = True
            self._timer.start()

    def finish(self) -> None:
        """Wait for the loading, if it has begun."""
        self.busy()
        if self._timer and self._timer is not threading.current_thread():
            self._timer.join()

    def busy(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _load(self) -> None:
        # The turn that needs it meets the same fault, and reports it in its own cell.
        with self._loading, suppress(Exception):
            from ..api.endpoint import Endpoint
            from ..api.keys import find_key, is_colab
            from ..api.models import STAND_IN
            from ..steps import Usage
            from ..turn.costs import price
            from ..views.turn_views import preload

            session = self._session()
            from . import asking, own_tools  # noqa: F401

            preload()
            endpoint = Endpoint.choose(session.settings, session.settings.model)
            if session.settings.offline or (
                endpoint.kind == "gemini" and not (is_colab() or find_key(session.folder))
            ):
                return  # only a replay can follow, and that needs no SDK
            self._done = True
            from ..api.client import rehearse

            asyncio.run(rehearse())
            price(STAND_IN, Usage(), None)
            if endpoint.kind == "gemini" and not is_colab():  # whose secrets only a running cell may read
                session.connections.client_for(endpoint)
