"""Gemini in a notebook. Start with `%load_ext jupyter_interactions`, or call `ask()`."""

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
from .public import ask, ask_async, configure
from .runtime.turn import Turn
from .steps import Media, Step, Usage

__all__ = [
    "AnswerError",
    "BudgetError",
    "InputError",
    "InteractionsError",
    "JobError",
    "Media",
    "OfflineError",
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
    "unload_ipython_extension",
]
