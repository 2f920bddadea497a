"""Typed answers: a Python type as a JSON schema, and text back to a value."""

import re
import sys
import textwrap
import types
import typing
from typing import Any

from ..errors import InputError
from ..steps import Json, clip, parse_json
from ..turn.spec import Parser
from ..wording import own_words

CODE_NOTE = own_words(
    "code", "Reply with the code for one Python notebook cell, in one fenced block, and nothing else."
)
FIX_NOTE = own_words(
    "fix",
    "Explain in a few sentences why the cell in @error failed. Then give the whole corrected cell as the last "
    "fenced Python block of your reply.",
)
_PYTHON = ("python", "py", "ipython", "python3", "ipython3")


def _fences(text: str) -> list[tuple[str, str]]:
    """The language and the content of each fenced block, however deeply it is indented."""
    if "```" not in text and "~~~" not in text:
        return []
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").disable(["inline", "text_join", "code", "html_block"]).parse(text)
    return [
        (re.split(r"\W", token.info.strip(" {.").lower())[0], token.content.removesuffix("\n"))
        for token in tokens
        if token.type == "fence"
    ]


def code_blocks(text: str) -> list[str]:
    """Beside a block that is marked as Python, one with no language holds its output."""
    fences = _fences(text)
    marked = [code for language, code in fences if language in _PYTHON]
    return marked or [code for language, code in fences if not language]


def code_in(text: str) -> str:
    fences = _fences(text)
    if marked := [code for language, code in fences if language in _PYTHON]:
        return "\n\n".join(marked)
    if fences:
        return fences[0][1]
    return textwrap.dedent(text).strip()


def _unfenced(text: str) -> str:
    if text.lstrip().startswith("```") and len(fences := _fences(text)) == 1:
        return fences[0][1]
    return text


def json_in(text: str) -> Any:
    return parse_json(_unfenced(text))


def portable(kind: Any, seen: tuple[Any, ...] = ()) -> Any:
    """Before Python 3.12, Pydantic refuses `typing.TypedDict`, which is the one that people import."""
    if sys.version_info < (3, 12):
        import typing_extensions

        if typing.is_typeddict(kind) and kind not in seen:
            hints = typing.get_type_hints(kind, include_extras=True)
            fields = {name: portable(hint, (*seen, kind)) for name, hint in hints.items()}
            made = typing_extensions.TypedDict(kind.__name__, fields)  # type: ignore[misc]
            made.__required_keys__, made.__doc__ = kind.__required_keys__, kind.__doc__
            return made
        arguments = typing.get_args(kind)
        if (changed := tuple(portable(argument, seen) for argument in arguments)) != arguments:
            origin: Any = typing.get_origin(kind)
            if origin is types.UnionType:
                origin = typing.Union
            if len(changed) == 1:
                return origin[changed[0]]
            return origin[changed]
    return kind


def explain(error: Any) -> str:
    """A Pydantic error, briefly and without its links."""
    problems = [f"{'.'.join(map(str, item['loc'])) or 'the value'}: {item['msg']}" for item in error.errors()]
    return "; ".join(problems[:10])


def typed(kind: Any) -> tuple[Json, Parser]:
    """The type's JSON schema, and its parser."""
    import pydantic

    try:
        if isinstance(kind, dict | str):
            raise TypeError("it is a value, not a type")
        adapter: Any = pydantic.TypeAdapter(portable(kind))
        schema = adapter.json_schema()
    except Exception as error:  # Pydantic raises many kinds for what it cannot describe
        raise InputError(
            f"--schema cannot use {clip(repr(kind), 60)}: {clip(str(error).partition('. ')[0], 160)}.\n"
            "Give a Pydantic model, a dataclass, a TypedDict, an Enum, or a type such as list[int]."
        ) from None

    def parse(text: str) -> Any:
        try:
            return adapter.validate_json(_unfenced(text))
        except pydantic.ValidationError as error:
            raise ValueError(explain(error)) from None

    return schema, Parser(parse, _runs_user_code(adapter.core_schema))


def _runs_user_code(part: Any) -> bool:
    """Whether a part of Pydantic's own schema names a validator, a default's factory or a hook of the user's."""
    if isinstance(part, dict):
        if part.get("post_init") or part.get("custom_init"):
            return True
        return any(_runs_user_code(value) for name, value in part.items() if name not in ("metadata", "cls"))
    if isinstance(part, list | tuple):
        return any(map(_runs_user_code, part))
    return callable(part) and not str(getattr(part, "__module__", "")).startswith(("pydantic", "builtins"))
