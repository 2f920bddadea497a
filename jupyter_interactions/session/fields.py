"""`--set`: fields of a request that no option names."""

import copy
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..api.models import facts_of
from ..errors import InputError
from ..line import take_word
from ..steps import Json, clip, parse_json
from ..turn.spec import RequestSpec

_OURS = {
    "model": "-m",
    "agent": "%agent @NAME",
    "systeminstruction": "-s",
    "servicetier": "--tier",
    "tools": "-t",
    "store": "--no-store",
    "background": "--background",
    "previousinteractionid": "--after",
    "environment": "--network or --repo",
    "maxoutputtokens": "--max-tokens",
    "input": "the prompt",
    "stream": "",
    "continuationtoken": "",
    "webhookconfig": "",
}
"""The fields on which privacy, chaining, delivery and the budget rest, each with the way to set it."""
_OBJECTS = ("generation_config", "agent_config", "response_format")


def with_fields(spec: RequestSpec, given: Sequence[Any]) -> RequestSpec:
    """Each item is `PATH=VALUE`, or in Python a dictionary from paths to values."""
    if not given:
        return spec
    settings = copy.deepcopy(spec.settings)
    values: Json = {}
    for item in given:
        for path, value in _pairs(item):
            if values.setdefault(path, value) != value:
                raise InputError(f"--set {path} is given twice.\nRemove one.")
            _put(settings, path, value)
    for name in _OBJECTS:
        if not isinstance(settings.get(name, {}), dict):
            raise InputError(
                f"--set cannot replace {name} with a value of another kind.\nSet a field in it: {name}.NAME=VALUE"
            )
    if "response_format" in settings:
        settings["response_format"].setdefault("type", facts_of(spec.model).makes)
    return replace(spec, settings=settings)


def _pairs(item: Any) -> list[tuple[str, Any]]:
    if isinstance(item, Mapping):
        try:
            return list(json.loads(json.dumps(item, allow_nan=False)).items())
        except (TypeError, ValueError) as error:
            raise InputError(f"--set takes only JSON values: {error}.\nConvert it.") from None
    path, equals, text = str(item).partition("=")
    if not equals:
        raise InputError(
            f"--set {clip(path, 40)} has no value.\nWrite it as: --set response_format.aspect_ratio=16:9"
        )
    try:
        return _pairs({path: parse_json(text)})
    except ValueError:
        return [(path, take_word(text)[0] if text.startswith(("'", "“")) else text)]


def _put(settings: Json, path: str, value: Any) -> None:
    """A name that meets a list goes to its first item, so one voice needs no index."""
    *outer, last = parts = re.findall(r"[^.\[\]]+", path) or [""]
    _refuse_ours(parts, value)
    place: Any = settings
    try:
        for part, following in zip(outer, parts[1:], strict=True):
            place, key = _slot(place, part)
            if place[key] is None:
                place[key] = [] if following.isdigit() else {}
            place = place[key]
        place, key = _slot(place, last)
    except (TypeError, IndexError, AttributeError):
        raise InputError(
            f"--set cannot reach {path}: a part of it holds no fields or no such item.\nCorrect the path."
        ) from None
    place[key] = value


def _slot(place: Any, part: str) -> tuple[Any, Any]:
    """The container and the key for one part of a path, with None there if it is new."""
    if isinstance(place, list) and not part.isdigit():
        place = place[0]
    if not isinstance(place, list):
        place.setdefault(part, None)
        return place, part
    if int(part) == len(place):
        place.append(None)
    place[int(part)]
    return place, int(part)


def _refuse_ours(parts: list[str], value: Any) -> None:
    if not re.fullmatch(r"[A-Za-z_]\w*", parts[0]):
        raise InputError("--set needs a field's name.\nWrite it as: --set response_format.aspect_ratio=16:9")
    names = parts[:1]
    if parts[0] == "generation_config":
        names += parts[1:2] or (list(value) if isinstance(value, dict) else [])
    for name in names:
        remedy = _OURS.get(name.replace("_", "").lower())
        if remedy is not None:
            advice = f"Use {remedy}." if remedy else "Remove it."
            raise InputError(
                f"--set cannot change {name}, on which privacy, chaining or delivery rests.\n{advice}"
            )
