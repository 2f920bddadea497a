"""A pandas, polars or pyarrow table: whole if it is small, else a summary that says what it leaves out."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import narwhals.stable.v2 as nw

from ..errors import InputError
from ..steps import clip, plural, text_block
from .attachment import Attachment

WHOLE_BYTES = 40_000
WHOLE_CELLS = 20_000
DETAILED_COLUMNS = 40
SAMPLE_ROWS = 21
SCANNED_CELLS = 30_000_000
"""Statistics are exact up to this many numbers, and from evenly spaced rows beyond it."""
SURVEY_ROWS = 10_000
_SLICE_ROWS = 250_000


def as_frame(value: Any) -> Any:
    """A view of a table or series with text names that differ; None for anything else."""
    library = type(value).__module__.partition(".")[0]
    if library == "pandas" and hasattr(value, "to_frame"):
        value = value.to_frame()
    if nw.dependencies.is_pandas_dataframe(value):
        names = distinct(
            " ".join(map(str, name)).strip() if isinstance(name, tuple) else str(name)
            for name in value.columns
        )
        value = value.copy(deep=False)
        value.columns = names
    elif library == "pyarrow" and hasattr(value, "__arrow_c_array__"):
        import pyarrow

        value = pyarrow.table(value) if hasattr(value, "schema") else pyarrow.chunked_array([value])
    frame = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("A lazy table has no rows yet.\nCollect it first, with `.collect()` or `.df()`.")
    if isinstance(frame, nw.Series):
        return frame.alias(frame.name or "value").to_frame()
    return frame if isinstance(frame, nw.DataFrame) else None


def distinct(names: Iterable[str]) -> list[str]:
    seen: dict[str, None] = {}
    for name in names:
        seen[next(c for n in range(len(seen) + 1) if (c := f"{name}.{n}" if n else name) not in seen)] = None
    return list(seen)


def is_missing(value: Any) -> bool:
    if isinstance(value, str | int):
        return False
    name = type(value).__name__
    return (
        value is None
        or name in ("NAType", "NaTType")
        or (name.lower().startswith(("float", "decimal")) and value != value)
    )


def attach_table(name: str, frame: Any) -> Attachment:
    rows, columns = frame.shape
    shape = f"{plural(rows, 'row')} × {plural(columns, 'column')}"
    indexed = _has_index(frame)
    text = _csv(frame, indexed, WHOLE_BYTES) if rows * columns <= WHOLE_CELLS else None
    types = (
        ", ".join(f"{column} ({_type(frame, column)})" for column in frame.columns)
        if text is not None
        else ""
    )
    if text is not None and len((types + text).encode(errors="replace")) <= WHOLE_BYTES + 5000:
        text, about = f"A whole table of {shape}, as CSV. Columns: {types}\n\n{text}", f"table, {shape}"
    else:
        text, kept = _summary(frame, indexed)
        text = f"A summary of a table of {shape}. It holds only {kept}; the rest was left out.\n\n{text}"
        about = f"table, {shape}; sent only {kept}"
    return Attachment(
        name, [text_block(text)], about, lambda: (".csv", str(_csv(frame, indexed)).encode(errors="replace"))
    )


def _type(frame: Any, column: str) -> str:
    return clip(str(frame.get_column(column).dtype), 40)


def _has_index(frame: Any) -> bool:
    index = nw.maybe_get_index(frame)
    return index is not None and not (
        type(index).__name__ == "RangeIndex" and index.start == 0 and index.name is None
    )


def _csv(
    frame: Any, indexed: bool, limit: float = float("inf"), width: int = 0, numbers: Sequence[int] = ()
) -> str | None:
    """None if it passes `limit` bytes. `width` shortens each cell; `numbers` label the rows if no index does."""
    index: Any = nw.maybe_get_index(frame) if indexed else None
    lead = [str(name or "index") for name in index.names] if indexed else ["row"] * bool(numbers)
    labels = iter(index if indexed else numbers)
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow([clip(name, 60) if width else name for name in (*lead, *frame.columns)])
    for row in frame.iter_rows():
        label: Any = next(labels, None)
        cells = (
            "" if is_missing(cell) else str(cell)
            for cell in (*(label if len(lead) > 1 else [label] * len(lead)), *row)
        )
        writer.writerow([clip(cell, width) for cell in cells] if width else list(cells))
        if buffer.tell() > limit:
            return None
    return buffer.getvalue()


def _spaced(rows: int, count: int) -> list[int]:
    return list(range(rows)) if rows <= count else [(rows - 1) * n // (count - 1) for n in range(count)]


def _summary(frame: Any, indexed: bool) -> tuple[str, str]:
    rows, names = len(frame), frame.columns
    detailed = frame[:, :DETAILED_COLUMNS]
    survey = detailed[_spaced(rows, SURVEY_ROWS), :] if rows > SURVEY_ROWS else detailed
    numeric = [name for name in detailed.columns if survey.get_column(name).dtype.is_numeric()]
    scanned = detailed if rows * len(numeric) <= SCANNED_CELLS else survey
    lines = []
    for name in detailed.columns:
        column = (scanned if name in numeric else survey).get_column(name)
        facts = _numbers(column) if name in numeric else _values(column)
        where = f" (in {len(column):,} evenly spaced rows)" * (len(column) < rows)
        lines.append(_fit(f"- {clip(name, 60)} ({_type(survey, name)}): {facts}", 330) + where)
    if others := names[DETAILED_COLUMNS:]:
        lines.append(_fit(f"The other {len(others):,} columns: {', '.join(others[:3000])}", 12_000))
    count, width = SAMPLE_ROWS, 200
    while True:
        numbers = _spaced(rows, count)
        sample = str(_csv(detailed[numbers, :], indexed, width=width, numbers=numbers))
        if len(sample.encode(errors="replace")) <= 18_000 or count == 2:
            break
        count, width = (count, width // 2) if width > 25 else (max(2, count // 2), width)
    kept = (
        f"statistics and {plural(len(numbers), 'sample row')}"
        + f" of the first {DETAILED_COLUMNS} columns" * bool(others)
    )
    return "\n".join(lines) + f"\n\nEvenly spaced rows, as CSV, with long values cut short:\n{sample}", kept


def _fit(text: str, size: int) -> str:
    data = text.encode(errors="replace")
    return text if len(data) <= size else data[:size].decode(errors="ignore") + "…"


def _numbers(column: Any) -> str:
    """Slice by slice, since a library's own statistics may copy the column."""
    lows, highs, total, count = [], [], 0.0, 0
    for start in range(0, len(column), _SLICE_ROWS):
        part = column[start : start + _SLICE_ROWS]
        if part.dtype.is_float() and not nw.dependencies.is_pandas_series(part.to_native()):
            part = part.filter(~part.is_nan())
        if present := len(part) - int(part.null_count()):
            lows.append(part.min())
            highs.append(part.max())
            total, count = total + float(part.cast(nw.Float64).mean()) * present, count + present
    missing = f"{len(column) - count:,} missing"
    return f"min {min(lows)}, mean {total / count:.6g}, max {max(highs)}, {missing}" if count else missing


def _values(column: Any) -> str:
    temporal = column.dtype.is_temporal()
    missing = f"{int(column.null_count()):,} missing"
    if temporal:
        return f"from {column.min()} to {column.max()}, {missing}"
    counts = Counter(str(value)[:200] for value in column.to_list() if not is_missing(value))
    common = ", ".join(f"{clip(value, 30)!r} ×{count:,}" for value, count in counts.most_common(4))
    return f"{len(counts):,} distinct, {missing}; most common: {common}"
