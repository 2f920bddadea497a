"""The answer as a list of outputs. Long text is cut between blocks, so that only its tail is redrawn."""

import json
import re
from dataclasses import dataclass, field

from ..steps import Json, plural
from ..turn.state import TurnState
from . import markup, media
from .citations import MARK, Sources
from .markdown import block_starts, neutralise, normalise
from .progress import outcome_bundle

CHUNK = 500
SEGMENT = 2600
"""About as much as a browser can typeset between two frames."""
EVEN_SEGMENTS = 34
GROWTH = 1.8
"""Later segments grow, since JupyterLab hides a cell's outputs after the fiftieth."""
TABLE_ROWS = 50
_DEFINITION = re.compile(r"^ {0,3}\[[^\]\n]+\]: ", re.MULTILINE)


@dataclass
class _Text:
    """Finished blocks are parsed once, as chunks. A segment is the chunks of one output."""

    chunks: list[str] = field(default_factory=list)

    def segments(self, text: str) -> list[tuple[str, ...]]:
        if len(text) <= SEGMENT:
            return [(text,)]
        text = normalise(text)
        if not text.startswith("".join(self.chunks)):  # citations have arrived
            self.chunks.clear()
        tail, start = text[sum(map(len, self.chunks)) :], 0
        for offset in block_starts(tail)[:-1] if len(tail) > CHUNK else ():
            if offset - start >= CHUNK:
                self.chunks.append(tail[start:offset])
                start = offset
        segments: list[list[str]] = [[]]
        size = 0
        for chunk in (*self.chunks, tail[start:]):
            if size >= SEGMENT * GROWTH ** max(0, len(segments) - EVEN_SEGMENTS):
                segments.append([])
                size = 0
            segments[-1].append(chunk)
            size += len(chunk)
        return list(map(tuple, segments))


class Answer:
    def __init__(self, state: TurnState) -> None:
        self._state = state
        self._texts: dict[int, _Text] = {}
        self._made: dict[object, Json] = {}
        self.sources = Sources()

    def bundles(self) -> list[Json]:
        """An unchanged part gives the same object as before."""
        state = self._state
        if state.progress:
            return [outcome_bundle(state, state.progress)] if state.ended else []
        if state.format != "markdown" and state.text:
            return [self._formatted()]
        self.sources = Sources()
        parts = self._parts()
        urls = [markup.safe_url(url) for _, url in self.sources.found.values()]
        made: dict[object, Json] = {}
        bundles = []
        for number, part in enumerate(parts):
            if isinstance(part, dict):
                name: object = (number, id(part), len(part.get("data") or ""))
                made[name] = self._made.get(name) or media.to_bundle(part)
                bundles.append(made[name])
                continue
            whole = state.ended and _DEFINITION.search(part)  # a link's definition may be anywhere
            for segment in [(part,)] if whole else self._texts.setdefault(number, _Text()).segments(part):
                made |= {chunk: self._made.get(chunk) or _prose(chunk, urls) for chunk in segment}
                made[segment] = self._made.get(segment) or {
                    kind: gap.join(made[chunk][kind] for chunk in segment)
                    for kind, gap in (("text/markdown", "\n\n"), ("text/plain", ""))
                }
                bundles.append(made[segment])
        self._made = made
        return bundles

    def _parts(self) -> list[str | Json]:
        parts: list[str | Json] = []
        for step in list(self._state.answer):
            gap = "\n\n"
            for block in list(step.get("content") or ()) if step.get("type") == "model_output" else ():
                if block.get("type") != "text":
                    parts.append(block)
                elif parts and isinstance(parts[-1], str):
                    parts[-1] += gap + self.sources.marked(block)
                else:
                    parts.append(self.sources.marked(block))
                gap = ""
        return [part for part in parts if isinstance(part, dict) or part.strip()]

    def _formatted(self) -> Json:
        state = self._state
        text, done = state.text, state.status == "completed"
        if state.format == "text":
            return {"text/markdown": markup.pre(text, len(text)), "text/plain": markup.plain(text)}
        if state.format == "code":
            code = state.value if done else text
            return {
                "text/markdown": markup.fence(markup.plain(code), "python"),
                "text/plain": markup.plain(code),
            }
        try:
            value = json.loads(text) if done else None
        except ValueError:
            value = None
        if isinstance(value, list) and value and all(isinstance(item, dict) and item for item in value):
            header = list({name: 0 for item in value for name in item})
            rows = [[item.get(name) for name in header] for item in value[:TABLE_ROWS]]
            more = f"{plural(len(value), 'row')} in all" if len(value) > TABLE_ROWS else ""
            bundle = markup.table_bundle(header, rows, more)
            return {"text/markdown": bundle["text/html"], "text/plain": bundle["text/plain"]}
        if isinstance(value, dict):
            text = json.dumps(value, indent=2, ensure_ascii=False)
        return {"text/markdown": markup.fence(markup.plain(text), "json"), "text/plain": markup.plain(text)}


def _prose(source: str, urls: list[str | None]) -> Json:
    text = markup.plain(MARK.sub(r"[\1]", source) if urls else source)
    return {"text/markdown": neutralise(source.encode(errors="replace").decode(), urls), "text/plain": text}
