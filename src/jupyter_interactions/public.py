"""The Python forms of the magics."""

import sys
from collections import ChainMap
from collections.abc import Coroutine, Mapping
from typing import Any

from traitlets import TraitError

from .errors import InputError, did_you_mean
from .magics import current_runtime
from .options import Options
from .runtime import asking
from .runtime.job import Job
from .runtime.turn import Turn
from .steps import Media, Step, Usage

__all__ = ["Job", "Media", "Step", "Turn", "Usage", "ask", "ask_async", "configure", "map_rows"]


def _callers_names() -> Mapping[str, Any]:
    frame = sys._getframe(2)
    return ChainMap(dict(frame.f_locals) if frame.f_locals is not frame.f_globals else {}, frame.f_globals)


def ask(prompt: str, **options: Any) -> Turn | Job:
    """One turn, as `%%gemini` makes it. Options have the flags' long names: `max_tokens=100`, `no_store=True`.

    Gives a `Job` for `background=True` and for a managed agent.
    """
    return asking.ask(current_runtime(), prompt, Options.of(options), _callers_names())


def ask_async(prompt: str, **options: Any) -> Coroutine[Any, Any, Turn | Job]:
    """`ask`, to be awaited."""
    return asking.ask_async(current_runtime(), prompt, Options.of(options), _callers_names())


def map_rows(rows: Any, prompt: str, **options: Any) -> Any:
    """One isolated request for each row or item, as `--map` makes them. Gives the table, or a `Job` for it."""
    if isinstance(rows, str):
        raise InputError("map_rows takes the rows first, and then the prompt.")
    result = asking.ask(current_runtime(), prompt, Options.of(options | {"map": rows}), _callers_names())
    return result.value if isinstance(result, Turn) else result


def configure(**values: Any) -> None:
    """Change settings, as `%config Interactions.NAME = VALUE` does."""
    settings = current_runtime().settings
    known = settings.trait_names(config=True)
    for name, value in values.items():
        if name not in known:
            raise InputError(f"There is no setting {name!r}.{did_you_mean(name, known)}")
        try:
            setattr(settings, name, value)
        except TraitError as error:
            raise InputError(str(error)) from None
