"""The running notebook's cells: from the live page, else from its saved file, else as the kernel has run them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

from ..errors import InputError
from ..live_page import LivePage
from ..notebook_files import cells_in
from ..steps import Json, digest
from .notebooks import private_cells

Origin = Literal["the live page", "the saved file", "the code that this kernel has run"]
NO_PAGE: Origin = "the code that this kernel has run"
_CELLS_IN_A_REQUEST = 25


@dataclass
class NotebookView:
    """Cells in the shape of a notebook's file."""

    origin: Origin
    name: str | None
    cells: list[Json]
    own: int
    """The running cell's place; the end, if it is not there."""
    page: LivePage | None = None
    """A page sends its outputs' content only as it is asked for, since that can be very large."""
    _outputs: dict[str, list[Json]] = field(default_factory=dict)

    @classmethod
    def live(cls, page: LivePage) -> "NotebookView | None":
        reply = page.request("cells")
        if reply is None:
            return None
        ids = [cell["id"] for cell in reply["cells"]]
        return cls("the live page", reply["name"], reply["cells"], ids.index(page.cell), page)

    @classmethod
    def saved(cls, path: Path, cell_id: str | None, source: str) -> "NotebookView | None":
        cells = cells_in(path)
        if cells is None:
            return None
        places = [n for n, cell in enumerate(cells) if cell["id"] == cell_id]
        places += [n for n, cell in enumerate(cells) if cell["source"].strip() == source.strip()]
        return cls("the saved file", path.name, cells, [*places, len(cells)][0])

    @classmethod
    def being_run(cls, folder: Path, sources: list[str]) -> "NotebookView | None":
        """For a kernel that is not told its notebook: the file here whose code starts with all that it has run."""
        found, ran = [], [source.strip() for source in sources if source.strip()]
        for path in sorted(folder.glob("*.ipynb")):
            cells = cells_in(path) or []
            code = [
                n for n, cell in enumerate(cells) if cell["cell_type"] == "code" and cell["source"].strip()
            ]
            if ran and [cells[n]["source"].strip() for n in code[: len(ran)]] == ran:
                found.append(cls("the saved file", path.name, cells, code[len(ran) - 1]))
        if len({digest([cell["source"] for cell in view.cells[: view.own]]) for view in found}) != 1:
            return None
        return found[0]

    @classmethod
    def of_history(cls, sources: list[str]) -> "NotebookView":
        cells = [
            {"id": f"run-{n}", "cell_type": "code", "source": source} for n, source in enumerate(sources, 1)
        ]
        return cls(NO_PAGE, None, cells, len(cells))

    @cached_property
    def private(self) -> set[int]:
        return private_cells(self.cells)

    def outputs(self, place: int, wanted_next: Sequence[int] = ()) -> list[Json]:
        """A live page leaves their images and charts empty, and shortens long text."""
        cell = self.cells[place]
        if self.page is None or not cell.get("outputs"):
            return list(cell.get("outputs", ()))
        if cell["id"] not in self._outputs:
            ids = [self.cells[n]["id"] for n in (place, *wanted_next[:_CELLS_IN_A_REQUEST])]
            self._outputs |= self.page.request("outputs", cells=ids) or {}
        if cell["id"] not in self._outputs:
            raise InputError("The page stopped replying while its cells were read.\nRun the cell again.")
        return self._outputs[cell["id"]]

    def data(self, place: int, number: int) -> Json:
        """All the data of one output."""
        cell = self.cells[place]
        if self.page is None:
            return dict(cell["outputs"][number]["data"])
        return dict(self.page.request("data", of=cell["id"], output=number) or {})
