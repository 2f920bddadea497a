"""Tab completion of options, their values, commands and `@` references."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..api.models import SUGGESTED
from ..errors import InteractionsError
from ..line import FLAGS, parse_line
from ..options import TABLE

if TYPE_CHECKING:
    from .cells import CellTracker

_LINE = re.compile(r"\s*(?:[^\n=%]+=\s*)?%%?(gemini|agent|chain|jobs)\s(.*)")
_CELL = re.compile(r"(?:\s*#.*\n)*\s*%%(?:gemini|agent)\s")
_REFERENCE = re.compile(r'(?<![A-Za-z0-9_.])@("[^"]*|[^\s@"]*)$')
Found = Iterator[tuple[str, str]]


class Completer:
    """An IPython matcher."""

    matcher_api_version = 2
    matcher_identifier = "jupyter_interactions"
    matcher_priority = 100

    def __init__(self, cells: "CellTracker") -> None:
        self._cells = cells
        self.__qualname__ = self.matcher_identifier

    def __call__(self, context: Any) -> dict[str, Any]:
        from IPython.core.completer import SimpleCompletion

        before = context.text_until_cursor
        line = _LINE.fullmatch(before)
        reference = _REFERENCE.search(before) if line or _CELL.match(context.full_text) else None
        if reference:
            fragment, found = reference[0], self._references(reference[1])
        elif line:
            *earlier, fragment = re.split(r"\s+", line[2])
            found = self._words(line[1], [word for word in earlier if word], fragment)
        else:
            return {"completions": []}
        matches = {
            text: kind for text, kind in found if text.replace('"', "").startswith(fragment.replace('"', ""))
        }
        completions = [SimpleCompletion(text, type=kind) for text, kind in matches.items()]
        return {"completions": completions, "matched_fragment": fragment, "suppress": True, "ordered": True}

    def _references(self, typed: str) -> Found:
        from ..session.agent_names import known_agents

        yield from ((f"@{name}", "agent") for name in known_agents(self._cells.session))
        yield from ((f"@{name}", "variable") for name in self._variables())
        yield from ((f"@{name}", "keyword") for name in ("error", "cells"))
        folder = typed.lstrip('"')[: typed.lstrip('"').rfind("/") + 1]
        with suppress(OSError), os.scandir(os.path.expanduser(folder or ".")) as entries:  # noqa: PTH111
            wanted = (entry for entry in entries if (folder + entry.name).startswith(typed.lstrip('"')))
            for entry in sorted(islice(wanted, 500), key=lambda entry: entry.name):
                path = folder + entry.name + "/" * entry.is_dir()
                if not entry.name.startswith("."):
                    yield f'@"{path}"' if " " in path else f"@{path}", "file"

    def _variables(self) -> list[str]:
        from ..tools.kernel import variables

        shell = self._cells.session.shell
        return sorted(variables(shell, shell.user_ns))

    def _words(self, magic: str, earlier: list[str], fragment: str) -> Found:
        from ..options import Options
        from ..session.agent_names import known_agents
        from ..session.toolset import Equipment
        from ..tools.toolbox import GOOGLE_TOOLS
        from . import agents, chain, jobs

        session = self._cells.session
        if magic == "chain":
            names = (
                session.tree.chains()
                if earlier in (["use"], ["forget"])
                else []
                if earlier
                else chain.COMMANDS
            )
            yield from ((name, "keyword") for name in names if name)
            return
        if magic == "jobs":
            ids = [row["id"] for row in session.board.rows()] if len(earlier) == 1 else []
            yield from ((name, "keyword") for name in (ids if earlier else jobs.COMMANDS) if name)
            return
        name = FLAGS.get(earlier[-1], "agent" * (earlier[-1] in agents.COMMANDS)) if earlier else ""
        if name and TABLE[name].kind is not bool:
            values: dict[str, Callable[[], Iterable[str]]] = {
                "model": lambda: SUGGESTED,
                "chain": session.tree.chains,
                "skills": lambda: session.catalogue().skills,
                "agent": lambda: known_agents(session),
                "tools": lambda: [
                    *GOOGLE_TOOLS,
                    *Equipment(session, Options(), {}).own,
                    *(f"mcp:{name}" for name in session.catalogue().configuration.servers),
                ],
            }
            yield from ((value, "keyword") for value in values.get(name, lambda: TABLE[name].choices)())
            if TABLE[name].kind in (object, list) and name != "skills":
                yield from ((value, "variable") for value in self._variables())
        elif fragment.startswith("-"):
            with suppress(InteractionsError):
                if not parse_line(" ".join(earlier))[1]:
                    yield from (
                        (flag, "param")
                        for flag in [*FLAGS, *list(agents.COMMANDS) * (magic == "agent")]
                        if flag.startswith("--")
                    )
