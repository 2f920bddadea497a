"""Agents and skills, listed and in full."""

from ..steps import Json
from . import markup, record


def roster_bundle(agents: list[Json], skills: list[Json], problems: list[str], notes: list[str]) -> Json:
    agent_rows = [[f"@{a['name']}", a["origin"], a["model"], a["tools"], a["description"]] for a in agents]
    parts = [markup.table_bundle(["Agent", "Origin", "Model", "Tools", "Description"], agent_rows)]
    skill_rows = [[skill["name"], skill["origin"], skill["description"]] for skill in skills]
    parts.append(markup.table_bundle(["Skill", "Origin", "Description"], skill_rows, *notes))
    warnings = markup.div(markup.WARNING, "".join(f"<div>{markup.escape(line)}</div>" for line in problems))
    parts.append({"text/html": warnings, "text/plain": markup.plain("\n".join(problems))})
    return {kind: "\n\n".join(filter(None, (part[kind] for part in parts))) for kind in parts[0]}


def detail_bundle(facts: dict[str, object], text: str) -> Json:
    lines = [f"{name}: {value}" for name, value in facts.items() if value]
    html = markup.div(markup.QUIET, "".join(f"<div>{markup.escape(line)}</div>" for line in lines))
    body = {"text/markdown": markup.fence(markup.plain(text), "markdown"), "text/plain": markup.plain(text)}
    return record.join(
        {"text/html": html, "text/plain": markup.plain("\n".join(lines))}, body if text else {}
    )
