"""What `--map` runs over, and the table that it gives back."""

import heapq
import json
import random
from collections.abc import Iterable, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass
from datetime import date, datetime
from itertools import chain, islice
from typing import Any

import narwhals as nw

from ..errors import InputError
from ..prompts.tables import as_frame, as_written, column_values, is_missing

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

    def __init__(self, source: Any, limit: int | None = None, *, is_limited: bool = True) -> None:
        self.hidden: set[str] = set()
        """The columns that a whole row leaves out."""
        self._frame: Any = None
        self._items: list[Any] = []
        self._index: Any = None
        self._labels: Any = None
        """A pandas table's own column labels, which need not be text."""
        most = min(limit or MOST_ROWS + 1, MOST_ROWS + 1)  # one more shows that there are too many
        if not is_limited:
            most = len(source)
        if type(source).__module__ != "builtins":
            self._frame = as_frame(source)
        if self._frame is None:
            self._items = _copied_items(source, most)
            self._single = not all(isinstance(item, Mapping) for item in self._items)
            self.count = len(self._items)
            self.columns = []
            if not self._single:
                keys = dict.fromkeys(chain.from_iterable(self._items))
                self.columns = [key for key in keys if isinstance(key, str)]
        else:
            self._frame = self._frame.head(most)
            self._single = len(getattr(source, "shape", (0,))) == 1 and not hasattr(source, "columns")
            self.count = len(self._frame)
            self.columns = list(self._frame.columns)
            if nw.dependencies.is_pandas_dataframe(source):
                self._labels = source.columns
        if is_limited and self.count > MOST_ROWS:
            raise InputError(f"--map takes up to {MOST_ROWS:,} rows.\nRun it over parts, or add --limit.")
        if self._frame is not None:
            self._frame = self._frame.clone()
            self._index = nw.maybe_get_index(self._frame)

    def at(self, positions: Sequence[int]) -> "Rows":
        """These rows, which may repeat."""
        chosen = copy(self)
        chosen.count = len(positions)
        if self._frame is None:
            chosen._items = [self._items[position] for position in positions]
        else:
            chosen._frame = self._frame[list(positions)] if positions else self._frame.head(0)
            chosen._index = nw.maybe_get_index(chosen._frame)
        return chosen

    def sample(self, count: int) -> "Rows":
        """In their own order. A larger sample holds every row of a smaller one, so that its answers replay."""
        draw = random.Random("sample").random
        ranks = [draw() for _ in range(self.count)]
        return self.at(sorted(heapq.nsmallest(count, range(self.count), key=ranks.__getitem__)))

    def column(self, name: str) -> list[Any]:
        """A column's values, with None for each kind of missing value."""
        values = self.values(name)
        if self._frame is None or name not in self.columns:
            return [None if is_missing(value) else value for value in values]
        missing = self._frame.get_column(name).is_null()
        if not missing.any():
            return values
        return [None if is_null else value for value, is_null in zip(values, missing.to_list(), strict=True)]

    def selection_of(self, table: str, column: str) -> str:
        """The Python that selects the rows of the result that have a value in that column."""
        if self._frame is None:
            return f'[row for row in {table} if row["{column}"]]'
        if self._frame.implementation.is_pandas_like():
            return f'{table}[{table}["{column}"].notna()]'
        if self._frame.implementation.is_polars():
            return f'{table}.filter({table}["{column}"].is_not_null())'
        return f'{table}.filter({table}["{column}"].is_valid())'

    def table_of(self, records: list[dict[str, Any]], names: list[str]) -> Any:
        """Other data, in this table's library."""
        if self._frame is None:
            return [{name: record[name] for name in names} for record in records]
        backend = self._frame.implementation
        columns = {
            name: _series(Added(name, None, [record[name] for record in records]), backend) for name in names
        }
        return nw.from_dict(columns, backend=backend).to_native()

    @property
    def index_names(self) -> list[str]:
        """The named levels of a pandas index, which a prompt may use as it does a column."""
        if self._index is None:
            return []
        return [name for name in self._index.names if isinstance(name, str) and name not in self.columns]

    def values(self, name: str) -> list[Any]:
        """A column's values; for any other name, each whole item or row."""
        if self._frame is None:
            if name in self.columns:
                return [item.get(name) for item in self._items]
            if self.hidden:
                return list(map(self._without_hidden, self._items))
            return self._items
        if name in self.columns:
            return column_values(self._frame.get_column(name))
        if name in self.index_names:
            return column_values(
                nw.from_native(self._index.get_level_values(name).to_series(), series_only=True)
            )
        if self._single:
            return self.values(self.columns[0])
        rows = as_written(self._frame.iter_rows(), self._frame.schema.values())
        return [
            _with_none_for_missing(self._without_hidden(dict(zip(self.columns, row, strict=True))))
            for row in rows
        ]

    def _without_hidden(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in row.items() if name not in self.hidden}

    def renamed(self, added: Iterable[str]) -> dict[str, str]:
        """New names for the input's columns that the result's own would hide."""
        added = set(added)
        taken = added.union(self.columns)
        names = {}
        for name in self.columns or [ITEM]:
            if name in added:
                new = name
                while new in taken:
                    new += "_input"
                names[name] = new
                taken.add(new)
        return names

    def table(self, added: list[Added], reserved: Iterable[str] = ()) -> Any:
        """The input with these columns, in its own library. A sequence gives a list of dictionaries."""
        names = self.renamed([*(column.name for column in added), *reserved])
        if self._frame is None:
            return self._records(added, names)
        frame = self._frame.rename(names)
        if frame.implementation.is_pandas():
            return self._pandas_table(frame, added, names)
        columns = [_series(column, frame.implementation) for column in added]
        return frame.with_columns(*columns).to_native()

    def _records(self, added: list[Added], names: dict[str, str]) -> list[dict[Any, Any]]:
        records = []
        for number, item in enumerate(self._items):
            if self._single:
                item = {ITEM: item}
            record = {names.get(key, key): value for key, value in item.items()}
            for column in added:
                record[column.name] = column.values[number]
            records.append(record)
        return records

    def _pandas_table(self, frame: Any, added: list[Added], names: dict[str, str]) -> Any:
        import pandas

        native = frame.to_native().copy(deep=False)
        if self._labels is not None and self._labels.nlevels == 1:
            native.columns = [
                names.get(name, label) for name, label in zip(self.columns, self._labels, strict=True)
            ]
        for column in added:
            try:
                series = pandas.Series(column.values, dtype=_PANDAS.get(column.kind or object))
            except (OverflowError, TypeError):  # a number beyond 64 bits
                series = pandas.Series(column.values, dtype=object)
            native[column.name] = series.array
        return native


def _copied_items(source: Any, most: int) -> list[Any]:
    """The first items of a sequence, with its lists and dictionaries copied, and a set's in order."""
    if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        raise InputError(
            f"--map takes a table, a Series or a sequence, not a {type(source).__name__}.\nPut its items in a list."
        )
    if isinstance(source, Set):
        source = sorted(source, key=repr)
    items = []
    for item in islice(source, most):
        if type(item) in (dict, list):
            item = item.copy()
        items.append(item)
    return items


def _with_none_for_missing(row: dict[str, Any]) -> dict[str, Any]:
    return {name: None if is_missing(value) else value for name, value in row.items()}


def _series(column: Added, backend: Any) -> Any:
    dtype = _KINDS.get(column.kind or object)
    if column.kind is datetime and any(column.values):
        dtype = None  # so that the library takes the time zone from the values
    try:
        return nw.new_series(column.name, column.values, dtype, backend=backend)
    except Exception:  # values of mixed types, which each library refuses in its own way
        return nw.new_series(column.name, list(map(_as_json, column.values)), nw.String, backend=backend)


def _as_json(value: Any) -> str | None:
    if value is None:
        return None
    return json.dumps(value, default=str, ensure_ascii=False)
