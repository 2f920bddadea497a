"""Agents and skills, listed and in full."""

from ..steps import Json
from . import markup, record


def roster_bundle(agents: list[Json], skills: list[Json], problems: list[str], notes: list[str]) -> Json:
    agent_rows = [
        [f"@{agent['name']}", agent["origin"], agent["model"], agent["tools"], agent["description"]]
        for agent in agents
    ]
    skill_rows = [[skill["name"], skill["origin"], skill["description"]] for skill in skills]
    parts = [
        markup.table_bundle(["Agent", "Origin", "Model", "Tools", "Description"], agent_rows),
        markup.table_bundle(["Skill", "Origin", "Description"], skill_rows, *notes),
        markup.lines_bundle(markup.WARNING, problems),
    ]
    return {
        "text/html": markup.join_nonempty("\n\n", [part["text/html"] for part in parts]),
        "text/plain": markup.join_nonempty("\n\n", [part["text/plain"] for part in parts]),
    }


def detail_bundle(facts: dict[str, object], text: str) -> Json:
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    parts = [markup.lines_bundle(markup.QUIET, lines)]
    if text:
        parts.append(markup.code_bundle(text, "markdown"))
    return record.join(*parts)
