"""A skill, read into the conversation."""

from dataclasses import replace
from itertools import islice
from pathlib import Path

from ..tools.workspace import Workspace
from ..turn.tool import Call
from .catalogue import Catalogue
from .definitions import Skill

MOST_FILES = 200


def folder_of(skill: Skill) -> Path:
    """It becomes readable once a turn has activated the skill."""
    return skill.path.parent.resolve()


def bundled_files(workspace: Workspace, skill: Skill) -> list[str]:
    """Relative to the skill's folder."""
    folder = folder_of(skill)
    workspace = replace(workspace, skills={folder})
    return [name for name in islice(workspace.walk(folder), MOST_FILES + 1) if name != skill.path.name]


def skill_text(workspace: Workspace, skill: Skill) -> str:
    base = workspace.name(folder_of(skill))
    text = skill.body
    if files := [f"- {base}/{name}" for name in bundled_files(workspace, skill)]:
        text += "\n".join(["\n\nIts files, which read_file can open:", *files])
    return f'<skill name="{skill.name}">\n{text}\n</skill>'


class SkillTools:
    """The tool with which a model takes up a skill."""

    def __init__(self, workspace: Workspace, catalogue: Catalogue) -> None:
        self._workspace = workspace
        self._catalogue = catalogue

    async def activate_skill(self, call: Call, name: str) -> str:
        """Read a skill's manual, and make its files readable."""
        skill = self._catalogue.skill(name)
        self._workspace.skills.add(folder_of(skill))
        return skill_text(self._workspace, skill)
