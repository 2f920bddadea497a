"""The journal's SQLite file, and what happens when it cannot be used.

It uses a rollback journal, not WAL: WAL needs shared memory, which NFS does not give.
"""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ..errors import StorageError

VERSION = 1
FILE = "journal.sqlite"
Statement = tuple[str, Sequence[Any]]
T = TypeVar("T")

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS exchanges (
    id TEXT PRIMARY KEY, key TEXT NOT NULL, rank INTEGER NOT NULL, previous TEXT, owner TEXT NOT NULL,
    endpoint TEXT NOT NULL, remote TEXT, settings TEXT NOT NULL, input TEXT NOT NULL, answer TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS exchanges_by_key ON exchanges (key, rank);
CREATE TABLE IF NOT EXISTS blobs (hash TEXT PRIMARY KEY, data TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS turns (
    id TEXT NOT NULL, notebook TEXT NOT NULL, cell TEXT NOT NULL, chain TEXT NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (id, notebook));
CREATE INDEX IF NOT EXISTS turns_by_cell ON turns (cell);
CREATE TABLE IF NOT EXISTS cells (
    cell TEXT NOT NULL, notebook TEXT NOT NULL, used REAL NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (cell, notebook));
CREATE TABLE IF NOT EXISTS strays (remote TEXT PRIMARY KEY, endpoint TEXT NOT NULL, owner TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS pending (key TEXT PRIMARY KEY, owner TEXT NOT NULL, data TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS uploads (
    hash TEXT NOT NULL, account TEXT NOT NULL, uri TEXT NOT NULL, expires REAL NOT NULL,
    PRIMARY KEY (hash, account));
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Database:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / FILE
        self.problems: list[str] = []
        """What the user has yet to be told."""
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._lock = threading.RLock()
        self._backlog: list[Statement] = []

    def read(self, sql: str, *values: Any) -> list[Any]:
        """The rows; none if the file cannot be read. Reading creates no file."""
        if self._connection is None and not os.path.exists(self.path):  # noqa: PTH110 (never raises)
            return []
        return self._use(lambda connection: connection.execute(sql, values).fetchall(), "read") or []

    def write(self, *statements: Statement) -> bool:
        """One transaction. If it fails, it is kept and tried again with the next one."""

        def commit(connection: sqlite3.Connection) -> bool:
            with connection:
                if not connection.in_transaction:
                    connection.execute("BEGIN IMMEDIATE")
                for statement in self._backlog:
                    connection.execute(*statement)
            self._backlog.clear()
            return True

        with self._lock:
            self._backlog += statements
            return bool(self._use(commit, "written"))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other kernels from writing between this block's reads and its one `write`."""
        with self._lock:
            self._use(lambda connection: connection.execute("BEGIN IMMEDIATE"), "written")
            try:
                yield
            finally:
                if self._connection:
                    self._connection.rollback()

    def compact(self) -> bool:
        """Rewrite the file, so that nothing deleted stays in it."""
        return bool(self._use(lambda connection: connection.execute("VACUUM"), "compacted"))

    def close(self) -> None:
        with self._lock:
            if self._connection:
                self._connection.close()
            self._connection = None

    def _use(self, action: Callable[[sqlite3.Connection], T], verb: str) -> T | None:
        with self._lock:
            try:
                try:
                    return action(self._open())
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        raise
                    self._set_aside()
                    return action(self._open())
            except (sqlite3.DatabaseError, OSError) as error:
                reason = getattr(error, "strerror", None) or error
                problem = (
                    f"The journal cannot be {verb} ({reason}), so new answers will not replay after a restart. "
                    "Free some space, or set Interactions.journal_dir to a folder that you can write to."
                )
                self.problems += [] if problem in self.problems else [problem]
                return None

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
        connection = sqlite3.connect(self.path, timeout=20, isolation_level=None, check_same_thread=False)
        try:
            version = connection.execute("PRAGMA user_version").fetchone()[0]
            if version > VERSION:
                raise StorageError(
                    f"The journal in {self.folder.name} has format {version}, and this release reads format "
                    f"{VERSION}. It was left untouched.\nUpgrade jupyter-interactions, or set "
                    "Interactions.journal_dir to another folder."
                )
            connection.execute("PRAGMA secure_delete = ON")
            if version == 0:
                connection.executescript(_SCHEMA)
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return connection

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


def _inode(path: Path) -> int:
    try:
        return path.stat().st_ino
    except OSError:
        return -1
