"""The journal's copies of large attachments, and their addresses in the Files API."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from .exchanges import Journal

KEPT_SECONDS = 46 * 3600
"""The service keeps a file for 48 hours."""


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class LargeFiles:
    """Files by their SHA-256."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def address(self, hash: str, account: str) -> str | None:
        sql = "SELECT uri FROM uploads WHERE hash = ? AND account = ? AND expires > ?"
        for (uri,) in self._journal.database.read(sql, hash, account, time.time()):
            return str(uri)
        return None

    def save_address(self, hash: str, account: str, uri: str) -> None:
        row = (hash, account, uri, time.time() + KEPT_SECONDS)
        self._journal.database.write(("INSERT OR REPLACE INTO uploads VALUES (?, ?, ?, ?)", row))

    def copy_of(self, hash: str, original: Path | None) -> Path:
        """The journal's copy, so that the history can be resent after the user's file has changed."""
        copy = self._journal.database.folder / "files" / hash
        if copy.is_file():
            return copy
        with suppress(OSError):
            if original and file_hash(original) == hash:
                return self._copy(original, copy)
        raise InputError(
            "A large file in this conversation has changed or is gone.\nRun the cell that attaches it again."
        )

    def _copy(self, original: Path, copy: Path) -> Path:
        """With no room for a copy, the original serves."""
        unfinished = copy.with_suffix(".part")
        self._journal.database.write()  # makes the journal's folder
        try:
            copy.parent.mkdir(exist_ok=True)
            return Path(shutil.copyfile(original, unfinished)).replace(copy)
        except OSError:
            with suppress(OSError):
                unfinished.unlink()
            return original
