"""A question for the user."""

from dataclasses import dataclass
from typing import Literal

Reply = Literal["yes", "no", "always"]


@dataclass(frozen=True)
class Question:
    """What is shown, and what may be answered. The extension makes a button for each of `replies`."""

    who: str
    title: str
    detail: str = ""
    language: str = ""
    """Of the detail, such as `python` or `diff`."""
    prompt: str = "Allow? [y]es, [n]o, [a]lways in this kernel: "
    replies: tuple[Reply, ...] = ("yes", "always", "no")
    """Empty where the answer is free text."""
    edit: tuple[str, str] | None = None
    """For a change to a cell: its id and its new source. The extension shows the question in that cell."""


YES_OR_NO: tuple[Reply, ...] = ("yes", "no")
YES_OR_NO_PROMPT = "Allow? [y]es or [n]o: "
