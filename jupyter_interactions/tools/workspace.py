"""Which files the tools may touch."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import ToolError
from ..settings import path_of
from ..text_files import decode

ALWAYS_SKIPPED = ("node_modules", ".ipynb_checkpoints", "__pycache__", ".venv")
"""Folders that a search leaves out. A file in one can still be read by its name."""
_PRIVATE = (".git", ".env", ".envrc", ".jupyter_interactions")
_SAMPLES = (".env.example", ".env.sample", ".env.template")


def is_private(name: str) -> bool:
    name = name.lower().partition(":")[0].rstrip(". ")  # as Windows and macOS would read it
    return name in _PRIVATE or (name.startswith(".env.") and name not in _SAMPLES)


def project_folders(folder: Path) -> list[Path]:
    """From the notebook's folder up to its git root; with no root below the home folder, that folder alone."""
    folder, home = folder.resolve(), Path.home().resolve()
    places = [folder, *folder.parents]
    for number, place in enumerate(places):
        if home.is_relative_to(place):
            break
        if os.path.exists(place / ".git"):  # noqa: PTH110 (never raises)
            return places[: number + 1]
    return [folder]


def glob_matcher(
    patterns: list[str], *, case_sensitive: bool = True, anywhere: bool = False
) -> Callable[[str], bool]:
    """With `anywhere`, a pattern that has no slash matches names at any depth."""
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    if anywhere:
        flags |= glob.MATCHBASE
    if not case_sensitive:
        flags |= glob.IGNORECASE
    try:
        return glob.compile([pattern.removeprefix("./") for pattern in patterns], flags=flags).match
    except Exception as error:  # too many braces
        raise ToolError(f"The pattern cannot be used: {error}.") from None


@dataclass
class Workspace:
    """The folder that the file tools are confined to, less its private and ignored files and the journal."""

    root: Path
    journal: Path
    skills: set[Path] = field(default_factory=set)
    """The folders of the skills that have been activated. They are readable wherever they lie."""
    skills_only: bool = False
    _rules: dict[str, Any] = field(default_factory=dict)

    @property
    def is_home(self) -> bool:
        return Path.home().resolve().is_relative_to(self.root)

    def refresh(self) -> None:
        """Read the ignore files again."""
        self._rules.clear()

    def resolve(self, given: str, *, writing: bool = False) -> Path:
        """The real path. Raises `ToolError` if it is out of bounds."""
        try:
            named = self.root / path_of(given or ".")
            path = named.resolve()
        except (OSError, ValueError, RuntimeError):
            raise ToolError(f"{given!r} is not a usable path.") from None
        skill = None
        if not writing:
            skill = next((folder for folder in self.skills if path.is_relative_to(folder)), None)
        if skill is None and self.skills_only:
            raise ToolError(f"{given} is outside the skill.")
        if skill is None and not path.is_relative_to(self.root):
            raise ToolError(f"{given} is outside the workspace.")
        names = (*path.relative_to(skill or self.root).parts, named.name)
        if any(map(is_private, names)) or self._in_journal(path):
            raise ToolError(f"{given} is private: keys, git's files and the journal are never opened.")
        if (
            skill is None
            and path.exists()
            and self.ignores(path.relative_to(self.root).as_posix(), path.is_dir())
        ):
            raise ToolError(f"{given} is excluded by .gitignore or .geminiignore.")
        return path

    def name(self, path: Path) -> str:
        """The path as the model knows it, which is the same on every machine."""
        for base, prefix in ((self.root, ""), (Path.home().resolve(), "~/")):
            if path.is_relative_to(base):
                return prefix + path.relative_to(base).as_posix()
        return path.as_posix()

    def ignores(self, relative: str, is_folder: bool = False) -> bool:
        """Whether the ignore files exclude this path, or a folder above it."""
        if relative == ".":
            return False
        parts = relative.split("/")
        if any(self._ignores(parts[:depth], is_folder=True) for depth in range(1, len(parts))):
            return True
        return self._ignores(parts, is_folder)

    def entries(self, folder: Path) -> list[tuple[str, bool]]:
        """The names that a folder shows, each with whether it is a folder. Links are listed, and not followed."""
        with os.scandir(folder) as found:
            listed = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in found)
        listed = [(name, is_folder) for name, is_folder in listed if not is_private(name)]
        if self.journal.parent == folder:
            listed = [(name, is_folder) for name, is_folder in listed if name != self.journal.name]
        if not folder.is_relative_to(self.root) or any(map(folder.is_relative_to, self.skills)):
            return listed
        parts = folder.relative_to(self.root).parts
        return [
            (name, is_folder) for name, is_folder in listed if not self._ignores([*parts, name], is_folder)
        ]

    def walk(self, folder: Path, prefix: str = "") -> Iterator[str]:
        """The files below a folder, relative to it, in order."""
        try:
            entries = self.entries(folder)
        except OSError:
            return
        for name, is_folder in entries:
            if not is_folder:
                yield prefix + name
            elif name not in ALWAYS_SKIPPED:
                yield from self.walk(folder / name, f"{prefix}{name}/")

    def _in_journal(self, path: Path) -> bool:
        if self.root.is_relative_to(self.journal):  # the journal was put among the user's files
            return path.parent == self.journal and path.name.startswith(("journal.sqlite", "damaged-"))
        return path.is_relative_to(self.journal)

    def _ignores(self, parts: list[str], is_folder: bool) -> bool:
        """The nearest rule decides, and either kind of file can exclude."""
        for kind in (".geminiignore", ".gitignore"):
            for depth in range(len(parts) - 1, -1, -1):
                rules = self._rules_in("/".join([*parts[:depth], kind]))
                if not rules:
                    continue
                path = "/".join(parts[depth:])
                if is_folder:
                    path += "/"
                verdict = rules.check_file(path).include
                if verdict:
                    return True
                if verdict is not None:
                    break
        return False

    def _rules_in(self, name: str) -> Any:
        try:
            return self._rules[name]
        except KeyError:
            rules = self._rules[name] = _read_rules(self.root / name)
            return rules


def _read_rules(path: Path) -> Any:
    from pathspec import GitIgnoreSpec

    def is_valid(line: str) -> bool:
        try:
            return GitIgnoreSpec.from_lines([line]) is not None
        except ValueError:  # git skips such a line too
            return False

    if not path.is_file():
        return None
    file = decode(path.read_bytes())
    if file is None:
        raise ToolError(f"{path.name} is not text, so it is not known which files it excludes.")
    return GitIgnoreSpec.from_lines(filter(is_valid, file.text.splitlines()))
