"""Gemini in a notebook. Start with `%load_ext jupyter_interactions`, or call `ask()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import (
    AnswerError,
    BudgetError,
    InputError,
    InteractionsError,
    JobError,
    OfflineError,
    ServiceError,
    SetupError,
    StorageError,
)
from .magics import load_ipython_extension, unload_ipython_extension

if TYPE_CHECKING:
    from .public import (
        Citation,
        Job,
        Media,
        Score,
        Step,
        Turn,
        Usage,
        ask,
        ask_async,
        configure,
        map_rows,
        score,
    )

__all__ = [
    "AnswerError",
    "BudgetError",
    "Citation",
    "InputError",
    "InteractionsError",
    "Job",
    "JobError",
    "Media",
    "OfflineError",
    "Score",
    "ServiceError",
    "SetupError",
    "Step",
    "StorageError",
    "Turn",
    "Usage",
    "ask",
    "ask_async",
    "configure",
    "load_ipython_extension",
    "map_rows",
    "score",
    "unload_ipython_extension",
]


def __getattr__(name: str) -> Any:
    """The Python interface loads when it is first used, which keeps `%load_ext` quick."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".public", __name__), name)


def __dir__() -> list[str]:
    return __all__
