"""What the JupyterLab extension tells the kernel. Its other half is `labextension/src/protocol.ts`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from ..api.models import MANAGED_AGENTS
from ..errors import InputError
from ..line import parse_line

if TYPE_CHECKING:
    from ..conversation.tree import CellInfo

VERSION = 1
NAME = "jupyter_interactions"
"""The comm's id and target, and our key in a request's metadata."""
CONTROL = "jupyter_interactions_request"
_MAGIC = re.compile(r"^[ \t]*(?:[^\n=%#]+=[ \t]*)?(%%?)(?:gemini|agent)\b[^\S\n]*(.*)", re.MULTILINE)
_OFF_THE_CHAIN = {"alone", "background", "map", "dry_run"}


@dataclass(frozen=True)
class NotebookCells:
    notebook: str
    cells: list["CellInfo"]
    """Every code cell, from the top."""
    fresh: bool

    @classmethod
    def read(cls, data: Any) -> "NotebookCells | None":
        """None for another version, and for whatever a saved cell has under our key."""
        from ..conversation.tree import CellInfo

        try:
            cells = [
                CellInfo(str(id), _prompts(source), tuple(map(str, shown)), source)
                for id, source, shown in data["cells"]
            ]
            order = cls(str(data["notebook"]), cells, bool(data.get("fresh")))
            return order if data["version"] == VERSION else None
        except (KeyError, TypeError, ValueError):
            return None

    def above(self, cell: str) -> list["CellInfo"] | None:
        return next((self.cells[:n] for n, other in enumerate(self.cells) if other.id == cell), None)


@lru_cache(4096)
def _prompts(source: str) -> bool:
    """Whether a cell's first magic adds a turn to a chain."""
    if not (found := _MAGIC.search(source)):
        return False
    try:
        given, prompt = parse_line(found[2])
    except InputError:
        return False
    managed = prompt.partition(" ")[0].removeprefix("@") in MANAGED_AGENTS
    return bool(prompt or found[1] == "%%") and not (managed or _OFF_THE_CHAIN & given.keys())
