"""`--map`: one prompt over every row."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ..agents.definitions import Subagent
from ..api.throttle import WIDEST, Throttle
from ..conversation.batch import Batch
from ..conversation.forgetting import ROWS
from ..conversation.ownership import Owner
from ..conversation.scope import Scope
from ..conversation.spending import dollars
from ..conversation.transcript import Progress
from ..errors import AnswerError, InputError, InteractionsError
from ..prompts.fields import ERROR, Fields
from ..prompts.rows import ITEM, Added, Rows
from ..prompts.template import Template
from ..steps import Json, digest, plural, text_block
from .equipment import Equipment, evaluate
from .outfit import outfit
from .place import account
from .plan import Plan
from .references import expand_prompt, prompt_context
from .state import Runtime

PREVIEW_ROWS = 8
LOCAL_WIDTH = 2


@dataclass(kw_only=True)
class MapPlan(Plan):
    batch: Batch
    rows: Rows
    fields: Fields
    owner: Owner

    def request(self) -> Json:
        groups = self.batch.groups()
        if not groups:
            return {}
        recipe, input = self.batch.request(groups[0])
        return Plan(self.options, self.node, recipe, input, self.transcript, self.perform).request()

    async def run(self, scope: Scope) -> None:
        batch, transcript, options = self.batch, self.transcript, self.options
        throttle = Throttle(
            options.concurrency or (LOCAL_WIDTH if self.recipe.endpoint.kind == "local" else WIDEST),
            options.rpm,
        )
        if batch.waiting:
            transcript.begin()
        if scope.ticket and batch.waiting:
            scope.ticket.accept()
        try:  # rows are short, so they run from here even in a job
            await batch.run(
                replace(
                    scope, ticket=None, throttle=throttle, memory=replace(scope.memory, owner=self.owner)
                ),
                throttle,
            )
            if batch.progress.failed == self.rows.count > 0:
                raise AnswerError(
                    f"Every row failed. {batch.progress.errors.most_common(1)[0][0]}\nCorrect that, and run the cell again."
                )
        except asyncio.CancelledError:
            transcript.end("interrupted")
            raise
        except InteractionsError as error:
            transcript.end("failed", str(error))
            raise
        transcript.value = self._table()
        scope.memory.report_to(transcript)
        account(self.node, transcript)
        transcript.end("completed")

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
    runtime: Runtime, base: Plan, agent: Subagent | None, prompt: str, names: Mapping[str, Any]
) -> MapPlan:
    options, transcript = base.options, base.transcript
    if options.agent and options.pack:
        raise InputError(
            "--pack cannot be combined with an agent, which works on one row at a time.\nRemove one."
        )
    rows = Rows(evaluate("--map", options.map, names), options.limit)
    context = replace(prompt_context(runtime, names, base.node.restrictions), columns={*rows.columns, ITEM})
    expansion = expand_prompt(runtime, prompt, options, context, transcript)
    template = Template(expansion, rows, runtime.uploads.paths)
    equipment = Equipment(runtime, options, names)
    if template.reads_pages:
        equipment.toolbox.add_google("url_context")
    recipe, perform, notes = outfit(equipment, base.recipe, agent, expansion, transcript)
    if perform and options.pack:
        raise InputError("--pack cannot be combined with agents or MCP servers.\nRemove one.")
    fields = Fields(equipment.schema if options.has("schema") else Any if options.format == "json" else str)
    for old, new in rows.renamed([*fields.kinds, ERROR]).items():
        transcript.note(f"In the result, the input's column {old} is called {new}.")
    transcript.progress, transcript.private = Progress(rows.count), recipe.private
    recipe = replace(recipe, who=f"@{agent.name}") if agent else recipe
    batch = Batch(
        recipe, base.node.before, [*expansion.blocks(), *map(text_block, notes)],
        template.blocks, template.label, fields.cells, transcript, transcript.progress, options.pack or 1, perform,
    )  # fmt: skip
    batch.survey(runtime.estimator)
    batch.recall(runtime.scope(ROWS, runtime.visitor()))
    count, cost = batch.estimate(runtime.estimator)
    if options.dry_run:
        share = f"{count:,} of {plural(rows.count, 'row')}"
        requests = plural(-(-count // batch.pack), "request")
        transcript.note(f"{share} would be asked, in {requests}, for about {dollars(cost)}.")
    elif cost and not runtime.settings.offline:
        runtime.ledger.check(cost)
    identity = [{"rows": digest(batch.hashes, options.pack)}]
    return MapPlan(
        options,
        base.node,
        recipe,
        identity,
        transcript,
        perform,
        batch=batch,
        rows=rows,
        fields=fields,
        owner=runtime.owner(ROWS),
    )
