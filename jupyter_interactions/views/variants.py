"""What a model and a variant are called."""

from collections.abc import Mapping
from typing import Any

from ..options import RUN
from ..steps import clip


def model_name(model: str, source: str) -> str:
    if source == "scripted":
        return "scripted answer, not Gemini"
    if source.startswith("local"):
        return f"local model {source.removeprefix('local ')}"
    return f"{model} {source}".strip()


def variant_name(labels: Mapping[str, Any], *, has_runs: bool = True) -> str:
    parts = []
    for name, value in labels.items():
        if name == "model":
            parts.append(str(value))
        elif name != RUN or has_runs:
            parts.append(f"{name} {clip(str(value), 80)}")
    return " · ".join(parts)
