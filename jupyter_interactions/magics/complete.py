"""Tab completion of options, their values, commands and `@` references."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from ..api.models import SUGGESTED
from ..errors import InteractionsError
from ..line import FLAGS, parse_line
from ..options import TABLE

if TYPE_CHECKING:
    from .cells import CellTracker

# A line that runs one of our magics, perhaps in an assignment: the magic's name, and what follows it.
_LINE = re.compile(r"\s*+(?:[^\n=%]+=\s*)?%%?(gemini|agent|chain|jobs)\s(.*)")
# A cell that is a prompt, after any comments.
_CELL = re.compile(r"(?:\s*#.*\n)*\s*%%(?:gemini|agent)\s")
# An unfinished `@name` or `@"a name` that ends at the cursor.
_REFERENCE = re.compile(r'(?<![A-Za-z0-9_.])@("[^"]*|[^\s@"]*)$')
Kind = Literal["agent", "variable", "keyword", "file", "param"]
Found = Iterator[tuple[str, Kind]]


class Completer:
    """An IPython matcher. In our magics and prompts, it takes the place of Python's completions."""

    matcher_api_version = 2
    matcher_identifier = "jupyter_interactions"
    matcher_priority = 100

    def __init__(self, cells: "CellTracker", completer: Any) -> None:
        self._completer = completer
        self._cells = cells
        self.__qualname__ = self.matcher_identifier

    def __call__(self, context: Any) -> dict[str, Any] | list[str]:
        if isinstance(context, str):
            return self._for_ipython_7(context)
        from IPython.core.completer import SimpleCompletion

        found = self._matches(context.text_until_cursor, is_prose=bool(_CELL.match(context.full_text)))
        if found is None:
            return {"completions": []}
        completions = [SimpleCompletion(text, type=kind) for text, kind in found[1].items()]
        return {"completions": completions, "matched_fragment": found[0], "suppress": True, "ordered": True}

    def _for_ipython_7(self, token: str) -> list[str]:
        """It gives a matcher only the line, and replaces only the token, which leaves out the `@`."""
        before = self._completer.text_until_cursor
        fragment, matches = self._matches(before, is_prose=not before.startswith("@")) or ("", {})
        return [text[len(fragment) - len(token) :] for text in matches if fragment.endswith(token)]

    def _matches(self, before: str, *, is_prose: bool) -> tuple[str, dict[str, Kind]] | None:
        """What has been typed of a word, and what it could be. None outside our magics and prompts."""
        line = _LINE.fullmatch(before)
        reference = None
        if line or is_prose:
            reference = _REFERENCE.search(before)
        if reference:
            fragment, found = reference[0], self._references(reference[1])
        elif line:
            *earlier, fragment = re.split(r"\s+", line[2])
            found = self._words(line[1], [word for word in earlier if word], fragment)
        else:
            return None
        return fragment, {
            text: kind for text, kind in found if text.replace('"', "").startswith(fragment.replace('"', ""))
        }

    def _references(self, typed: str) -> Found:
        from ..prompts.expand import SPECIAL_NAMES
        from ..session.agent_names import known_agents

        yield from ((f"@{name}", "agent") for name in known_agents(self._cells.session))
        yield from ((f"@{name}", "variable") for name in self._variables())
        yield from ((f"@{name}", "keyword") for name in SPECIAL_NAMES)
        yield from _files(typed.lstrip('"'))

    def _variables(self) -> list[str]:
        from ..tools.kernel import variables

        shell = self._cells.session.shell
        return sorted(variables(shell, shell.user_ns))

    def _words(self, magic: str, earlier: list[str], fragment: str) -> Found:
        if magic == "chain":
            yield from ((word, "keyword") for word in self._chain_words(earlier) if word)
        elif magic == "jobs":
            yield from ((word, "keyword") for word in self._jobs_words(earlier) if word)
        elif option := _option_awaiting_value(earlier):
            yield from self._values(option)
        elif fragment.startswith("-"):
            yield from _flags(magic, earlier)

    def _chain_words(self, earlier: list[str]) -> Iterable[str]:
        from . import chain

        if not earlier:
            return chain.COMMANDS
        if earlier in (["use"], ["forget"]):
            return self._cells.session.tree.chains()
        return ()

    def _jobs_words(self, earlier: list[str]) -> Iterable[str]:
        from . import jobs

        if not earlier:
            return jobs.COMMANDS
        if len(earlier) == 1:
            return [row["id"] for row in self._cells.session.cards.rows()]
        return ()

    def _values(self, option: str) -> Found:
        from ..options import Options
        from ..session.agent_names import known_agents
        from ..session.toolset import Toolset
        from ..tools.toolbox import GOOGLE_TOOLS

        session = self._cells.session
        values: Iterable[str]
        if option == "model":
            values = SUGGESTED
        elif option == "chain":
            values = session.tree.chains()
        elif option == "skills":
            values = session.catalogue().skills
        elif option == "agent":
            values = known_agents(session)
        elif option == "tools":
            values = [
                *GOOGLE_TOOLS,
                *Toolset(session, Options(), {}).own_tools.by_name,
                *(f"mcp:{name}" for name in session.catalogue().configuration.servers),
            ]
        else:
            values = TABLE[option].choices
        yield from ((value, "keyword") for value in values)
        if TABLE[option].kind in (object, list) and option not in ("skills", "set"):
            yield from ((value, "variable") for value in self._variables())


def _option_awaiting_value(earlier: list[str]) -> str | None:
    """The option whose value comes after these words. A command of `%agent` takes an agent's name."""
    from . import agents

    if not earlier:
        return None
    option = FLAGS.get(earlier[-1])
    if option is None and earlier[-1] in agents.COMMANDS:
        return "agent"
    if option is None or TABLE[option].kind is bool:
        return None
    return option


def _flags(magic: str, earlier: list[str]) -> Found:
    """The long flags, unless the prompt has begun."""
    from . import agents

    try:
        _, prompt = parse_line(" ".join(earlier))
    except InteractionsError:
        return
    if prompt:
        return
    flags = list(FLAGS)
    if magic == "agent":
        flags += agents.COMMANDS
    yield from ((flag, "param") for flag in flags if flag.startswith("--"))


def _files(typed: str) -> Found:
    folder = typed[: typed.rfind("/") + 1]
    with suppress(OSError), os.scandir(os.path.expanduser(folder or ".")) as entries:  # noqa: PTH111
        wanted = (entry for entry in entries if (folder + entry.name).startswith(typed))
        for entry in sorted(islice(wanted, 500), key=lambda entry: entry.name):
            if entry.name.startswith("."):
                continue
            path = folder + entry.name
            if entry.is_dir():
                path += "/"
            if " " in path:
                path = f'"{path}"'
            yield f"@{path}", "file"
