"""Loads the slow libraries while the user types, so that neither `%load_ext` nor the first turn waits."""

import asyncio
import threading
from contextlib import suppress

from ..api.endpoint import Endpoint, find_key
from .state import Runtime

IDLE_SECONDS = 0.3


class WarmUp:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._timer: threading.Timer | None = None
        self._done = False

    def idle(self) -> None:
        self.busy()
        if not self._done and self._runtime.frontend.kind != "headless":
            self._timer = threading.Timer(IDLE_SECONDS, self._load)
            self._timer.daemon = True
            self._timer.start()

    def busy(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _load(self) -> None:
        runtime = self._runtime
        with suppress(
            Exception
        ):  # the turn that needs it meets the same fault, and reports it in its own cell
            from ..views import turn_views
            from . import asking  # noqa: F401

            turn_views.preload()
            endpoint = Endpoint.choose(runtime.settings, runtime.settings.model)
            if runtime.settings.offline or (endpoint.kind == "gemini" and not find_key(runtime.folder)):
                return  # only a replay can follow, and that needs no SDK
            self._done = True
            from ..api.client import rehearse
            from ..conversation.spending import STAND_IN, price
            from ..steps import Usage

            asyncio.run(rehearse())
            price(STAND_IN, Usage(), None)
            if endpoint.kind == "gemini":
                runtime.connections.remote(endpoint)
