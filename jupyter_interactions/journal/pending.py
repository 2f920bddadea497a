"""Background requests that have been sent and not yet answered. They outlive the kernel in the journal."""

import json
import time
from dataclasses import dataclass, field

from ..steps import Json, StepDict
from .database import Statement
from .exchanges import Journal
from .ownership import Owner, is_unnamed

BATCH_KEY = "batch-"
"""How a batch's key starts."""


@dataclass
class Pending:
    """A job's request, with all that a later kernel needs to follow it."""

    key: str
    job: str
    prompt: str
    notebook: str
    cell: str | None
    parent: str | None
    """The turn that the job continues."""
    endpoint: str
    settings: Json
    input: list[StepDict]
    previous: str | None
    """The exchange that this request continues."""
    is_subagent: bool
    """A subagent's request is not the job's answer."""
    interaction_ids: list[str] = field(default_factory=list)
    """The service's id for the request, and for each continuation."""
    sending: bool = True
    """Whether a request is on its way whose id is not known."""
    lost: bool = False
    """Whether following it was given up, so that `--fresh` may replace it."""
    environment: str | None = None
    started: float = field(default_factory=time.time)
    rows: str = ""
    """For a batch: the keys of its rows, with spaces between. `interaction_ids` then holds the batch's name."""

    def to_json(self) -> Json:
        return {
            "key": self.key,
            "job": self.job,
            "prompt": self.prompt,
            "notebook": self.notebook,
            "cell": self.cell or "",
            "parent": self.parent,
            "endpoint": self.endpoint,
            "settings": self.settings,
            "input": self.input,
            "previous": self.previous,
            "helper": self.is_subagent,
            "remotes": self.interaction_ids,
            "sending": self.sending,
            "lost": self.lost,
            "environment": self.environment,
            "started": self.started,
            "rows": self.rows,
        }

    @classmethod
    def from_json(cls, data: Json) -> "Pending":
        return cls(
            key=data["key"],
            job=data["job"],
            prompt=data["prompt"],
            notebook=data["notebook"],
            cell=data["cell"] or None,
            parent=data["parent"],
            endpoint=data["endpoint"],
            settings=data["settings"],
            input=data["input"],
            previous=data["previous"],
            is_subagent=data["helper"],
            interaction_ids=data["remotes"],
            sending=data["sending"],
            lost=data["lost"],
            environment=data["environment"],
            started=data["started"],
            rows=data.get("rows", ""),
        )


class PendingTable:
    """The journal's unanswered requests, by key."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def get(self, key: str) -> Pending | None:
        return next(iter(self._load("WHERE key = ?", key)), None)

    def apart_from(self, jobs: list[str]) -> list[Pending]:
        where = "WHERE json_extract(data, '$.job') NOT IN (SELECT value FROM json_each(?)) ORDER BY rowid"
        return self._load(where, json.dumps(jobs))

    def of_cell(self, notebook: str, cell: str | None) -> list[Pending]:
        return [
            pending
            for pending in self._load("WHERE json_extract(data, '$.cell') = ?", cell or "")
            if pending.notebook == notebook or (is_unnamed(notebook) and is_unnamed(pending.notebook))
        ]

    def batches(self) -> list[Pending]:
        return self._load("WHERE key LIKE ? ORDER BY rowid", f"{BATCH_KEY}%")

    def owner(self, key: str) -> Owner | None:
        for (owner,) in self._journal.database.read("SELECT owner FROM pending WHERE key = ?", key):
            return Owner.parse(owner)
        return None

    def put(self, pending: Pending, owner: Owner) -> bool:
        writes: list[Statement] = []
        row = (pending.key, str(owner), self._journal.pack(pending.to_json(), writes))
        return self._journal.database.write(*writes, ("INSERT OR REPLACE INTO pending VALUES (?, ?, ?)", row))

    def drop(self, key: str) -> None:
        self._journal.database.write(("DELETE FROM pending WHERE key = ?", (key,)))

    def _load(self, clause: str, *values: str) -> list[Pending]:
        rows = self._journal.database.read(f"SELECT data FROM pending {clause}", *values)
        return [Pending.from_json(self._journal.unpack(data)) for (data,) in rows]
