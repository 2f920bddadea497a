"""A skill, read into the conversation."""

from itertools import islice

from ..tools.workspace import Workspace
from ..turn.context import Call
from .catalogue import Catalogue
from .definitions import Skill

MOST_FILES = 200


def bundled_files(workspace: Workspace, skill: Skill) -> list[str]:
    """Relative to the skill's folder, which becomes readable."""
    workspace.skills.add(folder := skill.path.parent.resolve())
    return [name for name in islice(workspace.walk(folder), MOST_FILES + 1) if name != "SKILL.md"]


def activate(workspace: Workspace, skill: Skill) -> str:
    base = workspace.name(skill.path.parent.resolve())
    files = [f"- {base}/{name}" for name in bundled_files(workspace, skill)]
    listing = "\n".join(["\n\nIts files, which read_file can open:", *files]) if files else ""
    return f'<skill name="{skill.name}">\n{skill.body}{listing}\n</skill>'


class SkillTools:
    def __init__(self, workspace: Workspace, catalogue: Catalogue) -> None:
        self._workspace = workspace
        self._catalogue = catalogue

    async def activate_skill(self, call: Call, name: str) -> str:
        """Read a skill's manual, and make its files readable."""
        return activate(self._workspace, self._catalogue.skill(name))
