"""Background requests that have been sent and not yet answered. They outlive the kernel in the journal."""

import json
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from ..steps import Json
from .database import Statement
from .exchanges import Journal
from .ownership import Owner, is_unnamed


@dataclass
class JobHandle:
    """A job, as its requests see it."""

    id: str
    prompt: str
    notebook: str = ""
    cell: str = ""
    parent: str | None = None
    """The turn that it continues."""
    accepted: Future[None] = field(default_factory=Future)
    """Done once the service has taken the job, or the job has ended."""
    stoppers: set[Callable[[], Awaitable[bool]]] = field(default_factory=set)
    """One for each running request: cancels it, or gives False if it has just finished."""
    detached: bool = False
    """Set as the kernel closes: the requests are then left to run."""

    def accept(self) -> None:
        if not self.accepted.done():
            self.accepted.set_result(None)


@dataclass
class Pending:
    key: str
    job: str
    prompt: str
    notebook: str
    cell: str
    parent: str | None
    endpoint: str
    settings: Json
    input: list[Json]
    previous: str | None
    helper: bool
    """Whether it is a subagent's request, and so not the job's answer."""
    remotes: list[str] = field(default_factory=list)
    """The service's id for the request, and for each continuation."""
    sending: bool = True
    """Whether a request is on its way whose id is not known."""
    lost: bool = False
    """Whether following it was given up, so that `--fresh` may replace it."""
    environment: str | None = None
    started: float = field(default_factory=time.time)


class PendingStore:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def get(self, key: str) -> Pending | None:
        return next(iter(self._load("WHERE key = ?", key)), None)

    def apart_from(self, jobs: list[str]) -> list[Pending]:
        where = "WHERE json_extract(data, '$.job') NOT IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        return self._load(where, json.dumps(jobs))

    def of_cell(self, notebook: str, cell: str) -> list[Pending]:
        return [
            pending
            for pending in self._load("WHERE json_extract(data, '$.cell') = ?", cell)
            if pending.notebook == notebook or (is_unnamed(notebook) and is_unnamed(pending.notebook))
        ]

    def owner(self, key: str) -> Owner | None:
        with suppress(IndexError):
            return Owner.parse(
                self._journal.database.read("SELECT owner FROM pending WHERE key = ?", key)[0][0]
            )
        return None

    def put(self, pending: Pending, owner: Owner) -> bool:
        writes: list[Statement] = []
        row = (pending.key, str(owner), self._journal.pack(asdict(pending), writes))
        return self._journal.database.write(*writes, ("INSERT OR REPLACE INTO pending VALUES (?, ?, ?)", row))

    def drop(self, key: str) -> None:
        self._journal.database.write(("DELETE FROM pending WHERE key = ?", (key,)))

    def _load(self, clause: str, *values: str) -> list[Pending]:
        rows = self._journal.database.read(f"SELECT data FROM pending {clause}", *values)
        return [Pending(**self._journal.unpack(data)) for (data,) in rows]
