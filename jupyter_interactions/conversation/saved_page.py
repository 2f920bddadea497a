"""The notebook as it was last saved, for a kernel that has no extension to tell it of the page."""

import json
from contextlib import suppress
from pathlib import Path

from .cells import CellInfo
from .privacy import Page


class SavedPage:
    """Reads a notebook's file."""

    def __init__(self) -> None:
        self._stamp: tuple[Path, int, int] | None = None
        self._page: Page | None = None

    def read(self, path: Path) -> Page | None:
        """None if there is no such notebook. It is read again only when it has changed."""
        try:
            facts = path.stat()
        except (OSError, ValueError):
            return None
        if self._stamp != (stamp := (path, facts.st_mtime_ns, facts.st_size)):
            self._stamp, self._page = stamp, None
            with suppress(OSError, ValueError, KeyError, TypeError):
                cells = [
                    CellInfo(str(cell.get("id", number)), source="".join(cell["source"]))
                    for number, cell in enumerate(json.loads(path.read_bytes())["cells"])
                    if cell["cell_type"] == "code"
                ]
                self._page = Page(cells, facts.st_mtime)
        return self._page
