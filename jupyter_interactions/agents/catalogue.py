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
from .definitions import Origin, Skill, Subagent, read_agents, read_skill, slug
from .frontmatter import FileProblem

T = TypeVar("T")
_DEEPEST = 4
"""Folders below `agents` or `skills`."""
_Places = list[tuple[Path, Origin]]
"""The folders that may hold a `.gemini`, from the notebook's own to the home folder."""


@dataclass
class Catalogue:
    """What the project's and the user's files define, and what is wrong with those that cannot be used."""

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
            for path, cause in self.problems:
                if "skills" in path.parts and slug(name) in (slug(path.parent.name), slug(path.stem)):
                    shown = Path(*path.parts[-3:]).as_posix()
                    raise InputError(f"{shown} cannot be used: {cause}.\nCorrect the file.")
            raise InputError(
                f"There is no skill {name}.{did_you_mean(name, self.skills)}\n`%agent` lists the skills."
            )
        return self.skills[slug(name)]


class CatalogueReader:
    """Makes the catalogue for a notebook's folder, and keeps what each file held until the file changes."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, tuple[object, list[Any] | FileProblem]] = {}

    def catalogue(self, reserved: Collection[str]) -> Catalogue:
        """`reserved` are the names that no file may take."""
        home = Path.home().resolve()
        places: _Places = [(place, "project") for place in project_folders(self._folder) if place != home]
        places.append((home, "user"))
        found = Catalogue()
        self._add_settings(found, places)
        self._add_agents(found, places, reserved)
        if found.configuration.skills_on is not False:
            self._add_skills(found, places)
        return found

    def _add_settings(self, found: Catalogue, places: _Places) -> None:
        for place, origin in reversed(places):
            for over in self._load(found, read_configuration, place / ".gemini/settings.json", origin):
                found.configuration = found.configuration.under(over)

    def _add_agents(self, found: Catalogue, places: _Places, reserved: Collection[str]) -> None:
        """The first agent of a name keeps it."""
        agents = {agent.name: agent for agent in BUILT_IN}
        for place, origin in places:
            for path in _agent_files(place / ".gemini/agents"):
                for agent in self._load(found, read_agents, path, origin, required=True):
                    if agent.name in reserved or agent.name in agents:
                        found.problems.append((path, f"the name {agent.name} is taken. Rename it"))
                    else:
                        agents[agent.name] = agent
            for name in ("agent", "skill"):
                misnamed = place / ".gemini" / name
                if _children(misnamed):
                    found.problems.append((misnamed, f"this folder is not read. Rename it to `{name}s`"))
        for name, agent in agents.items():
            if configured := found.configuration.applied(agent):
                found.agents[name] = configured

    def _add_skills(self, found: Catalogue, places: _Places) -> None:
        """The nearest skill of a name keeps it."""
        skills = {}
        for place, origin in reversed(places):
            for folder in (place / ".gemini/skills", place / ".agents/skills"):
                for path in _skill_files(folder):
                    for skill in self._load(found, read_skill, path, origin, required=True):
                        skills[skill.name] = skill
                for path in filter(_is_definition, _children(folder)):
                    if path.name.lower() != "skill.md":
                        found.problems.append(
                            (path, f"a skill needs a folder. Move it to {path.stem}/SKILL.md")
                        )
        for name in sorted(skills.keys() - found.configuration.disabled_skills):
            found.skills[name] = skills[name]

    def _load(
        self,
        found: Catalogue,
        read: Callable[[Path, Origin], list[T]],
        path: Path,
        origin: Origin,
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


def _agent_files(folder: Path, depth: int = 0) -> list[Path]:
    """Those in the folder itself come first, so that they keep their names."""
    children = _children(folder)
    files = list(filter(_is_definition, children))
    for inner in _folders_among(children, depth):
        files += _agent_files(inner, depth + 1)
    return files


def _skill_files(folder: Path, depth: int = 0) -> list[Path]:
    """A folder below a skill's own holds that skill's files, and no other skill."""
    children = _children(folder)
    files = [path for path in children if path.name.lower() == "skill.md"][:1]
    if depth == 0 or not files:
        for inner in _folders_among(children, depth):
            files += _skill_files(inner, depth + 1)
    return files


def _folders_among(paths: list[Path], depth: int) -> list[Path]:
    if depth >= _DEEPEST:
        return []
    candidates = [path for path in paths if not path.name.startswith((".", "_")) and path.suffix != ".md"]
    return list(filter(os.path.isdir, candidates))


def _is_definition(path: Path) -> bool:
    return path.suffix.lower() == ".md" and not path.name.lower().startswith(("_", ".", "readme"))


def _children(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder))]  # noqa: PTH208 (sorting paths is slow)
    except OSError:
        return []
