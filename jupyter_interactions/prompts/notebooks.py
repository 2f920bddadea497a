"""A notebook's file as text, without its private cells."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..conversation.cell_source import Restriction, statements_in
from ..conversation.privacy_records import effects_of
from ..conversation.tree import MAIN
from ..steps import Json
from .history import PRIVATE_CELL

# A magic whose output can quote the prompts of other cells.
LISTS_PROMPTS = re.compile(r"^\s*%(?:chain|jobs|hist\w*)\b", re.MULTILINE)
COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_LONGEST_OUTPUT = 2000

known_private_cells: Callable[[], set[str]] = set
"""The ids of the cells that ran under a restriction. The session sets it."""


def notebook_text(notebook: Json) -> str:
    private = private_cells(notebook["cells"])
    parts = []
    for number, cell in enumerate(notebook["cells"]):
        heading = f"# Cell {number + 1} ({cell['cell_type']})"
        if number in private:
            parts.append(f"{heading}\n{PRIVATE_CELL}")
            continue
        source = "".join(cell["source"])
        parts.append(f"{heading}\n{source}")
        if private and LISTS_PROMPTS.search(source):
            continue
        for output in cell.get("outputs", ()):
            if text := _output_text(output):
                parts.append(f"# Output\n{text}")
    return "\n\n".join(parts)


def _output_text(output: Json) -> str:
    lines = (
        output.get("text")
        or output.get("data", {}).get("text/plain")
        or "\n".join(output.get("traceback", ()))
    )
    text = COLOURS.sub("", "".join(lines)).strip()
    if len(text) > _LONGEST_OUTPUT:
        return f"{text[:_LONGEST_OUTPUT]} … (cut short)"
    return text


def private_cells(cells: list[Json]) -> set[int]:
    """The places of the cells that say a restriction, that follow one, or that have run under one."""
    known, private = known_private_cells(), set()
    chain, in_force = MAIN, dict[tuple[str, Restriction], bool]()
    for number, cell in enumerate(cells):
        abouts = [
            output.get("metadata", {}).get("jupyter_interactions", {}) for output in cell.get("outputs", ())
        ]
        if cell.get("id") in known or any(about.get("private") for about in abouts):
            private.add(number)
        if cell["cell_type"] != "code":
            continue
        for statement in statements_in("".join(cell["source"])):
            effects, chain = effects_of([statement], chain)
            in_force |= effects
            inherited = {
                restriction
                for (own_chain, restriction), is_set in in_force.items()
                if is_set and own_chain == (statement.chain or chain)
            }
            if statement.is_prompt and (inherited - statement.lifts or statement.sets):
                private.add(number)
    return private


def sources_above(path: Path, cell_id: str, cell_source: str) -> list[str] | None:
    """The code and Markdown above a cell, without the prompts; all of it if the cell has not been saved.

    None if the file is no notebook.
    """
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        sources = []
        for cell in json.loads(path.read_bytes())["cells"]:
            source = "".join(cell["source"]).strip()
            if cell.get("id") == cell_id or (source and source == cell_source.strip()):
                break
            if source and not statements_in(source):
                sources.append(source)
        return sources
    return None
