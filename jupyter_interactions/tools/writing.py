"""Tools that change files: each shows its diff, asks, and writes all or nothing."""

import difflib
import os
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

from ..errors import InputError, ToolError
from ..prompts.attachment import LARGEST_TEXT, check_size
from ..questions import Question
from ..settings import path_of
from ..text_files import TextFile, decode
from ..turn.tool import Call, KeepEarlierResult
from .approval import refuse_mask
from .reading import FileTools

_ToolName = Literal["write_file", "replace"]
Edit = Callable[[TextFile | None], str]
"""From a file as it is, or None if there is none, to its new content. Raises `ToolError` if it does not apply."""


class WritingTools(FileTools):
    """The tools that write and edit text files. A replay does not make an edit a second time."""

    async def write_file(self, call: Call, file_path: str, content: str) -> str:
        """Create a text file, or replace all of one, after the user approves the diff."""

        def edit(file: TextFile | None) -> str:
            if file is None:
                return content
            return file.with_line_ends(content.removeprefix("\ufeff"))

        return await self._edit(call, "write_file", file_path, edit, "Wrote")

    async def replace(
        self,
        call: Call,
        file_path: str,
        old_string: str,
        new_string: str,
        instruction: str = "",
        allow_multiple: bool = False,
    ) -> str:
        """Replace exact text in a file, after the user approves the diff.

        `old_string` must occur once, unless `allow_multiple` is set. `instruction` tells the user why.
        """

        def edit(file: TextFile | None) -> str:
            if file is None and not old_string:
                return new_string
            file = file or TextFile("")
            old, new = file.with_line_ends(old_string), file.with_line_ends(new_string)
            if call.earlier and _is_in_place(file.content, old, new):
                return file.content
            count = 0
            if old:
                count = file.content.count(old)
            if count == 0 or (count > 1 and not allow_multiple):
                raise ToolError(
                    f"old_string occurs {count} times in {file_path}. Read the file, and quote enough to match once."
                )
            return file.content.replace(old, new)

        return await self._edit(call, "replace", file_path, edit, "Edited", instruction)

    async def _edit(
        self, call: Call, tool: _ToolName, file_path: str, edit: Edit, verb: str, why: str = ""
    ) -> str:
        if call.earlier:
            return await self._replay(call, tool, file_path, edit, verb, why)
        path = await self.reach(call, file_path, writing=True)
        await self._change(call, tool, path, edit, why)
        return f"{verb} {self.workspace.name(path)}."

    async def _replay(
        self, call: Call, tool: _ToolName, file_path: str, edit: Edit, verb: str, why: str
    ) -> str:
        """Only an edit that was made elsewhere, and never in this folder, is offered."""
        assert call.earlier
        name = self.workspace.name((self.workspace.root / path_of(file_path)).resolve())
        was_made = call.earlier.gave(call.result(f"{verb} {name}."))
        if not was_made or self.approvals.recall("made", call.id, call.arguments):
            if was_made or call.was_denied:
                call.note_not_repeated()
            raise KeepEarlierResult
        try:
            path = await self.reach(call, file_path, writing=True)
            # A journal may have moved here with files that the user has edited since, so --yes is not enough.
            may_destroy = call.earlier.result is not None or (tool == "write_file" and path.exists())
            if await self._change(call, tool, path, edit, why, must_ask=may_destroy):
                return f"{verb} {name}."
            call.note_not_repeated()
        except (ToolError, InputError, OSError):
            call.state.note(
                f"The edit of {name} was not made in this folder. The answer stands as if it was."
            )
        raise KeepEarlierResult

    async def _change(
        self, call: Call, tool: _ToolName, path: Path, edit: Edit, why: str, *, must_ask: bool = False
    ) -> bool:
        """Whether the file had to be written."""
        name, before = self.workspace.name(path), _bytes_of(path)
        if path.suffix == ".ipynb" and (before is not None or tool == "replace"):
            raise ToolError(
                "A notebook cannot be edited as text. Use add_cell or edit_cell for the running one."
            )
        refuse_mask(call)
        file = None
        if before is not None:
            file = _editable(name, before)
        content = edit(file)
        after = _encoded(name, file or TextFile(""), content)
        if after != before:
            question = Question(call.spec.who, _title(name, file, why), _diff(name, file, content), "diff")
            call.context.replay.calls.watch(name)
            async with self.approvals.acting(call, tool, question, must_ask=must_ask):
                if self.workspace.resolve(name, writing=True) != path or _bytes_of(path) != before:
                    raise ToolError(f"{name} changed in the meantime, so it was not written. Read it again.")
                write_whole(path, after)
        self.approvals.remember("made", call.id, call.arguments)
        return after != before


def _is_in_place(text: str, old: str, new: str) -> bool:
    """Whether the text is as the edit would leave it: it has `new`, and has `old` only as a part of `new`."""
    if new not in text:
        return False
    if not old:
        return True
    if old in new:
        text = text.replace(new, "\0")
    return old not in text


def _title(name: str, file: TextFile | None, why: str) -> str:
    verb = "change" if file else "create"
    if why:
        return f"wants to {verb} {name} ({why}):"
    return f"wants to {verb} {name}:"


def _diff(name: str, file: TextFile | None, content: str) -> str:
    if file is None:
        return diff_of(name, "", content, "(no file)")
    return diff_of(name, file.content, content)


def diff_of(name: str, old: str, new: str, old_name: str = "") -> str:
    lines = difflib.unified_diff(
        old.splitlines(keepends=True), new.splitlines(keepends=True), old_name or name, name
    )
    return "".join(line.removesuffix("\n") + "\n" for line in lines)


def _bytes_of(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise ToolError(f"{path.name} is not a file.")
    check_size(path.name, path.stat().st_size, LARGEST_TEXT, "an edit", "")
    return path.read_bytes()


def _editable(name: str, data: bytes) -> TextFile:
    """The file's text, if writing that back would give the same bytes."""
    file = decode(data)
    with suppress(UnicodeError):
        if file and file.encode(file.content) == data:
            return file
    raise ToolError(f"{name} is not text in one encoding, so an edit could damage it.")


def _encoded(name: str, file: TextFile, content: str) -> bytes:
    try:
        return file.encode(content)
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise ToolError(
            f"{name} is in {file.encoding}, which has no {character!r}. Write it another way."
        ) from None


def write_whole(path: Path, data: bytes) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
