"""The thread that runs turns. Only it changes a running turn's state and the ledger."""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from .errors import InteractionsError

T = TypeVar("T")


class BackgroundTask(Generic[T]):
    """A coroutine on the background loop. `future` is done only after the coroutine has cleaned up."""

    def __init__(self, loop: asyncio.AbstractEventLoop, coroutine: Coroutine[Any, Any, T]) -> None:
        self.future: Future[T] = Future()
        self.future.set_running_or_notify_cancel()
        self._loop = loop
        # An empty context: ipykernel keeps the running cell in a context variable, and tasks outlive cells.
        loop.call_soon_threadsafe(self._start, coroutine, context=contextvars.Context())

    def cancel(self) -> None:
        if not self.future.done():
            self._loop.call_soon_threadsafe(lambda: self._loop.call_soon(self._task.cancel))

    def _start(self, coroutine: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(coroutine)
        self._task.add_done_callback(self._finish)

    def _finish(self, task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            self.future.set_exception(concurrent.futures.CancelledError())
        elif error := task.exception():
            self.future.set_exception(error)
        else:
            self.future.set_result(task.result())


class BackgroundLoop:
    """The one asyncio loop, in a thread that starts with its first task."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    def start(self, coroutine: Coroutine[Any, Any, T]) -> BackgroundTask[T]:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(
                    target=self._loop.run_forever, name="interactions", daemon=True
                )
                self._thread.start()
        return BackgroundTask(self._loop, coroutine)

    def call(self, function: Callable[[], T]) -> Future[T]:
        """Run a plain function there."""

        async def run() -> T:
            return function()

        return self.start(run()).future

    def is_current(self) -> bool:
        return self._thread is threading.current_thread()

    def close(self, last: Coroutine[Any, Any, None]) -> None:
        """Stop all tasks, run `last`, and end the thread."""
        loop, thread = self._loop, self._thread
        if loop is None or thread is None:
            last.close()
            return

        async def stop() -> None:
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            if others:
                await asyncio.wait(others, timeout=3)
            await last
            await loop.shutdown_asyncgens()
            await loop.shutdown_default_executor()

        concurrent.futures.wait([self.start(stop()).future], timeout=10)
        self._loop = self._thread = None
        loop.call_soon_threadsafe(loop.stop)
        thread.join(5)
        if not thread.is_alive():
            loop.close()


async def all_of(*coroutines: Coroutine[Any, Any, T]) -> list[T]:
    """Run together, and raise the first failure as itself.

    One of our own errors lets the others finish first, since their requests are paid for. Any other stops them.
    """
    results: dict[int, T] = {}
    failures: list[BaseException] = []

    async def run(position: int) -> None:
        try:
            results[position] = await coroutines[position]
        except InteractionsError as error:
            failures.append(error)

    try:
        async with asyncio.TaskGroup() as group:
            for position in range(len(coroutines)):
                group.create_task(run(position))
    except ExceptionGroup as errors:
        failures.insert(0, errors.exceptions[0])
    finally:
        for coroutine in coroutines:  # one that was stopped before it began
            coroutine.close()
    # Out here, since IPython prints a whole traceback for an error with a group behind it.
    if failures:
        raise failures[0]
    return [results[position] for position in range(len(coroutines))]
