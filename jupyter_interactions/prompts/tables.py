"""A pandas, polars or pyarrow table: whole if it is small, else a summary that says what it leaves out."""

import csv
import io
import struct
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import narwhals.stable.v2 as nw

from ..errors import InputError
from ..steps import clip, plural, text_block
from .attachment import Attachment
from .libraries import library_of

WHOLE_BYTES = 40_000
WHOLE_CELLS = 20_000
LARGEST_SUMMARY = 50_000
"""Bytes. The other limits of a summary are for one of this size, and shrink with it."""
DETAILED_COLUMNS = 40
SAMPLE_ROWS = 21
SCANNED_CELLS = 30_000_000
"""Statistics are exact up to this many numbers, and from evenly spaced rows beyond it."""
SURVEY_ROWS = 10_000
_SLICE_ROWS = 250_000
_LAZY_LIBRARIES = ("polars", "duckdb", "dask", "ibis", "pyspark", "sqlframe")
_NARROW_FLOATS = {"Float32": "f", "Float16": "e"}
"""With the code of each in `struct`."""


def is_table(value: Any) -> bool:
    return is_lazy(value) or as_frame(value) is not None


def is_lazy(value: Any) -> bool:
    return library_of(value) in _LAZY_LIBRARIES and isinstance(_as_narwhals(value), nw.LazyFrame)


def first_rows(lazy: Any, count: int) -> tuple[dict[str, str], list[tuple[Any, ...]]]:
    """A lazy table's columns with their types, and its first rows."""
    frame = _as_narwhals(lazy)
    schema = frame.collect_schema()
    if library_of(lazy) == "duckdb":  # which needs no other library
        rows = lazy.limit(count).fetchall()
    else:
        rows = frame.head(count).collect().rows()
    return {name: str(kind) for name, kind in schema.items()}, list(as_written(rows, schema.values()))


def _as_narwhals(value: Any) -> Any:
    return nw.from_native(value, pass_through=True, allow_series=True)


def as_frame(value: Any) -> Any:
    """A view of a table or series with text names that differ; None for anything else."""
    library = library_of(value)
    if library == "pandas" and hasattr(type(value), "to_frame"):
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
    frame = _as_narwhals(value)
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


def as_written(rows: Iterable[tuple[Any, ...]], kinds: Iterable[Any]) -> Iterable[tuple[Any, ...]]:
    """The rows, with each float of 32 or 16 bits as it was typed: 0.1, and not 0.10000000149."""
    codes = [_NARROW_FLOATS.get(str(kind)) for kind in kinds]
    if not any(codes):
        return rows
    return (tuple(map(_shortest, row, codes)) for row in rows)


def column_values(column: Any) -> list[Any]:
    values = list(column.to_list())
    if code := _NARROW_FLOATS.get(str(column.dtype)):
        return [_shortest(value, code) for value in values]
    return values


def _shortest(value: Any, code: str | None) -> Any:
    if code and isinstance(value, float):
        for digits in range(3 if code == "e" else 6, 10):
            short = float(f"{value:.{digits}g}")
            with suppress(OverflowError):
                if struct.pack(code, short) == struct.pack(code, value):
                    return short
    return value


def cell_text(cell: Any) -> str:
    """Never the shortened text of an array or a table that a cell holds."""
    if is_missing(cell):
        return ""
    if getattr(cell, "ndim", 0) and "..." in str(cell):
        if (inner := as_frame(cell)) is not None:
            return str(_csv(inner, _has_index(inner)))
        return str(cell.tolist())
    return str(cell)


def attach_table(name: str, frame: Any, room: int | None = None) -> Attachment:
    """`room` is its share, in bytes, of a limit."""
    scale = min(1.0, (room or LARGEST_SUMMARY) / LARGEST_SUMMARY)
    rows, columns = frame.shape
    shape = f"{plural(rows, 'row')} × {plural(columns, 'column')}"
    indexed = _has_index(frame)
    if whole := _whole(frame, indexed, WHOLE_BYTES * scale):
        text = f"A whole table of {shape}, as CSV. {whole}"
        about = f"table, {shape}"
    else:
        summary, kept = _summary(frame, indexed, scale)
        text = f"A summary of a table of {shape}. It holds only {kept}; the rest was left out.\n\n{summary}"
        about = f"table, {shape}; sent only {kept}"
    return Attachment(
        name, [text_block(text)], about, lambda: (".csv", str(_csv(frame, indexed)).encode(errors="replace"))
    )


def _whole(frame: Any, indexed: bool, limit: float) -> str | None:
    """The columns' types and every row; None if that is too much."""
    rows, columns = frame.shape
    if rows * columns > WHOLE_CELLS:
        return None
    text = _csv(frame, indexed, limit)
    if text is None:
        return None
    types = ", ".join(f"{column} ({_type(frame, column)})" for column in frame.columns)
    if len((types + text).encode(errors="replace")) > limit * 1.125:
        return None
    return f"Columns: {types}\n\n{text}"


def _type(frame: Any, column: str) -> str:
    return clip(str(frame.get_column(column).dtype), 40)


def _has_index(frame: Any) -> bool:
    index: Any = nw.maybe_get_index(frame)
    if type(index).__name__ != "RangeIndex":
        return index is not None
    return index.name is not None or range(index.start, index.stop, index.step) != range(len(index))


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
    for row in as_written(frame.iter_rows(), frame.schema.values()):
        cells = [cell_text(cell) for cell in (*next(labels, ()), *row)]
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


def _summary(frame: Any, indexed: bool, scale: float) -> tuple[str, str]:
    """The text, and a phrase that says what it keeps of the table."""
    columns = max(2, round(DETAILED_COLUMNS * scale))
    detailed = frame[:, :columns]
    lines = _statistics(detailed, len(frame))
    sample, sample_rows = _sample(detailed, len(frame), indexed, 18_000 * scale)
    kept = f"statistics and {plural(sample_rows, 'sample row')}"
    if others := frame.columns[columns:]:
        lines.append(
            _fit(f"The other {len(others):,} columns: {', '.join(others[:3000])}", int(12_000 * scale))
        )
        kept += f" of the first {columns} columns"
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


def _sample(frame: Any, rows: int, indexed: bool, limit: float) -> tuple[str, int]:
    """Some rows as CSV, and how many. To fit, the cells get shorter first, and then the rows fewer."""
    count, width = SAMPLE_ROWS, 200
    while True:
        numbers = _spaced(rows, count)
        sample = str(_csv(frame[numbers, :], indexed, width=width, numbers=numbers))
        if len(sample.encode(errors="replace")) <= limit or count == 2:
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
    low, high = (_shortest(end, _NARROW_FLOATS.get(str(column.dtype))) for end in (min(lows), max(highs)))
    return f"min {low!s}, mean {total / count:.6g}, max {high!s}, {missing}"


def _values(column: Any) -> str:
    temporal = column.dtype.is_temporal()
    missing = f"{int(column.null_count()):,} missing"
    if temporal:
        return f"from {column.min()} to {column.max()}, {missing}"
    counts = Counter(str(value)[:200] for value in column.to_list() if not is_missing(value))
    common = ", ".join(f"{clip(value, 30)!r} ×{count:,}" for value, count in counts.most_common(4))
    return f"{len(counts):,} distinct, {missing}; most common: {common}"
