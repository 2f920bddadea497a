"""Plans `--map`: one prompt over every row."""

import ast
import math
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..agents.definitions import Subagent
from ..conversation.cells import cell_id
from ..conversation.node import Node
from ..errors import InputError
from ..journal.ownership import ROWS
from ..prompts.file_groups import files_matching, no_match
from ..rows.fields import ERROR, Fields
from ..rows.requests import RowRequests
from ..rows.runner import RowRunner
from ..rows.table import ITEM, MOST_ROWS, Rows
from ..rows.task import TableTask
from ..rows.template import Template
from ..steps import digest, plural, text_block
from ..turn.costs import dollars
from ..turn.estimates import Estimator
from ..turn.spec import RequestSpec
from ..turn.state import Progress, TurnState
from .references import expand_prompt, prompt_names
from .toolset import Toolset, evaluate


def table_task(
    toolset: Toolset,
    agent: Subagent | None,
    spec: RequestSpec,
    prompt: str,
    node: Node,
    state: TurnState,
    files: dict[str, Path],
) -> TableTask:
    session, options, names = toolset.session, toolset.options, toolset.names
    if options.agent and options.pack:
        raise InputError(
            "--pack cannot be combined with an agent, which works on one row at a time.\nRemove one."
        )
    rows = Rows(_source(options.map, names), options.limit)
    known = replace(prompt_names(session, names, node), columns={*rows.columns, *rows.index_names, ITEM})
    expansion = expand_prompt(session, prompt, options, known, state, files)
    template = Template(expansion, rows, files)
    if template.reads_pages:
        toolset.toolbox.add_google("url_context")
    spec, answerer, notes = toolset.equip(spec, agent, expansion, state)
    if options.pack and not answerer.is_plain:
        raise InputError("--pack cannot be combined with agents or MCP servers.\nRemove one.")
    fields = Fields(_answer_type(toolset))
    for old, new in rows.renamed([*fields.kinds, ERROR]).items():
        state.note(f"In the result, the input's column {old} is called {new}.")
    if agent:
        spec = replace(spec, who=f"@{agent.name}")
    state.progress = Progress(rows.count)
    requests = RowRequests(
        session.replay(ROWS), spec, node.before, [*expansion.blocks(), *map(text_block, notes)], template
    )
    runner = RowRunner(requests, answerer, fields, state, state.progress, options.pack or 1)
    estimator = Estimator(ChainMap(files, session.uploads.paths))
    runner.survey(estimator)
    table_hash = digest(runner.hashes, options.pack)
    requests.sample = session.cell_run.tables[table_hash] + 1
    as_of = session.samples.had(requests.key).as_of
    runner.find_stored(replace(session.replay(ROWS), as_of=as_of))
    if state.replayed.requests and as_of is None and cell_id(node.cell):
        state.note(
            f"{plural(state.replayed.requests, 'answer')} shared with an earlier run over the same rows."
        )
    count, cost = runner.estimate(estimator)
    if options.dry_run:
        share = f"{count:,} of {plural(rows.count, 'row')}"
        sent = plural(math.ceil(count / runner.pack), "request")
        state.note(f"{share} would be asked, in {sent}, for about {dollars(cost)}.")
    elif cost and not session.settings.offline:
        session.ledger.check(cost)
    return TableTask(runner, rows, options, table_hash, as_of)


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
