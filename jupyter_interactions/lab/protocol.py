"""What the kernel and the JupyterLab extension tell each other. Its other half is `labextension/src/protocol.ts`."""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ..api.models import MANAGED_AGENTS, facts_of
from ..conversation.cells import CellInfo
from ..errors import InputError
from ..line import parse_line
from ..options import is_comparison

if TYPE_CHECKING:
    from ..views.messages import Output

VERSION = 2
NAME = "jupyter_interactions"
"""The comm's id and target, and our key in a request's metadata."""
CONTROL = "jupyter_interactions_request"
_MAGIC = re.compile(r"^(?:[^\n=%#]+=)?[ \t]*(%%?)(?:gemini|agent)\b[^\S\n]*(.*)", re.MULTILINE)
_OFF_THE_CHAIN = {"alone", "background", "map", "dry_run"}


class Hello(TypedDict):
    """Asks the page to sync."""

    kind: Literal["hello"]


class Problem(TypedDict):
    """Why a button did nothing."""

    kind: Literal["problem"]
    text: str


class JobRecord(TypedDict):
    """The output that replaces the card of a job which has ended."""

    kind: Literal["record"]
    job: str
    output: "Output"


class Chosen(TypedDict):
    """The outputs of the earlier answer that the user chose."""

    kind: Literal["chosen"]
    cell: str
    outputs: list["Output"]


class WireText(TypedDict):
    """An answer's requests and replies, which the user asked to see."""

    kind: Literal["wire"]
    text: str


class StateChanges(TypedDict):
    """The parts of the panel's state that have changed, by name."""

    kind: Literal["state"]
    changes: dict[str, Any]


class FileReply(TypedDict):
    """An agent's or a skill's file, or why it cannot be used."""

    kind: Literal["file"]
    id: str
    file: dict[str, str]


ToPage = Hello | Problem | JobRecord | Chosen | WireText | StateChanges | FileReply
"""`live_page.py` also sends the requests that a running cell waits for."""


@dataclass(frozen=True)
class NotebookCells:
    """The page, as the extension sends it with each cell and each `sync`."""

    notebook: str
    cells: list[CellInfo]
    """Every code cell, from the top."""
    fresh: bool

    @classmethod
    def read(cls, data: Any) -> "NotebookCells | None":
        """None for another version, and for whatever a saved cell has under our key."""
        try:
            if data["version"] != VERSION:
                return None
            cells = [_cell(id, source, *shown) for id, source, shown in data["cells"]]
            return cls(str(data["notebook"]), cells, bool(data.get("fresh")))
        except (KeyError, TypeError, ValueError):
            return None

    def above(self, cell: str | None) -> list[CellInfo] | None:
        ids = [other.id for other in self.cells]
        if cell is None or cell not in ids:
            return None
        return self.cells[: ids.index(cell)]


@lru_cache(8192)
def _cell(id: object, source: str, *shown: object) -> CellInfo:
    """Every request holds every cell, and few have changed."""
    return CellInfo(str(id), _prompts(source), tuple(map(str, shown)), source)


def _prompts(source: str) -> bool:
    """Whether a cell's first magic adds a turn to a chain."""
    if not (found := _MAGIC.search(source)):
        return False
    try:
        given, prompt = parse_line(found[2])
    except InputError:
        return False
    managed = prompt.partition(" ")[0].removeprefix("@") in MANAGED_AGENTS
    is_alone = facts_of(str(given.get("model"))).takes_prompt_alone
    is_alone = is_alone or is_comparison(given)
    return bool(prompt or found[1] == "%%") and not (managed or is_alone or _OFF_THE_CHAIN & given.keys())
