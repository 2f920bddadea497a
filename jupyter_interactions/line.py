"""A magic's line: options first, and the rest is prompt, as typed."""

import re
from collections.abc import Container
from typing import Any

from .errors import InputError, did_you_mean
from .options import TABLE, Option

FLAGS = {flag: name for name, option in TABLE.items() for flag in option.flags}
_FLAG = re.compile(r"\s*(--[A-Za-z][\w-]*|-[A-Za-z]+|--)(?:(=)|(?=\s|$))")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "「": "」"}


def parse_line(line: str, until: Container[str] = ()) -> tuple[dict[str, Any], str]:
    """The options, and the rest. The words in `until` start the rest too."""
    given: dict[str, Any] = {}
    while (found := _FLAG.match(line)) and found[1] not in until:
        word, line = found[1], line[found.end() :]
        if word == "--":
            break
        flags = [word] if word.startswith("--") else [f"-{letter}" for letter in word[1:]]
        for flag in flags:
            if flag not in FLAGS or (flag is not flags[-1] and TABLE[FLAGS[flag]].kind is not bool):
                raise InputError(
                    f"There is no option {word}.{did_you_mean(word, FLAGS)}\n"
                    "`%gemini?` lists the options. To start a prompt with a dash, put `--` before it."
                )
            name, option = FLAGS[flag], TABLE[FLAGS[flag]]
            if option.kind is bool and found[2]:
                raise InputError(f"{flag} takes no value. Remove the `=`.")
            value: Any = True
            if option.kind is not bool:
                value, line = _take_value(flag, option, line.lstrip())
            given[name] = [*given.get(name, ()), value] if option.kind is list else value
    return given, line.strip()


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    lists = {
        name: first[name] + second[name] for name in first.keys() & second.keys() if TABLE[name].kind is list
    }
    return first | second | lists


def _take_value(flag: str, option: Option, text: str) -> tuple[Any, str]:
    if not text or ((next_flag := _FLAG.match(text)) and next_flag[1] in FLAGS):
        raise InputError(f"{flag} needs a value: {flag} {option.metavar}")
    value, rest = take_word(text, expression=option.kind in (object, list))
    return (int(value) if option.kind is int and re.fullmatch(r"-?\d{1,18}", value) else value), rest


def take_word(text: str, *, expression: bool = False) -> tuple[str, str]:
    """The first word, and the rest. Quotes hold spaces together; in an expression, so do brackets."""
    if closing := _QUOTES.get(text[:1]):
        end = re.compile(rf"(?<!\\){closing}(?=\s|$)").search(text, 1) or re.compile(
            f"{closing}(?=\\s|$)"
        ).search(text, 1)
        if end is None:
            raise InputError(
                f"The quote that starts {text[:30]} is never closed. Add {closing} and a space after it."
            )
        return text[1 : end.start()].replace("\\" + closing, closing), text[end.end() :]
    depth = 0
    for piece in re.finditer(r"""(?:"[^"]*"|'[^']*'|[\s()\[\]{}])""" if expression else r"\s", text):
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        if piece[0].isspace() and depth <= 0:
            return text[: piece.start()], text[piece.start() :]
    if depth > 0:
        raise InputError(f"A bracket in {text[:40]} is never closed.")
    return text, ""


def words(line: str) -> list[str]:
    found = []
    while line := line.lstrip():
        word, line = take_word(line)
        found.append(word)
    return found


def option_rows() -> list[tuple[str, str]]:
    return [
        (
            f"{', '.join(option.flags)} {option.metavar}".strip(),
            option.help + (f" One of {', '.join(option.choices)}." if option.choices else ""),
        )
        for option in TABLE.values()
    ]


def option_help() -> str:
    return "\n\nOptions:\n\n" + "\n".join(f"  {flags:<22} {text}" for flags, text in option_rows())
