"""Which agent a name means."""

import asyncio
import os
import re
from collections.abc import Mapping
from typing import Any

from ..agents.definitions import Subagent, slug
from ..agents.managed import ManagedAgent, managed_agents
from ..api.agents import AgentsApi
from ..api.endpoint import Endpoint
from ..api.models import resolve_model
from ..conversation.tree import MAIN
from ..errors import InputError, InteractionsError, ServiceError, did_you_mean
from ..prompts.expand import SPECIAL_NAMES
from ..steps import Json
from .session import Session

MAIN_AGENT = "main"
LISTING_SECONDS = 10
_ADDRESS = re.compile(r"@([A-Za-z0-9_][A-Za-z0-9_-]*)(?![A-Za-z0-9_/\[-]|[.:][\w/])[:,、]?\s*")


def known_agents(session: Session) -> dict[str, Subagent | ManagedAgent]:
    return {**session.catalogue().agents, **managed_agents(session.settings)}


def agent_row(session: Session, agent: Subagent | ManagedAgent) -> Json:
    row = {"name": agent.name, "description": " ".join(agent.description.split())}
    if isinstance(agent, ManagedAgent):
        return row | {
            "origin": "Google",
            "model": agent.id,
            "tools": "web" if agent.researches else "sandbox",
        }
    if agent.path:
        row["path"] = session.workspace().name(agent.path)
    if agent.remote:
        return row | {"origin": agent.origin, "model": "remote (A2A)", "tools": "its own"}
    model, replaced = resolve_model(agent.model, session.settings.model)
    shown = agent.model
    if replaced:
        shown += f" → {model}"
    tools = ", ".join([str(agent.grant), *(f"mcp:{name}" for name in agent.servers)])
    return row | {
        "origin": agent.origin,
        "model": shown,
        "tools": tools,
    }


def roster(session: Session) -> tuple[list[Json], list[Json], list[tuple[str | None, str]]]:
    """The agents, the skills, and each faulty file with what is wrong. Needs no network."""
    catalogue, workspace = session.catalogue(), session.workspace()
    problems: list[tuple[str | None, str]] = [
        (workspace.name(path), f"{workspace.name(path)}: {cause}.") for path, cause in catalogue.problems
    ]
    for agent in catalogue.agents.values():
        if unknown := ", ".join(agent.grant.unknown):
            cause = f"@{agent.name} does not get {unknown}: no such tool is known here."
            problems.append((agent_row(session, agent).get("path"), cause))
    skills = [
        {
            "name": skill.name,
            "origin": skill.origin,
            "description": skill.description,
            "path": workspace.name(skill.path),
        }
        for skill in catalogue.skills.values()
    ]
    return [agent_row(session, agent) for agent in known_agents(session).values()], skills, problems


def addressed(session: Session, task: str, names: Mapping[str, Any]) -> tuple[str, str]:
    """The agent that a task of `%agent` starts with, and the rest. A variable or file there is an attachment."""
    if task.startswith("@") and not task[1:2].isascii():
        for name in known_agents(session):
            if task.startswith(name, 1):
                return name, task[1 + len(name) :].lstrip()
    found = _ADDRESS.match(task)
    if not found:
        return MAIN_AGENT, task
    name = found[1]
    attached = name in names or name in SPECIAL_NAMES or os.path.exists(name)  # noqa: PTH110 (never raises)
    if attached and name not in known_agents(session):
        return MAIN_AGENT, task
    return name, task[found.end() :]


def account_agents(session: Session) -> list[Json]:
    endpoint = Endpoint.choose(session.settings, session.settings.model)

    async def listed(api: AgentsApi) -> list[Json]:
        try:
            return await asyncio.wait_for(api.agents(), LISTING_SECONDS)
        except TimeoutError:
            raise ServiceError(f"The service did not answer in {LISTING_SECONDS} s.", "stalled") from None

    if endpoint.kind == "local":
        return []
    return session.call_agents_api(endpoint, listed)


def find_agent(session: Session, name: str) -> Subagent | ManagedAgent:
    known = known_agents(session)
    if name in known:
        return known[name]
    refuse_broken_agent(session, name)
    agent = ManagedAgent(name, name)
    if not agent.custom or _has_answered(session, name):
        return agent  # with no network, so that it can replay
    try:
        ids, trouble = [str(item.get("id")) for item in account_agents(session)], ""
    except InteractionsError as error:
        ids, trouble = [], f" The account's agents could not be listed: {str(error).splitlines()[0]}"
    if name not in ids:
        raise InputError(
            f"There is no agent, variable or file named {name}.{did_you_mean(name, [*known, *ids])}{trouble}\n"
            "`%agent` lists the agents, and the files that could not be read."
        )
    return agent


def refuse_broken_agent(session: Session, name: str) -> None:
    """Raise the fault of the agent's file of this name, if there is one."""
    for path, cause in session.catalogue().problems:
        if "agents" in path.parts and path.suffix.lower() == ".md" and slug(path.stem) == slug(name):
            raise InputError(f"{session.workspace().name(path)} cannot be used: {cause}.\nCorrect the file.")


def _has_answered(session: Session, agent: str) -> bool:
    if session.tree.store.tables.has_agent(agent):
        return True
    recorded = session.replay(MAIN).recorded
    return any(
        line["request"].get("agent") == agent for lines, _ in recorded for line in lines.by_key.values()
    )
