"""The shape of a recording's line. A recording may come from anyone, so each line is checked."""

from typing import Any, NotRequired

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from .exchange import AnswerStatus

_Block = TypedDict("_Block", {"text": NotRequired[str]})  # noqa: UP013
_Step = TypedDict("_Step", {"type": str, "content": NotRequired[list[_Block] | None]})  # noqa: UP013
_Request = TypedDict(
    "_Request", {"tool results": list[str], "endpoint": str, "service_tier": str}, total=False
)


@with_config(ConfigDict(extra="forbid"))
class _Usage(TypedDict, total=False):
    """Token counts."""

    input: int
    cached: int
    thought: int
    output: int


@with_config(ConfigDict(allow_inf_nan=False))
class _Answer(TypedDict):
    """What `Exchange.answer_json` writes."""

    steps: list[_Step]
    status: AnswerStatus
    model: str
    source: str
    usage: _Usage
    cost: float | None
    seconds: float
    created: float
    portable_key: NotRequired[str]


class _Line(TypedDict):
    """One exchange."""

    request: _Request
    answer: _Answer
    key: str
    id: str
    previous: NotRequired[str | None]
    saw: NotRequired[dict[str, list[str]]]
    left: NotRequired[list[str]]


_LINE = TypeAdapter(_Line)


def fits(line: Any) -> bool:
    try:
        _LINE.validate_python(line, strict=True)
    except ValidationError:
        return False
    return True
