"""The magics themselves: a thin layer over the runtime."""

import inspect
from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from ..options import Options
from .cells import CellTracker
from .line import option_help, parse_line


@magics_class
class InteractionMagics(Magics):
    def __init__(self, shell: Any, cells: CellTracker) -> None:
        super().__init__(shell)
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
        turn = ask(self._cells.runtime, _joined(prompt, cell), Options(**given), self._names(local_ns))
        return turn.value if cell is None and not self._cells.echoes("gemini", line) else None

    @no_var_expand
    @line_magic
    def chain(self, line: str) -> None:
        """Show the conversation's tree, or change it.

        %chain               the tree, with tokens and cost
        %chain new [NAME]    start afresh, on a new chain if one is named
        %chain use NAME      use that chain from here on
        %chain undo          take back the last turn
        %chain resume        take up this notebook's last conversation in a new kernel
        %chain export FILE   write the conversation to a .md or .json file
        %chain record FILE   replay the answers in that file, and add new ones; `off` stops
        %chain forget [NAME] delete a chain from the server and the journal
        %chain usage         tokens and cost in this kernel
        """
        from .chain import COMMANDS, dispatch

        dispatch("chain", COMMANDS, self._cells.runtime, line)

    def _names(self, local_ns: dict[str, Any] | None) -> Mapping[str, Any]:
        return ChainMap(local_ns or {}, self._cells.runtime.shell.user_ns)


def _joined(first_line: str, body: str | None) -> str:
    return "\n".join(filter(None, [first_line, (body or "").strip("\n").rstrip()]))


InteractionMagics.gemini.__doc__ = inspect.cleandoc(InteractionMagics.gemini.__doc__ or "") + option_help()
