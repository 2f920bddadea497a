"""The notebook as it was last saved, for a kernel that has no extension to tell it of the page."""

from pathlib import Path

from ..notebook_files import Stamp, cells_in, stamp_of
from .cells import CellInfo
from .privacy import Page


class SavedPage:
    """Reads a notebook's file."""

    def __init__(self) -> None:
        self._stamp: tuple[Path, Stamp] | None = None
        self._page: Page | None = None

    def read(self, path: Path) -> Page | None:
        """None if there is no such notebook. It is read again only when it has changed."""
        stamp = stamp_of(path)
        if stamp is None:
            return None
        if self._stamp != (path, stamp):
            self._stamp, self._page = (path, stamp), None
            if (cells := cells_in(path)) is not None:
                code = [
                    CellInfo(cell["id"], source=cell["source"])
                    for cell in cells
                    if cell["cell_type"] == "code"
                ]
                self._page = Page(code, stamp[0] / 1e9)
        return self._page
