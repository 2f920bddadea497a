"""Reads a script's JSON file, and names the first mistake in it."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from ..errors import SetupError, did_you_mean
from ..steps import Json
from ..text_files import decode
from .streaming import FaultKind


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(str(error)) from None
    return pattern


_Pattern = Annotated[str, AfterValidator(_compiles)]


class _Fault(BaseModel):
    """A reply's `fault`, of which only the kind is checked."""

    kind: FaultKind = "cut"


class _Reply(BaseModel, extra="forbid"):
    """The keys that say what to answer."""

    think: Any = None
    steps: Any = None
    say: Any = None
    value: Any = Field(None, alias="json")
    annotations: Any = None
    after: Any = None
    call: Any = None
    then: "_Reply | None" = None
    files: Any = None
    delay: Any = None
    pace: Any = None
    chunks: Any = None
    hops: Any = None
    status: Any = None
    usage: Any = None
    fault: _Fault = _Fault()


class _Rule(_Reply):
    """A reply, with the keys that say which requests get it."""

    when: _Pattern = ""
    system: _Pattern = ""
    agent: _Pattern = ""
    attached: _Pattern = ""
    times: Any = None


def read_rules(path: str | Path) -> list[Json]:
    try:
        rules = None
        if file := decode(Path(path).read_bytes()):
            rules = json.loads(file.text)
        if not isinstance(rules, list):
            raise ValueError("it must be a list of rules")
        for rule in rules:
            _Rule.model_validate(rule)
    except ValidationError as error:
        raise _unusable(path, _first_mistake(error)) from None
    except (OSError, ValueError) as error:
        raise _unusable(path, str(error)) from None
    return rules


def _unusable(path: str | Path, reason: str) -> SetupError:
    return SetupError(f"The script {path} cannot be used: {reason}. See docs/server.md.")


def _first_mistake(error: ValidationError) -> str:
    mistake = error.errors()[0]
    keys = [str(key) for key in mistake["loc"]]
    if mistake["type"] == "extra_forbidden":
        model: type[BaseModel] = _Rule
        if "then" in keys[:-1]:
            model = _Reply
        known = [field.alias or name for name, field in model.model_fields.items()]
        return f"a rule has the unknown key {keys[-1]!r}{did_you_mean(keys[-1], known)}"
    subject = "a rule"
    if keys:
        subject = f"a rule's `{'.'.join(keys)}`"
    if mistake["type"] == "model_type":
        return f"{subject} must be an object, not {mistake['input']!r}"
    if mistake["type"] == "value_error":
        return f"{subject} is not a regular expression: {mistake['ctx']['error']}"
    return f"{subject} {mistake['msg'].removeprefix('Input ')}, not {mistake['input']!r}"
