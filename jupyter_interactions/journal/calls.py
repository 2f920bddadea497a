"""What tools did. A replay reads this in place of doing it again."""

import json
from dataclasses import astuple, dataclass, field

from ..steps import StepDict
from .database import Statement
from .exchanges import Journal


@dataclass
class StoredCall:
    """The latest outcome of the call at one position of an exchange."""

    time: float
    act: str | None = None
    """Set just before the call acts outside the kernel. It hashes the turn, the tool and the arguments."""
    result: StepDict | None = None
    """The `function_result` step. None until the call has ended."""
    saw: dict[str, str] = field(default_factory=dict)
    """For a read: the fingerprint of each file or variable, by name."""


@dataclass(frozen=True)
class Change:
    """An agent's call left a file or a variable in this fingerprint."""

    name: str
    fingerprint: str
    exchange: str
    turn: str
    """The key of the turn's first request."""
    notebook: str
    cell: str
    time: float


class CallLog:
    """The journal's tables of tool calls, and of the changes that they made."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self._unwritten: dict[tuple[str, int], StoredCall] = {}
        self._own_changes: list[Change] = []
        """This kernel's. Those of variables are kept only here."""
        self._read_names: set[str] = set()
        self._names_loaded = False

    def get(self, exchange: str, position: int) -> StoredCall | None:
        if held := self._unwritten.get((exchange, position)):
            return held
        sql = "SELECT time, act, result, saw FROM calls WHERE exchange = ? AND position = ?"
        for time, act, result, saw in self.journal.database.read(sql, exchange, position):
            return StoredCall(time, act, result and self.journal.unpack(result), json.loads(saw))
        return None

    def put(self, exchange: str, position: int, call: StoredCall) -> None:
        """An act is written at once. Any other call is safe to repeat, so it waits for the next write."""
        database, writes = self.journal.database, list[Statement]()
        result = call.result and self.journal.pack(call.result, writes)
        row = (exchange, position, call.time, call.act, result, json.dumps(call.saw))
        if not database.is_behind:
            self._unwritten.clear()
        self._unwritten[exchange, position] = call
        database.write_later(*writes, ("INSERT OR REPLACE INTO calls VALUES (?, ?, ?, ?, ?, ?)", row))
        if call.act:
            database.write()

    def exchanges_that_did(self, act: str) -> set[str]:
        rows = self.journal.database.read("SELECT exchange FROM calls WHERE act = ?", act)
        unwritten = {exchange for (exchange, _), call in self._unwritten.items() if call.act == act}
        return unwritten | {exchange for (exchange,) in rows}

    def watch(self, *names: str) -> None:
        """Note that these files or variables were read, so that an agent's changes to them are looked for."""
        self._read_names.update(names)

    def watched(self) -> list[str]:
        if not self._names_loaded:
            sql = "SELECT DISTINCT saw.key FROM calls, json_each(calls.saw) saw WHERE calls.saw != '{}'"
            self.watch(*(name for (name,) in self.journal.database.read(sql)))
            self._names_loaded = True
        return list(self._read_names)

    def add_change(self, change: Change, *, outlives_kernel: bool) -> None:
        self._own_changes.append(change)
        if outlives_kernel:
            self.journal.database.write(("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(change)))

    def changes_to(self, name: str) -> set[Change]:
        rows = self.journal.database.read("SELECT * FROM changes WHERE name = ?", name)
        return {Change(*row) for row in rows} | {
            change for change in self._own_changes if change.name == name
        }

    def fingerprints_left_by(self, exchange: str) -> list[str]:
        rows = self.journal.database.read(
            "SELECT DISTINCT fingerprint FROM changes WHERE exchange = ?", exchange
        )
        return sorted(fingerprint for (fingerprint,) in rows)

    def forget_all(self) -> None:
        """Drop what is held in memory, after rows were deleted from the journal."""
        self._unwritten.clear()
