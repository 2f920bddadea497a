"""Altair and Plotly charts: an image where their library can make one, and else the spec with its data as tables."""

import base64
import io
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

from ..steps import Json
from .containers import LeftOut, Record
from .libraries import first_installed, is_a, library_of

_TRANSFORMER = "jupyter_interactions"


def is_chart(value: Any) -> bool:
    return is_a(value, "altair", "TopLevelMixin") or is_a(value, "plotly.basedatatypes", "BaseFigure")


def chart_image(chart: Any) -> bytes | None:
    """A PNG. None without vl-convert or Kaleido, or if they cannot draw it."""
    buffer = io.BytesIO()
    with suppress(Exception):  # each exporter has its own errors, and Kaleido also needs a browser
        if is_a(chart, "altair", "TopLevelMixin"):
            chart.save(buffer, format="png")
        else:
            chart.write_image(buffer, format="png")
        return buffer.getvalue()
    return None


def chart_record(chart: Any) -> Record:
    if is_a(chart, "altair", "TopLevelMixin"):
        return _altair_record(chart)
    return plotly_record(chart.to_dict())


def _altair_record(chart: Any) -> Record:
    """Its tables are taken as they are, before Altair would turn them into JSON or refuse their size."""
    transformers = sys.modules["altair"].data_transformers
    tables: dict[int, tuple[str, Any]] = {}

    def by_name(data: Any) -> Any:
        if isinstance(data, dict) or library_of(data) == "altair":
            return data
        if library_of(data) == "narwhals":
            data = data.to_native()
        return {"name": tables.setdefault(id(data), (f"data{len(tables) + 1}", data))[0]}

    transformers.register(_TRANSFORMER, by_name)
    try:
        with transformers.enable(_TRANSFORMER):
            spec = chart.to_dict(validate=False)
    finally:
        transformers.register(_TRANSFORMER, None)
    return vega_record(spec | {"datasets": spec.get("datasets", {}) | dict(tables.values())})


def vega_record(spec: Json) -> Record:
    data = {}
    for name, rows in spec.get("datasets", {}).items():
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
            columns = dict.fromkeys(key for row in rows for key in row)
            rows = _as_table({column: [row.get(column) for row in rows] for column in columns})
        data[name] = rows
    rest = {name: part for name, part in spec.items() if name not in ("datasets", "$schema")}
    return Record("VegaLiteChart", {"spec": rest, "data": data})


def plotly_record(figure: Json) -> Record:
    """The layout's template is only a style."""
    layout = {name: part for name, part in figure.get("layout", {}).items() if name != "template"}
    fields = {"traces": [_trace(trace) for trace in figure.get("data", ())], "layout": _decoded(layout)}
    if frames := figure.get("frames"):
        fields["frames"] = LeftOut(f"{len(frames):,} frames of its animation")
    return Record("PlotlyChart", fields)


def _trace(trace: Json) -> Json:
    """The lists that have one value for each point become one table."""
    trace = _decoded(trace)
    lists = {name: part for name, part in trace.items() if _is_column(part)}
    points = max(map(len, lists.values()), default=0)
    columns = {name: part for name, part in lists.items() if len(part) == points}
    rest = {name: part for name, part in trace.items() if name not in columns}
    if not columns:
        return rest
    return rest | {"points": _as_table(columns)}


def _is_column(part: Any) -> bool:
    if isinstance(part, list | tuple):
        return not any(isinstance(item, list | tuple | dict) for item in part)
    return getattr(part, "ndim", 0) == 1


def _decoded(part: Any) -> Any:
    """Plotly writes an array as its bytes in base64."""
    if isinstance(part, list) and part and isinstance(part[0], dict):
        return [_decoded(item) for item in part]
    if not isinstance(part, dict):
        return part
    if "bdata" not in part:
        return {name: _decoded(item) for name, item in part.items()}
    import numpy

    array = numpy.frombuffer(base64.b64decode(part["bdata"]), part["dtype"].removesuffix("c"))
    return array.reshape([int(side) for side in str(part.get("shape", -1)).split(",")])


def _as_table(columns: Json) -> Any:
    """With no library of tables, the columns stay as they are."""
    library = first_installed("pandas", "polars")
    if library == "pandas":
        return import_module(library).DataFrame(columns)
    if library:
        return import_module(library).DataFrame(columns, strict=False)
    return columns
