"""A prompt as typed, to the text and attachments that are sent."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, did_you_mean
from ..settings import path_of
from ..steps import Json, StepDict, text_block, user_input
from .attachment import LARGEST_TEXT, Attachment, check_size, text_attachment
from .files import SUFFIXES, attach_file, attach_url
from .lookup import PATH, follow
from .objects import encode, lacks, write
from .scan import Token, scan

# What may follow a name in braces, as in an f-string: !r or !s, then a format such as :>8.2f or :%Y.
_SPEC = re.compile(
    r"(?:![rs])?(?::(?:(?:.?[<>=^])?[+-]?z?#?\d{0,3}[,_]?(?:\.\d{1,3})?[bcdeEfFgGnosxX%]?(?<!:)|%.*))?"
)
_URL = re.compile(r"https?://[!-~]+")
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
    specials: Mapping[str, Callable[[], str]] = field(default_factory=dict)
    agents: Callable[[], Collection[str]] = tuple
    columns: Collection[str] = ()
    as_files: bool = False


@dataclass
class Expansion:
    """A prompt with its names resolved: the text in parts, and what its `@references` turned out to be."""

    parts: list[str | Column] = field(default_factory=list)
    attachments: dict[str, Attachment] = field(default_factory=dict)
    columns: dict[str, None] = field(default_factory=dict)
    """The columns that each row attaches."""
    agents: dict[str, None] = field(default_factory=dict)
    unknown: dict[str, None] = field(default_factory=dict)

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
    for token in scan(prompt):
        if token.kind in ("quoted", "reference"):
            if token.text not in seen:
                seen.add(token.text)
                _refer(token, known, expansion)
            continue
        part = _insert(token, prompt, known)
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
            path = _path_in_braces(token.text)
            if path and path["root"] in known.names:
                return f"{{{token.text}}}"
        elif token.kind != "literal":
            if url := _URL.match(token.text):
                return f"@{url[0]}"
            for name in _possible_names(token):
                is_known = _starts_with_variable(name, known) or name in known.specials
                if is_known or _is_on_disk(name) or name in known.agents():
                    return f"@{name}"
    return None


def attach_objects(objects: Sequence[Any], known: PromptNames, expansion: Expansion) -> None:
    """The objects that follow a prompt in Python. A file goes by its name, and anything else by its place."""
    for number, value in enumerate(objects, 1):
        if isinstance(value, Path) and value.name and value.name not in expansion.attachments:
            name = value.name
        else:
            name = f"argument{number}"
        expansion.attachments[name] = encode(name, value, as_file=known.as_files)


def _insert(token: Token, prompt: str, known: PromptNames) -> str | Column | None:
    """What stands for the braces, or None to leave them as they are."""
    text = token.text
    column = _column_in_braces(text, known.columns)
    path = _path_in_braces(text)
    if token.kind == "literal":
        if path or column:
            return f"{{{text}}}"
        return None
    if column is not None:
        return Column(column, "", text[len(column) :])
    if path is None:
        if known.columns and _SEVERAL_WORDS.fullmatch(text):
            raise _undefined(text, known)
        return None
    root, spec = path["root"], text[path.end() :]
    if root in known.columns:
        return Column(root, path[0], spec)
    if root not in known.names:
        if prompt[token.start - 1 : token.start] == "$":  # a shell's ${HOME}
            return None
        raise _undefined(text, known, root)
    return formatted(text, follow(path[0], known.names), spec)


def _column_in_braces(text: str, columns: Collection[str]) -> str | None:
    """The longest column's name that the text holds, with nothing after it but a format."""
    for column in sorted(columns, key=len, reverse=True):
        if text.startswith(column) and _SPEC.fullmatch(text, len(column)):
            return column
    return None


def _path_in_braces(text: str) -> re.Match[str] | None:
    """The path that the text holds, with nothing after it but a format."""
    path = PATH.match(text)
    if path and _SPEC.fullmatch(text, path.end()):
        return path
    return None


def _undefined(text: str, known: PromptNames, root: str = "") -> InputError:
    public = [name for name in (*known.columns, *known.names) if not name.startswith("_")]
    kind = "column or variable" if known.columns else "variable"
    return InputError(
        f"{{{text}}} names no {kind}.{did_you_mean(root or text, public)} Nothing was sent.\n"
        f"Define it; or, to send the braces, write {{{{{text}}}}} or use --raw."
    )


def formatted(text: str, value: Any, spec: str) -> str:
    """As an f-string would give it, but never a table's shortened repr, and with sets in order."""
    if type(value) is str and not spec:
        return value
    if hasattr(type(value), "_attached_"):
        value = value._attached_()
    conversion, _, spec = spec.partition(":")
    if getattr(value, "ndim", 0) or type(value).__module__.startswith(("polars", "pyarrow")):
        return "\n".join(block.get("text", "") for block in encode(text, value).blocks)
    if callable(value) and lacks(value, "__str__"):
        raise InputError(
            f"{{{text}}} is a function, and braces never call one.\nAssign its result to a variable first."
        )
    if conversion == "!r" or (lacks(value, "__str__") and not isinstance(value, int | float) and not spec):
        value = "".join(write(value))
    try:
        if conversion:
            value = str(value)
        return format(value, spec)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{{{text}}} cannot be formatted: {error}.\nCorrect what follows the colon."
        ) from None


def _refer(token: Token, known: PromptNames, expansion: Expansion) -> None:
    """Add to the expansion what an `@reference` names, or note that it names nothing."""
    if url := _URL.match(token.text):
        address = _without_punctuation(url[0])
        if address not in expansion.attachments:
            expansion.attachments[address] = attach_url(address)
        return
    for name in _possible_names(token):
        if _resolve(name, known, expansion, quoted=token.kind == "quoted"):
            return
    word = _WORD.match(token.text)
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
    if name in known.columns:
        expansion.columns[name] = None
    elif _starts_with_variable(name, known) and _stands(name, known):
        if name not in attachments:
            attachments[name] = encode(name, follow(name, known.names), as_file=known.as_files)
        attachments[name].variable = re.split(r"[.\[]", name)[0]
    elif name in known.specials:
        if name not in attachments:
            attachments[name] = text_attachment(name, known.specials[name]())
    elif name in known.agents():
        expansion.agents[name] = None
    elif _is_meant_as_file(name, quoted=quoted):
        if name not in attachments:
            path = path_of(name)
            attachments[name] = attach_file(name, path, as_file=known.as_files)
    else:
        return False
    return True


def _without_punctuation(url: str) -> str:
    """Without the marks that end the sentence around it, or the bracket that closes around it."""
    url = url.rstrip(".,;:!?'\"")
    if url.count(")") > url.count("("):
        return url.removesuffix(")")
    return url


def _starts_with_variable(name: str, known: PromptNames) -> bool:
    path = PATH.fullmatch(name)
    return path is not None and path["root"] in known.names


def _is_on_disk(name: str) -> bool:
    if name.endswith((".", "~")):
        return False
    return os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111 (these never raise)


def _is_meant_as_file(name: str, *, quoted: bool) -> bool:
    """True also of a file that is missing, if the name is quoted or has the shape of a file's."""
    if quoted and not name.endswith((".", "~")):
        return True
    if _is_on_disk(name):
        return True
    if not _FILE_NAME.fullmatch(name):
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
        if last.isascii() and f".{last.lower()}" not in SUFFIXES and not os.path.exists(name):  # noqa: PTH110
            raise
        return False
    return not os.path.isfile(name)  # noqa: PTH113


def _possible_names(token: Token) -> Iterator[str]:
    """What a reference could name, longest first."""
    run = token.text
    if token.kind == "quoted":
        yield run
        return
    for end in range(min(len(run), 300), 0, -1):
        if _can_end_at(run, end):
            yield run[:end]


def _can_end_at(run: str, end: int) -> bool:
    """A name ends before punctuation, or where no spaces part the words."""
    before, after = run[end - 1], run[end : end + 1]
    if not (before.isalnum() or before in "_]/"):
        return False
    if after == "-":
        is_inside_file_name = run[end + 1 : end + 2].isalnum() and "." in run[end:].rstrip(".")
        return not is_inside_file_name
    if after.isalnum():
        return _is_written_without_spaces(after)
    return after not in ("_", "/")


def _is_written_without_spaces(letter: str) -> bool:
    """Whether it is a wide letter, as in Chinese and Japanese, or a Thai one."""
    return unicodedata.east_asian_width(letter) in "WF" or "\u0e00" <= letter <= "\u0e7f"
