"""A pandas, polars or pyarrow table: whole if it is small, else a summary that says what it leaves out."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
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
        names = distinct(map(_label_text, value.columns))
        value = value.copy(deep=False)
        value.columns = names
    elif library == "pyarrow" and hasattr(value, "__arrow_c_array__"):
        import pyarrow

        if hasattr(value, "schema"):
            value = pyarrow.table(value)
        else:
            value = pyarrow.chunked_array([value])
    frame = nw.from_native(value, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        raise InputError("A lazy table has no rows yet.\nCollect it first, with `.collect()` or `.df()`.")
    if isinstance(frame, nw.Series):
        return frame.alias(frame.name or "value").to_frame()
    if isinstance(frame, nw.DataFrame):
        return frame
    return None


def _label_text(label: object) -> str:
    """A pandas column's label, which is a tuple if the columns have several levels."""
    if isinstance(label, tuple):
        return " ".join(map(str, label)).strip()
    return str(label)


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with `.1`, `.2` and so on after those that repeat."""
    seen: dict[str, None] = {}
    for name in names:
        candidate, repeats = name, 0
        while candidate in seen:
            repeats += 1
            candidate = f"{name}.{repeats}"
        seen[candidate] = None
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
    if whole := _whole(frame, indexed):
        text = f"A whole table of {shape}, as CSV. {whole}"
        about = f"table, {shape}"
    else:
        summary, kept = _summary(frame, indexed)
        text = f"A summary of a table of {shape}. It holds only {kept}; the rest was left out.\n\n{summary}"
        about = f"table, {shape}; sent only {kept}"
    return Attachment(
        name, [text_block(text)], about, lambda: (".csv", str(_csv(frame, indexed)).encode(errors="replace"))
    )


def _whole(frame: Any, indexed: bool) -> str | None:
    """The columns' types and every row; None if that is too much."""
    rows, columns = frame.shape
    if rows * columns > WHOLE_CELLS:
        return None
    text = _csv(frame, indexed, WHOLE_BYTES)
    if text is None:
        return None
    types = ", ".join(f"{column} ({_type(frame, column)})" for column in frame.columns)
    if len((types + text).encode(errors="replace")) > WHOLE_BYTES + 5000:
        return None
    return f"Columns: {types}\n\n{text}"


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
    label_names, labels = _row_labels(frame, indexed, numbers)
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    header = [*label_names, *frame.columns]
    if width:
        header = [clip(name, 60) for name in header]
    writer.writerow(header)
    for row in frame.iter_rows():
        cells = ["" if is_missing(cell) else str(cell) for cell in (*next(labels, ()), *row)]
        if width:
            cells = [clip(cell, width) for cell in cells]
        writer.writerow(cells)
        if buffer.tell() > limit:
            return None
    return buffer.getvalue()


def _row_labels(
    frame: Any, indexed: bool, numbers: Sequence[int]
) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """The names of the columns that stand before the table's own, and each row's cells in them."""
    if indexed:
        index: Any = nw.maybe_get_index(frame)
        names = [str(name or "index") for name in index.names]
        if len(names) > 1:
            return names, iter(index)
        return names, ((label,) for label in index)
    if numbers:
        return ["row"], ((number,) for number in numbers)
    return [], iter(())


def _spaced(rows: int, count: int) -> list[int]:
    """At most `count` row numbers, evenly spaced from the first row to the last."""
    if rows <= count:
        return list(range(rows))
    return [(rows - 1) * n // (count - 1) for n in range(count)]


def _summary(frame: Any, indexed: bool) -> tuple[str, str]:
    """The text, and a phrase that says what it keeps of the table."""
    detailed = frame[:, :DETAILED_COLUMNS]
    lines = _statistics(detailed, len(frame))
    sample, sample_rows = _sample(detailed, len(frame), indexed)
    kept = f"statistics and {plural(sample_rows, 'sample row')}"
    if others := frame.columns[DETAILED_COLUMNS:]:
        lines.append(_fit(f"The other {len(others):,} columns: {', '.join(others[:3000])}", 12_000))
        kept += f" of the first {DETAILED_COLUMNS} columns"
    return "\n".join(lines) + f"\n\nEvenly spaced rows, as CSV, with long values cut short:\n{sample}", kept


def _statistics(frame: Any, rows: int) -> list[str]:
    """A line for each column."""
    survey = frame
    if rows > SURVEY_ROWS:
        survey = frame[_spaced(rows, SURVEY_ROWS), :]
    numeric = [name for name in frame.columns if survey.get_column(name).dtype.is_numeric()]
    scanned = frame
    if rows * len(numeric) > SCANNED_CELLS:
        scanned = survey
    lines = []
    for name in frame.columns:
        if name in numeric:
            column = scanned.get_column(name)
            facts = _numbers(column)
        else:
            column = survey.get_column(name)
            facts = _values(column)
        line = _fit(f"- {clip(name, 60)} ({_type(survey, name)}): {facts}", 330)
        if len(column) < rows:
            line += f" (in {len(column):,} evenly spaced rows)"
        lines.append(line)
    return lines


def _sample(frame: Any, rows: int, indexed: bool) -> tuple[str, int]:
    """Some rows as CSV, and how many. To fit, the cells get shorter first, and then the rows fewer."""
    count, width = SAMPLE_ROWS, 200
    while True:
        numbers = _spaced(rows, count)
        sample = str(_csv(frame[numbers, :], indexed, width=width, numbers=numbers))
        if len(sample.encode(errors="replace")) <= 18_000 or count == 2:
            return sample, len(numbers)
        if width > 25:
            width //= 2
        else:
            count = max(2, count // 2)


def _fit(text: str, size: int) -> str:
    data = text.encode(errors="replace")
    if len(data) <= size:
        return text
    return data[:size].decode(errors="ignore") + "…"


def _numbers(column: Any) -> str:
    """Slice by slice, since a library's own statistics may copy the column."""
    lows, highs, total, count = [], [], 0.0, 0
    for start in range(0, len(column), _SLICE_ROWS):
        part = column[start : start + _SLICE_ROWS]
        if part.dtype.is_float() and not nw.dependencies.is_pandas_series(part.to_native()):
            part = part.filter(~part.is_nan())
        present = len(part) - int(part.null_count())
        if present:
            lows.append(part.min())
            highs.append(part.max())
            total += float(part.cast(nw.Float64).mean()) * present
            count += present
    missing = f"{len(column) - count:,} missing"
    if not count:
        return missing
    return f"min {min(lows)}, mean {total / count:.6g}, max {max(highs)}, {missing}"


def _values(column: Any) -> str:
    temporal = column.dtype.is_temporal()
    missing = f"{int(column.null_count()):,} missing"
    if temporal:
        return f"from {column.min()} to {column.max()}, {missing}"
    counts = Counter(str(value)[:200] for value in column.to_list() if not is_missing(value))
    common = ", ".join(f"{clip(value, 30)!r} ×{count:,}" for value, count in counts.most_common(4))
    return f"{len(counts):,} distinct, {missing}; most common: {common}"
