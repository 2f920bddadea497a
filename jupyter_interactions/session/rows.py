"""Plans `--map`: one prompt over every row."""

import ast
import math
from collections import ChainMap, Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.definitions import Subagent
from ..api.models import facts_of
from ..conversation.cells import cell_id
from ..errors import InputError
from ..journal.ownership import ROWS
from ..journal.pending import PendingTable
from ..options import RUN, VARIABLE, Options, not_in_batch
from ..prompts.expand import Expansion
from ..prompts.file_groups import files_matching, no_match
from ..rows.fields import ERROR, Fields
from ..rows.gold import Gold
from ..rows.requests import RowRequests
from ..rows.results import RowResults
from ..rows.runner import RowRunner
from ..rows.survey import RowSurvey
from ..rows.table import ITEM, MOST_ROWS, Rows
from ..rows.task import Part, TableTask
from ..rows.template import Template
from ..steps import digest, plural, text_block
from ..turn.costs import dollars
from ..turn.estimates import Estimator
from ..turn.progress import Progress, Tally
from ..turn.state import TurnState
from .placing import Placement
from .references import expand_prompt, prompt_names
from .session import Session
from .specs import base_spec
from .toolset import Toolset, evaluate


class TablePlanner:
    """Plans one run over rows, with all its variants. `state` and `files` are the plan's."""

    def __init__(
        self,
        session: Session,
        options: Options,
        names: Mapping[str, Any],
        state: TurnState,
        files: dict[str, Path],
    ) -> None:
        self._session, self._options, self._names = session, options, names
        self._state, self._files = state, files
        if options.agent and options.pack:
            raise InputError(
                "--pack cannot be combined with an agent, which works on one row at a time.\nRemove one."
            )
        self._source = _source(options.map, names)
        self._rows = Rows(self._source, options.limit)
        if options.sample:
            self._rows = self._rows.sample(options.sample)
        self._fields = Fields(_answer_type(Toolset(session, options, names)))
        self._golds = [Gold.of(written, self._rows, self._fields) for written in options.gold]
        self._rows.hidden = {gold.column for gold in self._golds}
        self._estimator = Estimator(ChainMap(files, session.uploads.paths))
        self._samples = Counter(session.cell_run.tables)
        self._in_batches = {
            key: pending.job
            for pending in PendingTable(session.journal).batches()
            for key in pending.rows.split()
        }
        self._shared = self._to_ask = self._requests = 0
        self.toolsets: list[Toolset] = []

    def task(self, placements: Sequence[Placement]) -> TableTask:
        options, rows, state = self._options, self._rows, self._state
        self._name_columns()
        self._progress = state.progress = Progress(rows.count * len(placements), is_fresh=options.fresh)
        self._progress.how_to_select_failed = rows.selection_of(_name_of_result(options), ERROR)
        parts = [self._part(placement) for placement in placements]
        if self._shared:
            state.note(f"{plural(self._shared, 'answer')} shared with an earlier run over the same rows.")
        cost = sum(part.likely_cost for part in parts)
        if options.dry_run:
            state.note(self._forecast(cost))
        elif cost and not self._session.settings.offline:
            self._session.ledger.check(cost)
        return TableTask(parts, rows, options, self._golds)

    def _name_columns(self) -> None:
        own = (*VARIABLE, RUN) if self._options.compares else ()
        for name in self._fields.kinds.keys() & own:
            raise InputError(
                f"The schema has a field `{name}`, and a comparison keeps that column for itself.\nRename the field."
            )
        for old, new in self._rows.renamed([*own, *self._fields.kinds, ERROR]).items():
            self._state.note(f"In the result, the input's column {old} is called {new}.")

    def _forecast(self, cost: float) -> str:
        total = plural(self._progress.total, "row")
        if not self._to_ask:
            return f"Nothing is left to ask for these {total}, so running this costs nothing more."
        return f"{self._to_ask:,} of {total} would be asked, in {plural(self._requests, 'request')}, for about {dollars(cost)}."

    def _part(self, placement: Placement) -> Part:
        session, runner = self._session, self._runner(placement)
        runner.survey.name_rows(self._estimator)
        table_hash = digest(runner.results.hashes, self._options.pack)
        self._samples[table_hash] += 1
        runner.requests.sample = self._samples[table_hash]
        as_of = session.samples.had(runner.requests.key).as_of
        is_batch = self._options.tier == "batch"
        found = runner.survey.find_stored(
            replace(session.replay(ROWS), as_of=as_of), self._in_batches if is_batch else ()
        )
        if as_of is None and cell_id(placement.node.cell):
            self._shared += found
        if self._in_batches and not (is_batch or runner.spec.fresh):
            self._refuse_rows_in_batch(runner)
        count, cost = runner.survey.estimate(self._estimator, self._in_batches if is_batch else ())
        self._to_ask += count
        self._requests += math.ceil(count / runner.pack)
        return Part(runner, table_hash, as_of, cost)

    def _runner(self, placement: Placement) -> RowRunner:
        session, rows, state = self._session, self._rows, self._state
        labels, prompt, options = placement.variant
        node, agent = placement.node, placement.agent
        assert agent is None or isinstance(agent, Subagent)
        self.toolsets.append(toolset := Toolset(session, options, self._names))
        known = replace(
            prompt_names(session, self._names, node), columns={*rows.columns, *rows.index_names, ITEM}
        )
        attached, variables = state.attachments, state.variables
        expansion = expand_prompt(session, prompt, options, known, state, self._files)
        state.attachments = list(dict.fromkeys(attached + state.attachments))
        state.variables = list(dict.fromkeys(variables + state.variables))
        self._refuse_attached_labels(expansion)
        template = Template(expansion, rows, self._files)
        if template.reads_pages:
            toolset.toolbox.add_google("url_context")
        spec, answerer, notes = toolset.equip(base_spec(session, options, node), agent, expansion, state)
        if options.pack and not answerer.is_plain:
            raise InputError("--pack cannot be combined with agents or MCP servers.\nRemove one.")
        if agent:
            spec = replace(spec, who=f"@{agent.name}")
        shared = [*expansion.blocks(), *map(text_block, notes)]
        requests = RowRequests(session.replay(ROWS), spec, node.before, shared, template)
        self._progress.tallies.append(
            Tally(labels, template.written, shared, spec.settings, options.pack or 1)
        )
        results = RowResults(requests, self._fields, state, self._progress, self._progress.tallies[-1])
        runner = RowRunner(answerer, results, RowSurvey(results, answerer.is_plain))
        if options.tier == "batch":
            _check_batch(runner)
        return runner

    def _refuse_attached_labels(self, expansion: Expansion) -> None:
        attached = [self._names.get(name.removeprefix("@")) for name in expansion.attachments]
        if self._golds and any(value is self._source for value in (*attached, *self._options.objects)):
            raise InputError(
                f"The prompt attaches the whole table, with your labels in {self._golds[0].column}. Nothing was sent.\n"
                "For examples, attach other rows than those that are scored."
            )

    def _refuse_rows_in_batch(self, runner: RowRunner) -> None:
        for hash in runner.results.waiting:
            if job := self._in_batches.get(runner.requests.key_of(hash)):
                raise InputError(
                    f"Some of these rows are in the unfinished batch of the job {job}, and would be paid for twice. "
                    "Nothing was sent.\n"
                    f"Wait with `%jobs wait {job}`, or run `%jobs cancel {job}`; --fresh asks anyway."
                )


def _check_batch(runner: RowRunner) -> None:
    spec = runner.spec
    lacking = {
        "the local model": spec.model == "local",
        "Vertex": spec.endpoint.kind == "vertex",
        "a --no-store conversation, since the service stores a batch": spec.private,
        "web pages, tools or agents in the prompt": "tools" in spec.settings or not runner.answerer.is_plain,
        "--think xhigh": spec.generation_config.get("thinking_level") == "xhigh",
        f"the model {spec.model}": facts_of(spec.model).makes != "text"
        or facts_of(spec.model).takes_prompt_alone,
    }
    for what, is_used in lacking.items():
        if is_used:
            raise not_in_batch(what)


def _name_of_result(options: Options) -> str:
    if options.out and options.background:
        return f"{options.out}.result()"
    return options.out or "table"


def _source(given: Any, names: Mapping[str, Any]) -> Any:
    """What `--map` names: a Python expression, or a pattern of files, which is no valid expression."""
    if isinstance(given, str) and "*" in given and not _is_python(given):
        if not (paths := files_matching(given, MOST_ROWS)):
            raise no_match(given)
        return paths
    return evaluate("--map", given, names)


def _is_python(text: str) -> bool:
    try:
        return bool(ast.parse(text, mode="eval"))
    except SyntaxError:
        return False


def _answer_type(toolset: Toolset) -> Any:
    if toolset.options.has("schema"):
        return toolset.schema
    if toolset.options.format == "json":
        return Any
    return str
