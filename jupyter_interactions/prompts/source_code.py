"""The source of a function or a class."""

import ast
import inspect
import linecache
import textwrap
from typing import Any


def source_of(value: Any) -> str:
    if inspect.isclass(value) and value.__module__ == "__main__":  # `inspect` cannot find a class of a cell
        source = _class_in_cells(value.__name__)
        if source is not None:
            return source
    try:
        return textwrap.dedent(inspect.getsource(value))
    except (OSError, TypeError):
        return f"{value.__qualname__}, whose source is not available.\n{inspect.getdoc(value) or ''}"


def _class_in_cells(name: str) -> str | None:
    """The source of the latest class of this name that a cell defined."""
    for filename in reversed(list(linecache.cache)):
        cell = "".join(linecache.getlines(filename))
        is_cell = "ipykernel" in filename or "ipython-input" in filename
        if not is_cell or f"class {name}" not in cell:
            continue
        for node in reversed(ast.parse(cell).body):
            if isinstance(node, ast.ClassDef) and node.name == name:
                first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                return "\n".join(cell.split("\n")[first - 1 : node.end_lineno])
    return None
