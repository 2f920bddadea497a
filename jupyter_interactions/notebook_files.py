"""Reads a notebook's file."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Final

METADATA: Final = "jupyter_interactions"
"""Our key in the metadata of an output."""
CARRIES_ANSWERS = b"jupyter-interactions recording"
"""In the file of each notebook whose outputs do."""

Stamp = tuple[int, int]


def stamp_of(path: Path) -> Stamp | None:
    """When a file was last changed, and its size. None if there is none."""
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return None
    return facts.st_mtime_ns, facts.st_size


def holds(path: Path, mark: bytes) -> bool:
    with suppress(OSError, ValueError):
        return mark in path.read_bytes()
    return False


def cells_in(path: Path) -> list[dict[str, Any]] | None:
    """Each has an id, a type and its source as one text. None if the file is not a notebook."""
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return [
            {"cell_type": "raw"}
            | cell
            | {"id": str(cell.get("id", f"cell-{number}")), "source": "".join(cell["source"])}
            for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
        ]
    return None
