"""The records that a saved cell shows, for nbval.

nbval compares a cell's outputs with the saved ones, and ignores updates. A record's footer holds a time and a cost, which
differ on every run. So an unchanged answer is first shown as it was saved, and at once updated.
"""

from contextlib import suppress

from ..notebook_files import METADATA
from ..steps import Json
from .messages import OutputMetadata
from .output import BLANK

SavedRecord = list[tuple[Json, OutputMetadata]]
"""The data of each of its outputs, with our metadata."""


def records_in(cell: Json) -> list[SavedRecord]:
    records: list[SavedRecord] = []
    has_ended = True
    with suppress(KeyError, TypeError, ValueError, AttributeError):  # the file may come from anyone
        for output in cell["outputs"]:
            about = output.get("metadata", {}).get(METADATA, {})
            if output["output_type"] != "display_data":
                continue
            data = {kind: "".join(part) for kind, part in output["data"].items()}
            if "skip" not in about and not (data == BLANK and records):
                continue
            if has_ended and "skip" in about:
                records.append([])
                has_ended = False
            head, foot = about.get("skip", (0, 0))
            records[-1].append((data, {"skip": [int(head), int(foot)]}))
            has_ended |= "turn" in about or "job" in about
    return records


def answer_in(record: SavedRecord) -> list[str]:
    """The words between its steps and its footer."""
    words = []
    for data, about in record:
        lines, (head, foot) = data.get("text/plain", "").split("\n"), about["skip"]
        words += " ".join(lines[head : len(lines) - foot]).split()
    return words
