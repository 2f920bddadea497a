"""The agents, skills and settings that apply to a notebook. A file is read again only when it changes."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from ..errors import InputError, did_you_mean
from ..tools.workspace import project_folders
from .builtin import BUILT_IN
from .configuration import Configuration, read_configuration
from .definitions import Skill, Subagent, read_agents, read_skill, slug
from .frontmatter import FileProblem

T = TypeVar("T")


@dataclass
class Catalogue:
    configuration: Configuration = field(default_factory=Configuration)
    agents: dict[str, Subagent] = field(default_factory=dict)
    skills: dict[str, Skill] = field(default_factory=dict)
    problems: list[tuple[Path, str]] = field(default_factory=list)

    def check(self) -> None:
        """Broken settings may have held limits, so no agent runs without them."""
        for path, cause in self.problems:
            if path.name == "settings.json":
                raise InputError(f"{path} cannot be used: {cause}.\nCorrect it, or remove it.")

    def skill(self, name: str) -> Skill:
        if slug(name) not in self.skills:
            raise InputError(
                f"There is no skill {name}.{did_you_mean(name, self.skills)}\n`%agent` lists the skills."
            )
        return self.skills[slug(name)]


class CatalogueReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, tuple[object, list[Any] | FileProblem]] = {}

    def catalogue(self, reserved: Collection[str]) -> Catalogue:
        """`reserved` are the names that no file may take."""
        home, found = Path.home().resolve(), Catalogue()
        places = [(place, "project") for place in project_folders(self._folder) if place != home] + [
            (home, "user")
        ]
        for place, origin in reversed(places):
            for over in self._load(found, read_configuration, place / ".gemini/settings.json", origin):
                found.configuration = found.configuration.under(over)
        agents = {agent.name: agent for agent in BUILT_IN}
        for place, origin in places:
            for path in _children(place / ".gemini/agents"):
                if (
                    path.suffix.lower() == ".md"
                    and path.name[0] not in "_."
                    and not path.name.lower().startswith("readme")
                ):
                    for agent in self._load(found, read_agents, path, origin, required=True):
                        if agent.name in reserved or agents.setdefault(agent.name, agent) is not agent:
                            found.problems.append((path, f"the name {agent.name} is taken. Rename it"))
            found.problems += [
                (place / ".gemini" / name, f"this folder is not read. Rename it to `{name}s`")
                for name in ("agent", "skill")
                if _children(place / ".gemini" / name)
            ]
        found.agents = {
            name: kept for name, agent in agents.items() if (kept := found.configuration.applied(agent))
        }
        for place, origin in reversed(places) if found.configuration.skills_on is not False else ():
            for folder in (place / ".gemini/skills", place / ".agents/skills"):
                for holder in (folder, *_children(folder)):
                    found.skills |= {
                        s.name: s for s in self._load(found, read_skill, holder / "SKILL.md", origin)
                    }
        found.skills = {
            n: s for n, s in sorted(found.skills.items()) if n not in found.configuration.disabled_skills
        }
        return found

    def _load(
        self,
        found: Catalogue,
        read: Callable[[Path, str], list[T]],
        path: Path,
        origin: str,
        *,
        required: bool = False,
    ) -> list[T]:
        try:
            facts = path.stat()
        except OSError as error:
            if required or not isinstance(error, FileNotFoundError | NotADirectoryError):
                found.problems.append((path, f"it cannot be read ({error.strerror})"))
            return []
        stamp = (facts.st_mtime_ns, facts.st_ctime_ns, facts.st_size, facts.st_ino)
        held, result = self._read.get(path, (None, []))
        if held != stamp:
            try:
                result = read(path, origin)
            except FileProblem as problem:
                result = problem
            self._read[path] = stamp, result
        if isinstance(result, FileProblem):
            found.problems.append((path, str(result)))
            return []
        return result


def _children(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]  # noqa: PTH208 (sorting paths is slow)
    except OSError:
        return []
