"""The journal's SQLite file, and what happens when it cannot be used.

It uses a rollback journal, not WAL: WAL needs shared memory, which NFS does not give.
"""

import os
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..errors import StorageError
from .formats import JOURNAL, Format

LOCK_SECONDS = 20
_NOT_WRITTEN = "The journal cannot be written"
Statement = tuple[str, Sequence[Any]]
T = TypeVar("T")


class Database:
    """One SQLite file, opened when it is first needed. Any thread may use it."""

    def __init__(self, folder: Path, format: Format = JOURNAL) -> None:
        self.folder = folder
        self.path = folder / format.file
        self._format = format
        self.problems: list[str] = []
        """What the user has yet to be told."""
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self.lock = threading.RLock()
        self._backlog: list[Statement] = []

    @property
    def is_behind(self) -> bool:
        """Whether some statements wait to be written."""
        return bool(self._backlog)

    def read(self, sql: str, *values: Any) -> list[Any]:
        """The rows. Reading creates no file, and a file that cannot be read is not taken for an empty one."""
        try:
            if self._connection is None and not self.path.exists():
                return []
            return self._use(lambda connection: connection.execute(sql, values).fetchall())
        except (sqlite3.DatabaseError, OSError) as error:
            raise StorageError(
                f"{self.folder.name}/{self.path.name} cannot be read ({_reason(error)}), so nothing was sent.\n"
                "Close the program that holds it, or check its permissions; then run the cell again."
            ) from None

    def each(self, action: Callable[[Any], object], sql: str) -> None:
        """For rows that may be too many to hold."""
        self.read("SELECT 1")  # raises as a read does
        self._use(lambda connection: deque(map(action, connection.execute(sql)), maxlen=0))

    def write_later(self, *statements: Statement) -> None:
        """Add these to the next transaction."""
        with self.lock:
            self._backlog += statements

    def write(self, *statements: Statement) -> bool:
        """One transaction. If it fails, it is kept and tried again with the next one."""

        def commit(connection: sqlite3.Connection) -> bool:
            with connection:
                if not connection.in_transaction:
                    connection.execute("BEGIN IMMEDIATE")
                for statement in self._backlog:
                    connection.execute(*statement)
            self._backlog.clear()
            self.problems[:] = [text for text in self.problems if not text.startswith(_NOT_WRITTEN)]
            return True

        with self.lock:
            self._backlog += statements
            return bool(self._try(commit, "written"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other kernels from writing between this block's reads and its one `write`."""
        with self.lock:
            self._try(lambda connection: connection.execute("BEGIN IMMEDIATE"), "written")
            try:
                yield
            finally:
                if self._connection:
                    self._connection.rollback()

    def compact(self) -> bool:
        """Rewrite the file, so that nothing deleted stays in it."""
        return bool(self._try(lambda connection: connection.execute("VACUUM"), "compacted"))

    def close(self) -> None:
        with self.lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _try(self, action: Callable[[sqlite3.Connection], T], verb: str) -> T | None:
        """None, with a problem to report, if it fails."""
        try:
            return self._use(action)
        except (sqlite3.DatabaseError, OSError) as error:
            problem = (
                f"The journal cannot be {verb} ({_reason(error)}), so new answers will not replay after a restart. "
                "Free some space, or set Interactions.journal_dir to a folder that you can write to."
            )
            if problem not in self.problems:
                self.problems.append(problem)
            return None

    def _use(self, action: Callable[[sqlite3.Connection], T]) -> T:
        with self.lock:
            try:
                return action(self._open())
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise
                self._set_aside()
                return action(self._open())

    def _open(self) -> sqlite3.Connection:
        if self._connection and self._inode == _inode(self.path):  # it may have been deleted or set aside
            return self._connection
        self.close()
        if not self.path.exists():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not any(self.folder.iterdir()):  # never hide a folder of the user's own from git
                (self.folder / ".gitignore").write_text("*\n", "utf-8")
            self.path.touch(mode=0o600)
        self._inode = _inode(self.path)
        connection = sqlite3.connect(
            self.path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            version = _version(connection)
            if version > self._format.version:
                raise StorageError(
                    f"The journal in {self.folder.name} has format {version}, and this release reads format "
                    f"{self._format.version}. It was left untouched.\nUpgrade jupyter-interactions, or set "
                    "Interactions.journal_dir to another folder."
                )
            connection.execute("PRAGMA secure_delete = ON")
            if not self._format.durable:
                connection.execute("PRAGMA synchronous = OFF")
            if version < self._format.version:
                self._upgrade(connection)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

    def _upgrade(self, connection: sqlite3.Connection) -> None:
        """In one transaction. A file that is read-only gets its new tables in memory, so that it still replays."""

        def apply_steps(schema: str) -> None:
            for step in self._format.steps[_version(connection) :]:
                for statement in step.format(schema=schema).split(";"):
                    connection.execute(statement)

        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                apply_steps("main")
                connection.execute(f"PRAGMA user_version = {self._format.version}")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_READONLY or _version(connection) == 0:
                raise
            apply_steps("temp")

    def _set_aside(self) -> None:
        self.close()
        if self._inode == _inode(self.path):  # else another kernel has just done it
            kept = self.path.rename(
                self.folder / f"damaged-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.sqlite"
            )
            self.problems.append(
                f"The journal was damaged, so a new one was started. The old file is kept as {self.folder.name}/"
                f"{kept.name}; sqlite3's .recover command may rescue its answers."
            )


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error)


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:
        return -1
