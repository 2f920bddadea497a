"""Answers as Markdown files, with their sources as footnotes and their media in files beside them."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from ..errors import InputError
from ..masking import mask
from ..options import AnswerFormat
from ..prompts.files import suffix_of
from ..settings import path_of
from ..steps import MEDIA, Media, StepDict, answer_text, digest
from ..text_files import TextFile, decode
from ..turn.citations import Sources
from .markdown import footnote, for_file
from .markup import fence, join_nonempty

_MARK = re.compile(r"<!-- jupyter-interactions answer ([0-9a-f]+) -->\n\n")


@dataclass
class Document:
    """A Markdown file in the making."""

    path: Path
    media: dict[str, bytes] = field(default_factory=dict)
    """By file name. A name holds its content's hash, so writing one destroys nothing."""

    def answer(self, steps: list[StepDict], prefix: str = "") -> str:
        """`prefix` tells its footnotes from those of the file's other answers."""
        sources = Sources()
        parts = sources.parts(steps)
        labels = [f"{prefix}{source.number}" for source in sources.found.values()]
        blocks = []
        for part in parts:
            if isinstance(part, str):
                blocks.append(for_file(part, labels))
            elif part.get("type") in MEDIA:
                blocks.append(self._link(Media.from_block(part)))
        blocks.append("\n".join(map(footnote, labels, sources.found.values())))
        return "\n\n".join(filter(None, blocks))

    def write(self, text: str) -> None:
        try:
            for name, data in self.media.items():
                if not self.path.with_name(name).exists():
                    self.path.with_name(name).write_bytes(data)
            self.path.write_text(mask(text), "utf-8", errors="backslashreplace")
        except OSError as error:
            raise InputError(
                f"{self.path} cannot be written: {error.strerror}.\nChoose another path."
            ) from None

    def _link(self, media: Media) -> str:
        if not media.data:
            return for_file(f"({media.kind}: {media.uri})")
        name = f"{self.path.stem}-{hashlib.sha256(media.data).hexdigest()[:8]}{suffix_of(media.mime_type)}"
        self.media[name] = media.data
        if media.kind == "image":
            return f"![]({quote(name)})"
        return f"[{media.kind}]({quote(name)})"


def save_answer(file: str | Path, steps: list[StepDict], format: AnswerFormat) -> Path:
    """It replaces only what it wrote itself, and what nobody has edited since."""
    path = path_of(file)
    if path.suffix.lower() not in (".md", ".markdown", ".qmd"):
        raise InputError(f"An answer is saved as Markdown, so {file} must end in .md.\nRename it.")
    document = Document(path)
    text = mask(document.answer(steps))
    if format in ("json", "text"):
        sources = Sources.of(steps).found.values()
        notes = "".join(f"[^{source.number}]" for source in sources)
        footnotes = "\n".join(footnote(str(source.number), source) for source in sources)
        text = mask(join_nonempty("\n\n", [fence(answer_text(steps), format), notes, footnotes]))
    text += "\n"
    if os.path.isfile(path):  # noqa: PTH113 (never raises)
        earlier = (decode(path.read_bytes()) or TextFile("")).text
        mark = _MARK.match(earlier)
        is_edited = mark is None or mark[1] != _checksum(earlier[mark.end() :])
        if is_edited and mark and mark[1] == _checksum(text):
            return path  # the user has worked on this very answer, and Run All must leave that alone
        if is_edited:
            raise InputError(
                f"{file} holds text that is not a saved answer's, so it was left alone.\nChoose another name."
            )
    document.write(f"<!-- jupyter-interactions answer {_checksum(text)} -->\n\n{text}")
    return path


def _checksum(text: str) -> str:
    return digest(text.encode(errors="backslashreplace").decode())[:12]
