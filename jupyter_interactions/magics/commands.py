"""The magics themselves: a thin layer over the session."""

import inspect
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from IPython.core.magic import (
    Magics,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from ..garbage import no_collection
from ..line import merged, option_help, parse_line
from ..options import Options
from .cells import CellTracker


@magics_class
class InteractionMagics(Magics):
    """`%gemini`, `%agent`, `%jobs`, `%chain` and `%gemini_key`. Their docstrings are what `?` shows."""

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
        given, prompt = parse_line(line)
        value = self._ask(_joined(prompt, cell), given, local_ns)
        return self._returned(value, "gemini", line, cell)

    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def agent(self, line: str, cell: str | None = None, local_ns: dict[str, Any] | None = None) -> Any:
        """Give a task to an agent, on the same chain as `%%gemini`.

          %agent [options] TASK         the main agent, with kernel and workspace tools, subagents and skills
          %agent [options] @NAME TASK   that subagent or managed agent; options may also follow its name
          %%agent [options] [@NAME]     the cell is the task
          %agent                        list the agents and skills
          %agent --show NAME            one agent or skill in full
          %agent --create NAME WHAT     have the model write an agent's file
          %agent --publish NAME         make a custom managed agent from a file; --unpublish removes it

        `%gemini?` lists the options.
        """
        from ..session.agent_names import MAIN_AGENT, addressed
        from .agents import run_command

        if run_command(self._cells.session, line, _joined("", cell)):
            return None
        given, task = parse_line(line)
        name, rest = addressed(self._cells.session, task or _joined("", cell), self._names(local_ns))
        if task and rest != task:  # options may also follow the agent's name
            more, rest = parse_line(rest)
            given = merged(given, more)
        if task:
            rest = _joined(rest, cell)
        if name != MAIN_AGENT:
            given = merged(given, {"agent": name})
        value = self._ask(rest, {"agent": name} | given, local_ns)
        return self._returned(value, "agent", line, cell)

    @no_var_expand
    @line_magic
    def jobs(self, line: str) -> None:
        """Show the jobs, or act on one. ID is a job's id, its start, or the variable that holds the job.

        %jobs                        a live table, with the folder's unfinished jobs
        %jobs show ID                its card, or its answer
        %jobs wait [ID]              wait for it, or for all, and answer their questions
        %jobs cancel ID
        %jobs files ID               the files in a managed agent's sandbox
        %jobs download ID PATH [TO]  fetch a file or a folder from there
        """
        from .chain import dispatch
        from .jobs import COMMANDS

        dispatch("jobs", COMMANDS, self._cells.session, line)

    @no_var_expand
    @line_magic
    def chain(self, line: str) -> None:
        """Show the conversation's tree, or change it.

        %chain               the tree, with tokens and cost
        %chain new [NAME]    start afresh, on a new chain if one is named
        %chain use NAME      use that chain from here on
        %chain undo          take back the last turn
        %chain resume        take up this notebook's last conversation in a new kernel
        %chain export FILE   write the conversation and runs over rows to a .md or .json file
        %chain record FILE   replay the answers in that file, and add new ones; `off` stops
        %chain forget [NAME] delete a chain from the server and the journal
        %chain usage         tokens and cost in this kernel
        """
        from .chain import COMMANDS, dispatch

        dispatch("chain", COMMANDS, self._cells.session, line)

    @no_var_expand
    @line_magic
    def gemini_key(self, line: str) -> None:
        """Enter your Gemini API key. It is hidden as you type, and saved outside the project for you alone.

        %gemini_key          ask for one, unless there is one already
        %gemini_key new      ask for another
        %gemini_key forget   delete the saved one
        """
        from .key import run_key_command

        run_key_command(self._cells.session, line)

    def _ask(self, prompt: str, given: dict[str, Any], local_ns: dict[str, Any] | None) -> Any:
        with no_collection():
            from ..session.asking import ask, value_of
            from ..views.output import say

        session = self._cells.session
        options = replace(Options.of(given), expands_system=not given.get("raw"))
        if options.fix and not session.errors:  # the error has been mended, and Run All must go on
            say("There is no error to explain: no cell has failed in this kernel. Nothing was sent.")
            return None
        return value_of(ask(session, prompt, options, self._names(local_ns)))

    def _returned(self, value: Any, magic: str, line: str, cell: str | None) -> Any:
        """Only a line magic gives its value, and not where IPython would show it a second time."""
        if cell is not None or self._cells.echoes(magic, line):
            return None
        return value

    def _names(self, local_ns: dict[str, Any] | None) -> Mapping[str, Any]:
        return ChainMap(local_ns or {}, self._cells.session.shell.user_ns)


def _joined(first_line: str, body: str | None) -> str:
    return "\n".join(filter(None, [first_line, (body or "").strip("\n").rstrip()]))


InteractionMagics.gemini.__doc__ = inspect.cleandoc(InteractionMagics.gemini.__doc__ or "") + option_help()
