"""Steps, content blocks and token counts, in the shapes that the API uses."""

import base64
import hashlib
import io
import json
import re
import wave
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Required, TypedDict

Json = dict[str, Any]
MediaKind = Literal["image", "audio", "video", "document"]
MEDIA: tuple[MediaKind, ...] = ("image", "audio", "video", "document")
IMAGE_TOKENS = 1_100
DEEPEST_JSON = 200
ATTACHMENT_NAME = re.compile(r'<attachment name="@(.*)">')
"""At the start of an attachment's first block."""
_TOO_DEEP = f"it is nested more than {DEEPEST_JSON} deep"

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


class StepDict(TypedDict, total=False):
    """The fields of a step that this package reads. The service may send others, which are kept as they are."""

    type: Required[str]
    """Such as `user_input`, `thought`, `function_call` or `model_output`. The service adds kinds, so this is open."""
    content: list[Json]
    summary: list[Json]
    signature: str
    id: str
    name: str
    arguments: Json
    call_id: str
    result: Any
    is_error: bool
    error: Json


class Step(dict[str, Any]):
    """One step as the service sent it. Its fields read as keys or as attributes: `step.type`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"A {self.get('type')} step has no field {name!r}.") from None


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. `input` includes `cached`; `thought` is counted apart from `output`."""

    input: int = 0
    cached: int = 0
    thought: int = 0
    output: int = 0

    @classmethod
    def from_wire(cls, usage: Json) -> "Usage":
        def count(name: str) -> int:
            return int(usage.get(f"total_{name}_tokens") or 0)

        return cls(count("input") + count("tool_use"), count("cached"), count("thought"), count("output"))

    @property
    def total(self) -> int:
        return self.input + self.thought + self.output

    def __floordiv__(self, parts: int) -> "Usage":
        return Usage(self.input // parts, self.cached // parts, self.thought // parts, self.output // parts)

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input + other.input,
            self.cached + other.cached,
            self.thought + other.thought,
            self.output + other.output,
        )


@dataclass(frozen=True)
class Media:
    """An image, sound, video or document that the model made. It has `data` or a `uri`."""

    kind: MediaKind
    mime_type: str
    data: bytes = field(repr=False)
    uri: str | None = None

    @classmethod
    def from_block(cls, block: Json) -> "Media":
        mime_type = str(block.get("mime_type") or "application/octet-stream")
        try:
            data = base64.b64decode(block.get("data") or "")
        except ValueError:
            data = b""
        if data and mime_type.lower().startswith("audio/l16"):  # bare samples, which no browser plays
            buffer = io.BytesIO()
            with wave.open(buffer, "wb") as sound:
                sound.setnchannels(block.get("channels") or 1)
                sound.setsampwidth(2)
                sound.setframerate(block.get("sample_rate") or block.get("rate") or 24_000)
                sound.writeframes(data)
            mime_type, data = "audio/wav", buffer.getvalue()
        return cls(block["type"], mime_type, data, block.get("uri"))

    def save(self, path: str | Path) -> None:
        Path(path).write_bytes(self.data)

    def _repr_mimebundle_(self, **_: object) -> Json:
        if self.mime_type not in ("image/png", "image/jpeg", "image/gif", "image/webp"):
            return {}
        return {self.mime_type: base64.b64encode(self.data).decode()}


def digest(*parts: Any) -> str:
    """A stable hash of JSON values."""
    return hashlib.sha256(_canonical(parts).encode()).hexdigest()[:32]


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def media_block(kind: str, mime_type: str, data: bytes) -> Json:
    return {"type": kind, "mime_type": mime_type, "data": base64.b64encode(data).decode()}


def user_input(*blocks: Json) -> StepDict:
    return {"type": "user_input", "content": list(blocks)}


def model_output(text: str) -> StepDict:
    return {"type": "model_output", "content": [text_block(text)]}


def text_in(content: Any) -> str:
    """The text of a content list or of a tool's result."""
    if isinstance(content, str):
        return content
    if isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content):
        return "\n\n".join(str(block.get("text", f"[{block['type']}]")) for block in content)
    if content is None:
        return ""
    return json.dumps(content, ensure_ascii=False, indent=1)


def output_blocks(steps: Iterable[StepDict]) -> Iterator[Json]:
    for step in steps:
        if step.get("type") == "model_output":
            yield from step.get("content") or ()


def answer_text(steps: Iterable[StepDict]) -> str:
    """What the model wrote, without its thoughts and calls."""
    texts = []
    for step in steps:
        if step.get("type") == "model_output":
            text = "".join([block.get("text", "") for block in step.get("content") or ()])
            if text:
                texts.append(text)
    return "\n\n".join(texts)


def wants_json(settings: Json) -> bool:
    """Whether a request asks for JSON, and not for prose, an image or sound."""
    return bool(settings.get("response_format", {}).get("mime_type") == "application/json")


def open_calls(steps: list[StepDict]) -> list[StepDict]:
    """The function calls that have no result yet. A managed agent answers some of its calls itself."""
    answered = {step.get("call_id") for step in steps if step.get("type") == "function_result"}
    return [step for step in steps if step.get("type") == "function_call" and step.get("id") not in answered]


def estimate_tokens(value: Any, media_tokens: Callable[[Json], int] = lambda _: IMAGE_TOKENS) -> int:
    """A rough count, for requests that the service did not count: four bytes of text to a token."""
    if isinstance(value, str):
        return (len(value.encode(errors="replace")) + 3) // 4
    if isinstance(value, list):
        return sum(estimate_tokens(item, media_tokens) for item in value)
    if not isinstance(value, dict):
        return 0
    if value.get("type") in MEDIA:
        return media_tokens(value)
    counted = [item for name, item in value.items() if name not in ("type", "signature")]
    return estimate_tokens(counted, media_tokens)


def size_label(size: float) -> str:
    if size < 1000:
        return plural(round(size), "byte")
    for unit in ("KB", "MB"):
        size /= 1000
        if size < 100:
            return f"{size:.3g} {unit}"
        if size < 1000:
            return f"{size:.0f} {unit}"
    return f"{size / 1000:.3g} GB"


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def clip(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    if len(line) <= limit and len(text) <= limit * 4:
        return line
    return line[: limit - 1] + "…"


def readable(value: Any) -> str:
    """A JSON value for a table's cell: `name: value; …` for a record, and commas between a list's items."""

    def inner(item: Any) -> str:
        if isinstance(item, list | dict):
            return f"({readable(item)})"
        return readable(item)

    if isinstance(value, dict):
        return "; ".join(f"{name}: {inner(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(inner, value))
    if value is None:
        return ""
    return str(value)


def parse_json(text: str | bytes) -> Any:
    """A model's JSON. Raises `ValueError` also if it is nested too deeply for Python to show or copy."""
    try:
        value = json.loads(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if len(text) < DEEPEST_JSON * 2:
        return value
    level = [value]
    for _ in range(DEEPEST_JSON):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return value
        level = []
        for container in containers:
            if isinstance(container, dict):
                level += container.values()
            else:
                level += container
    raise ValueError(_TOO_DEEP)


def plots_in(result: StepDict) -> list[Json]:
    """The images in a tool's result, as the data of outputs."""
    blocks = result.get("result")
    if not isinstance(blocks, list):
        return []
    return [{block["mime_type"]: block["data"]} for block in blocks if block.get("type") == "image"]
