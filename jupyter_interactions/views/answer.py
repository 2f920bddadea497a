"""The answer as a list of outputs. Long text is cut between blocks, so that only its tail is redrawn."""

import json
import re
from typing import Any

from ..steps import Json, parse_json, plural
from ..turn.citations import MARK, Sources
from ..turn.state import TurnState
from . import markup, media
from .markdown import neutralise
from .progress import outcome_bundle
from .segments import Chunk, Segmenter

TABLE_ROWS = 50
MOST_CHARTS = 12
_DEFINITION = re.compile(r"^ {0,3}\[[^\]\n]+\]: ", re.MULTILINE)


class Answer:
    """A turn's answer as the bundles of its outputs. It keeps what it made, so a redraw converts only what is new."""

    def __init__(self, state: TurnState) -> None:
        self._state = state
        self._segmenters: dict[int, Segmenter] = {}
        self._made: dict[object, Json] = {}
        self.sources = Sources()

    def bundles(self) -> list[Json]:
        """An unchanged part gives the same object as before."""
        state = self._state
        if state.progress:
            if not state.ended:
                return []
            return [outcome_bundle(state, state.progress)]
        charts = []
        if state.ended:
            charts = [chart | {"text/plain": ""} for member in state.family() for chart in member.charts]
        if state.format != "markdown" and state.text:
            self.sources = Sources.of(list(state.answer))
            return [self._formatted(), *charts[-MOST_CHARTS:]]
        return self._markdown_and_media() + charts[-MOST_CHARTS:]

    def _markdown_and_media(self) -> list[Json]:
        self.sources = Sources()
        parts = self.sources.parts(list(self._state.answer))
        urls = [markup.safe_url(source.url) for source in self.sources.found.values()]
        made: dict[object, Json] = {}
        bundles = []
        for number, part in enumerate(parts):
            if isinstance(part, dict):
                key = (number, id(part), len(part.get("data") or ""))
                made[key] = self._made.get(key) or media.to_bundle(part)
                bundles.append(made[key])
                continue
            for segment in self._segments(number, part):
                for chunk in segment:
                    made[chunk] = self._made.get(chunk) or _prose(chunk, urls)
                made[segment] = self._made.get(segment) or _join_prose(segment, made)
                bundles.append(made[segment])
        self._made = made
        return bundles

    def _segments(self, number: int, text: str) -> list[tuple[Chunk, ...]]:
        if self._state.ended and _DEFINITION.search(text):  # a link's definition may be anywhere
            return [(Chunk(text),)]
        return self._segmenters.setdefault(number, Segmenter()).segments(text)

    def _formatted(self) -> Json:
        state = self._state
        text = state.text
        completed = state.status == "completed"
        if state.format == "text":
            return {"text/markdown": markup.pre(text, len(text)), "text/plain": markup.plain(text)}
        if state.format == "code" and completed:
            return markup.code_bundle(state.value, "python")
        if state.format == "code":
            return markup.code_bundle(text, "python")
        if completed:
            return _json_bundle(text)
        return markup.code_bundle(text, "json")


def _json_bundle(text: str) -> Json:
    """A list of objects as a table, an object indented, and anything else as it came."""
    try:
        value = parse_json(text)
    except ValueError:
        value = None
    if _is_table(value):
        return _table_bundle(value)
    if isinstance(value, dict):
        text = json.dumps(value, indent=2, ensure_ascii=False)
    return markup.code_bundle(text, "json")


def _is_table(value: Any) -> bool:
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, dict) and item for item in value)


def _table_bundle(items: list[Json]) -> Json:
    names: Json = {}
    for item in items:
        names.update(item)
    header = list(names)
    rows = []
    for item in items[:TABLE_ROWS]:
        rows.append([item.get(name) for name in header])
    notes = []
    if len(items) > TABLE_ROWS:
        notes.append(f"{plural(len(items), 'row')} in all")
    bundle = markup.table_bundle(header, rows, *notes)
    return {"text/markdown": bundle["text/html"], "text/plain": bundle["text/plain"]}


def _prose(chunk: Chunk, urls: list[str | None]) -> Json:
    source, header = chunk
    markdown = neutralise(((header or "") + source).encode(errors="replace").decode(), urls)
    if header:
        markdown = "".join(markdown.split("\n", 2)[2:])
    if urls:
        source = MARK.sub(r"[\1]", source)
    return {"text/markdown": markdown, "text/plain": markup.plain(source)}


def _join_prose(chunks: tuple[Chunk, ...], made: dict[object, Json]) -> Json:
    gaps = ["", *("\n\n" if chunk.header is None else "\n" for chunk in chunks[1:])]
    return {
        "text/markdown": "".join(
            gap + made[chunk]["text/markdown"] for gap, chunk in zip(gaps, chunks, strict=True)
        ),
        "text/plain": "".join(made[chunk]["text/plain"] for chunk in chunks),
    }
