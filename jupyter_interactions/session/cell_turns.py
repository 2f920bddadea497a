"""A turn that may leave cells. Once it has, it is never asked again by itself: its cells do the work from then on."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from ..conversation.cells import cell_id
from ..conversation.node import Node
from ..errors import AnswerError
from ..journal.exchange import Exchange, id_of
from ..journal.holdings import Held
from ..prompts.outputs import about
from ..steps import ATTACHMENT_NAME, answer_text, digest, open_calls
from ..tools.cells import CellTools
from ..turn.calls import earlier_call, note_not_run
from ..turn.context import TurnContext
from ..turn.loop import Outcome, take_replayed
from ..turn.state import TurnState
from ..turn.task import PromptTask
from ..turn.tool import Call, Tool
from .notebook import RunningNotebook
from .session import Session
from .toolset import Toolset


@dataclass(frozen=True)
class CellTask(PromptTask):
    """A prompt whose tools can add and change cells."""

    tools: CellTools
    own_tools: Mapping[str, Tool]
    earlier: Node | None
    """The turn with which this very cell and prompt left cells before."""

    async def run(self, context: TurnContext, previous: Exchange | None, state: TurnState) -> Outcome:
        if self.earlier:
            outcome = await self._tell_again(context, self.earlier, previous, state)
        else:
            outcome = await super().run(context, previous, state)
        if self.spec.fresh and self.tools.page:
            await context.caller.call(self.tools.remove_replaced)
        if state.left_cells and not state.paid.requests:
            state.stale += await context.caller.call(
                partial(self.tools.changed_inputs, self._calls(context, state))
            )
            self.tools.note_missing(self._calls(context, state), state)
        return outcome

    async def _tell_again(
        self, context: TurnContext, earlier: Node, previous: Exchange | None, state: TurnState
    ) -> Outcome:
        """Its exchanges as they were, whatever has changed around them."""
        assert earlier.tip
        for exchange in earlier.own_exchanges:
            assert exchange.key
            if state.exchanges:
                state.rounds.append(exchange.input)
            context.samples.hold(exchange.key, Held(exchange.id))
            take_replayed(context, exchange, state)
        state.left_cells = True
        for call in self._calls(context, state):
            if tool := self.own_tools.get(str(call.step.get("name"))):
                note_not_run(call, tool)
        before = earlier.own_exchanges[0].input[0]["content"]
        labels = [
            ATTACHMENT_NAME.match(block.get("text", ""))
            for block in self.input[0]["content"]
            if block not in before
        ]
        state.stale += [label[1] for label in labels if label and label[1] not in ("above", "notebook")]
        tip = earlier.tip
        if id_of(previous) != id_of(earlier.before):
            state.stale.append("the conversation above")
            tip = self._moved(context, earlier, previous)
        text = answer_text(tip.steps)
        if self.spec.parser is None:
            return Outcome(tip, text, tip.status == "incomplete")
        try:
            return Outcome(tip, await context.parse(self.spec.parser, text))
        except ValueError:
            raise AnswerError(
                "This answer left cells, and no longer fits the schema.\nAdd --fresh to ask again."
            ) from None

    @staticmethod
    def _moved(context: TurnContext, earlier: Node, previous: Exchange | None) -> Exchange:
        copies = []
        for exchange in earlier.own_exchanges:
            previous = exchange.moved_to(previous)
            copies.append(previous)
        context.replay.keep(*copies)
        return copies[-1]

    def _calls(self, context: TurnContext, state: TurnState) -> list[Call]:
        """The turn's calls, each with how it ended when it ran."""
        calls = []
        for exchange in state.exchanges:
            for position, step in enumerate(open_calls(exchange.steps)):
                arguments = step.get("arguments") or {}
                call = Call(
                    str(step.get("id")), arguments, context, self.spec, state, True, step, exchange, position
                )
                call.earlier = earlier_call(call, context.replay.calls.get(exchange.id, position))
                if call.earlier:
                    calls.append(call)
        return calls


def cell_task(toolset: Toolset, task: PromptTask, prompt: str, state: TurnState) -> CellTask:
    state.asked_as = digest(toolset.session.tree.cell.source.strip(), prompt)
    toolset.own_tools.cell_tools.prompt = digest(prompt)
    if page := toolset.session.page:
        toolset.own_tools.cell_tools.code_cells_on_page = {cell.id for cell in page.cells}
    earlier = None
    if not task.spec.fresh:
        earlier = _turn_that_left_cells(toolset.session, toolset.own_tools.notebook, state.asked_as)
    return CellTask(
        task.spec, task.input, task.answerer, toolset.own_tools.cell_tools, toolset.toolbox.functions, earlier
    )


def _turn_that_left_cells(session: Session, notebook: RunningNotebook, asked_as: str) -> Node | None:
    """Of several, the one that the cell holds or shows. A loop gets another in each round."""
    tree, store = session.tree, session.tree.store
    rows = store.tables.turns_that_left_cells(asked_as)
    own_id, shown = cell_id(tree.cell.key), set[str]()
    if rows and own_id is None and (view := notebook.saved()) and view.own < len(view.cells):
        own_id = view.cells[view.own]["id"]
        shown = {about(output).get("turn", "") for output in view.cells[view.own].get("outputs", ())}
    ids = [id for id, cell, name in rows if cell == own_id and (shown or store.is_same_cell(cell, name))]
    used = {node.exchanges[0] for node in tree.runs.get(tree.cell.key, ()) if node.exchanges}
    nodes = [
        node
        for node in map(store.load, ids)
        if node and node.own_exchanges[0].key and node.exchanges[0] not in used
    ]

    def is_chosen(node: Node) -> bool:
        first = node.own_exchanges[0]
        return node.id in shown or session.samples.had(str(first.key)).exchange == first.id

    chosen = [node for node in reversed(nodes) if is_chosen(node)]
    if chosen:
        return chosen[0]
    if nodes and not used:
        return nodes[0]
    return None
