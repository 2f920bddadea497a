"""What a job and its requests share."""

from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass, field


@dataclass
class JobHandle:
    """A job, as its requests see it."""

    id: str
    prompt: str
    notebook: str
    cell: str | None
    parent: str | None = None
    """The turn that it continues."""
    accepted: Future[None] = field(default_factory=Future)
    """Done once the job's cell need not wait for it: the service has taken it, or it must wait, or it has ended."""
    stoppers: set[Callable[[], Awaitable[bool]]] = field(default_factory=set)
    """One for each running request: cancels it, or gives False if it has just finished."""
    on_cancel: Callable[[], None] = lambda: None
    """Called when the user's cancel has succeeded."""
    detached: bool = False
    """Set as the kernel closes: the requests are then left to run."""

    def accept(self) -> None:
        if not self.accepted.done():
            self.accepted.set_result(None)
