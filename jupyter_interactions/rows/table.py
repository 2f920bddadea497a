"""What `--map` runs over, and the table that it gives back."""

import json
from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from typing import Any

import narwhals as nw

from ..errors import InputError
from ..prompts.tables import as_frame, is_missing

MOST_ROWS = 1_000_000
ITEM = "item"
_KINDS: dict[type, Any] = {
    bool: nw.Boolean,
    int: nw.Int64,
    float: nw.Float64,
    str: nw.String,
    date: nw.Date,
    datetime: nw.Datetime,
}
_PANDAS = {bool: "boolean", int: "Int64", float: "float64", str: "string"}


@dataclass
class Added:
    """A column of the result. `kind` is its values' type, if that is one that tables know."""

    name: str
    kind: type | None
    values: list[Any]


class Rows:
    """A table, a series or a sequence, as it was when the run began."""

    def __init__(self, source: Any, limit: int | None) -> None:
        self._frame = None if type(source).__module__ == "builtins" else as_frame(source)
        self._items: list[Any] = []
        if self._frame is not None:
            self._single = len(getattr(source, "shape", (0,))) == 1 and not hasattr(source, "columns")
            self._frame = self._frame.head(min(limit or MOST_ROWS + 1, MOST_ROWS + 1))
            self.count, self.columns = len(self._frame), list(self._frame.columns)
            self._labels = source.columns if nw.dependencies.is_pandas_dataframe(source) else None
        elif isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
            raise InputError(
                f"--map takes a table, a Series or a sequence, not a {type(source).__name__}.\nPut its items in a list."
            )
        else:
            ordered = sorted(source, key=repr) if isinstance(source, Set) else source
            items = islice(ordered, min(limit or MOST_ROWS + 1, MOST_ROWS + 1))
            self._items = [item.copy() if type(item) in (dict, list) else item for item in items]
            self._single = not all(isinstance(item, Mapping) for item in self._items)
            keys = {} if self._single else {key: None for item in self._items for key in item}
            self.count, self.columns = len(self._items), [key for key in keys if isinstance(key, str)]
        if self.count > MOST_ROWS:
            raise InputError(f"--map takes up to {MOST_ROWS:,} rows.\nRun it over parts, or add --limit.")
        if self._frame is not None:
            self._frame = self._frame.clone()

    def values(self, name: str) -> list[Any]:
        if name in self.columns:
            return (
                [item.get(name) for item in self._items]
                if self._frame is None
                else list(self._frame.get_column(name).to_list())
            )
        if self._frame is None:
            return self._items
        if self._single:
            return self.values(self.columns[0])
        return [
            {k: None if is_missing(v) else v for k, v in row.items()}
            for row in self._frame.iter_rows(named=True)
        ]

    def renamed(self, added: Iterable[str]) -> dict[str, str]:
        """New names for the input's columns that the result's own would hide."""
        taken, names = {*self.columns, *(added := list(added))}, {}
        for name in filter(added.__contains__, self.columns or [ITEM]):
            names[name] = next(
                new for n in range(1, len(taken) + 2) if (new := name + "_input" * n) not in taken
            )
            taken.add(names[name])
        return names

    def table(self, added: list[Added]) -> Any:
        """The input with these columns, in its own library. A sequence gives a list of dictionaries."""
        names = self.renamed(column.name for column in added)
        if self._frame is None:
            records = ({ITEM: item} if self._single else item for item in self._items)
            return [
                {names.get(key, key): value for key, value in record.items()}
                | {c.name: c.values[n] for c in added}
                for n, record in enumerate(records)
            ]
        frame = self._frame.rename(names)
        if not frame.implementation.is_pandas():
            return frame.with_columns(
                *(_series(column, frame.implementation) for column in added)
            ).to_native()
        import pandas

        native = frame.to_native().copy(deep=False)
        if self._labels is not None and self._labels.nlevels == 1:
            native.columns = [
                names.get(name, label) for name, label in zip(self.columns, self._labels, strict=True)
            ]
        for column in added:
            try:
                native[column.name] = pandas.Series(
                    column.values, dtype=_PANDAS.get(column.kind or object)
                ).array
            except (OverflowError, TypeError):  # a number beyond 64 bits
                native[column.name] = pandas.Series(column.values, dtype=object).array
        return native


def _series(column: Added, backend: Any) -> Any:
    zoned = column.kind is datetime and any(column.values)
    try:
        return nw.new_series(
            column.name, column.values, None if zoned else _KINDS.get(column.kind or object), backend=backend
        )
    except Exception:  # values of mixed types, which each library refuses in its own way
        texts = [
            None if value is None else json.dumps(value, default=str, ensure_ascii=False)
            for value in column.values
        ]
        return nw.new_series(column.name, texts, nw.String, backend=backend)
