"""Cuts a long answer into parts, so that each is parsed once and only the last is redrawn."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .markdown import cuts_in, normalise

CHUNK = 500
INNER_CHUNK = 5000
"""A table or list is cut only into parts of this size."""
WINDOW = 20_000
"""So much is parsed at once, since a parsed table takes a thousand times the memory of its text."""
SEGMENT = 2600
"""About as much as a browser can typeset between two frames."""
EVEN_SEGMENTS = 34
GROWTH = 1.8
"""Later segments grow, since JupyterLab hides a cell's outputs after the fiftieth."""


class Chunk(NamedTuple):
    """Markdown that can be parsed by itself."""

    text: str
    header: str | None = None
    """If it continues a table: that table's first two lines. If it continues a list: empty."""


@dataclass
class Segmenter:
    """Cuts one growing text. Finished blocks are parsed once, as chunks. A segment is the chunks of one output."""

    _chunks: list[Chunk] = field(default_factory=list)
    _header: str | None = None
    """That of the text after the chunks."""

    def segments(self, text: str) -> list[tuple[Chunk, ...]]:
        if len(text) <= SEGMENT:
            return [(Chunk(text),)]
        tail = self._seal_chunks(normalise(text))
        segments: list[list[Chunk]] = [[]]
        size = 0
        for chunk in (*self._chunks, tail):
            if size >= _segment_size(len(segments)) and chunk.header is None:
                segments.append([])
                size = 0
            segments[-1].append(chunk)
            size += len(chunk.text)
        return [tuple(segment) for segment in segments]

    def _seal_chunks(self, text: str) -> Chunk:
        """Adds the newly finished blocks to the chunks, and gives the text that is left."""
        sealed = "".join(chunk.text for chunk in self._chunks)
        if not text.startswith(sealed):  # citations have arrived
            self._chunks, self._header, sealed = [], None, ""
        start, window = len(sealed), WINDOW
        while len(text) - start > CHUNK:
            is_last = start + window >= len(text)
            taken = self._seal_some(text[start : start + window])
            start, window = start + taken, WINDOW if taken else window * 4
            if is_last:
                break
        return Chunk(text[start:], self._header)

    def _seal_some(self, text: str) -> int:
        """Gives the length of what it has sealed."""
        before, start = self._header or "", 0
        for offset, header in cuts_in(before + text)[:-1]:
            end = offset - len(before)
            if end - start >= (CHUNK if header is None else INNER_CHUNK):
                self._chunks.append(Chunk(text[start:end], self._header))
                start, self._header = end, header
        return start


def _segment_size(number: int) -> float:
    return SEGMENT * GROWTH ** max(0, number - EVEN_SEGMENTS)
