"""Work that goes on while other cells run."""

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable, Collection, Generator
from typing import TYPE_CHECKING, Any

from ..conversation.node import Node
from ..errors import InteractionsError, Interrupted, JobError
from ..journal.pending import JobHandle
from ..session.desk import Caller
from ..steps import Json, clip
from ..turn.result import Turn
from ..turn.state import TurnState

if TYPE_CHECKING:
    from ..session.session import Session


class Job:
    """What `--background` and the managed agents give. It can be awaited."""

    def __init__(
        self,
        session: "Session",
        handle: JobHandle,
        state: TurnState,
        node: Node | None,
        caller: Caller,
        run: Callable[[], Awaitable[object]],
    ) -> None:
        self.id = handle.id
        self.prompt = handle.prompt
        self.handle, self.state, self.node, self.caller = handle, state, node, caller
        self._session = session
        self._work = session.engine.start(self._run(run))
        self.future: concurrent.futures.Future[None] = self._work.future
        self.future.add_done_callback(lambda _: handle.accept())

    @property
    def status(self) -> str:
        """running, completed, incomplete, failed or cancelled."""
        self._session.desk.serve()  # so that a loop which polls this lets the job's tools run
        return self.known_status

    @property
    def known_status(self) -> str:
        return self.state.status if self.future.done() else "running"

    @property
    def about(self) -> Json:
        """The metadata of its record."""
        return {"job": self.id} | ({"turn": self.node.id} if self.node and self.node.id else {})

    def result(self, timeout: float | None = None) -> Any:
        """The answer's value. Waits for it, and raises the job's error, or `TimeoutError`."""
        return self.turn(timeout).value

    def turn(self, timeout: float | None = None, *, also: Collection[Caller] = ()) -> Turn:
        """The answer with its steps, usage and media. Waits as `result` does, and puts the job's questions."""
        if not self.future.done() and self._session.engine.is_current():
            raise JobError("An async tool cannot wait for a job in this way.\nUse `await job`.")
        try:
            if not self._session.desk.wait(self.future, [self.caller, *also], timeout=timeout):
                raise TimeoutError(f"The job {self.id} is still running after {timeout:g} s.")
        except KeyboardInterrupt:
            raise Interrupted(f"Stopped waiting. The job {self.id} is still running.") from None
        if self.known_status == "detached":
            raise JobError(
                f"The job {self.id} is no longer followed by this object.\nRun its cell to reattach."
            )
        if self.known_status == "cancelled":
            raise JobError(f"The job {self.id} was cancelled.\nRun its cell to start it again.")
        self.future.result()
        return Turn.of(self.state, self.node.id if self.node else "")

    def cancel(self) -> None:
        """Stop the job. Raises `JobError` if the service refuses, in which case it is still running."""
        self._session.run(self.stop(), self._session.caller())

    async def stop(self) -> None:
        while not self.future.done():
            if all([await stop() for stop in list(self.handle.stoppers)]):
                self.state.end("cancelled")
                self._work.cancel()
            await asyncio.wait([self.ended()], timeout=0.5)

    async def detach(self) -> None:
        """Stop following it, and leave it to run."""
        self.handle.detached = True
        self.state.end("detached")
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
            self.state.end("failed", str(error) if isinstance(error, InteractionsError) else repr(error))
            raise
        finally:
            self.state.end("cancelled")

    def __await__(self) -> Generator[Any, None, Any]:
        if self._session.engine.is_current():
            yield from asyncio.shield(self.ended()).__await__()
        else:
            yield from self._session.desk.wait_async(self.future, [self.caller]).__await__()
        return self.result()

    def _attached_(self) -> Any:
        return self.result()

    def __repr__(self) -> str:
        return f"<Job {self.id}, {self.known_status}: {clip(self.prompt, 40)!r}>"
