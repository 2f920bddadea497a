"""Tools that change files: each shows its diff, asks, and writes all or nothing."""

import difflib
import hashlib
import os
import secrets
import shutil
from pathlib import Path

from ..conversation.scope import Call, ToolError
from ..prompts.attachment import LARGEST_TEXT, check_size
from .reading import FileTools


class WritingTools(FileTools):
    async def write_file(self, call: Call, file_path: str, content: str) -> str:
        """Create a text file, or replace all of one, after the user approves the diff."""
        path = await self.reach(call, file_path, writing=True)
        await self._change(call, "write_file", path, _current(path), content)
        return f"Wrote {self.workspace.name(path)}."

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
        path = await self.reach(call, file_path, writing=True)
        before, done = _current(path), f"Edited {self.workspace.name(path)}."
        if path.suffix == ".ipynb":
            raise ToolError("A notebook cannot be edited as text. Give the user the new cell in your answer.")
        text = before or ""
        if text.count("\r\n") * 2 > text.count("\n"):  # the model reads and writes bare line feeds
            old_string, new_string = (
                part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old_string, new_string)
            )
        count = text.count(old_string) if old_string else int(before is None)
        if call.replayed and self._in_place(call, path, before, old_string, new_string):
            return done
        if count != 1 and not (count and allow_multiple):
            raise ToolError(
                f"old_string occurs {count} times in {file_path}. Read the file, and quote enough to match once."
            )
        await self._change(call, "replace", path, before, text.replace(old_string, new_string), instruction)
        return done

    def _in_place(self, call: Call, path: Path, text: str | None, old: str, new: str) -> bool:
        """Whether a replayed edit has been made, or made and then overtaken by our later edits."""
        if text is None:
            return False
        text, old, new = (part.replace("\r\n", "\n") for part in (text, old, new))
        unedited = text.replace(new, "\0") if new and old in new else text
        if old and old in unedited:
            return False
        return new in text or self.approvals.recall("made", call.id, call.arguments) is not None

    async def _change(
        self, call: Call, tool: str, path: Path, before: str | None, after: str, why: str = ""
    ) -> None:
        name = self.workspace.name(path)
        if before != after:
            old, new = ((text or "").splitlines(keepends=True) for text in (before, after))
            lines = difflib.unified_diff(old, new, name if before is not None else "(no file)", name)
            diff = "".join(line if line.endswith("\n") else line + "\n" for line in lines)
            ours = before is None or self.approvals.recall("content", name, _hash(before)) is not None
            title = f"wants to {'create' if before is None else 'change'} {name}" + (
                f" ({why}):" if why else ":"
            )
            await self.approvals.require(
                call, tool, title, diff, "diff", again=not ours and tool == "write_file"
            )
            if self.workspace.resolve(name, writing=True) != path or _current(path) != before:
                raise ToolError(f"{name} changed in the meantime, so it was not written. Read it again.")
            _write_whole(path, after)
        self.approvals.remember("", "content", name, _hash(after))
        self.approvals.remember("", "made", call.id, call.arguments)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _current(path: Path) -> str | None:
    """With its BOM and line ends, so that an edit leaves them as they are."""
    if not path.exists():
        return None
    if not path.is_file():
        raise ToolError(f"{path.name} is not a file.")
    check_size(path.name, path.stat().st_size, LARGEST_TEXT, "an edit", "")
    try:
        return path.read_bytes().decode()
    except UnicodeError:
        raise ToolError(f"{path.name} is not UTF-8 text, so an edit could damage it.") from None


def _write_whole(path: Path, text: str) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(text.encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
