"""The magics themselves: a thin layer over the runtime."""

import inspect
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from IPython.core.magic import (
    Magics,
    line_cell_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from ..options import Options
from ..runtime.state import Runtime
from .cells import CellTracker
from .line import option_help, parse_line


@magics_class
class InteractionMagics(Magics):
    def __init__(self, shell: Any, runtime: Runtime, cells: CellTracker) -> None:
        super().__init__(shell)
        self._runtime = runtime
        self._cells = cells

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def gemini(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Ask Gemini, as the next turn of the notebook's conversation.

          %%gemini [options]          the cell is the prompt
          %gemini [options] PROMPT
          x = %gemini [options] PROMPT

        Options come first; the rest is prompt, as typed. `@name` attaches a variable or a file, and `{name}`
        inserts a variable's text.
        """
        from ..runtime.asking import ask

        given, prompt = parse_line(line)
        turn = ask(self._runtime, _joined(prompt, cell), Options(**given), self._names(local_ns))
        return turn.value if cell is None and not self._cells.echoes("gemini", line) else None

    def _names(self, local_ns: dict[str, Any] | None) -> Mapping[str, Any]:
        return ChainMap(local_ns or {}, self._runtime.shell.user_ns)


def _joined(first_line: str, body: str | None) -> str:
    return "\n".join(filter(None, [first_line, (body or "").strip("\n").rstrip()]))


InteractionMagics.gemini.__doc__ = inspect.cleandoc(InteractionMagics.gemini.__doc__ or "") + option_help()
