"""A prompt as typed, to the text and attachments that are sent."""

import os
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError, did_you_mean
from ..steps import Json, text_block, user_input
from .attachment import LARGEST_TEXT, Attachment, check_size, text_attachment
from .files import SUFFIXES, attach_file, attach_url
from .lookup import PATH, follow
from .objects import encode, lacks, write
from .scan import Token, scan

_SPEC = re.compile(
    r"(?:![rs])?(?::(?:(?:.?[<>=^])?[+-]?z?#?\d{0,3}[,_]?(?:\.\d{1,3})?[bcdeEfFgGnosxX%]?(?<!:)|%.*))?"
)
_URL = re.compile(r"https?://[!-~]+")
_FILE_NAME = re.compile(r"[\w~./\\-]*?[\w-](\.[A-Za-z][A-Za-z0-9]*)+(?![A-Za-z0-9_/])")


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
        return [block for item in self.attachments.values() if item.blocks for block in item.labelled()]

    def step(self, *notes: str) -> Json:
        """The attachments, any notes of our own, and last the prompt."""
        return user_input(*self.blocks(), *map(text_block, notes), text_block(self.text))


def expand(prompt: str, context: PromptNames, *, raw: bool = False) -> Expansion:
    check_size("The prompt", len(prompt), LARGEST_TEXT, "text", "Shorten it.")
    expansion, position, size = Expansion(), 0, len(prompt)
    seen: set[str] = set()
    for token in () if raw else scan(prompt):
        if token.kind in ("quoted", "reference"):
            if token.text not in seen:
                seen.add(token.text)
                _refer(token, context, expansion)
        elif (part := _insert(token, prompt, context)) is not None:
            expansion.parts += [prompt[position : token.start], part]
            position, size = token.end, size + (len(part) if isinstance(part, str) else 0)
            check_size("The prompt with its insertions", size, LARGEST_TEXT, "text", "Insert less.")
    expansion.parts.append(prompt[position:])
    return expansion


def first_reference(prompt: str, context: PromptNames) -> str | None:
    """The first `@name` or `{name}` that `expand` would resolve. Nothing is read or evaluated."""
    for token in scan(prompt):
        if token.kind == "insertion":
            found = PATH.match(token.text)
            if found and found["root"] in context.names and _SPEC.fullmatch(token.text, found.end()):
                return f"{{{token.text}}}"
        elif token.kind != "literal":
            if url := _URL.match(token.text):
                return f"@{url[0]}"
            for name in [token.text] if token.kind == "quoted" else _prefixes(token.text):
                found = PATH.fullmatch(name)
                is_known = (found and found["root"] in context.names) or name in context.specials
                is_file = name[-1] not in ".~" and os.path.exists(os.path.expanduser(name))  # noqa: PTH110, PTH111
                if is_known or is_file or name in context.agents():
                    return f"@{name}"
    return None


def attach_objects(objects: Sequence[Any], context: PromptNames, expansion: Expansion) -> None:
    """The objects that follow a prompt in Python. A file goes by its name, and anything else by its place."""
    for number, value in enumerate(objects, 1):
        name = value.name if isinstance(value, Path) else ""
        if not name or name in expansion.attachments:
            name = f"argument{number}"
        expansion.attachments[name] = encode(name, value, as_file=context.as_files)


def _insert(token: Token, prompt: str, context: PromptNames) -> str | Column | None:
    """What stands for the braces, or None to leave them as they are."""
    text = token.text
    name = next(
        (
            c
            for c in sorted(context.columns, key=len, reverse=True)
            if text.startswith(c) and _SPEC.fullmatch(text, len(c))
        ),
        None,
    )
    found = PATH.match(text)
    is_path = found is not None and _SPEC.fullmatch(text, found.end()) is not None
    if token.kind == "literal":
        return f"{{{text}}}" if is_path or name else None
    if name is not None:
        return Column(name, "", text[len(name) :])
    if not (found and is_path):
        if context.columns and re.fullmatch(r"[^\W\d]\w*( \w+)+", text):
            raise _undefined(text, context)
        return None
    root, spec = found["root"], text[found.end() :]
    if root in context.columns:
        return Column(root, found[0], spec)
    if root not in context.names:
        if prompt[token.start - 1 : token.start] == "$":  # a shell's ${HOME}
            return None
        raise _undefined(text, context, root)
    return formatted(text, follow(found[0], context.names), spec)


def _undefined(text: str, context: PromptNames, root: str = "") -> InputError:
    known = [name for name in (*context.columns, *context.names) if not name.startswith("_")]
    kind = "column or variable" if context.columns else "variable"
    return InputError(
        f"{{{text}}} names no {kind}.{did_you_mean(root or text, known)} Nothing was sent.\n"
        f"Define it; or, to send the braces, write {{{{{text}}}}} or use --raw."
    )


def formatted(text: str, value: Any, spec: str) -> str:
    """As an f-string would give it, but never a table's shortened repr, and with sets in order."""
    if type(value) is str and not spec:
        return value
    value = value._attached_() if hasattr(type(value), "_attached_") else value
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
        return format(str(value) if conversion else value, spec)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{{{text}}} cannot be formatted: {error}.\nCorrect what follows the colon."
        ) from None


def _refer(token: Token, context: PromptNames, expansion: Expansion) -> None:
    def attach(name: str, make: Callable[[], Attachment]) -> None:
        if name not in expansion.attachments:
            expansion.attachments[name] = make()

    run = token.text
    if url := _URL.match(run):
        address = url[0].rstrip(".,;:!?'\"")
        address = address[:-1] if address.count(")") > address.count("(") and address[-1] == ")" else address
        return attach(address, lambda: attach_url(address))
    variable = None
    for name in [run] if token.kind == "quoted" else _prefixes(run):
        if name in context.columns:
            return expansion.columns.update({name: None})
        found = PATH.fullmatch(name)
        if found and found["root"] in context.names and _stands(name, context):
            variable = name
            break
        if name in context.specials:
            return attach(name, lambda: text_attachment(name, context.specials[name]()))  # noqa: B023
        if name in context.agents():
            return expansion.agents.update({name: None})
        path = os.path.expanduser(name)  # noqa: PTH111 (these never raise, whatever the name holds)
        if name[-1] not in ".~" and (token.kind == "quoted" or os.path.exists(path)):  # noqa: PTH110
            return attach(name, lambda: attach_file(name, Path(path), as_file=context.as_files))  # noqa: B023
        if _FILE_NAME.fullmatch(name) and (Path(name).suffix.lower() in SUFFIXES or "/" in name):
            return attach(name, lambda: attach_file(name, Path(path)))  # noqa: B023 (it raises)
    if variable:
        attach(variable, lambda: encode(variable, follow(variable, context.names), as_file=context.as_files))
        expansion.attachments[variable].variable = re.split(r"[.\[]", variable)[0]
        return None
    if word := re.match(r"[^\W\d][\w-]*", run):
        if context.columns:
            raise InputError(
                f"@{word[0]} names no column, variable or file.{did_you_mean(word[0], context.columns)}\n"
                "Correct it, or put it in backticks if it is only text."
            )
        expansion.unknown[word[0]] = None
    return None


def _stands(name: str, context: PromptNames) -> bool:
    """Whether this path is the reference, rather than a file's name or a name with Japanese joined on."""
    last = name.rpartition(".")[2]
    if "." not in name or name.endswith("]"):
        return True
    try:
        follow(name, context.names)
    except InputError:
        if last.isascii() and f".{last.lower()}" not in SUFFIXES and not os.path.exists(name):  # noqa: PTH110
            raise
        return False
    return not os.path.isfile(name)  # noqa: PTH113


def _prefixes(run: str) -> Iterator[str]:
    """Where a name could end, longest first: before punctuation, or where no spaces part the words."""
    for end in range(min(len(run), 300), 0, -1):
        before, after = run[end - 1], run[end : end + 1]
        unspaced = any(unicodedata.east_asian_width(c) in "WF" or "\u0e00" <= c <= "\u0e7f" for c in after)
        joined = after == "-" and run[end + 1 : end + 2].isalnum() and "." in run[end:].rstrip(".")
        if (
            (before.isalnum() or before in "_]/")
            and not joined
            and (unspaced or not (after.isalnum() or after in ("_", "/")))
        ):
            yield run[:end]
