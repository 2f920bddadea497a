"""What a cell's text says about privacy. It is read without running the cell, which may fail or never run."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

from ..api.models import facts_of
from ..errors import InputError
from ..line import parse_line
from ..options import VARIABLE, is_comparison

Restriction = Literal["no_store", "local"]
RESTRICTIONS: tuple[Restriction, ...] = ("no_store", "local")

_MAGIC = re.compile(r"^(?:[^\n=%#]+=)?[ \t]*%(%?)(gemini|agent|chain)\b(.*)", re.MULTILINE)
_FUNCTIONS = ("ask", "ask_async", "map_rows")
_CALL = re.compile(rf"\b(?:{'|'.join(_FUNCTIONS)})\s*\(")
_NO_STORE = re.compile(r"--no-store\b|\bno_store\s*=\s*(?!False)")
_LOCAL = re.compile(r"""(?:\s-[a-z]*m|--model|\bmodel)[\s=]+["']?local\b""")
_CHAIN = re.compile(r"""(?:\s-c|--chain|\bchain\s*=)[\s=]*["']?([\w-]+)""")


@dataclass(frozen=True)
class Statement:
    """One prompt or `%chain` command, as it bears on privacy."""

    chain: str | None = None
    """None for the chain in use."""
    sets: frozenset[Restriction] = frozenset()
    lifts: frozenset[Restriction] = frozenset()
    binds_chain: bool = True
    """False for `--alone`, `--map` and comparisons, whose options bind that call only."""
    is_prompt: bool = True
    selects_chain: bool = False

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Statement":
        """From a prompt's options, by their Python names."""
        model, sets, lifts = options.get("model"), set[Restriction](), set[Restriction]()
        if options.get("no_store"):
            sets.add("no_store")
        if model == "local" or (isinstance(model, list) and "local" in model):
            sets.add("local")
        elif model not in (None, "scripted"):
            lifts.add("local")
        if options.get("new"):
            lifts.update(RESTRICTIONS)
        binds_chain = not options.get("alone") and options.get("map") is None
        if is_comparison(options):
            binds_chain = False
        if isinstance(model, str) and facts_of(model).takes_prompt_alone:
            binds_chain = False
        chain = options.get("chain")
        if not isinstance(chain, str):
            chain = None
        return cls(chain, frozenset(sets), frozenset(lifts - sets), binds_chain)

    def without_lifts(self) -> "Statement":
        return Statement(self.chain, self.sets, binds_chain=self.binds_chain)


@lru_cache(4096)
def statements_in(source: str) -> tuple[Statement, ...]:
    found: list[tuple[int, Statement]] = []
    for magic in _MAGIC.finditer(source):
        line = source.count("\n", 0, magic.start()) + 1
        found += [(line, statement) for statement in _magic(magic[2], magic[3])]
        if magic[1]:  # the rest of the cell is its prompt
            source = source[: magic.start()]
            break
    if _CALL.search(source):
        found += _calls(source)
    return tuple(statement for _, statement in sorted(found, key=lambda item: item[0]))


def _magic(name: str, line: str) -> Iterator[Statement]:
    if name == "chain":
        command, chain = [*line.split(), "", ""][:2]
        statement = Statement(chain or None, is_prompt=False, selects_chain=bool(chain))
        if command == "new":
            yield replace(statement, lifts=frozenset(RESTRICTIONS))
        elif command == "use":
            yield statement
        return
    try:
        options, rest = parse_line(line)
        if name == "agent" and rest.startswith("@"):
            options |= parse_line(rest.partition(" ")[2])[0]
    except InputError:
        yield _guess(line)
        return
    yield _statement(options)


def _statement(options: Mapping[str, Any]) -> Statement:
    """A job or a dry run leaves the conversation where it is, and so lifts nothing for the prompts after it."""
    statement = Statement.of(options)
    if options.get("background") or options.get("dry_run"):
        return statement.without_lifts()
    return statement


def _guess(text: str) -> Statement:
    """For text with a mistake in it: whatever looks like a restriction is one, and nothing is lifted."""
    options: dict[str, Any] = {"no_store": _NO_STORE.search(text)}
    if _LOCAL.search(text):
        options["model"] = "local"
    if chain := _CHAIN.search(text):
        options["chain"] = chain[1]
    return Statement.of(options)


def _calls(source: str) -> Iterator[tuple[int, Statement]]:
    python = re.sub(r"(?m)^([ \t]*+)(?:[^\n=%#]+=[ \t]*)?[%!].*", r"\1pass", source)
    try:
        tree = ast.parse(python)
    except (SyntaxError, ValueError, RecursionError):
        yield 0, _guess(source)
        return
    functions = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    ]
    only_defined = {inner for function in functions for inner in ast.walk(function)}
    for node in ast.walk(tree):
        if not isinstance(node, ast.Call):
            continue
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
        if name not in _FUNCTIONS:
            continue
        options: dict[str, Any] = {}
        for keyword in node.keywords:
            if isinstance(keyword.value, ast.Constant):
                options[str(keyword.arg)] = keyword.value.value
            elif isinstance(keyword.value, ast.List | ast.Tuple) and keyword.arg in VARIABLE:
                values = [getattr(item, "value", item) for item in keyword.value.elts]
                options[str(keyword.arg)] = values[0] if len(values) == 1 else values
            elif keyword.arg in ("no_store", "map"):
                options[keyword.arg] = True
        if name == "map_rows" or node in only_defined:
            options["alone"] = True
        yield node.lineno, _statement(options)


@lru_cache(4096)
def restrictions_in(source: str) -> frozenset[Restriction]:
    """All that its prompts ask for, on any chain."""
    return frozenset(restriction for statement in statements_in(source) for restriction in statement.sets)
