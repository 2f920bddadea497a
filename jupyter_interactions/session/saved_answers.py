"""Finds the answers that the running notebook's file holds in its outputs."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..garbage import no_collection
from ..journal.exchanges import Journal
from ..journal.lines import FORMAT, VERSION, Lines, parse
from ..journal.received import NotebookAnswers, Received, ReceivedTable, SavedLine
from ..notebook_files import METADATA, Stamp, cells_in, stamp_of
from ..steps import Json
from ..views.saved_records import SavedRecord, records_in


@dataclass
class SavedCell:
    """A code cell of a notebook's file."""

    id: str
    place: int
    lines: list[SavedLine]
    """Nothing but their `id` and `key` is checked."""
    records: list[SavedRecord]


@dataclass
class _SavedNotebook:
    """A notebook's file as it was last read."""

    stamp: Stamp | None
    by_id: dict[str, SavedCell] = field(default_factory=dict)
    by_source: dict[str, list[SavedCell]] = field(default_factory=dict)
    places: dict[str, int] = field(default_factory=dict)
    received: Received | None = None
    """None until its answers have been taken into the journal."""


class Running(NamedTuple):
    """What the kernel knows of the running cell."""

    id: str | None
    source: str
    repeat: int
    """How many cells with no id and the same source have run before it."""


class SavedView(NamedTuple):
    """What the saved notebook holds for the running cell."""

    notebooks: list[NotebookAnswers]
    shown: dict[str, str]
    """By key, the ids of the exchanges in the cell's own output."""
    records: list[SavedRecord]


class SavedAnswers:
    """Reads each file again only when it has changed."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._files: dict[Path, _SavedNotebook] = {}

    def read_again(self) -> None:
        """After the journal has moved, or something was deleted from it."""
        self._files.clear()

    def take_in(self, path: Path, name: str) -> Received:
        """`name` is what the journal calls that notebook."""
        notebook = self._read(path)
        if notebook.received is None:
            lines = [line for cell in notebook.by_id.values() for line in cell.lines]
            notebook.received = ReceivedTable(self._journal).take_in(name, lines)
        return notebook.received

    def with_cell(self, folder: Path, cell: Running) -> list[Path]:
        """For a kernel that is not told its notebook: those that it may be."""
        found = [
            path
            for path in sorted(folder.glob("*.ipynb"))
            if cell.source.strip() in self._read(path).by_source
        ]
        under_nbval = Path(os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]).name
        return [path for path in found if path.name == under_nbval] or found

    def view(self, names: dict[Path, str], running: Running) -> SavedView:
        notebooks, shown, records = [], [], []
        for path, name in names.items():
            received, notebook = self.take_in(path, name), self._files[path]
            cell = _same_cell(notebook, running)
            if received.all.by_key:
                own = received.by_cell[cell.id] if cell else Lines()
                notebooks.append(NotebookAnswers(path.name, own, received.all, notebook.places))
            if cell:
                kept = received.by_cell[cell.id].by_key.values()
                if keys := {
                    line["key"]: line["id"] for line in (*kept, *(saved.line for saved in cell.lines))
                }:
                    shown.append(keys)
                records += cell.records
        agreed = shown[0] if shown and all(keys == shown[0] for keys in shown) else {}
        return SavedView(notebooks, agreed, records)

    @no_collection()
    def _read(self, path: Path) -> _SavedNotebook:
        stamp = stamp_of(path)
        if path not in self._files or self._files[path].stamp != stamp:
            notebook = self._files[path] = _SavedNotebook(stamp)
            for place, cell in enumerate(cells_in(path) or (), 1):
                if cell["cell_type"] == "code":
                    saved = SavedCell(cell["id"], place, list(_lines_in(cell)), records_in(cell))
                    notebook.by_id[saved.id] = saved
                    notebook.by_source.setdefault(cell["source"].strip(), []).append(saved)
                    notebook.places |= {item.line["id"]: place for item in saved.lines}
        return self._files[path]


def _same_cell(notebook: _SavedNotebook, running: Running) -> SavedCell | None:
    if running.id in notebook.by_id:
        return notebook.by_id[running.id]
    if same := notebook.by_source.get(running.source.strip()):
        return same[running.repeat % len(same)]
    return None


def _lines_in(cell: Json) -> Iterator[SavedLine]:
    """The file may come from anyone, so what does not have our shape is passed over."""
    outputs = cell.get("outputs")
    for output in outputs if isinstance(outputs, list) else ():
        with suppress(KeyError, TypeError, ValueError):
            carried = output["metadata"][METADATA]["answers"]
            header, *lines = map(parse, carried["lines"])
            if header != {"format": FORMAT, "version": VERSION}:
                continue
            for line in lines:
                if isinstance(line["id"], str) and isinstance(line["key"], str):
                    yield SavedLine(cell["id"], str(carried["chain"]), line)
