"""`--map`: one prompt over every row."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..agents.definitions import Subagent
from ..api.throttle import WIDEST, Throttle
from ..errors import AnswerError, InputError, InteractionsError
from ..journal.ownership import Owner
from ..rows.fields import ERROR, Fields
from ..rows.runner import RowRunner
from ..rows.table import ITEM, Added, Rows
from ..rows.template import Template
from ..steps import Json, digest, plural, text_block
from ..turn.context import TurnContext
from ..turn.costs import dollars
from ..turn.state import Progress
from .forgetting import ROWS
from .outfit import outfit
from .placing import account
from .plan import Plan
from .references import expand_prompt, prompt_context
from .session import Session
from .toolset import Equipment, evaluate

PREVIEW_ROWS = 8
LOCAL_WIDTH = 2


@dataclass(kw_only=True)
class MapPlan(Plan):
    batch: RowRunner
    rows: Rows
    fields: Fields
    owner: Owner

    def request(self) -> Json:
        groups = self.batch.groups()
        if not groups:
            return {}
        spec, input = self.batch.request(groups[0])
        return Plan(self.options, self.node, spec, input, self.state, self.perform).request()

    async def run(self, context: TurnContext) -> None:
        batch, state, options = self.batch, self.state, self.options
        throttle = Throttle(
            options.concurrency or (LOCAL_WIDTH if self.spec.endpoint.kind == "local" else WIDEST),
            options.rpm,
        )
        if batch.waiting:
            state.begin()
        if context.handle and batch.waiting:
            context.handle.accept()
        try:  # rows are short, so they run from here even in a job
            await batch.run(
                replace(
                    context, handle=None, throttle=throttle, replay=replace(context.replay, owner=self.owner)
                ),
                throttle,
            )
            if batch.progress.failed == self.rows.count > 0:
                raise AnswerError(
                    f"Every row failed. {batch.progress.errors.most_common(1)[0][0]}\nCorrect that, and run the cell again."
                )
        except asyncio.CancelledError:
            state.end("interrupted")
            raise
        except InteractionsError as error:
            state.end("failed", str(error))
            raise
        state.value = self._table()
        context.replay.report_to(state)
        account(self.node, state)
        state.end("completed")

    def _table(self) -> Any:
        batch, blank = self.batch, (None,) * len(self.fields.kinds)
        results = [batch.results[hash] for hash in batch.hashes]
        cells = [blank if isinstance(result, str) else result for result in results]
        added = [
            Added(name, kind, [row[n] for row in cells])
            for n, (name, kind) in enumerate(self.fields.kinds.items())
        ]
        added.append(Added(ERROR, str, [result if isinstance(result, str) else None for result in results]))
        shown = added if batch.progress.failed else added[:-1]
        batch.progress.preview = [
            ["Row", *(column.name for column in shown)],
            *(
                [batch.label(n), *(column.values[n] for column in shown)]
                for n in range(min(PREVIEW_ROWS, len(results)))
            ),
        ]
        return self.rows.table(added)


def map_plan(
    session: Session, base: Plan, agent: Subagent | None, prompt: str, names: Mapping[str, Any]
) -> MapPlan:
    options, state = base.options, base.state
    if options.agent and options.pack:
        raise InputError(
            "--pack cannot be combined with an agent, which works on one row at a time.\nRemove one."
        )
    rows = Rows(evaluate("--map", options.map, names), options.limit)
    known = replace(prompt_context(session, names, base.node.restrictions), columns={*rows.columns, ITEM})
    expansion = expand_prompt(session, prompt, options, known, state)
    template = Template(expansion, rows, session.uploads.paths)
    equipment = Equipment(session, options, names)
    if template.reads_pages:
        equipment.toolbox.add_google("url_context")
    spec, perform, notes = outfit(equipment, base.spec, agent, expansion, state)
    if perform and options.pack:
        raise InputError("--pack cannot be combined with agents or MCP servers.\nRemove one.")
    fields = Fields(equipment.schema if options.has("schema") else Any if options.format == "json" else str)
    for old, new in rows.renamed([*fields.kinds, ERROR]).items():
        state.note(f"In the result, the input's column {old} is called {new}.")
    state.progress, state.private = Progress(rows.count), spec.private
    spec = replace(spec, who=f"@{agent.name}") if agent else spec
    batch = RowRunner(
        spec, base.node.before, [*expansion.blocks(), *map(text_block, notes)],
        template.blocks, template.label, fields.cells, state, state.progress, options.pack or 1, perform,
    )  # fmt: skip
    batch.survey(session.estimator)
    batch.recall(session.context(ROWS, session.caller()))
    count, cost = batch.estimate(session.estimator)
    if options.dry_run:
        share = f"{count:,} of {plural(rows.count, 'row')}"
        requests = plural(-(-count // batch.pack), "request")
        state.note(f"{share} would be asked, in {requests}, for about {dollars(cost)}.")
    elif cost and not session.settings.offline:
        session.ledger.check(cost)
    identity = [{"rows": digest(batch.hashes, options.pack)}]
    return MapPlan(
        options,
        base.node,
        spec,
        identity,
        state,
        perform,
        batch=batch,
        rows=rows,
        fields=fields,
        owner=session.owner(ROWS),
    )
