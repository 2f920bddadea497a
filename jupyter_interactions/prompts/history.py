"""What the kernel has run: `@error` and `@cells`."""

import linecache
import re
import traceback
from collections.abc import Callable
from pathlib import PurePath
from typing import Any

_CELL_FILE = re.compile(r"ipykernel_\d+|<ipython-input")
# A line that runs one of our magics, with or without an assignment before it.
_PROMPTING = re.compile(r"^(?:[^\n=]+=)?[ \t]*%%?(?:gemini|agent|chain|jobs)\b", re.MULTILINE)
_FRAMES_AT_EACH_END = 10
_MOST_CHAINED = 3
_INPUT_NAME = re.compile(r"_i{1,3}|_i\d+")
PRIVATE_CELL = "# A private cell, left out."


def describe_error(error: BaseException, cell: str = "", skip: int = 0) -> str:
    """The traceback with its cell, free of the paths and numbers that change from one kernel to the next."""
    summary = traceback.TracebackException.from_exception(error)
    del summary.stack[:skip]
    lines: list[str] = []
    for link in reversed(_with_causes(summary)):
        for frame in _shown_frames(link.stack):
            if _CELL_FILE.search(frame.filename):
                place = "a cell"
                if not cell and link is summary:
                    cell = "".join(linecache.getlines(frame.filename))
            else:
                place = "/".join(PurePath(frame.filename).parts[-2:])
            lines.append(f"  In {place}, line {frame.lineno}, in {frame.name}\n    {frame.line}\n")
        if hasattr(link, "filename"):
            link.filename = "the cell"
        lines += [line[:4000] for line in link.format_exception_only()]
    return f"The cell:\n{cell.rstrip()}\n\nIts traceback:\n{''.join(lines)}"


def _with_causes(error: traceback.TracebackException) -> list[traceback.TracebackException]:
    """The error, then what led to it."""
    links = [error]
    while len(links) < _MOST_CHAINED:
        last = links[-1]
        if last.__cause__:
            links.append(last.__cause__)
        elif last.__context__ and not last.__suppress_context__:
            links.append(last.__context__)
        else:
            break
    return links


def _shown_frames(stack: traceback.StackSummary) -> list[traceback.FrameSummary]:
    """Without IPython's own, and without the middle of a deep stack."""
    frames = [frame for frame in stack if "IPython" not in PurePath(frame.filename).parts]
    del frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END]
    return frames


def cells_run(shell: Any, is_private: Callable[[str], bool]) -> list[str]:
    """Those before this one."""
    sources = [source for source in shell.history_manager.input_hist_raw[:-1] if source.strip()]
    return [PRIVATE_CELL if is_private(source) else source for source in sources]


def code_so_far(shell: Any, is_private: Callable[[str], bool]) -> str:
    """The cells before this one, without the prompts."""
    cells = []
    for cell in shell.history_manager.input_hist_raw[:-1]:
        if not cell.strip() or _PROMPTING.search(cell):
            continue
        if is_private(cell):
            cells.append(PRIVATE_CELL)
        else:
            cells.append(cell)
    return "\n\n".join(f"# %%\n{cell}" for cell in cells)


def public_history(shell: Any, is_private: Callable[[str], bool]) -> dict[str, Any]:
    """IPython's own variables that hold the cells' text, such as `In`, without the private cells."""
    raw, parsed = shell.history_manager.input_hist_raw, shell.history_manager.input_hist_parsed
    cells = []
    for source, python in zip(raw, parsed, strict=False):
        if is_private(source):
            cells.append(PRIVATE_CELL)
        else:
            cells.append(python)
    names: dict[str, Any] = {name: cells for name in ("In", "_ih") if shell.user_ns.get(name) is parsed}
    for name, value in list(shell.user_ns.items()):
        if _INPUT_NAME.fullmatch(name) and isinstance(value, str) and is_private(value):
            names[name] = PRIVATE_CELL
    return names
