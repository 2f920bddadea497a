"""What the kernel has run: `@error` and `@cells`."""

import linecache
import re
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

_CELL_FILE = re.compile(r"ipykernel_\d+|<ipython-input")
_PROMPTING = re.compile(r"^\s*(?:[^\n=]+=\s*)?%%?(?:gemini|agent|chain|jobs)\b", re.MULTILINE)
_FRAMES = 20
_INPUT_NAME = re.compile(r"_i{1,3}|_i\d+")
PRIVATE_CELL = "# A private cell, left out."


def describe_error(error: BaseException, cell: str = "", skip: int = 0) -> str:
    """The traceback with its cell, free of the paths and numbers that change from one kernel to the next."""
    summary = traceback.TracebackException.from_exception(error)
    lines: list[str] = []
    links: list[traceback.TracebackException] = [summary]
    while len(links) < 3 and (
        cause := links[-1].__cause__ or (not links[-1].__suppress_context__ and links[-1].__context__)
    ):
        links.append(cause)
    for link in reversed(links):
        frames = [
            frame
            for frame in link.stack[skip * (link is summary) :]
            if "IPython" not in PurePath(frame.filename).parts
        ]
        for frame in frames[: _FRAMES // 2] + frames[_FRAMES // 2 :][-_FRAMES // 2 :]:
            in_cell = _CELL_FILE.search(frame.filename)
            cell = cell or (
                "".join(linecache.getlines(frame.filename)) if in_cell and link is summary else ""
            )
            place = "a cell" if in_cell else "/".join(PurePath(frame.filename).parts[-2:])
            lines.append(f"  In {place}, line {frame.lineno}, in {frame.name}\n    {frame.line}\n")
        if hasattr(link, "filename"):
            link.filename = "the cell"
        lines += [line[:4000] for line in link.format_exception_only()]
    return f"The cell:\n{cell.rstrip()}\n\nIts traceback:\n{''.join(lines)}"


def code_so_far(shell: Any, is_private: Callable[[str], bool]) -> str:
    """The cells before this one, without the prompts."""
    cells = [
        PRIVATE_CELL if is_private(cell) else cell
        for cell in shell.history_manager.input_hist_raw[:-1]
        if cell.strip() and not _PROMPTING.search(cell)
    ]
    return "\n\n".join(f"# %%\n{cell}" for cell in cells)


def public_history(shell: Any, is_private: Callable[[str], bool]) -> dict[str, Any]:
    """IPython's own variables that hold the cells' text, such as `In`, without the private cells."""
    raw, parsed = shell.history_manager.input_hist_raw, shell.history_manager.input_hist_parsed
    cells = [
        PRIVATE_CELL if is_private(source) else python for source, python in zip(raw, parsed, strict=False)
    ]
    names: dict[str, Any] = {name: cells for name in ("In", "_ih") if shell.user_ns.get(name) is parsed}
    for name, value in list(shell.user_ns.items()):
        if _INPUT_NAME.fullmatch(name) and isinstance(value, str) and is_private(value):
            names[name] = PRIVATE_CELL
    return names
