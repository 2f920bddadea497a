"""A typed answer as a table's columns."""

import dataclasses
import enum
import types
import typing
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from ..errors import InputError

ANSWER, ERROR = "answer", "error"
_PLAIN = (bool, int, float, str, datetime, date)


class Fields:
    """One column for each field of a record type; for any other type, `answer`."""

    def __init__(self, schema: Any) -> None:
        from typing_extensions import is_typeddict

        hints: dict[str, Any] = {}
        if hasattr(schema, "model_fields") and "root" not in schema.model_fields:
            hints = {name: field.annotation for name, field in schema.model_fields.items()}
        elif is_typeddict(schema):
            hints = typing.get_type_hints(schema)
        elif dataclasses.is_dataclass(schema):
            hints = {
                field.name: typing.get_type_hints(schema)[field.name] for field in dataclasses.fields(schema)
            }
        if ERROR in hints:
            raise InputError(
                "The schema has a field `error`, and --map keeps that column for failures.\nRename the field."
            )
        self._record = bool(hints)
        hints = hints or {ANSWER: schema}
        self.kinds = {name: _kind(hint) for name, hint in hints.items()}
        self.choices = {name: _choices(hint) or [] for name, hint in hints.items()}
        """All the values that a field can have, where they are few."""

    def cells(self, value: Any) -> tuple[Any, ...]:
        if not self._record:
            return (_cell(value),)
        if isinstance(value, Mapping):
            return tuple([_cell(value.get(name)) for name in self.kinds])
        return tuple([_cell(getattr(value, name)) for name in self.kinds])


def _kind(hint: Any) -> type | None:
    """The one plain type that all of a hint's values have, None apart; None if there is no such type."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _kind(arguments[0])
    if origin in (typing.Union, types.UnionType):
        kinds = {_kind(argument) for argument in arguments if argument is not type(None)}
    elif origin is typing.Literal or isinstance(hint, enum.EnumType):
        kinds = {type(_cell(choice)) for choice in arguments or hint if choice is not None}
    elif isinstance(hint, type):
        kinds = {hint}
    else:
        return None
    if len(kinds) == 1 and kinds <= set(_PLAIN):
        return kinds.pop()
    return None


def _choices(hint: Any) -> list[Any] | None:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Annotated:
        return _choices(arguments[0])
    if origin in (typing.Union, types.UnionType):
        parts = [_choices(argument) for argument in arguments if argument is not type(None)]
        return [choice for part in parts for choice in part or ()] if all(parts) else None
    if origin is typing.Literal or isinstance(hint, enum.EnumType):
        return [_cell(choice) for choice in arguments or hint if choice is not None]
    return [True, False] if hint is bool else None


def _cell(value: Any) -> Any:
    if value is None or type(value) in _PLAIN:
        return value
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value, by_alias=False)
