"""Work that goes on while other cells run."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Collection, Generator
from typing import TYPE_CHECKING, Any

from ..conversation.node import Node
from ..conversation.pending import Ticket
from ..conversation.transcript import Transcript
from ..errors import InteractionsError, Interrupted, JobError
from ..steps import Json, clip
from .desk import Visitor
from .turn import Turn

if TYPE_CHECKING:
    from .state import Runtime


class Job:
    """What `--background` and the managed agents give. It can be awaited."""

    def __init__(
        self,
        runtime: "Runtime",
        ticket: Ticket,
        transcript: Transcript,
        node: Node | None,
        visitor: Visitor,
        run: Callable[[], Awaitable[object]],
    ) -> None:
        self.id = ticket.id
        self.prompt = ticket.prompt
        self.ticket, self.transcript, self.node, self.visitor = ticket, transcript, node, visitor
        self._runtime = runtime
        self._work = runtime.engine.start(self._run(run))
        self.future: concurrent.futures.Future[None] = self._work.future
        self.future.add_done_callback(lambda _: ticket.accept())

    @property
    def status(self) -> str:
        """running, completed, incomplete, failed or cancelled."""
        self._runtime.desk.serve()  # so that a loop which polls this lets the job's tools run
        return self.state

    @property
    def state(self) -> str:
        return self.transcript.status if self.future.done() else "running"

    @property
    def about(self) -> Json:
        """The metadata of its record."""
        return {"job": self.id} | ({"turn": self.node.id} if self.node and self.node.id else {})

    def result(self, timeout: float | None = None) -> Any:
        """The answer's value. Waits for it, and raises the job's error, or `TimeoutError`."""
        return self.turn(timeout).value

    def turn(self, timeout: float | None = None, *, also: Collection[Visitor] = ()) -> Turn:
        """The answer with its steps, usage and media. Waits as `result` does, and puts the job's questions."""
        if not self.future.done() and self._runtime.engine.is_current():
            raise JobError("An async tool cannot wait for a job in this way.\nUse `await job`.")
        try:
            if not self._runtime.desk.wait(self.future, [self.visitor, *also], timeout=timeout):
                raise TimeoutError(f"The job {self.id} is still running after {timeout:g} s.")
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped waiting. The job {self.id} is still running.") from None
        if self.state == "detached":
            raise JobError(
                f"The job {self.id} is no longer followed by this object.\nRun its cell to reattach."
            )
        if self.state == "cancelled":
            raise JobError(f"The job {self.id} was cancelled.\nRun its cell to start it again.")
        self.future.result()
        return Turn.of(self.transcript, self.node.id if self.node else "")

    def cancel(self) -> None:
        """Stop the job. Raises `JobError` if the service refuses, in which case it is still running."""
        self._runtime.run(self.stop(), self._runtime.visitor())

    async def stop(self) -> None:
        while not self.future.done():
            if all([await stop() for stop in list(self.ticket.stoppers)]):
                self.transcript.end("cancelled")
                self._work.cancel()
            await asyncio.wait([self.ended()], timeout=0.5)

    async def detach(self) -> None:
        """Stop following it, and leave it to run."""
        self.ticket.detached = True
        self.transcript.end("detached")
        self._work.cancel()
        await asyncio.wait([self.ended()])

    def ended(self) -> "asyncio.Future[None]":
        """A future on the running loop that is done, without an error, when the job is."""
        loop = asyncio.get_running_loop()
        event = loop.create_future()
        self.future.add_done_callback(lambda _: loop.call_soon_threadsafe(event.set_result, None))
        return event

    async def _run(self, run: Callable[[], Awaitable[object]]) -> None:
        try:
            await run()
        except Exception as error:
            self.transcript.end("failed", str(error) if isinstance(error, InteractionsError) else repr(error))
            raise
        finally:
            self.transcript.end("cancelled")

    def __await__(self) -> Generator[Any, None, Any]:
        if self._runtime.engine.is_current():
            yield from asyncio.shield(self.ended()).__await__()
        else:
            yield from self._runtime.desk.wait_async(self.future, [self.visitor]).__await__()
        return self.result()

    def _attached_(self) -> Any:
        return self.result()

    def __repr__(self) -> str:
        return f"<Job {self.id}, {self.state}: {clip(self.prompt, 40)!r}>"
