"""Something that goes to the model beside the prompt."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError
from ..steps import Json, size_label, text_block

LARGEST_TEXT = 4_000_000
"""Bytes. About a million tokens, which is all that a model can read."""


@dataclass
class Attachment:
    """What one `@name` stands for: the blocks that the model gets, and a description for the user."""

    name: str
    blocks: list[Json]
    about: str
    """For the user: what it is, and what was left out."""
    whole: Callable[[], tuple[str, bytes | Path]] | None = None
    """A file's suffix and content, with nothing left out, for a sandbox."""
    files: dict[str, Path] = field(default_factory=dict)
    """The large files that the blocks name by hash."""
    path: Path | None = None
    """The file that it was read from."""
    variable: str | None = None
    """The variable that it is, or is a part of."""
    parts: list["Attachment"] = field(default_factory=list)
    """The values or files inside it. Its blocks end with theirs."""
    note: str = ""
    """Our own words about it, for the model."""

    @property
    def is_partial(self) -> bool:
        return "only" in self.about or "left out" in self.about

    def add_part(self, part: "Attachment") -> None:
        self.parts.append(part)
        self.blocks += part.labelled()
        self.files |= part.files

    def family(self) -> list["Attachment"]:
        """Itself, and all the parts below it."""
        return [self, *(member for part in self.parts for member in part.family())]

    @property
    def label(self) -> str:
        return f'<attachment name="@{self.name}">'

    @property
    def size(self) -> int:
        return sum(
            block.get("size")
            or len(block.get("data", "")) * 3 // 4
            or len(block.get("text", "").encode(errors="replace"))
            for block in self.blocks
        )

    @property
    def inline_size(self) -> int:
        """Without the large files, which are uploaded."""
        return self.size - sum(block.get("size", 0) for block in self.blocks)

    def listing(self) -> tuple[str, str]:
        about = self.about
        if size := self.size:
            about += f", {size_label(size)}"
        return f"@{self.name}", about

    def labelled(self) -> list[Json]:
        """The blocks, with the name that the prompt uses for them."""
        label = self.label
        if len(self.blocks) == 1 and self.blocks[0]["type"] == "text":
            return [text_block(f"{label}\n{self.blocks[0]['text']}{self.note}\n</attachment>")]
        return [text_block(label + self.note), *self.blocks, text_block("</attachment>")]


def text_attachment(name: str, text: str, about: str = "text", suffix: str = ".txt") -> Attachment:
    check_size(f"@{name}", len(text), LARGEST_TEXT, "text", "Attach a part of it.")
    return Attachment(
        name, [text_block(text or "(empty)")], about, lambda: (suffix, text.encode(errors="replace"))
    )


def check_size(name: str, size: int, limit: int, kind: str, remedy: str) -> None:
    if size > limit:
        raise InputError(
            f"{name} is {size_label(size)}, and the limit for {kind} is {size_label(limit)}.\n{remedy}"
        )
