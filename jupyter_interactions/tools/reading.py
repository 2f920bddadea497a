"""Tools that read the workspace, under Gemini CLI's names and parameters."""

import asyncio
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, ToolError
from ..prompts.files import LARGEST_DOCUMENT, MIME_TYPES, read_text
from ..prompts.notebooks import sources_above
from ..steps import Json, digest, plural
from ..turn.tool import Call
from .approval import Approvals
from .fingerprints import content_hash, file_fingerprint
from .functions import as_result
from .searching import Query, search
from .workspace import Workspace, glob_matcher

MOST_LINES = 2000
LONGEST_LINE = 2000
LARGEST_OUTPUT = 100_000
MOST_NAMES = 500


class FileTools:
    """The base of the tools that take a path. `reach` turns it into one that they may use."""

    def __init__(self, workspace: Workspace, approvals: Approvals) -> None:
        self.workspace = workspace
        self.approvals = approvals

    async def reach(self, call: Call, given: str, *, writing: bool = False) -> Path:
        workspace = self.workspace
        workspace.refresh()
        path = workspace.resolve(given, writing=writing)
        if workspace.is_home and not workspace.skills_only:
            question = "the file tools in your whole home folder", str(workspace.root)
            if not await self.approvals.consent(call.context, call.state, *question, who=call.spec.who):
                raise ToolError("The user has not allowed their home folder to be the workspace.")
        return path


class ReadingTools(FileTools):
    """The tools that read, list and search files.

    Parameters that would lift .gitignore or .geminiignore are accepted, and have no effect.
    """

    async def read_file(
        self, call: Call, file_path: str, start_line: int = 1, end_line: int | None = None
    ) -> str | list[Json]:
        """Read a text file, a notebook (as its cells) or an image. Lines count from 1."""
        path = await self.reach(call, file_path)
        await asyncio.to_thread(self._note_fingerprint, call, path)
        if not path.is_file():
            raise ToolError(f"{file_path} is not a file.")
        if path.suffix.lower() in MIME_TYPES:
            if not MIME_TYPES[path.suffix.lower()].startswith("image/"):
                raise ToolError(
                    f"A tool cannot return this kind of file. Ask the user to attach it as @{file_path}."
                )
            return as_result(path)
        file = await asyncio.to_thread(read_text, path, file_path, LARGEST_DOCUMENT)
        return _excerpt(file.text, start_line, end_line)

    async def read_many_files(
        self,
        call: Call,
        include: list[str],
        exclude: list[str] | None = None,
        recursive: bool = True,
        useDefaultExcludes: bool = True,
        file_filtering_options: dict[str, Any] | None = None,
    ) -> str:
        """Read the text files that match these paths or glob patterns, relative to the workspace."""
        root = await self.reach(call, ".")
        patterns = [self._relative(pattern, root) for pattern in include]
        below = "**" if recursive else "*"
        folders = [f"{pattern.rstrip('/')}/{below}" for pattern in patterns]
        wanted, unwanted = glob_matcher(patterns + folders), glob_matcher(exclude or [], anywhere=True)

        def read() -> str:
            names = [name for name in self.workspace.walk(root) if wanted(name) and not unwanted(name)]
            if call.earlier:
                for name in set(call.earlier.names).difference(names):  # since moved or deleted
                    call.saw[name] = file_fingerprint(name, root / name)
            parts, size = list[str](), 0
            for number, name in enumerate(names):
                if size > LARGEST_OUTPUT:
                    return "\n".join(
                        [*parts, f"{plural(len(names) - number, 'more file')} matched; ask for fewer."]
                    )
                text = "(not readable as text)"
                with suppress(ToolError, InputError, OSError):
                    path = self.workspace.resolve(name)
                    if path.is_file():
                        self._note_fingerprint(call, path)
                        text = _excerpt(read_text(path, name, LARGEST_DOCUMENT).text, 1, None)
                parts.append(f"--- {name} ---\n{text}")
                size += len(parts[-1])
            return "\n".join(parts) or "No file matches."

        return await asyncio.to_thread(read)

    async def list_directory(
        self,
        call: Call,
        dir_path: str,
        ignore: list[str] | None = None,
        file_filtering_options: dict[str, Any] | None = None,
    ) -> str:
        """List a folder; `.` is the workspace. `ignore` takes glob patterns. Ignored files are never listed."""
        folder, unwanted = await self.reach(call, dir_path), glob_matcher(ignore or [])
        entries = await asyncio.to_thread(self.workspace.entries, folder)
        names = []
        for name, is_folder in entries:
            if unwanted(name):
                continue
            if is_folder:
                names.append(f"{name}/")
            else:
                names.append(name)
        return _listing(names)

    async def glob(
        self,
        call: Call,
        pattern: str,
        dir_path: str = ".",
        case_sensitive: bool = False,
        respect_git_ignore: bool = True,
        respect_gemini_ignore: bool = True,
    ) -> str:
        """Find files by a pattern such as `**/*.{py,ipynb}`. Ignored files are never listed."""
        folder = await self.reach(call, dir_path)
        wanted = glob_matcher([self._relative(pattern, folder)], case_sensitive=case_sensitive)
        names = await asyncio.to_thread(lambda: list(filter(wanted, self.workspace.walk(folder))))
        base = self.workspace.name(folder)
        return _listing([f"{base}/{name}".removeprefix("./") for name in names])

    async def grep_search(
        self,
        call: Call,
        pattern: str,
        dir_path: str = ".",
        include_pattern: str = "",
        exclude_pattern: str = "",
        names_only: bool = False,
        max_matches_per_file: int | None = None,
        total_max_matches: int = 100,
        case_sensitive: bool = False,
        fixed_strings: bool = False,
        context: int = 0,
        before: int = 0,
        after: int = 0,
        no_ignore: bool = False,
    ) -> str:
        """Search the lines of files and notebooks for a regular expression. Ignored files are never searched.

        `include_pattern` is a glob for the files; `exclude_pattern` is a regular expression for lines to leave out.
        """
        most = max(1, min(total_max_matches, MOST_NAMES))
        query = Query(
            pattern=pattern,
            fixed=fixed_strings,
            case_sensitive=case_sensitive,
            include=include_pattern,
            exclude=exclude_pattern,
            names_only=names_only,
            most=most,
            most_in_file=max_matches_per_file or most,
            before=min(20, before or context),
            after=min(20, after or context),
        )
        return await search(self.workspace, await self.reach(call, dir_path), query)

    def _note_fingerprint(self, call: Call, path: Path) -> None:
        """For a replay to compare. Of the running notebook only the cells above count, not the saved answers."""
        name, cell = self.workspace.name(path), call.context.cell
        if path.is_file() and path.stat().st_size > LARGEST_DOCUMENT:
            return
        if path.suffix.lower() == ".ipynb":
            sources = sources_above(path, cell.key, cell.source)
            if sources is not None:
                call.saw[name] = digest(name, sources)
                return
        call.saw[name] = file_fingerprint(name, path)
        # Journal 1 has no fingerprints. What an edit left was noted among the approvals.
        if (
            call.earlier
            and not call.earlier.saw
            and self.approvals.recall("content", name, content_hash(path))
        ):
            call.earlier.saw.add(call.saw[name])

    @staticmethod
    def _relative(pattern: str, folder: Path) -> str:
        return pattern.removeprefix(f"{folder.as_posix()}/")


def _excerpt(text: str, start: int, end: int | None) -> str:
    lines, start = text.removesuffix("\n").split("\n"), max(1, start)
    shown, size = [], 0
    for line in lines[start - 1 : min(end or len(lines), start - 1 + MOST_LINES)]:
        if size > LARGEST_OUTPUT:
            break
        if len(line) > LONGEST_LINE:
            line = line[:LONGEST_LINE] + " … (this line is cut short)"
        shown.append(line)
        size += len(line) + 1
    if len(shown) == len(lines):
        return "\n".join(shown) or "(an empty file)"
    if not shown:
        raise ToolError(f"The file has {plural(len(lines), 'line')}.")
    return "\n".join(
        [f"Lines {start} to {start + len(shown) - 1} of {len(lines)}; start_line reads on.", *shown]
    )


def _listing(names: list[str]) -> str:
    lines = names[:MOST_NAMES]
    if len(names) > MOST_NAMES:
        lines.append(f"… and {len(names) - MOST_NAMES:,} more; narrow the request.")
    return "\n".join(lines) or "Nothing was found."
