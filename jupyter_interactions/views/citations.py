"""Numbers an answer's sources, and marks the places that cite them."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

from ..steps import Json

MARK = re.compile("\u2e22(\\d{1,4})\u2e23")
"""Rare punctuation, since only punctuation leaves the emphasis beside it intact."""


@dataclass
class Sources:
    found: dict[str, tuple[str, str | None]] = field(default_factory=dict)
    """Title and URL, in the order of first citation."""

    def marked(self, block: Json) -> str:
        """The block's text, with a mark after each cited span. The offsets count UTF-8 bytes."""
        text: str = block.get("text") or ""
        if not block.get("annotations"):
            return text
        data = text.encode(errors="replace")
        marks: dict[int, dict[int, None]] = {}
        for note in block["annotations"]:
            url = note.get("url") or note.get("document_uri")
            title = note.get("title") or note.get("name") or note.get("file_name") or url
            if not title:
                continue
            title = f"{title}, page {note['page_number']}" if note.get("page_number") else str(title)
            self.found.setdefault(name := str(note.get("url") or title), (title, url))
            end = note.get("end_index")
            place = _place(data, end if isinstance(end, int) and end >= 0 else len(data))
            marks.setdefault(place, {})[list(self.found).index(name) + 1] = None
        pieces, start = [], 0
        for end in sorted(marks):
            line = data[data.rfind(b"\n", 0, end) + 1 : end].lstrip()
            gap = "\n\n" if line.startswith((b"```", b"$$")) else ""
            pieces += [data[start:end].decode(), gap, *(f"\u2e22{number}\u2e23" for number in marks[end])]
            start = end
        return "".join(pieces) + data[start:].decode()


def _place(data: bytes, end: int) -> int:
    """The nearest offset that is on the span's last line, inside its table cell and between characters."""
    end = len(data[:end].rstrip(b" \n|"))
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return end


def suggestions(steps: list[Json]) -> dict[str, str]:
    """Google's search suggestions, as label and URL. They arrive as HTML, of which only the links are kept."""
    links: dict[str, str] = {}

    class Reader(HTMLParser):
        url: str | None = None

        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            self.url = dict(attrs).get("href") if tag == "a" else None

        def handle_data(self, data: str) -> None:
            if self.url and data.strip():
                links[data.strip()], self.url = self.url, None

    for step in steps:
        if step.get("type") == "google_search_result" and isinstance(step.get("result"), list):
            for result in step["result"]:
                Reader().feed(str(result.get("search_suggestions", "")) if isinstance(result, dict) else "")
    return links
