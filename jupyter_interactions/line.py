"""A magic's line: options first, and the rest is prompt, as typed."""

import re
from collections.abc import Container, Iterator
from typing import Any

from .errors import InputError, did_you_mean
from .options import MOST_NEEDED, TABLE, Group, Option, add_option


def _names_by_flag() -> dict[str, str]:
    names = {}
    for name, option in TABLE.items():
        for flag in option.flags:
            names[flag] = name
    return names


FLAGS = _names_by_flag()
# `--word`, `-abc` or a bare `--`, and the `=` if one follows it.
_FLAG = re.compile(r"\s*(--[A-Za-z][\w-]*|-[A-Za-z]+|--)(?:(=)|(?=\s|$))")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "「": "」"}
_SPACE = re.compile(r"\s")
# What bears on where an expression ends: a string in quotes, a space or a bracket.
_EXPRESSION_MARK = re.compile(r"""(?:"[^"]*"|'[^']*'|[\s()\[\]{}])""")


def parse_line(line: str, until: Container[str] = ()) -> tuple[dict[str, Any], str]:
    """The options, and the rest. The words in `until` start the rest too."""
    given: dict[str, Any] = {}
    while found := _FLAG.match(line):
        word, equals_sign = found.groups()
        if word in until:
            break
        line = line[found.end() :]
        if word == "--":
            break
        for flag in _flags_in(word):
            name = FLAGS[flag]
            option = TABLE[name]
            if option.kind is bool:
                if equals_sign:
                    raise InputError(f"{flag} takes no value. Remove the `=`.")
                given[name] = True
                continue
            value, line = _take_value(flag, option, line.lstrip())
            if option.kind is list:
                value = [value]
            add_option(given, name, value)
    return given, line.strip()


def _flags_in(word: str) -> Iterator[str]:
    """The flag, or each of a group such as `-qm`, in which only the last may take a value."""
    if word.startswith("--"):
        flags = [word]
    else:
        flags = [f"-{letter}" for letter in word[1:]]
    for number, flag in enumerate(flags, 1):
        if flag not in FLAGS or (number < len(flags) and TABLE[FLAGS[flag]].kind is not bool):
            raise InputError(
                f"There is no option {word}.{did_you_mean(word, FLAGS)}\n"
                "`%gemini?` lists the options. To start a prompt with a dash, put `--` before it."
            )
        yield flag


def merged(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    given = dict(first)
    for name, value in second.items():
        add_option(given, name, value)
    return given


def _take_value(flag: str, option: Option, text: str) -> tuple[Any, str]:
    next_flag = _FLAG.match(text)
    if not text or (next_flag and next_flag[1] in FLAGS):
        raise InputError(f"{flag} needs a value: {flag} {option.metavar}")
    value, rest = take_word(text, expression=option.kind in (object, list))
    if option.kind is int and re.fullmatch(r"-?\d{1,18}", value):
        return int(value), rest
    return value, rest


def take_word(text: str, *, expression: bool = False) -> tuple[str, str]:
    """The first word, and the rest. Quotes hold spaces together; in an expression, so do brackets."""
    if closing := _QUOTES.get(text[:1]):
        return _take_quoted(text, closing)
    if text.startswith("@") and (closing := _QUOTES.get(text[1:2])):
        name, rest = _take_quoted(text[1:], closing)
        return f"@{text[1]}{name}{closing}", rest
    marks = _EXPRESSION_MARK if expression else _SPACE
    depth = 0
    for mark in marks.finditer(text):
        if mark[0] in "([{":
            depth += 1
        elif mark[0] in ")]}":
            depth -= 1
        elif mark[0].isspace() and depth <= 0:
            return text[: mark.start()], text[mark.start() :]
    if depth > 0:
        raise InputError(f"A bracket in {text[:40]} is never closed.")
    return text, ""


def _take_quoted(text: str, closing: str) -> tuple[str, str]:
    """A quote closes only at the end of a word. One after a backslash closes only if no other does."""
    at_word_end = rf"{closing}(?=\s|$)"
    end = re.compile(rf"(?<!\\){at_word_end}").search(text, 1)
    if end is None:
        end = re.compile(at_word_end).search(text, 1)
    if end is None:
        raise InputError(
            f"The quote that starts {text[:30]} is never closed. Add {closing} and a space after it."
        )
    return text[1 : end.start()].replace("\\" + closing, closing), text[end.end() :]


def words(line: str) -> list[str]:
    found = []
    while line := line.lstrip():
        word, line = take_word(line)
        found.append(word)
    return found


def option_sections() -> dict[str, list[tuple[str, str]]]:
    """Under each heading, how its options are written and what they do."""
    sections = {"The options that most people need": [_row(TABLE[name]) for name in MOST_NEEDED]}
    for group in Group:
        sections[group.value] = [_row(option) for option in TABLE.values() if option.group is group]
    return sections


def _row(option: Option) -> tuple[str, str]:
    usage = f"{', '.join(option.flags)} {option.metavar}".strip()
    about = option.help
    if option.choices:
        about += f" One of {', '.join(option.choices)}."
    return usage, about


def option_help() -> str:
    lines = [""]
    for heading, rows in option_sections().items():
        lines += ["", f"{heading}:", *(f"  {usage:<24} {about}" for usage, about in rows)]
    return "\n".join(lines)
