"""The running notebook's cells as content for a model, within a limit. Private cells are left out."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..conversation.cell_source import statements_in
from ..errors import InputError
from ..masking import mask
from ..steps import Json, clip, plural, text_block, text_in
from ..wording import own_words
from .attachment import Attachment
from .history import PRIVATE_CELL
from .notebook_view import NO_PAGE, NotebookView
from .notebooks import LISTS_PROMPTS
from .outputs import CUT_MARK, about, chart_blocks, is_chart_data, output_text, shortened

LARGEST_TEXT_OF_CELLS = 100_000
LARGEST_OUTLINE = 60_000
LONGEST_SOURCE = 20_000
MOST_CHARTS = 8
MOST_OUTPUTS = 10
"""Of one cell."""
NO_PAGE_NOTE = own_words(
    "no page", "The notebook itself could not be read. This is the code that its kernel has run."
)
_ONLY_PROMPTS = re.compile(r"(?:\s*#.*\n)*\s*%%(?:gemini|agent)\b(?s:.*)|(?:\s*%(?:gemini|agent)\b.*)+\s*")


@dataclass
class CellsText:
    """Writes some cells of a view. The first that it is given get the room first."""

    view: NotebookView
    history: Collection[str] = ()
    """The prompts that the conversation holds already."""
    with_ids: bool = False
    whole: set[int] = field(default_factory=set)
    """The places of the cells whose source was written in full."""
    left_out: Counter[str] = field(default_factory=Counter)
    _charts: int = 0

    def blocks(self, places: Sequence[int]) -> list[Json]:
        """In the notebook's order."""
        written: dict[int, list[Json]] = {}
        room = LARGEST_TEXT_OF_CELLS
        for done, place in enumerate(places):
            if room <= 0:
                self.left_out["cell"] = len(places) - done
                break
            written[place] = self._cell(place, places[done + 1 : done + 26])
            room -= sum(len(block.get("text", "")) for block in written[place])
        blocks = [block for place in sorted(written) for block in written[place]]
        if self.view.origin == NO_PAGE:
            blocks.insert(0, text_block(NO_PAGE_NOTE))
        if self.left_out:
            blocks.append(text_block(f"Left out: {self.omissions()}."))
        return _joined(blocks) or [text_block("(no cells)")]

    def outline(self, places: Sequence[int]) -> str:
        """A line for each cell."""
        lines, room = {}, LARGEST_OUTLINE
        for place in places:
            cell = self.view.cells[place]
            kinds = dict.fromkeys(map(_kind_of, cell.get("outputs", ())))
            summary = clip(cell["source"], 70) + "".join(f" → {kind}" for kind in kinds)
            if place in self.view.private:
                summary = PRIVATE_CELL
            lines[place] = f"{self._heading(place)} {summary}"
            room -= len(lines[place])
            if room <= 0:
                break
        text = "\n".join(lines[place] for place in sorted(lines))
        if len(lines) < len(places):
            text += f"\nLeft out: the {plural(len(places) - len(lines), 'cell')} furthest from yours."
        return text

    def omissions(self) -> str:
        return ", ".join(plural(count, what) for what, count in self.left_out.items())

    def _heading(self, place: int) -> str:
        cell = self.view.cells[place]
        heading = f"# Cell {place + 1} ({cell['cell_type']})"
        if self.with_ids:
            heading += f" [id {short_id(cell['id'])}]"
        return heading

    def _cell(self, place: int, wanted_next: Sequence[int]) -> list[Json]:
        source, heading = self.view.cells[place]["source"], self._heading(place)
        if place in self.view.private:
            self.left_out["private cell"] += 1
            return [text_block(f"{heading}\n{PRIVATE_CELL}")]
        if place == self.view.own:
            return [text_block(f"{heading}\n(The cell that holds your task.)")]
        if not source.strip():
            self.whole.add(place)
            return [text_block(f"{heading}\n(empty)")]
        is_known = self._is_in_history(source)
        if is_known and _ONLY_PROMPTS.fullmatch(source):
            return [text_block(f"{heading}\n(A prompt and its answer, which are in the conversation.)")]
        if len(source) > LONGEST_SOURCE:
            self.left_out["long cell's middle"] += 1
        else:
            self.whole.add(place)
        blocks = [text_block(f"{heading}\n{shortened(mask(source), LONGEST_SOURCE)}")]
        if LISTS_PROMPTS.search(source):
            return blocks
        outputs = self.view.outputs(place, wanted_next)
        for number, output in enumerate(outputs):
            is_in_middle = MOST_OUTPUTS // 2 <= number < len(outputs) - MOST_OUTPUTS // 2
            if is_in_middle:
                self.left_out["output"] += 1
            elif not (about(output) and (is_known or "skip" not in about(output))):
                blocks += self._output(place, number, output)
        return blocks

    def _output(self, place: int, number: int, output: Json) -> list[Json]:
        if not is_chart_data(output.get("data", {})):
            text = output_text(output)
            if CUT_MARK in text:
                self.left_out["long output's middle"] += 1
            return [text_block(f"# Output\n{text}")] if text else []
        blocks = []
        if self._charts < MOST_CHARTS:
            self._charts += 1
            blocks = chart_blocks(self.view.data(place, number))
        if not blocks:
            self.left_out["figure"] += 1
            return [text_block("# Output\n(A figure, left out.)")]
        return [text_block("# Output"), *blocks]

    def _is_in_history(self, source: str) -> bool:
        if not statements_in(source):
            return False
        words = " ".join(source.split())
        return any(prompt[:400].removesuffix("…") in words for prompt in self.history if prompt)


def short_id(id: str) -> str:
    """Jupyter's own ids are long, and differ from their start."""
    if re.fullmatch("[0-9a-f-]{9,}", id):
        return id[:8]
    return id


def attach_cells(name: str, view: NotebookView, history: Collection[str], *, only_last: bool) -> Attachment:
    """`@above` and `@notebook`."""
    places = [place for place in reversed(range(view.own)) if view.cells[place]["source"].strip()]
    if not places:
        raise InputError(
            f"@{name} finds no cell above this one in {view.origin}.\nAdd one, or save the notebook."
        )
    if only_last:
        places = places[:1]
    text = CellsText(view, history)
    blocks = text.blocks(places)
    about = f"{plural(len(places), 'cell')} from {view.origin}"
    if text.left_out:
        about += f"; left out {text.omissions()}"
    return Attachment(name, blocks, about, lambda: (".txt", text_in(blocks).encode(errors="replace")))


def _kind_of(output: Json) -> str:
    if is_chart_data(output.get("data", {})):
        return "figure"
    return {"stream": "text", "error": "error"}.get(output["output_type"], "value")


def _joined(blocks: list[Json]) -> list[Json]:
    """With neighbouring texts as one."""
    joined: list[Json] = []
    for block in blocks:
        if joined and block["type"] == joined[-1]["type"] == "text":
            joined[-1] = text_block(f"{joined[-1]['text']}\n\n{block['text']}")
        else:
            joined.append(block)
    return joined
