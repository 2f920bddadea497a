"""The errors that users see. Each states a cause and a remedy, and prints without a traceback."""

import difflib
from collections.abc import Iterable
from typing import Any, Literal

from .logs import log_traceback

ServiceErrorKind = Literal[
    "key",
    "model",
    "credit",
    "billing",
    "quota",
    "busy",
    "blocked",
    "too long",
    "output",
    "invalid",
    "denied",
    "missing",
    "unreachable",
    "stalled",
    "cut",
    "failed",
    "cancelled",
]


class InteractionsError(Exception):
    """Base of every error that this package raises."""

    def _render_traceback_(self) -> list[str]:
        log_traceback(self, "The traceback that the cell does not show")
        # The extension knows our errors by this coloured heading.
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {self}"]


class InputError(InteractionsError):
    """The request was refused before anything was sent."""


class SetupError(InteractionsError):
    """Something that every request needs is missing: a key, a package or a model."""


class NoKeyError(SetupError):
    """No API key was found."""


class ConsentError(SetupError):
    """Something that a project defines was not started, since the user has not consented to it."""


class ServiceError(InteractionsError):
    """The service refused the request, or failed while it answered.

    `kind` is one of `ServiceErrorKind`. `detail` is the service's own message; `wait` is the pause it asked for;
    `status` is the HTTP status.
    """

    def __init__(
        self,
        message: str,
        kind: ServiceErrorKind,
        detail: str = "",
        wait: float | None = None,
        status: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind: ServiceErrorKind = kind
        self.detail = detail
        self.wait = wait
        self.status = status
        self.requests_a_minute: int | None = None
        """The limit that a 429 states, if it states one."""

    @property
    def stops_all(self) -> bool:
        """Whether every other request would meet it too."""
        return self.kind in ("key", "credit", "billing", "quota", "unreachable")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (str(self), self.kind, self.detail, self.wait, self.status)


class BudgetError(InteractionsError):
    """The kernel's budget is spent."""


class OfflineError(InteractionsError):
    """`offline` is set, and no stored answer matches the request."""


class StorageError(InteractionsError):
    """A journal or recording cannot be used."""


class AnswerError(InteractionsError):
    """The model answered, but not with what was asked for."""


class RoundLimitError(AnswerError):
    """The model kept calling tools."""


class JobError(InteractionsError):
    """A job cannot be started, followed or cancelled."""


class SandboxGoneError(JobError):
    """A job's answer is here, and its files are not."""


class ToolError(Exception):
    """A tool failed. The model gets `result`, or else the message, as an error result. The user sees no error."""

    def __init__(self, message: str, result: list[Any] | None = None) -> None:
        super().__init__(message)
        self.result = result


class Interrupted(KeyboardInterrupt):
    """The user interrupted the kernel."""

    def _render_traceback_(self) -> list[str]:
        return [f"\x1b[31mInterrupted\x1b[0m: {self}"]


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence that suggests the nearest known name, with a leading space; empty if none is near."""
    near = difflib.get_close_matches(word, list(known), n=1, cutoff=0.7)
    if not near:
        return ""
    return f" Did you mean {near[0]}?"


def missing_extra(feature: str, extra: str) -> SetupError:
    return SetupError(
        f'{feature} needs the `{extra}` extra. In the project\'s folder, run: pip install ".[{extra}]"'
    )
