"""The one asyncio loop, in its one thread."""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Coroutine
from typing import Any, Generic, TypeVar

from .errors import InteractionsError

T = TypeVar("T")


class BackgroundTask(Generic[T]):
    """A coroutine on the engine. `future` is done only after the coroutine has cleaned up."""

    def __init__(self, loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> None:
        self.future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self.future.set_running_or_notify_cancel()
        self._loop = loop
        # An empty context: ipykernel keeps the running cell in a context variable, and work outlives cells.
        loop.call_soon_threadsafe(self._start, coroutine, context=contextvars.Context())

    def cancel(self) -> None:
        if not self.future.done():
            self._loop.call_soon_threadsafe(lambda: self._loop.call_soon(self._task.cancel))

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: "asyncio.Task[T]") -> None:
        error = concurrent.futures.CancelledError() if task.cancelled() else task.exception()
        if error:
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())


class BackgroundLoop:
    def __init__(self) -> None:
        self._running: tuple[asyncio.AbstractEventLoop, threading.Thread] | None = None
        self._lock = threading.Lock()

    def start(self, coroutine: Coroutine[Any, Any, T]) -> BackgroundTask[T]:
        with self._lock:
            if self._running is None:
                loop = asyncio.new_event_loop()
                self._running = (
                    loop,
                    threading.Thread(target=loop.run_forever, name="interactions", daemon=True),
                )
                self._running[1].start()
        return BackgroundTask(self._running[0], coroutine)

    def is_current(self) -> bool:
        return self._running is not None and self._running[1] is threading.current_thread()

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Stop all work, run `last`, and end the thread."""
        if self._running is None:
            last.close()
            return

        async def stop() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            if others:
                await asyncio.wait(others, timeout=3)
            await last
            await asyncio.get_running_loop().shutdown_asyncgens()
            await asyncio.get_running_loop().shutdown_default_executor()

        concurrent.futures.wait([self.start(stop()).future], timeout=10)
        (loop, thread), self._running = self._running, None
        loop.call_soon_threadsafe(loop.stop)
        thread.join(5)
        if not thread.is_alive():
            loop.close()


async def all_of(*coroutines: Coroutine[Any, Any, T]) -> list[T]:
    """Run together, and raise the first failure as itself.

    One of our own errors lets the others finish first, since their requests are paid for. Any other stops them.
    """
    failures: list[BaseException] = []

    async def run(coroutine: Coroutine[Any, Any, T]) -> list[T]:
        try:
            return [await coroutine]
        except InteractionsError as error:
            failures.append(error)
            return []

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(coroutine)) for coroutine in coroutines]
    except ExceptionGroup as errors:
        failures.insert(0, errors.exceptions[0])
    finally:
        for coroutine in coroutines:  # one that was stopped before it began
            coroutine.close()
    if failures:
        raise failures[
            0
        ]  # out here, since IPython prints a whole traceback for an error with a group behind it
    return [task.result()[0] for task in tasks]
