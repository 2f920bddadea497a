"""Hides the API key in whatever is sent, stored or shown."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

from .steps import MEDIA

KEY_NAMES = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
"""The variables that hold a key, in the SDK's order."""
MASK = "[API key hidden]"
SHORTEST_KEY = 16
"""A shorter key could be an ordinary word."""
# A word in the shape of Google's keys, but not a stretch of base64 that happens to look like one.
_GOOGLE_KEY = re.compile(r"(?<![\w+/-])AIza[\w-]{35}(?![\w+/-])")
_MEDIA_FIELDS = {"type", "mime_type", "data"}
_known_keys: frozenset[str] = frozenset()
T = TypeVar("T")


def remember_key(key: str) -> None:
    """Hide this key from now on, also after another has replaced it."""
    global _known_keys
    if len(key) >= SHORTEST_KEY and key not in _known_keys:
        _known_keys |= {key}


def mask(value: T) -> T:
    """Text, bytes or a JSON value, with the mask in place of each key."""
    for name in KEY_NAMES:
        remember_key(os.environ.get(name, "").strip())
    masked: T = _masked(value)
    return masked


def holds_key(path: Path) -> bool:
    with path.open("rb") as file:
        overlap = b""
        while part := file.read(1 << 22):
            if mask(overlap + part) != overlap + part:
                return True
            overlap = part[-256:]
    return False


def _masked(value: Any) -> Any:
    if isinstance(value, str):
        for key in _known_keys:
            value = value.replace(key, MASK)
        if "AIza" in value:
            return _GOOGLE_KEY.sub(MASK, value)
        return value
    if isinstance(value, dict) and value.keys() == _MEDIA_FIELDS and value["type"] in MEDIA:
        return dict(value)  # in base64, no key can be read
    if isinstance(value, dict):
        return {_masked(name): _masked(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item) for item in value]
    if isinstance(value, bytes):
        return _masked(value.decode(errors="surrogateescape")).encode(errors="surrogateescape")
    return value
