"""Tools that read the running notebook, and add and change its cells."""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Literal

from ..conversation.cell_source import statements_in
from ..errors import ToolError
from ..live_page import LivePage
from ..masking import mask
from ..prompts.notebook_cells import CellsText, short_id
from ..prompts.notebook_view import NO_PAGE, NotebookView
from ..questions import Question
from ..steps import Json, digest, text_block, text_in
from ..turn.later_edits import left_by_later_edit
from ..turn.state import UNCHECKED, TurnState
from ..turn.tool import CELL_TOOLS, Call, KeepEarlierResult
from .approval import Approvals, refuse_mask
from .code_runs import Fingerprints
from .execution import Execution
from .fingerprints import cell_fingerprint, variable_key
from .kernel import RAN_HERE, KernelTools
from .writing import diff_of

ORIGIN = "jupyter_interactions_origin"
"""In a cell's metadata: which answer added it. Nothing needs it to run."""
SMALL_NOTEBOOK_CELLS = 80
SMALL_NOTEBOOK_TEXT = 40_000
_NOT_ADDED = "The code ran, but this front end takes no cells from you. The user is offered it as a new cell."
_NOT_PLACED = "This front end takes no cells or changes from you, so the notebook is as it was. The user is offered the text."


class CellTools:
    """The notebook, for one turn. Without the extension the code still runs, and is offered as a cell."""

    def __init__(
        self,
        read: Callable[[], NotebookView],
        page: LivePage | None,
        kernel: KernelTools,
        approvals: Approvals,
        safe_markdown: Callable[[str], str],
    ) -> None:
        """`page` is None where no cell may be written."""
        self._read, self.page = read, page
        self._kernel, self._approvals = kernel, approvals
        self._safe_markdown = safe_markdown
        self.prompt = ""
        """Hashes the turn's prompt. Asking it afresh replaces the cells of its earlier answer."""
        self.history: list[str] = []
        """The prompts that the conversation holds."""
        self.code_cells_on_page: set[str] | None = None
        self._seen: dict[str, str] = {}
        """The source of each cell, as the model last saw it whole."""
        self._added: list[str] = []
        self._used: set[str] = set()
        """The variables that this turn's cells have named, and so may have changed."""

    async def read_notebook(self, call: Call, cell_ids: list[str] | None = None) -> str | list[Json]:
        """Read the notebook that you are in: its cells with their ids and outputs, or an outline if it is large.

        With `cell_ids`, read just those cells in full.
        """
        result: str | list[Json] = await call.context.caller.call(partial(self._read_cells, call, cell_ids))
        return result

    async def add_cell(
        self, call: Call, source: str, cell_type: Literal["code", "markdown"] = "code"
    ) -> str | list[Json]:
        """Add a cell to the notebook, below your task and the cells that you have added.

        Code runs once the user approves it, and you get its output. Code that fails is not added.
        """
        refuse_mask(call)
        if not source.strip():
            raise ToolError("The cell is empty, so it was not added.")
        if call.earlier and cell_type == "code" and await self._was_taken_by_user(call, source):
            call.note_left_cells()
            raise KeepEarlierResult
        if cell_type == "markdown":
            return await self._add_markdown(call, source)
        await self._note_inputs(call, source)
        execution = await self._kernel.run_once(
            call, "add_cell", source, "wants to add this cell, and run it"
        )
        if execution.has_failed:
            return execution.result("The code failed, so no cell was added.")
        self._used |= self._kernel.names_in(source)
        as_before = call.earlier and call.earlier.gave(call.result(mask(execution.result(_NOT_ADDED))))
        if not as_before and (place := await self._insert(call, "code", source, execution.outputs)):
            return execution.result(f"Added and ran {place}.")
        call.state.charts += execution.charts
        if not call.replayed:
            call.state.shown_code.append((RAN_HERE, source))
            call.state.root.unplaced.append(source)
        return execution.result(_NOT_ADDED)

    async def edit_cell(self, call: Call, cell_id: str, source: str) -> str | list[Json]:
        """Replace the source of a cell that you have read in this turn, once the user approves the diff.

        A code cell then runs, and you get its output. If it fails, the cell stays as it was.
        """
        if call.earlier:
            raise KeepEarlierResult
        refuse_mask(call)
        view: NotebookView = await call.context.caller.call(self._read)
        place = _place_of(view, cell_id)
        cell, name = view.cells[place], f"cell {place + 1}"
        self._check_editable(view, place, source)
        if self.page is None or view.page is None:
            return self._offer(call, f"Proposed for {name}:", source, cell["cell_type"])
        is_code = cell["cell_type"] == "code"
        title = f"wants to change {name}{', and run it' * is_code}:"
        question = Question(
            call.spec.who, title, diff_of(name, cell["source"], source), "diff", edit=(cell["id"], source)
        )
        await self._approvals.require(call, "edit_cell", question)
        view = await call.context.caller.call(self._read)
        self._check_editable(view, _place_of(view, cell["id"]), source)
        execution = Execution([], "", [], has_failed=False)
        if is_code:
            await self._note_inputs(call, source)
            execution = await self._kernel.run(call, source)
        if execution.has_failed:
            return execution.result(f"The new code failed, so {name} is as it was.")
        change = {"of": cell["id"], "before": cell["source"], "source": source, "outputs": execution.outputs}
        if not await call.context.caller.call(partial(self.page.request, "edit", **change)):
            raise ToolError(
                f"{'The new code ran, but ' * is_code}{name} is as it was: it changed meanwhile, or the page is gone."
            )
        self._note_cell(call, cell["id"], source)
        return execution.result(f"Changed {'and ran ' * is_code}{name}. No other cell was run.")

    def remove_replaced(self) -> None:
        """Once a fresh answer is whole, take out the cells of the one before that the user has not touched."""
        assert self.page
        view = self._read()
        if cells := [[cell["id"], cell["source"]] for cell in view.cells if self._is_replaced(cell)]:
            self.page.request("remove", cells=cells)

    def changed_inputs(self, calls: list[Call]) -> list[str]:
        """Of a turn's replayed calls: the variables that its cells took from the kernel, and that differ now."""
        changed: dict[str, None] = {}
        used: set[str] = set()
        for call in calls:
            assert call.earlier and call.exchange
            source = call.arguments.get("source")
            if call.step.get("name") not in CELL_TOOLS or not call.earlier.saw or not isinstance(source, str):
                continue
            for name, now in self._kernel.inputs_now(source).items():
                key = variable_key(name)
                was_taken = key in call.earlier.names or not (
                    call.earlier.names or now is None or name in used
                )
                is_same = now in call.earlier.saw or left_by_later_edit(
                    call.context, key, str(now), call.exchange, call.turn
                )
                if was_taken and not is_same:
                    changed[name] = None
            used |= self._kernel.names_in(source)
        return list(changed)

    def note_missing(self, calls: list[Call], state: TurnState) -> None:
        """An answer that another notebook got, or whose cells were deleted, speaks of cells that are not here."""
        added = {
            _new_id(call)
            for call in calls
            if call.step.get("name") == "add_cell" and call.arguments.get("cell_type", "code") == "code"
        }
        if added and self.code_cells_on_page is not None and not added & self.code_cells_on_page:
            state.note("The cells that this answer added are not in this notebook. Regenerate adds new ones.")

    def _read_cells(self, call: Call, cell_ids: list[str] | None) -> str | list[Json]:
        view = self._read()
        if view.origin == NO_PAGE and call.earlier:
            call.state.note(UNCHECKED)
            raise KeepEarlierResult
        if view.page is None:
            call.state.note(f"The notebook was read from {view.origin}.")
        above = [
            cell
            for cell in view.cells[: view.own]
            if cell["source"].strip() and not statements_in(cell["source"])
        ]
        call.saw.update(
            [cell_fingerprint("", ""), *(cell_fingerprint(cell["id"], cell["source"]) for cell in above)]
        )
        places = [
            place for place, cell in enumerate(view.cells) if not self._is_replaced(cell, call.spec.fresh)
        ]
        places.sort(key=lambda place: abs(place - view.own))
        text = CellsText(view, self.history, with_ids=True)
        heading = f"{view.name or 'The notebook'}, from {view.origin}."
        size = sum(len(cell["source"]) for cell in view.cells)
        if cell_ids:
            places = [_place_of(view, id) for id in dict.fromkeys(cell_ids)]
        elif len(places) > SMALL_NOTEBOOK_CELLS or size > SMALL_NOTEBOOK_TEXT:
            return f"{heading} An outline; your task is cell {view.own + 1}.\n{text.outline(places)}"
        blocks = [text_block(heading), *text.blocks(places)]
        self._seen |= {view.cells[place]["id"]: view.cells[place]["source"] for place in text.whole}
        if all(block["type"] == "text" for block in blocks):
            return text_in(blocks)
        return blocks

    def _is_replaced(self, cell: Json, is_fresh: bool = True) -> bool:
        """Whether an earlier answer to this prompt added it, and it is as that answer left it."""
        if not (is_fresh and self.page) or cell["id"] in self._added:
            return False
        return bool(cell.get("metadata", {}).get(ORIGIN) == self._origin(cell["id"], cell["source"]))

    def _origin(self, id: str, source: str) -> str:
        assert self.page
        return digest(self.page.cell, self.prompt, id, source)[:12]

    def _check_editable(self, view: NotebookView, place: int, source: str) -> None:
        cell, name = view.cells[place], f"Cell {place + 1}"
        if place in view.private or place == view.own or statements_in(cell["source"]):
            raise ToolError(f"{name} holds a prompt or is private, so only the user may change it.")
        if cell["id"] not in self._seen:
            raise ToolError(f"{name} was not changed. First read it in full, with read_notebook.")
        if self._seen[cell["id"]] != cell["source"]:
            raise ToolError(
                f"{name} was not changed, since the user has edited it since you read it. Read it again."
            )
        if source == cell["source"]:
            raise ToolError(f"{name} has that source already.")

    async def _was_taken_by_user(self, call: Call, source: str) -> bool:
        """Whether code that could not be added then has since become a cell below, which runs by itself."""
        assert call.earlier
        if call.earlier.result and call.earlier.result["is_error"]:
            return False
        view: NotebookView = await call.context.caller.call(self._read)
        return any(
            source.strip() in cell["source"]
            for cell in view.cells[view.own + 1 :]
            if cell["cell_type"] == "code"
        )

    async def _note_inputs(self, call: Call, source: str) -> None:
        inputs: Fingerprints = await call.context.caller.call(partial(self._kernel.inputs_now, source))
        call.saw |= {
            variable_key(name): now for name, now in inputs.items() if now and name not in self._used
        }
        call.saw.update([cell_fingerprint("", "")])

    async def _add_markdown(self, call: Call, source: str) -> str:
        if call.earlier:
            call.state.shown_code.append(("For a Markdown cell:", source))
            raise KeepEarlierResult
        if place := await self._insert(call, "markdown", self._safe_markdown(source), []):
            return f"Added {place}."
        return self._offer(call, "For a Markdown cell:", source, "markdown")

    def _offer(self, call: Call, heading: str, source: str, cell_type: str) -> str:
        call.state.shown_code.append((heading, source))
        if cell_type != "code":
            source = textwrap.indent(source, "# ", lambda _: True)
        call.state.root.unplaced.append(source)
        return _NOT_PLACED

    async def _insert(self, call: Call, cell_type: str, source: str, outputs: list[Json]) -> str | None:
        """Gives the new cell's place and id, in words. None if there is no page to take it."""
        if self.page is None:
            return None
        id = _new_id(call)
        cell = {
            "id": id,
            "cell_type": cell_type,
            "source": source,
            "metadata": {ORIGIN: self._origin(id, source)},
        }
        request = partial(self.page.request, "add", added=cell, outputs=outputs, below=self._added[::-1])
        place = await call.context.caller.call(request)
        if place is None:
            return None
        self._added.append(id)
        self._note_cell(call, id, source)
        return f"cell {place + 1} [id {short_id(id)}]"

    def _note_cell(self, call: Call, id: str, source: str) -> None:
        self._seen[id] = source
        call.note_left_cells()
        call.note_change(*cell_fingerprint(id, source))


def _new_id(call: Call) -> str:
    assert call.exchange
    return digest(call.exchange.id, call.position)


def _place_of(view: NotebookView, id: str) -> int:
    places = [place for place, cell in enumerate(view.cells) if id in (cell["id"], short_id(cell["id"]))]
    if len(places) != 1:
        raise ToolError("No cell has that id now. read_notebook gives the ids.")
    return places[0]
