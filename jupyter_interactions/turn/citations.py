"""Numbers an answer's sources, and marks the places that cite them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ..steps import MEDIA, Json, Media, StepDict, output_blocks

MARK = re.compile("\u2e22(\\d{1,4})\u2e23")
"""Rare punctuation, since only punctuation leaves the emphasis beside it intact."""


@dataclass(frozen=True)
class Citation:
    """One source of an answer."""

    number: int
    """Its number under the answer, and in a saved file's footnotes."""
    title: str
    url: str | None
    passages: list[str] = field(default_factory=list)
    """The parts of the answer that cite it."""


@dataclass(frozen=True)
class CitedAnswer:
    """An answer's value with the steps that hold its sources and media, to be attached to a later prompt."""

    value: Any
    steps: list[StepDict]

    @classmethod
    def or_value(cls, value: Any, steps: list[StepDict]) -> Any:
        """The value alone, if it has nothing to bring along."""
        answer = cls(value, steps)
        if answer.media or Sources.of(steps).found:
            return answer
        return value

    @property
    def media(self) -> list[Media]:
        blocks = [
            block for block in output_blocks(self.steps) if block.get("type") in MEDIA and block.get("data")
        ]
        return [Media.from_block(block) for block in blocks]


@dataclass
class Sources:
    """The sources that one answer cites. Each gets its number when it is first cited."""

    found: dict[str, Citation] = field(default_factory=dict)
    """In the order of first citation."""

    @classmethod
    def of(cls, steps: Iterable[StepDict]) -> "Sources":
        sources = cls()
        sources.parts(steps)
        return sources

    def parts(self, steps: Iterable[StepDict]) -> list[str | Json]:
        """The answer as runs of marked text, and the blocks of media between them."""
        parts: list[str | Json] = []
        for step in steps:
            if step.get("type") != "model_output":
                continue
            gap = "\n\n"
            for block in list(step.get("content") or ()):
                if block.get("type") != "text":
                    parts.append(block)
                elif parts and isinstance(parts[-1], str):
                    parts[-1] += gap + self.marked(block)
                else:
                    parts.append(self.marked(block))
                gap = ""
        return [part for part in parts if isinstance(part, dict) or part.strip()]

    def marked_text(self, steps: Iterable[StepDict]) -> str:
        return "\n\n".join(part for part in self.parts(steps) if isinstance(part, str))

    def lines(self) -> list[str]:
        return [
            f"[{source.number}] {source.title} {source.url or ''}".rstrip() for source in self.found.values()
        ]

    def marked(self, block: Json) -> str:
        """The block's text, with a mark after each cited span. The offsets count UTF-8 bytes."""
        text: str = block.get("text") or ""
        if not block.get("annotations"):
            return text
        data = text.encode(errors="replace")
        numbers_at: dict[int, list[int]] = {}
        for annotation in block["annotations"]:
            source = self._source(annotation)
            if source is None:
                continue
            start, end = annotation.get("start_index"), annotation.get("end_index")
            if not isinstance(end, int) or end < 0:
                end = len(data)
            numbers = numbers_at.setdefault(_place(data, end), [])
            if source.number not in numbers:
                numbers.append(source.number)
                source.passages.append(
                    data[start if isinstance(start, int) else 0 : end].decode(errors="ignore")
                )
        return _with_marks(data, numbers_at)

    def _source(self, annotation: Json) -> Citation | None:
        """None if the annotation names no source."""
        url = annotation.get("url") or annotation.get("document_uri")
        title = annotation.get("title") or annotation.get("name") or annotation.get("file_name") or url
        if not title:
            return None
        if annotation.get("page_number"):
            title = f"{title}, page {annotation['page_number']}"
        key = str(annotation.get("url") or title)
        return self.found.setdefault(key, Citation(len(self.found) + 1, str(title), url))


def _with_marks(data: bytes, numbers_at: dict[int, list[int]]) -> str:
    pieces = []
    start = 0
    for end in sorted(numbers_at):
        pieces.append(data[start:end].decode())
        line_start = data.rfind(b"\n", 0, end) + 1
        if data[line_start:end].lstrip().startswith((b"```", b"$$")):  # a mark on this line would break it
            pieces.append("\n\n")
        for number in numbers_at[end]:
            pieces.append(f"\u2e22{number}\u2e23")
        start = end
    return "".join(pieces) + data[start:].decode()


def _place(data: bytes, end: int) -> int:
    """The nearest offset that is on the span's last line, inside its table cell and between characters."""
    end = len(data[:end].rstrip(b" \n|"))
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return end
