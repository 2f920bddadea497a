"""How the background loop hands work to the kernel's thread, and how that thread waits for the loop.

The kernel's thread runs the user's code, asks questions and changes the tree. It does what the loop hands it whenever it
waits or is idle.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from .background_loop import BackgroundLoop
from .errors import InputError, Interrupted, ToolError
from .questions import Question

T = TypeVar("T")
TICK = 0.1
"""Seconds between two redraws of a waiting cell that has no news."""
FIRST_CHANGES = 6
MOST_TICKING = 10
"""With more turns waiting together, each is redrawn less often."""
CLEANUP_SECONDS = 0.25
"""How long an interrupted cell waits for its task to clean up."""

Tick = Callable[[bool], None]
"""Redraws the waiting cell. It is given True just before the user's code runs, which may take long."""


def _no_tick(urgent: bool) -> None:
    pass


@dataclass(eq=False)
class _QueuedCall:
    """A function that waits for the kernel's thread."""

    caller: "Caller"
    function: Callable[[], Any]
    unattended: bool
    """Whether it may run while no cell waits for its caller."""
    future: Future[Any] = field(default_factory=Future)
    printed: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Caller:
    """One turn's or job's way from the background loop to the kernel's thread."""

    queue: "KernelQueue"
    ask_user: Callable[[Question], str | None] | None = None
    """None if nobody is there to ask."""
    is_job: bool = False
    event_loop: asyncio.AbstractEventLoop | None = None
    """The loop of the code that awaits this turn, which is free to run the user's coroutines."""
    printed: list[str] = field(default_factory=list)
    """What a job's functions printed."""

    async def call(self, function: Callable[[], Any]) -> Any:
        """Run the user's code on the kernel's thread.

        A coroutine that it returns needs a running loop. It gets the user's own if that is free, and else this one.
        """
        call = _QueuedCall(self, function, self.is_job)
        try:
            result = await self.queue.submit(call)
        finally:
            self.printed += call.printed
        if not inspect.isawaitable(result):
            return result
        if self.event_loop is None:
            tools_caller.set(self)
            return await result

        async def finish() -> Any:
            return await result

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(finish(), self.event_loop))

    async def ask(self, question: Question) -> str | None:
        """The user's reply, or None if nobody is there. A job's question waits until a cell waits for the job."""
        if self.ask_user is None:
            return None
        reply: str | None = await self.queue.submit(
            _QueuedCall(self, partial(self.ask_user, question), False)
        )
        return reply


tools_caller: contextvars.ContextVar[Caller] = contextvars.ContextVar("tools_caller")
"""Inside an async tool that runs on the background loop: the caller of the turn that called it."""


class KernelQueue:
    """The calls that wait for the kernel's thread, and the one way in which that thread waits for the loop."""

    def __init__(
        self,
        loop: BackgroundLoop,
        capture: Callable[[list[str]], AbstractContextManager[None]] = lambda _: nullcontext(),
    ) -> None:
        self.loop = loop
        self.idle_loop: asyncio.AbstractEventLoop | None = None
        """The kernel's own loop, which turns between cells."""
        self.tick: Tick = _no_tick
        """Redraws the cell that waits for the call which is running."""
        self._capture = capture
        self._calls: list[_QueuedCall] = []
        self._posted: deque[Callable[[], None]] = deque()
        self._wakers: dict[Callable[[], object], Collection[Caller]] = {}
        """Each with the callers that its waiter serves."""
        self._lock = threading.Lock()

    # For the background loop

    async def submit(self, call: _QueuedCall) -> Any:
        with self._lock:
            self._calls.append(call)
        self.wake(None if call.unattended else call.caller)
        if call.unattended:
            self._serve_when_idle()
        try:
            return await asyncio.wrap_future(call.future)
        finally:
            with self._lock, suppress(ValueError):
                self._calls.remove(call)

    def post(self, change: Callable[[], None]) -> None:
        """Hand over a change to the kernel's own state, such as the tree, without waiting for it."""
        self._posted.append(change)
        self.wake()
        self._serve_when_idle()

    def wake(self, caller: Caller | None = None) -> None:
        """Whoever waits for that caller; with none, all who wait."""
        for waker, callers in self._wakers.copy().items():
            if caller is None or caller in callers:
                waker()

    def listener(self, caller: Caller) -> Callable[[], None]:
        """Wakes the waiting cell for the first changes after a pause. For the others, its tick is enough."""
        since_pause, last = FIRST_CHANGES, time.monotonic()

        def changed() -> None:
            nonlocal since_pause, last
            now = time.monotonic()
            since_pause = 0 if now - last > TICK / 2 else since_pause + 1
            if since_pause < FIRST_CHANGES:
                self.wake(caller)
            last = now

        return changed

    # For the kernel's thread

    def run(
        self,
        coroutine: Coroutine[Any, Any, T],
        caller: Caller,
        tick: Tick = _no_tick,
        on_stop: Callable[[], None] = lambda: None,
    ) -> T:
        """Run a coroutine on the loop and wait for it. An interrupt calls `on_stop` on the loop, and cancels it."""
        with self._started(coroutine, on_stop) as future:
            self.wait(future, [caller], tick)
        return future.result()

    async def run_async(
        self, coroutine: Coroutine[Any, Any, T], caller: Caller, tick: Tick, on_stop: Callable[[], None]
    ) -> T:
        caller.event_loop = asyncio.get_running_loop()
        with self._started(coroutine, on_stop) as future:
            await self.wait_async(future, [caller], tick)
        return future.result()

    def refuse_on_loop(self) -> None:
        if self.loop.is_current():
            raise InputError(
                "An async tool cannot call ask(), which would wait for ever. Use `await ask_async()`."
            )

    def wait(
        self,
        future: Future[Any],
        callers: Collection[Caller] = (),
        tick: Tick = _no_tick,
        timeout: float | None = None,
    ) -> bool:
        """Serve these callers until the future is done. False if the time runs out."""
        woken, deadline = threading.Event(), math.inf
        if timeout is not None:
            deadline = time.monotonic() + timeout
        with self._waking(future, woken.set, callers):
            while self._is_pending(future, callers, tick) and time.monotonic() < deadline:
                woken.wait(min(TICK, deadline - time.monotonic()))
                woken.clear()
        return future.done()

    async def wait_async(
        self, future: Future[Any], callers: Collection[Caller], tick: Tick = _no_tick
    ) -> None:
        woken, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            if not (woken.is_set() or loop.is_closed()):
                loop.call_soon_threadsafe(woken.set)

        with self._waking(future, wake, callers):
            while self._is_pending(future, callers, tick):
                timer = loop.call_later(TICK * max(1, len(self._wakers) / MOST_TICKING), woken.set)
                await woken.wait()
                timer.cancel()
                woken.clear()

    def apply_posted(self) -> None:
        while not self.loop.is_current():
            try:
                change = self._posted.popleft()
            except IndexError:
                return
            change()

    def serve(self, callers: Collection[Caller] = (), tick: Tick = _no_tick) -> None:
        """Run the calls of these callers; on the main thread, the unattended ones too."""
        self.apply_posted()
        while call := self._take_call(callers):
            if call.future.set_running_or_notify_cancel():
                self._run(call, tick)

    def _is_pending(self, future: Future[Any], callers: Collection[Caller], tick: Tick) -> bool:
        """One round of waiting."""
        if future.done():
            self.apply_posted()
            return False
        self.serve(callers, tick)
        tick(False)
        return True

    @contextmanager
    def _started(self, coroutine: Coroutine[Any, Any, T], on_stop: Callable[[], None]) -> Iterator[Future[T]]:
        task = self.loop.start(coroutine)
        try:
            yield task.future
        except BaseException as error:
            stopped = self.loop.call(on_stop)
            task.cancel()
            concurrent.futures.wait([stopped], 10)
            concurrent.futures.wait([task.future], CLEANUP_SECONDS)
            if isinstance(error, KeyboardInterrupt):
                raise Interrupted(
                    "Stopped. Run the cell again to go on; what had finished is not asked again."
                ) from None
            raise

    @contextmanager
    def _waking(
        self, future: Future[Any], waker: Callable[[], object], callers: Collection[Caller]
    ) -> Iterator[None]:
        self._wakers[waker] = callers
        future.add_done_callback(lambda _: waker())
        try:
            yield
        finally:
            del self._wakers[waker]

    def _serve_when_idle(self) -> None:
        if self.idle_loop and not self.idle_loop.is_closed():
            self.idle_loop.call_soon_threadsafe(self.serve)

    def _take_call(self, callers: Collection[Caller]) -> _QueuedCall | None:
        on_main_thread = threading.current_thread() is threading.main_thread()
        with self._lock:
            for call in self._calls:
                if call.caller in callers or (on_main_thread and call.unattended):
                    self._calls.remove(call)
                    return call
        return None

    def _run(self, call: _QueuedCall, tick: Tick) -> None:
        try:
            tick(True)
            with ExitStack() as stack:
                if call.unattended:  # whatever it prints would land in another cell
                    stack.enter_context(self._capture(call.printed))
                stack.callback(setattr, self, "tick", self.tick)
                self.tick = tick
                result = call.function()
            call.future.set_result(result)
        except Exception as error:
            call.future.set_exception(error)
        except KeyboardInterrupt:
            if call.unattended:
                call.future.set_exception(ToolError("The user interrupted this call."))
            elif call.caller.is_job:  # a job's question waits for the next `%jobs wait`
                again = _QueuedCall(call.caller, call.function, False)
                again.future.add_done_callback(lambda done: call.future.set_result(done.result()))
                self._calls.append(again)
            raise
