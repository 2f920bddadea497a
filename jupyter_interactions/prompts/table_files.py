"""Tables in files that are not plain text: Parquet, Feather, and compressed CSV that is too large to send as text."""

import io
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..steps import clip
from .attachment import Attachment, check_size
from .libraries import first_installed

LARGEST_TABLE_FILE = 200_000_000
TABLE_SUFFIXES = (".parquet", ".feather", ".arrow")
_REMEDY = "Load a part of it in Python, and attach the variable."


def attach_table_file(name: str, path: Path) -> Attachment:
    check_size(f"@{name}", path.stat().st_size, LARGEST_TABLE_FILE, "a table's file", _REMEDY)
    is_parquet = path.suffix.lower() == ".parquet"

    def read(library: str) -> Any:
        with path.open("rb") as file:
            if library == "polars":
                polars = import_module("polars")
                return polars.read_parquet(file) if is_parquet else polars.read_ipc(file)
            table = import_module("pyarrow.parquet" if is_parquet else "pyarrow.feather").read_table(file)
        if table.schema.pandas_metadata and first_installed("pandas"):  # which restores the index
            return table.to_pandas()
        return table

    return _attach(name, read, "pyarrow", "polars")


def attach_large_csv(name: str, text: str) -> Attachment:
    separator = max(",;\t", key=text[: text.find("\n")].count)

    def read(library: str) -> Any:
        if library == "polars":
            return import_module(library).read_csv(
                io.StringIO(text), separator=separator, infer_schema_length=None
            )
        return import_module(library).read_csv(io.StringIO(text), sep=separator, low_memory=False)

    return _attach(name, read, "pandas", "polars")


def _attach(name: str, read: Callable[[str], Any], *libraries: str) -> Attachment:
    from .tables import as_frame, attach_table

    library = first_installed(*libraries)
    if library is None:
        raise InputError(
            f"@{name} needs {' or '.join(libraries)} to be read.\nRun: %pip install {libraries[0]}"
        )
    try:
        table = read(library)
    except Exception as error:  # each library has its own errors
        raise InputError(
            f"@{name} is not a readable table ({clip(str(error), 120)}).\nSave it again."
        ) from None
    return attach_table(name, as_frame(table))
