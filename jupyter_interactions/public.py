"""The Python forms of the magics."""

import sys
import warnings
from collections import ChainMap
from collections.abc import Coroutine, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack, overload

from traitlets import TraitError

from .errors import InputError, did_you_mean
from .jobs.job import Job
from .keywords import Keywords
from .magics import current_session
from .options import Options
from .rows.score import Score, score_table
from .session import asking
from .session.references import reference_in
from .steps import Media, Step, Usage, clip
from .turn.citations import Citation
from .views.result import Turn

__all__ = [
    "Citation",
    "Job",
    "Media",
    "Score",
    "Step",
    "Turn",
    "Usage",
    "ask",
    "ask_async",
    "configure",
    "map_rows",
    "score",
]


def _callers_names() -> Mapping[str, Any]:
    frame = sys._getframe(2)
    if frame.f_locals is frame.f_globals:
        return ChainMap({}, frame.f_globals)
    return ChainMap(dict(frame.f_locals), frame.f_globals)


def _options(
    prompt: str, objects: tuple[Any, ...], expand: bool, given: dict[str, Any], names: Mapping[str, Any]
) -> Options:
    """A prompt built in Python may hold anyone's text, so it is expanded only on request."""
    options = Options.of(given, objects)
    if expand and options.raw:
        raise InputError("expand=True and raw=True cannot be combined.\nRemove one.")
    if expand:
        return replace(options, expands_system=True)
    if options.raw or options.has("map"):
        return options
    if isinstance(prompt, str) and (reference := reference_in(current_session(), prompt, names)):
        raise InputError(
            f"The prompt holds {clip(reference, 60)}, which could be a reference or only text. Nothing was sent.\n"
            "Pass objects after the prompt, as in ask(prompt, df); or add expand=True to resolve it, or raw=True to "
            "send it as text."
        )
    return replace(options, raw=True)


@overload
def ask(
    prompt: str,
    *objects: Any,
    background: Literal[True],
    agent: str | None = None,
    expand: bool = False,
    **options: Unpack[Keywords],
) -> Job: ...
@overload
def ask(
    prompt: str,
    *objects: Any,
    background: Literal[False] = False,
    agent: Literal["main"] | None = None,
    expand: bool = False,
    **options: Unpack[Keywords],
) -> Turn: ...
@overload
def ask(
    prompt: str,
    *objects: Any,
    background: bool = False,
    agent: str | None = None,
    expand: bool = False,
    **options: Unpack[Keywords],
) -> Turn | Job: ...
def ask(prompt: str, *objects: Any, expand: bool = False, **options: Any) -> Turn | Job:
    """One turn. The prompt is text, and the objects after it are attached: `ask("Compare", df, Path("a.pdf"))`.

    `expand=True` resolves `@name` and `{name}` as `%%gemini` does. Options have the flags' long names:
    `max_tokens=100`, `no_store=True`. Gives a `Job` for `background=True` and for a managed agent.
    """
    names = _callers_names()
    return asking.ask(current_session(), prompt, _options(prompt, objects, expand, options, names), names)


@overload
def ask_async(
    prompt: str,
    *objects: Any,
    background: Literal[True],
    agent: str | None = None,
    expand: bool = False,
    **options: Unpack[Keywords],
) -> Coroutine[Any, Any, Job]: ...
@overload
def ask_async(
    prompt: str,
    *objects: Any,
    background: Literal[False] = False,
    agent: Literal["main"] | None = None,
    expand: bool = False,
    **options: Unpack[Keywords],
) -> Coroutine[Any, Any, Turn]: ...
@overload
def ask_async(
    prompt: str,
    *objects: Any,
    background: bool = False,
    agent: str | None = None,
    expand: bool = False,
    **options: Unpack[Keywords],
) -> Coroutine[Any, Any, Turn | Job]: ...
def ask_async(
    prompt: str, *objects: Any, expand: bool = False, **options: Any
) -> Coroutine[Any, Any, Turn | Job]:
    """`ask`, to be awaited."""
    names = _callers_names()
    return asking.ask_async(
        current_session(), prompt, _options(prompt, objects, expand, options, names), names
    )


def map_rows(
    rows: Any,
    prompt: str | Sequence[str],
    *objects: Any,
    background: bool = False,
    agent: str | None = None,
    **options: Unpack[Keywords],
) -> Any:
    """One isolated request for each row or item, as `--map` makes them. Gives the table, or a `Job` for it.

    A list of prompts, or a list for `model`, `system` or `think`, compares them in one long table.
    """
    if isinstance(rows, str) and not ("*" in rows and "{" not in rows):
        raise InputError("map_rows takes the rows first, and then the prompt.")
    given = {**options, "map": rows, "background": background, "agent": agent}
    prompts: list[Any] = list(prompt) if isinstance(prompt, list | tuple) else [prompt]
    if not prompts or not all(isinstance(text, str) and text.strip() for text in prompts):
        raise InputError(
            "The prompt is empty or is not text.\nGive one prompt, or a list of them to compare."
        )
    checked = Options.of(given, objects, prompts)
    return asking.value_of(asking.ask(current_session(), prompts[0], checked, _callers_names()))


def score(table: Any, gold: str, answer: str = "answer", *, by: str | Sequence[str] | None = None) -> Score:
    """How the column `answer` agrees with the labels in the column `gold`, where blank means unlabelled.

    `by` names the columns whose groups are scored apart. By default these are a comparison's own columns.
    """
    result = score_table(table, gold, answer, [by] if isinstance(by, str) else by)
    for note in result.notes:
        warnings.warn(note, stacklevel=2)
    return result


def configure(**values: Any) -> None:
    """Change settings, as `%config Interactions.NAME = VALUE` does."""
    settings = current_session().settings
    known = settings.trait_names(config=True)
    for name, value in values.items():
        if name not in known:
            raise InputError(f"There is no setting {name!r}.{did_you_mean(name, known)}")
        try:
            setattr(settings, name, value)
        except TraitError as error:
            raise InputError(str(error)) from None
