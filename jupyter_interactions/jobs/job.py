"""Work that goes on while other cells run."""

import asyncio
from collections.abc import Callable, Collection, Coroutine, Generator
from pathlib import Path
from typing import Any

from ..conversation.node import Node
from ..errors import Interrupted, JobError
from ..kernel_queue import Caller
from ..steps import clip
from ..turn.state import Status, TurnState
from ..views.messages import OutputMetadata
from ..views.result import Turn
from .handle import JobHandle

CANCELLED = "was cancelled"


class Job:
    """What `--background` and the managed agents give. It can be awaited."""

    def __init__(
        self,
        handle: JobHandle,
        state: TurnState,
        caller: Caller,
        node: Node | None,
        run: Callable[[], Coroutine[Any, Any, Node | None]],
    ) -> None:
        self.id = handle.id
        self.prompt = handle.prompt
        self.handle, self.state, self.caller = handle, state, caller
        self._running_node = node
        self._queue = caller.queue
        self._task = self._queue.loop.start(run())
        self.future = self._task.future
        self.future.add_done_callback(lambda _: handle.accept())

    @property
    def node(self) -> Node | None:
        """Its turn, which has an id once it has its answer. None if it is followed without its cell."""
        if self.future.done() and self.future.exception() is None:
            return self.future.result()
        return self._running_node

    @property
    def status(self) -> Status:
        """running, completed, incomplete, failed or cancelled."""
        self._queue.serve()  # so that a loop which polls this lets the job's tools run
        return self.known_status

    @property
    def known_status(self) -> Status:
        if not self.future.done():
            return "running"
        return self.state.status

    @property
    def metadata(self) -> OutputMetadata:
        """For the output that shows it."""
        if self.node and self.node.id:
            return {"job": self.id, "turn": self.node.id}
        return {"job": self.id}

    def result(self, timeout: float | None = None) -> Any:
        """The answer's value. Waits for it, and raises the job's error, or `TimeoutError`."""
        return self.turn(timeout).value

    def turn(self, timeout: float | None = None, *, also: Collection[Caller] = ()) -> Turn:
        """The answer with its steps, usage and media. Waits as `result` does, and puts the job's questions."""
        self.wait(timeout, also=also)
        if self.known_status == "detached":
            raise JobError(
                f"The job {self.id} is no longer followed by this object.\nRun its cell to reattach."
            )
        if self.known_status == "cancelled":
            raise JobError(f"The job {self.id} was cancelled.\nRun its cell with --fresh to start it again.")
        self.future.result()
        return Turn.of(self.state, self.metadata.get("turn"))

    def save(self, path: str | Path) -> Path:
        """Wait for the answer, and write it as `Turn.save` does."""
        return self.turn().save(path)

    def wait(self, timeout: float | None = None, *, also: Collection[Caller] = ()) -> None:
        """Until it has ended, in whichever way."""
        if not self.future.done() and self._queue.loop.is_current():
            raise JobError("An async tool cannot wait for a job in this way.\nUse `await job`.")
        try:
            if not self._queue.wait(self.future, [self.caller, *also], timeout=timeout):
                raise TimeoutError(f"The job {self.id} is still running after {timeout:g} s.")
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped waiting. The job {self.id} is still running.") from None

    def cancel(self) -> None:
        """Stop the job. Raises `JobError` if the service refuses, in which case it is still running."""
        self._queue.run(self.stop(), Caller(self._queue))

    async def stop(self) -> str:
        """Every way to cancel a job ends here. Gives what became of it."""
        while not self.future.done():
            if all([await stop() for stop in list(self.handle.stoppers)]):
                self.state.end("cancelled")
                if self.state.status == "cancelled":
                    self.handle.on_cancel()
                self._task.cancel()
            await asyncio.wait([self.ended()], timeout=0.5)
        if self.known_status == "cancelled":
            return CANCELLED
        return f"had already ended: {self.known_status}"

    async def detach(self) -> None:
        """Stop following it, and leave it to run."""
        self.handle.detached = True
        self.state.end("detached")
        self._task.cancel()
        await asyncio.wait([self.ended()])

    def ended(self) -> "asyncio.Future[None]":
        """A future on the running loop that is done, without an error, when the job is."""
        loop = asyncio.get_running_loop()
        event = loop.create_future()
        self.future.add_done_callback(lambda _: loop.call_soon_threadsafe(event.set_result, None))
        return event

    def __await__(self) -> Generator[Any, None, Any]:
        if self._queue.loop.is_current():
            yield from asyncio.shield(self.ended()).__await__()
        else:
            yield from self._queue.wait_async(self.future, [self.caller]).__await__()
        return self.result()

    def _attached_(self) -> Any:
        return self.turn()._attached_()

    def __repr__(self) -> str:
        return f"<Job {self.id}, {self.known_status}: {clip(self.prompt, 40)!r}>"
