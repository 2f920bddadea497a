"""Which agent a name means."""

import os
import re
from collections.abc import Mapping
from typing import Any

from ..agents.managed import ManagedAgent, managed_agents
from ..api.endpoint import Endpoint
from ..api.managed import Managed
from ..errors import InputError, InteractionsError, did_you_mean
from ..steps import Json
from .state import Runtime

MAIN_AGENT = "main"
_ADDRESS = re.compile(r"@([A-Za-z0-9_][A-Za-z0-9_-]*)(?![A-Za-z0-9_/\[-]|[.:][\w/])[:,、]?\s*")


def known_agents(runtime: Runtime) -> dict[str, ManagedAgent]:
    return managed_agents(runtime.settings)


def addressed(runtime: Runtime, task: str, names: Mapping[str, Any]) -> tuple[str, str]:
    """The agent that a task of `%agent` starts with, and the rest. A variable or file there is an attachment."""
    found = _ADDRESS.match(task)
    if not found:
        return MAIN_AGENT, task
    name = found[1]
    attached = name in names or name in ("error", "cells") or os.path.exists(name)  # noqa: PTH110 (never raises)
    return (
        (MAIN_AGENT, task) if attached and name not in known_agents(runtime) else (name, task[found.end() :])
    )


def account_agents(runtime: Runtime) -> list[Json]:
    endpoint = Endpoint.choose(runtime.settings, runtime.settings.model)
    return [] if endpoint.kind == "local" else runtime.manage(endpoint, Managed.agents)


def find_agent(runtime: Runtime, name: str) -> ManagedAgent:
    known = known_agents(runtime)
    if name in known:
        return known[name]
    agent = ManagedAgent(name, name)
    recorded = runtime.recording.entries.values() if runtime.recording else ()
    if (
        not agent.custom
        or runtime.tree.store.has_run(name)
        or any(e["request"].get("agent") == name for e in recorded)
    ):
        return agent  # with no network, so that it can replay
    try:
        ids, trouble = [str(item.get("id")) for item in account_agents(runtime)], ""
    except InteractionsError as error:
        ids, trouble = [], f" The account's agents could not be listed: {str(error).splitlines()[0]}"
    if name not in ids:
        raise InputError(
            f"There is no agent, variable or file named {name}.{did_you_mean(name, [*known, *ids])}{trouble}\n"
            "`%agent` lists the agents, and the files that could not be read."
        )
    return agent
