"""The kernel's thread waits here, and runs what the engine cannot: the user's code, and questions."""

import asyncio
import inspect
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ..errors import ToolError
from ..questions import Question
from ..views.frontend import Frontend

TICK = 0.1


@dataclass(eq=False)
class _Errand:
    caller: "Caller"
    function: Callable[[], Any]
    unattended: bool
    """Whether it may run while nobody waits for its visitor."""
    future: Future[Any] = field(default_factory=Future)


class Caller:
    """One turn's or job's way to the kernel's thread."""

    def __init__(self, desk: "KernelQueue", frontend: Frontend, *, background: bool = False) -> None:
        self.desk = desk
        self.frontend = frontend
        self.background = background
        self.printed: list[str] = []
        """What a job's tools printed while their cell was not running."""
        self.loop: asyncio.AbstractEventLoop | None = None
        """The caller's loop, if it is free to run the user's coroutines."""

    async def call(self, function: Callable[[], Any]) -> Any:
        result = await self.desk.submit(_Errand(self, function, self.background))
        if not inspect.isawaitable(result):
            return result

        async def finish() -> Any:
            return await result

        return await (
            asyncio.wrap_future(asyncio.run_coroutine_threadsafe(finish(), self.loop))
            if self.loop
            else result
        )

    async def ask(self, question: Question) -> str | None:
        if not self.frontend.can_ask:
            return None
        reply: str | None = await self.desk.submit(_Errand(self, lambda: self.frontend.ask(question), False))
        return reply


class KernelQueue:
    def __init__(self, capture: Callable[[list[str]], Any]) -> None:
        self._capture = capture
        self._errands: list[_Errand] = []
        self._wakers: list[Callable[[], object]] = []
        self._lock = threading.Lock()
        self.idle_loop: asyncio.AbstractEventLoop | None = None
        """The kernel's own loop, which turns between cells."""

    def wake(self) -> None:
        for waker in list(self._wakers):
            waker()

    def listener(self) -> Callable[[], None]:
        """Wakes the desk for a turn's first changes and after a lull; in a torrent its own tick is enough."""
        eager, last = 10, 0.0

        def changed() -> None:
            nonlocal eager, last
            eager, now = eager - 1, time.monotonic()
            if eager > 0 or now - last > TICK / 2:
                self.wake()
            last = now

        return changed

    async def submit(self, errand: _Errand) -> Any:
        with self._lock:
            self._errands.append(errand)
        self.wake()
        if errand.unattended and self.idle_loop and not self.idle_loop.is_closed():
            self.idle_loop.call_soon_threadsafe(self.serve)
        try:
            return await asyncio.wrap_future(errand.future)
        finally:
            with self._lock, suppress(ValueError):
                self._errands.remove(errand)

    def serve(self, callers: Collection[Caller] = (), before: Callable[[], None] = lambda: None) -> None:
        """Run the errands of these visitors, and on the kernel's thread the unattended ones too."""
        anyone = threading.current_thread() is threading.main_thread()
        while True:
            with self._lock:
                errand = next(
                    (e for e in self._errands if e.caller in callers or (anyone and e.unattended)), None
                )
                if errand is None:
                    return
                self._errands.remove(errand)
            if errand.future.set_running_or_notify_cancel():
                self._run(errand, before)

    def wait(
        self,
        future: Future[Any],
        callers: Collection[Caller] = (),
        tick: Callable[[bool], None] = lambda _: None,
        timeout: float | None = None,
    ) -> bool:
        """Serve until the future is done; False on timeout. `tick(True)` comes before each errand."""
        woken, deadline = threading.Event(), time.monotonic() + (float("inf") if timeout is None else timeout)
        with self._watching(future, woken.set):
            while not future.done():
                self.serve(callers, lambda: tick(True))
                tick(False)
                if time.monotonic() >= deadline:
                    break
                woken.wait(min(TICK, deadline - time.monotonic()))
                woken.clear()
        return future.done()

    async def wait_async(
        self,
        future: Future[Any],
        callers: Collection[Caller],
        tick: Callable[[bool], None] = lambda _: None,
    ) -> None:
        woken, loop = asyncio.Event(), asyncio.get_running_loop()
        with self._watching(future, lambda: woken.is_set() or loop.call_soon_threadsafe(woken.set)):
            while not future.done():
                self.serve(callers, lambda: tick(True))
                tick(False)
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), TICK)
                woken.clear()

    @contextmanager
    def _watching(self, future: Future[Any], waker: Callable[[], object]) -> Iterator[None]:
        self._wakers.append(waker)
        future.add_done_callback(lambda _: self.wake())
        try:
            yield
        finally:
            self._wakers.remove(waker)

    def _run(self, errand: _Errand, before: Callable[[], None]) -> None:
        try:
            before()
            with ExitStack() as stack:
                if errand.unattended:  # whatever it prints would land in another cell
                    stack.enter_context(self._capture(errand.caller.printed))
                errand.future.set_result(errand.function())
        except Exception as error:
            errand.future.set_exception(error)
        except KeyboardInterrupt:
            if errand.unattended:
                errand.future.set_exception(ToolError("The user interrupted this call."))
            elif errand.caller.background:  # a job's question waits for the next `%jobs wait`
                again = _Errand(errand.caller, errand.function, False)
                again.future.add_done_callback(lambda done: errand.future.set_result(done.result()))
                self._errands.append(again)
            raise
