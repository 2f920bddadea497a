"""A prompt's references, resolved in this kernel."""

import re
from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from ..conversation.cell_source import Restriction
from ..conversation.transcript import Transcript
from ..conversation.uploads import LARGEST_REQUEST
from ..errors import InputError
from ..options import Options
from ..prompts.attachment import LARGEST_TEXT, check_size
from ..prompts.expand import Context, Expansion, attach_objects, expand, first_reference
from ..prompts.history import code_so_far, public_history
from ..steps import clip
from ..tools.states import file_state, variable_key, variable_state
from .directory import known_agents
from .state import Runtime

_HISTORY = re.compile(r"[@{](?:In|_i)")


def prompt_context(
    runtime: Runtime, names: Mapping[str, Any], restrictions: Collection[Restriction] = ()
) -> Context:
    """`restrictions` are those of the request."""

    def last_error() -> str:
        above = [cell.id for cell in (runtime.tree.cell.above or ())[-1:] if cell.id in runtime.errors]
        if not runtime.errors:
            raise InputError(
                "There is no error to explain: no cell has failed in this kernel.\nRun the cell first."
            )
        cell = (above or list(runtime.errors))[-1]
        theirs = runtime.privacy.restrictions_of(cell)
        if theirs - set(restrictions) and "local" not in restrictions:
            option = "-m local" if "local" in theirs else "--no-store"
            raise InputError(f"The cell that failed is private, so it was not sent.\nAdd {option} here too.")
        return runtime.errors[cell]

    def cells() -> str:
        return code_so_far(runtime.shell, runtime.privacy.is_private_source)

    specials = {"error": last_error, "cells": cells} if runtime.shell else {}
    return Context(names, specials, cache(lambda: known_agents(runtime)))


def reference_in(runtime: Runtime, prompt: str, names: Mapping[str, Any]) -> str | None:
    check_size("The prompt", len(prompt), LARGEST_TEXT, "text", "Shorten it.")
    return first_reference(prompt, prompt_context(runtime, names))


def attached_states(
    runtime: Runtime, expansion: Expansion, names: Mapping[str, Any]
) -> dict[str, tuple[str, str]]:
    """For `Recipe.attached`."""
    states, workspace = {}, runtime.workspace()
    for item in expansion.attachments.values():
        if item.path and not item.files:
            name = workspace.name(item.path.resolve())
            states[item.label] = name, file_state(name, item.path)
        elif item.variable:
            states[item.label] = variable_key(item.variable), str(variable_state(item.variable, names))
    return states


def expand_prompt(
    runtime: Runtime, prompt: str, options: Options, context: Context, transcript: Transcript
) -> Expansion:
    if runtime.shell and _HISTORY.search(prompt):
        history = public_history(runtime.shell, runtime.privacy.is_private_source)
        context = replace(context, names=ChainMap(history, dict(context.names)))
    expansion = expand(prompt, context, raw=options.raw)
    attach_objects(options.objects, context, expansion)
    if options.fix:  # even if a variable is called `error`
        expansion.attachments |= expand("@error", Context({}, context.specials)).attachments
    attachments = expansion.attachments.values()
    inline = sum(item.size for item in attachments if not (item.files or context.as_files))
    check_size(
        "What this turn attaches", inline, LARGEST_REQUEST, "one request", "Attach it over several turns."
    )
    for item in attachments:
        runtime.uploads.paths |= item.files
    transcript.attachments = [item.listing() for item in attachments]
    if unknown := ", ".join(f"@{word}" for word in expansion.unknown):
        transcript.note(f"Sent as text, since no variable, file or agent has that name: {clip(unknown, 200)}")
    return expansion
