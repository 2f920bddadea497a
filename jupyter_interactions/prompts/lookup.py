"""`name.attribute[key]` in a namespace. Nothing is ever called."""

import ast
import re
from collections.abc import Mapping
from typing import Any

from ..errors import InputError, did_you_mean
from ..steps import clip

_NAME = r"[^\W\d]\w*"
# One step of a path: .attribute, [0], ['key'], ["key"], [name] or [start:stop].
_PART = re.compile(
    rf"""\.({_NAME})|\[(?:(-?\d{{1,18}})|'([^']*)'|"([^"]*)"|({_NAME})|(-?\d{{0,18}}):(-?\d{{0,18}}))\]"""
)
PATH = re.compile(rf"(?P<root>{_NAME})(?:{_PART.pattern})*")
_FLAT = r"""[^\[\]'"\n]|'[^'\n]*'|"[^"\n]*\""""
# Square brackets up to three deep, with any text in them.
_BRACKETS = rf"\[(?:{_FLAT}|\[(?:{_FLAT}|\[(?:{_FLAT})*\])*\])*\]"
_STEP = re.compile(rf"\.{_NAME}|{_BRACKETS}")
SELECTION = re.compile(rf"(?P<root>{_NAME})(?:{_STEP.pattern})*")
"""A path whose brackets may hold more than a key, as in `df[["a"]]` or `df.loc[df.dose > 5, "a"]`."""
_EVALUATED = (
    *(ast.Name, ast.Attribute, ast.Constant, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Load),
    *(
        ast.Compare,
        ast.cmpop,
        ast.UnaryOp,
        ast.USub,
        ast.Invert,
        ast.BinOp,
        ast.BitAnd,
        ast.BitOr,
        ast.Add,
        ast.Sub,
    ),
)


def not_evaluated(written: str) -> InputError:
    return InputError(
        f"{clip(written, 80)} is not evaluated, since a prompt runs no code. Nothing was sent.\n"
        "Assign it first, and name the variable; or put it in backticks if it is only text."
    )


def follow(path: str, names: Mapping[str, Any]) -> Any:
    """The value of a path that matches `SELECTION` and whose root is in `names`."""
    found = SELECTION.fullmatch(path)
    assert found
    value = names[found["root"]]
    for step in _STEP.finditer(path, found.end("root")):
        attribute = step[0][1:] if step[0].startswith(".") else ""
        try:
            if not attribute:
                value = value[_key(step[0], path, names)]
            elif isinstance(value, Mapping) and attribute in value:
                value = value[attribute]
            else:
                value = getattr(value, attribute)
        except InputError:
            raise
        except Exception as error:  # a property or an index is the user's code
            hint = ""
            if attribute:
                hint = did_you_mean(attribute, dir(value))
            raise InputError(
                f"{path[: step.start()]} has no {step[0]} ({type(error).__name__}: {clip(str(error), 100)}).{hint}\n"
                "Correct it, or put it in backticks if it is only text."
            ) from None
    return value


def _key(brackets: str, path: str, names: Mapping[str, Any]) -> Any:
    """What stands between square brackets: keys, lists, slices, and comparisons joined by `&`, `|` and `~`."""
    if simple := _PART.fullmatch(brackets):
        return _simple_key(simple, names)
    try:
        subscript = ast.parse(f"_{brackets}", mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise not_evaluated(path) from None
    if not isinstance(subscript, ast.Subscript) or not all(
        isinstance(node, _EVALUATED) for node in ast.walk(subscript)
    ):
        raise not_evaluated(path)
    return eval(compile(ast.Expression(subscript.slice), "<prompt>", "eval"), {"__builtins__": {}}, names)


def _simple_key(part: re.Match[str], names: Mapping[str, Any]) -> Any:
    _, index, single_quoted, double_quoted, word, start, stop = part.groups()
    if word:  # a variable, as in an f-string; else a key, as in str.format
        return names.get(word, word)
    if index:
        return int(index)
    if start is not None:
        return slice(_bound(start), _bound(stop))
    if single_quoted is not None:
        return single_quoted
    return double_quoted


def _bound(digits: str) -> int | None:
    if not digits:
        return None
    return int(digits)
