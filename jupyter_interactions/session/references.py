"""A prompt's references, resolved in this kernel."""

import re
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any

from ..conversation.cell_source import Restriction
from ..conversation.cells import CellKey
from ..conversation.node import Node
from ..errors import InputError
from ..journal.exchange import Exchange, id_of
from ..journal.holdings import variable_mark
from ..journal.replay import Replay
from ..options import Options
from ..prompts.attachment import LARGEST_TEXT, Attachment, check_size, text_attachment
from ..prompts.expand import Expansion, PromptNames, attach_objects, expand, first_reference
from ..prompts.history import code_so_far, public_history
from ..prompts.notebook_cells import NO_PAGE_NOTE, attach_cells
from ..steps import Json, StepDict, text_block, text_in
from ..tools.fingerprints import file_fingerprint, variable_fingerprint, variable_key
from ..turn.citations import CitedAnswer
from ..turn.state import UNCHECKED, TurnState
from ..turn.uploads import LARGEST_REQUEST
from .agent_names import known_agents, refuse_broken_agent
from .notebook import RunningNotebook
from .session import Session

_HISTORY = re.compile(r"[@{](?:In|_i)")


def prompt_names(session: Session, names: Mapping[str, Any], node: Node | None = None) -> PromptNames:
    """`node` is the prompt's place."""
    restrictions: set[Restriction] = set()
    if node:
        restrictions = node.restrictions

    def last_error() -> Attachment:
        cell = failed_cell(session)
        theirs = session.privacy.restrictions_of(cell)
        if theirs - restrictions and "local" not in restrictions:
            option = "-m local" if "local" in theirs else "--no-store"
            raise InputError(f"The cell that failed is private, so it was not sent.\nAdd {option} here too.")
        return text_attachment("error", session.errors[cell])

    def cells() -> Attachment:
        return text_attachment("cells", code_so_far(session.shell, session.privacy.is_private_source))

    def cells_above(name: str) -> Attachment:
        history = [earlier.prompt for earlier in (node.ancestors() if node else ())]
        return attach_cells(name, RunningNotebook(session).read(), history, only_last=name == "above")

    specials: dict[str, Callable[[], Attachment]] = {}
    if session.shell:
        specials = {"error": last_error, "cells": cells}
        specials |= {name: partial(cells_above, name) for name in ("above", "notebook")}
    return PromptNames(
        names, specials, cache(lambda: known_agents(session)), as_answer=partial(_as_answer, session)
    )


def failed_cell(session: Session) -> CellKey:
    """The cell just above, if it failed; else the last that did."""
    if not session.errors:
        raise InputError(
            "There is no error to explain: no cell has failed in this kernel.\nRun the cell first."
        )
    above: list[CellKey] = [
        cell.id for cell in (session.tree.cell.above or ())[-1:] if cell.id in session.errors
    ]
    return (above or list(session.errors))[-1]


def as_checked_before(
    replay: Replay, previous: Exchange | None, step: StepDict, state: TurnState
) -> StepDict:
    """Where the notebook cannot be read: the input that this prompt had when it could, so that its answer stands."""
    if not any(NO_PAGE_NOTE in block.get("text", "") for block in step["content"]):
        return step
    for stored in replay.journal.requests_after(id_of(previous)):
        earlier = stored.input[0]
        content = earlier.get("content", [])
        if _without_cells(content) == _without_cells(step["content"]) and NO_PAGE_NOTE not in text_in(
            content
        ):
            state.note(UNCHECKED)
            return earlier
    return step


def _without_cells(content: list[Json]) -> list[Json]:
    """Without the blocks of `@above` and `@notebook`."""
    kept, is_inside = [], False
    for block in content:
        text = block.get("text", "")
        is_inside |= text.startswith(('<attachment name="@above">', '<attachment name="@notebook">'))
        if not is_inside:
            kept.append(block)
        is_inside &= not text.endswith("</attachment>")
    return kept


def _as_answer(session: Session, name: str, value: Any) -> Any:
    """The value with its sources and media, if it is the very object that a turn gave.

    Python shares small values, such as True, between variables, so one of those counts only under the name of its `-o`.
    """
    is_shared = value is None or isinstance(value, int | Enum) or (isinstance(value, str) and len(value) < 2)
    for nodes in reversed(list(session.tree.runs.values())):
        for node in reversed(nodes):
            if node.tip and node.value is value and (node.name == name or not is_shared):
                return CitedAnswer.or_value(value, node.tip.steps)
    return value


def expand_system(session: Session, text: str, names: Mapping[str, Any]) -> tuple[str, Expansion]:
    """`-s` with its names resolved. It holds only text, and a name that is undefined stays as it was typed."""
    expansion = expand(text, _with_public_history(session, text, PromptNames(names, keeps_undefined=True)))
    expansion.attachments = {name: item for name, item in expansion.attachments.items() if item.blocks}
    items = list(expansion.attachments.values())
    for item in items:
        if any(block["type"] != "text" for block in item.blocks):
            raise InputError(
                f"-s takes only text, and @{item.name} is not.\nAttach it in the prompt instead."
            )
    if len(items) == 1 and text.removeprefix("@").strip("\"'“”‘’「」") == items[0].name:
        return text_in(items[0].blocks), expansion
    return text_in([text_block(expansion.text), *expansion.blocks()]), expansion


def _with_public_history(session: Session, text: str, known: PromptNames) -> PromptNames:
    if not (session.shell and _HISTORY.search(text)):
        return known
    history = public_history(session.shell, session.privacy.is_private_source)
    return replace(known, names=ChainMap(history, dict(known.names)))


def reference_in(session: Session, prompt: str, names: Mapping[str, Any]) -> str | None:
    check_size("The prompt", len(prompt), LARGEST_TEXT, "text", "Shorten it.")
    return first_reference(prompt, prompt_names(session, names))


def attached_fingerprints(
    session: Session, expansion: Expansion, names: Mapping[str, Any]
) -> dict[str, tuple[str, str]]:
    """For `RequestSpec.attached`."""
    fingerprints, workspace = {}, session.workspace()
    for item in [member for attached in expansion.attachments.values() for member in attached.family()]:
        if item.path and not item.files:
            name = workspace.name(item.path.resolve())
            fingerprints[item.label] = name, file_fingerprint(name, item.path)
        elif item.variable:
            fingerprints[item.label] = (
                variable_key(item.variable),
                str(variable_fingerprint(item.variable, names)),
            )
    return fingerprints


def expand_prompt(
    session: Session,
    prompt: str,
    options: Options,
    known: PromptNames,
    state: TurnState,
    large_files: dict[str, Path],
) -> Expansion:
    """`state` and `large_files` are the plan's, and gain what the prompt attaches."""
    known = _with_public_history(session, prompt, known)
    expansion = expand(prompt, known, raw=options.raw)
    attach_objects(options.objects, known, expansion)
    if options.fix:  # even if a variable is called `error`
        expansion.attachments |= expand("@error", PromptNames({}, known.specials)).attachments
    attachments = expansion.attachments.values()
    inline = sum(item.inline_size for item in attachments if not known.as_files)
    check_size(
        "What this turn attaches", inline, LARGEST_REQUEST, "one request", "Attach it over several turns."
    )
    for item in attachments:
        large_files |= item.files
    state.attachments = expansion.listings()
    state.variables = [item.variable for item in attachments if item.variable]
    for word in expansion.unknown:
        refuse_broken_agent(session, word)
        name = re.split(r"\W", word)[0]
        if session.samples.had_key(variable_mark(name)) and name not in known.names:
            raise InputError(
                f"@{name} was a variable when this cell last ran, and is not defined now. Nothing was sent.\n"
                "Run the cell that defines it; or, to send the word, put it in backticks."
            )
    for notice in expansion.notices():
        state.note(notice)
    return expansion
