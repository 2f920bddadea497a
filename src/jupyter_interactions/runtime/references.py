"""A prompt's references, resolved in this kernel."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from ..conversation.transcript import Transcript
from ..conversation.uploads import LARGEST_REQUEST
from ..errors import InputError
from ..options import Options
from ..prompts.attachment import check_size
from ..prompts.expand import Context, Expansion, expand
from ..prompts.history import code_so_far
from ..steps import clip
from .directory import known_agents
from .state import Runtime


def prompt_context(runtime: Runtime, names: Mapping[str, Any]) -> Context:
    def last_error() -> str:
        above = [cell.id for cell in (runtime.tree.cell.above or ())[-1:] if cell.id in runtime.errors]
        if not runtime.errors:
            raise InputError(
                "There is no error to explain: no cell has failed in this kernel.\nRun the cell first."
            )
        return runtime.errors[(above or list(runtime.errors))[-1]]

    specials = {"error": last_error, "cells": lambda: code_so_far(runtime.shell)} if runtime.shell else {}
    return Context(names, specials, cache(lambda: known_agents(runtime)))


def expand_prompt(
    runtime: Runtime, prompt: str, options: Options, context: Context, transcript: Transcript
) -> Expansion:
    expansion = expand(prompt, context, raw=options.raw)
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
