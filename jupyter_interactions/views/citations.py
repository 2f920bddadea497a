"""Numbers an answer's sources, and marks the places that cite them."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from ..steps import Json, StepDict

MARK = re.compile("\u2e22(\\d{1,4})\u2e23")
"""Rare punctuation, since only punctuation leaves the emphasis beside it intact."""


@dataclass
class Sources:
    """The sources that one answer cites. Each gets its number when it is first cited."""

    found: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """Title and URL, in the order of first citation."""

    def marked(self, block: Json) -> str:
        """The block's text, with a mark after each cited span. The offsets count UTF-8 bytes."""
        text: str = block.get("text") or ""
        if not block.get("annotations"):
            return text
        data = text.encode(errors="replace")
        numbers_at: dict[int, list[int]] = {}
        for annotation in block["annotations"]:
            number = self._number(annotation)
            if number is None:
                continue
            end = annotation.get("end_index")
            if not isinstance(end, int) or end < 0:
                end = len(data)
            numbers = numbers_at.setdefault(_place(data, end), [])
            if number not in numbers:
                numbers.append(number)
        return _with_marks(data, numbers_at)

    def _number(self, annotation: Json) -> int | None:
        """None if the annotation names no source."""
        url = annotation.get("url") or annotation.get("document_uri")
        title = annotation.get("title") or annotation.get("name") or annotation.get("file_name") or url
        if not title:
            return None
        if annotation.get("page_number"):
            title = f"{title}, page {annotation['page_number']}"
        key = str(annotation.get("url") or title)
        self.found.setdefault(key, (str(title), url))
        return list(self.found).index(key) + 1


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


class _LinkReader(HTMLParser):
    """Collects the links in a piece of HTML, as label and URL."""

    def __init__(self) -> None:
        super().__init__()
        self.links: dict[str, str] = {}
        self._url: str | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._url = None
        if tag == "a":
            self._url = dict(attrs).get("href")

    def handle_data(self, data: str) -> None:
        if self._url and data.strip():
            self.links[data.strip()] = self._url
            self._url = None


def suggestions(steps: list[StepDict]) -> dict[str, str]:
    """Google's search suggestions, as label and URL. They arrive as HTML, of which only the links are kept."""
    links: dict[str, str] = {}
    for step in steps:
        if step.get("type") != "google_search_result" or not isinstance(step.get("result"), list):
            continue
        for result in step["result"]:
            if isinstance(result, dict):
                reader = _LinkReader()
                reader.feed(str(result.get("search_suggestions", "")))
                links.update(reader.links)
    return links
