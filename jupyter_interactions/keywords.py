"""The options as Python's keyword arguments, for editors and type checkers."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from .options import AnswerFormat


class Keywords(TypedDict, total=False):
    """Those that `ask()` takes, but for the two that can make it give a job."""

    model: str | Sequence[str] | None
    system: str | Sequence[str] | None
    think: str | Sequence[str] | None
    repeat: int | None
    tier: str | None
    max_tokens: int | None
    seed: int | None
    set: str | Sequence[str] | Mapping[str, Any]
    chain: str | None
    new: bool
    alone: bool
    after: Any
    fresh: bool
    no_store: bool
    out: str | None
    schema: Any
    format: AnswerFormat | None
    tools: Any
    tool: Any
    skills: str | Sequence[str]
    skill: str | Sequence[str]
    yes: bool
    plan: bool
    repo: str | None
    network: str | None
    map: Any
    limit: int | None
    sample: int | None
    gold: str | Sequence[str] | Mapping[str, str]
    pack: int | None
    concurrency: int | None
    rpm: int | None
    fix: bool
    raw: bool
    dry_run: bool
    quiet: bool
