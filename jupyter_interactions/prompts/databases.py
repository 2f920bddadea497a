"""What has no rows in memory: a connection's tables and columns, and a lazy table's first rows."""

import csv
import io
from collections import defaultdict
from functools import partial
from typing import Any

from ..errors import InputError
from ..steps import clip, plural
from .attachment import Attachment, text_attachment
from .libraries import is_a

FIRST_ROWS = 20
_LONGEST_CELL = 200
_SQLITE_COLUMNS = """SELECT t.name, c.name, c.type
    FROM (SELECT * FROM sqlite_master UNION ALL SELECT * FROM sqlite_temp_master) t, pragma_table_info(t.name) c
    WHERE t.type IN ('table', 'view') AND substr(t.name, 1, 7) != 'sqlite_' ORDER BY t.name, c.cid"""
_DUCKDB_COLUMNS = """SELECT
        concat_ws('.', nullif(nullif(table_catalog, current_database()), 'temp'), nullif(table_schema, 'main'), table_name),
        column_name, data_type
    FROM information_schema.columns ORDER BY 1, ordinal_position"""


def is_connection(value: Any) -> bool:
    return is_a(value, "sqlite3", "Connection") or is_a(value, "duckdb", "DuckDBPyConnection")


def attach_connection(name: str, connection: Any) -> Attachment:
    if is_a(connection, "sqlite3", "Connection"):
        kind, cursor = "SQLite", connection.cursor()
        cursor.row_factory = None
        found = cursor.execute(_SQLITE_COLUMNS).fetchall()
    else:
        kind, found = "DuckDB", connection.sql(_DUCKDB_COLUMNS).fetchall()
    tables: dict[str, list[str]] = defaultdict(list)
    for table, column, column_type in found:
        tables[table].append(f"{column} {column_type}".strip())
    about = f"{kind} database; only the names and columns of its {plural(len(tables), 'table')}, and no rows"
    lines = [f"- {table} ({', '.join(columns)})" for table, columns in tables.items()]
    return text_attachment(name, "\n".join([f"A {about}.", *lines]), about)


def attach_lazy_table(name: str, value: Any) -> Attachment:
    """Only its first rows are computed."""
    from .tables import cell_text, first_rows

    columns, rows = first_rows(value, FIRST_ROWS + 1)
    about = f"lazy table, {plural(len(columns), 'column')}; "
    if len(rows) > FIRST_ROWS:
        about += f"only its first {FIRST_ROWS} rows, the rest was left out"
    else:
        about += f"all its {plural(len(rows), 'row')}"
    cells = [[cell_text(cell) for cell in row] for row in rows[:FIRST_ROWS]]
    if any(len(cell) > _LONGEST_CELL for row in cells for cell in row):
        about += ", with long values cut short"
        cells = [[clip(cell, _LONGEST_CELL) for cell in row] for row in cells]
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows([list(columns), *cells])
    types = ", ".join(f"{column} ({kind})" for column, kind in columns.items())
    attachment = text_attachment(name, f"A {about}. Columns: {types}\n\n{buffer.getvalue()}", about)
    attachment.whole = partial(_refuse_upload, name)
    return attachment


def _refuse_upload(name: str) -> tuple[str, bytes]:
    raise InputError(f"@{name} is a lazy table, and a sandbox needs its rows.\nCollect it, and attach that.")
