"""A prompt as typed, to the text and attachments that are sent."""

import os
import re
import unicodedata
from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, did_you_mean
from ..steps import Json, StepDict, clip, size_label, text_block, text_in, user_input
from .addresses import attach_url
from .attachment import LARGEST_TEXT, Attachment, check_size
from .file_groups import MOST_FILES, as_paths, attach_files, files_matching, no_match
from .files import SUFFIXES, attach_file, path_named
from .insertions import SPEC, inserted, kind_of_code
from .lookup import PATH, SELECTION, follow, not_evaluated
from .objects import Encoding, encode
from .reference_ends import possible_names, without_punctuation
from .scan import Token, scan

_URL = re.compile(r"https?://[!-~]+")
SPECIAL_NAMES = ("above", "notebook", "error", "cells")
"""What a reference means in a kernel, unless a variable has that name."""
# A path that ends in one or more suffixes, such as data/sales.tar.gz.
_FILE_NAME = re.compile(r"[\w~./\\-]*?[\w-](\.[A-Za-z][A-Za-z0-9]*)+(?![A-Za-z0-9_/])")
_SEVERAL_WORDS = re.compile(r"[^\W\d]\w*( \w+)+")
_WORD = re.compile(r"[^\W\d][\w-]*")


@dataclass(frozen=True)
class Column:
    """A place in a `--map` prompt that each row fills."""

    name: str
    path: str = ""
    spec: str = ""


@dataclass
class PromptNames:
    """What a prompt's names can mean."""

    names: Mapping[str, Any]
    specials: Mapping[str, Callable[[], Attachment]] = field(default_factory=dict)
    agents: Callable[[], Collection[str]] = tuple
    columns: Collection[str] = ()
    as_files: bool = False
    as_answer: Callable[[str, Any], Any] = lambda _, value: value
    """From a reference and its value to what is attached: an earlier answer comes with its sources and media."""
    keeps_undefined: bool = False
    """Whether an undefined `{name}` stays as it was typed, and is not refused."""

    def attach(self, name: str, value: Any) -> Attachment:
        """Only a list of paths that the user named stands for its files. From a tool it is a list of names."""
        if paths := as_paths(value):
            return attach_files(name, paths, as_file=self.as_files)
        return encode(name, self.as_answer(name, value), Encoding(as_file=self.as_files))


@dataclass
class Expansion:
    """A prompt with its names resolved: the text in parts, and what its `@references` turned out to be."""

    parts: list[str | Column] = field(default_factory=list)
    attachments: dict[str, Attachment] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)
    """The columns that each row attaches."""
    agents: dict[str, None] = field(default_factory=dict)
    unknown: dict[str, None] = field(default_factory=dict)
    inserted: dict[str, str] = field(default_factory=dict)
    """What each `{name}` was filled with, in words."""
    unfilled: dict[str, None] = field(default_factory=dict)
    """What stands in braces that look as if they should have been filled."""

    def listings(self) -> list[tuple[str, str]]:
        attached = [item.listing() for item in self.attachments.values()]
        return attached + [(f"{{{name}}}", about) for name, about in self.inserted.items()]

    def notices(self) -> list[str]:
        notices = []
        if unknown := ", ".join(f"@{word}" for word in self.unknown):
            notices.append(
                f"Sent as text, since no variable, file or agent has that name: {clip(unknown, 200)}"
            )
        if unfilled := ", ".join(f"{{{text}}}" for text in self.unfilled):
            notices.append(f"Sent as text, since it is not a variable's name: {clip(unfilled, 200)}")
        return notices

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    def blocks(self) -> list[Json]:
        blocks = []
        for attachment in self.attachments.values():
            if attachment.blocks:
                blocks += attachment.labelled()
        return blocks

    def step(self, *notes: str) -> StepDict:
        """The attachments, any notes of our own, and last the prompt."""
        return user_input(*self.blocks(), *map(text_block, notes), text_block(self.text))


def expand(prompt: str, known: PromptNames, *, raw: bool = False) -> Expansion:
    check_size("The prompt", len(prompt), LARGEST_TEXT, "text", "Shorten it.")
    if raw:
        return Expansion([prompt])
    expansion = Expansion()
    position, size = 0, len(prompt)
    seen: set[str] = set()
    filled: dict[tuple[str, str], str | Column | None] = {}
    for token in scan(prompt):
        if token.kind in ("quoted", "reference"):
            if not _refer_to_selection(token, prompt, known, expansion) and token.text not in seen:
                seen.add(token.text)
                _refer(token, known, expansion)
            continue
        part = filled.get((token.kind, token.text)) or _insert(token, prompt, known, expansion)
        filled[token.kind, token.text] = part
        if part is None:
            continue
        expansion.parts += [prompt[position : token.start], part]
        position = token.end
        if isinstance(part, str):
            size += len(part)
        check_size("The prompt with its insertions", size, LARGEST_TEXT, "text", "Insert less.")
    expansion.parts.append(prompt[position:])
    return expansion


def first_reference(prompt: str, known: PromptNames) -> str | None:
    """The first `@name` or `{name}` that `expand` would resolve. Nothing is read or evaluated."""
    for token in scan(prompt):
        if token.kind == "insertion":
            path = _path_in_braces(_composed(token.text), known)
            if path and path["root"] in known.names:
                return f"{{{token.text}}}"
        elif token.kind != "literal":
            if url := _URL.match(token.text):
                return f"@{url[0]}"
            for name in possible_names(token):
                is_known = _starts_with_variable(_composed(name), known) or name in known.specials
                if is_known or _is_on_disk(name) or _is_pattern(name) or name in known.agents():
                    return f"@{name}"
    return None


def attach_objects(objects: Sequence[Any], known: PromptNames, expansion: Expansion) -> None:
    """The objects that follow a prompt in Python. A file goes by its name, and anything else by its place."""
    for number, value in enumerate(objects, 1):
        if isinstance(value, Path) and value.name and value.name not in expansion.attachments:
            name = value.name
        else:
            name = f"argument{number}"
        expansion.attachments[name] = known.attach(name, value)


def _insert(token: Token, prompt: str, known: PromptNames, expansion: Expansion) -> str | Column | None:
    """What stands for the braces, or None to leave them as they are."""
    text = _composed(token.text)
    column = _column_in_braces(text, known.columns)
    path = _path_in_braces(text, known)
    if token.kind == "literal":
        if path or column:
            return f"{{{token.text}}}"
        return None
    if column:
        return column
    if path is None:
        _check_unfilled(text, known, expansion)
        return None
    root, spec = path["root"], text[path.end() :]
    if root in known.columns:
        return Column(root, path[0], spec)
    if root in known.names:
        value = inserted(path[0], follow(path[0], known.names), spec)
        expansion.inserted[text] = f"{value.about}, {size_label(value.size)}"
        return text_in(value.blocks)
    if prompt[token.start - 1 : token.start] == "$":  # a shell's ${HOME}
        return None
    if not known.keeps_undefined:
        raise _undefined(text, known, root)
    expansion.unfilled[text] = None
    return None


def _check_unfilled(text: str, known: PromptNames, expansion: Expansion) -> None:
    """For braces that hold no path. The user should hear of those that were meant to be filled."""
    if known.columns and _SEVERAL_WORDS.fullmatch(text):
        raise _undefined(text, known)
    kind = kind_of_code(text, ChainMap(dict.fromkeys(known.columns), known.names))  # type: ignore[arg-type]
    if kind == "call":
        raise not_evaluated(f"{{{text}}}")
    if kind:
        expansion.unfilled[text] = None


def _composed(text: str) -> str:
    """With each accent as part of its letter, as in Python's own names."""
    return unicodedata.normalize("NFC", text)


def _column_in_braces(text: str, columns: Collection[str]) -> Column | None:
    """The column with the longest name that the text holds, with nothing after it but a format."""
    for column in sorted(columns, key=len, reverse=True):
        name = _composed(column)
        if text.startswith(name) and SPEC.fullmatch(text, len(name)):
            return Column(column, "", text[len(name) :])
    return None


def _path_in_braces(text: str, known: PromptNames) -> re.Match[str] | None:
    """The path that the text holds, with nothing after it but a format. A selection counts only of a variable."""
    path = SELECTION.match(text)
    if path and path["root"] not in known.names:
        path = PATH.match(text)
    if path and SPEC.fullmatch(text, path.end()):
        return path
    return None


def _undefined(text: str, known: PromptNames, root: str = "") -> InputError:
    public = [name for name in (*known.columns, *known.names) if not name.startswith("_")]
    kind = "column or variable" if known.columns else "variable"
    return InputError(
        f"{{{text}}} names no {kind}.{did_you_mean(root or text, public)} Nothing was sent.\n"
        f"Define it; or, to send the braces, write {{{{{text}}}}} or use --raw."
    )


def _refer_to_selection(token: Token, prompt: str, known: PromptNames, expansion: Expansion) -> bool:
    """Attach `@df[…]` where the brackets hold more than a key. Refuse a call, which would else attach too much."""
    found = token.kind == "reference" and SELECTION.match(prompt, token.end, token.end + 2000)
    if not found or found["root"] not in known.names or found["root"] in known.columns:
        return False
    name, after = found[0], prompt[found.end() : found.end() + 1]
    is_code = after == "[" or (after == "(" and _is_callable(name, known))
    if not is_code and PATH.fullmatch(name) and name in token.text:
        return False
    if any(_is_on_disk(other) for other in possible_names(token) if len(other) >= len(name)):
        return False
    if is_code:
        raise not_evaluated(f"@{name}{after}…")
    _attach_variable(name, known, expansion)
    return True


def _is_callable(path: str, known: PromptNames) -> bool:
    try:
        return callable(follow(path, known.names))
    except InputError:
        return False


def _attach_variable(name: str, known: PromptNames, expansion: Expansion) -> None:
    if name not in expansion.attachments:
        expansion.attachments[name] = known.attach(name, follow(name, known.names))
    expansion.attachments[name].variable = re.split(r"[.\[]", name)[0]


def _refer(token: Token, known: PromptNames, expansion: Expansion) -> None:
    """Add to the expansion what an `@reference` names, or note that it names nothing."""
    if url := _URL.match(token.text):
        address = without_punctuation(url[0])
        if address not in expansion.attachments:
            expansion.attachments[address] = attach_url(address)
        return
    for name in possible_names(token):
        if _resolve(name, known, expansion, quoted=token.kind == "quoted"):
            return
    word = _WORD.match(_composed(token.text))
    if not word:
        return
    if known.columns:
        raise InputError(
            f"@{word[0]} names no column, variable or file.{did_you_mean(word[0], known.columns)}\n"
            "Correct it, or put it in backticks if it is only text."
        )
    expansion.unknown[word[0]] = None


def _resolve(name: str, known: PromptNames, expansion: Expansion, *, quoted: bool) -> bool:
    """Add the column, variable, special name, agent or file of this name. False if there is none."""
    attachments = expansion.attachments
    composed = _composed(name)
    if column := next((column for column in known.columns if _composed(column) == composed), None):
        expansion.columns[column] = None
    elif _starts_with_variable(composed, known) and _stands(composed, known):
        _attach_variable(composed, known, expansion)
    elif name in known.specials:
        if name not in attachments:
            attachments[name] = known.specials[name]()
    elif name in known.agents():
        expansion.agents[name] = None
    elif _is_pattern(name):
        if not (paths := files_matching(name, MOST_FILES)):
            raise no_match(name)
        attachments[name] = attach_files(name, paths, as_file=known.as_files)
    elif _is_meant_as_file(name, quoted=quoted):
        if name not in attachments:
            attachments[name] = attach_file(name, path_named(name), as_file=known.as_files)
    else:
        return False
    return True


def _starts_with_variable(name: str, known: PromptNames) -> bool:
    path = PATH.fullmatch(name)
    return path is not None and path["root"] in known.names


def _is_on_disk(name: str) -> bool:
    if name.endswith((".", "~")):
        return False
    return os.path.exists(path_named(name))  # noqa: PTH110 (never raises)


def _is_pattern(name: str) -> bool:
    """Whether its `*` stands for parts of files' names, and is no product or emphasis."""
    has_shape = name.endswith("/*") or ("*" in name and Path(name).suffix.lower() in SUFFIXES)
    if not has_shape and "*" in name and _FILE_NAME.fullmatch(name.replace("*", "x")):
        return bool(files_matching(name, 1))
    return has_shape and not re.search(r"[,;()]", name)


def _is_meant_as_file(name: str, *, quoted: bool) -> bool:
    """True also of a file that is missing, if the name is quoted or has the shape of a file's."""
    if quoted and not name.endswith((".", "~")):
        return True
    if _is_on_disk(name):
        return True
    if not _FILE_NAME.fullmatch(_composed(name)):
        return False
    return Path(name).suffix.lower() in SUFFIXES or "/" in name


def _stands(name: str, known: PromptNames) -> bool:
    """Whether this path is the reference, rather than a file's name or a name with Japanese joined on."""
    last = name.rpartition(".")[2]
    if "." not in name or name.endswith("]"):
        return True
    try:
        follow(name, known.names)
    except InputError:
        if last.isascii() and f".{last.lower()}" not in SUFFIXES and not _is_on_disk(name):
            raise
        return False
    return not os.path.isfile(path_named(name))  # noqa: PTH113
