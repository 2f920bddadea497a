"""Files and URLs as attachments."""

import gzip
import json
import os
import re
import unicodedata
import zlib
from pathlib import Path

from ..errors import InputError
from ..journal.large_files import file_hash
from ..settings import path_of
from ..steps import media_block, plural, size_label, text_block
from ..text_files import TextFile, decode
from .attachment import LARGEST_TEXT, Attachment, check_size, text_attachment
from .notebooks import notebook_text
from .table_files import LARGEST_TABLE_FILE, TABLE_SUFFIXES, attach_large_csv, attach_table_file

LARGEST_INLINE = 10_000_000
LARGEST_DOCUMENT = 50_000_000
LARGEST_MEDIA = 2_000_000_000
_OFFICE = "application/vnd.openxmlformats-officedocument."
_OPEN = "application/vnd.oasis.opendocument."
MIME_TYPES = {
    **{f".{name}": f"image/{name}" for name in ("png", "jpeg", "webp", "heic", "heif", "gif", "bmp", "tiff")},
    **{f".{name}": f"audio/{name}" for name in ("wav", "mp3", "aiff", "aac", "ogg", "flac", "m4a", "opus")},
    **{f".{name}": f"video/{name}" for name in ("mp4", "mpeg", "mpg", "mov", "avi", "webm", "wmv")},
    ".jpg": "image/jpeg", ".tif": "image/tiff", ".flv": "video/x-flv", ".3gp": "video/3gpp",
    ".pdf": "application/pdf", ".doc": "application/msword",
    ".xls": "application/vnd.ms-excel", ".ppt": "application/vnd.ms-powerpoint",
    ".docx": _OFFICE + "wordprocessingml.document", ".xlsx": _OFFICE + "spreadsheetml.sheet",
    ".pptx": _OFFICE + "presentationml.presentation",
    ".odt": _OPEN + "text", ".ods": _OPEN + "spreadsheet", ".odp": _OPEN + "presentation",
}  # fmt: skip
"""The service's own names, which differ from those of `mimetypes` and do not vary by machine."""
SUFFIXES = {*MIME_TYPES} | {
    f".{name}"
    for name in "csv tsv txt md rst tex bib json jsonl yaml yml toml xml html log ipynb py r jl ts c cpp java sql sh "  # noqa: SIM905
    "dat parquet feather gz zip svg".split()
}
"""Endings that mark a word as a file's name, even if no such file exists. `next.js` is no file."""
_MOST_NAMES = 500
_SIGNATURES = {
    re.compile(start, re.DOTALL): mime_type
    for start, mime_type in (
        (rb"\x89PNG", "image/png"),
        (rb"\xff\xd8\xff", "image/jpeg"),
        (rb"GIF8[79]a", "image/gif"),
        (rb"RIFF....WEBP", "image/webp"),
        (rb"....ftyphei[cx]", "image/heic"),
        (rb"%PDF", "application/pdf"),
    )
}
_LOAD_IT = "Load it in Python and attach the variable: a large table is summarised."
_WEB_PAGE = re.compile(rb"\s*<(?:!doctype html|html)", re.IGNORECASE)


def kind_of(mime_type: str) -> str:
    return mime_type.partition("/")[0].replace("application", "document")


def suffix_of(mime_type: str) -> str:
    return next((suffix for suffix, known in MIME_TYPES.items() if known == mime_type), ".bin")


def type_by_content(data: bytes) -> str | None:
    return next((mime_type for start, mime_type in _SIGNATURES.items() if start.match(data)), None)


def path_named(text: str, folder: Path = Path()) -> Path:
    """The path as this disk spells it. An accent may be stored as part of its letter, or after it, as macOS does."""
    typed = path_of(text)
    if text.isascii():
        return typed
    path = Path()
    for part in typed.parts:
        spellings = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        path /= next((name for name in spellings if os.path.lexists(folder / path / name)), part)
    return path


def attach_file(name: str, path: Path, *, as_file: bool = False) -> Attachment:
    """With `as_file`, it is bound for a sandbox, so it is not read here and may be of any kind."""
    try:
        if path.is_dir():
            return _attach_folder(name, path)
        if not path.is_file():
            raise _not_a_file(name, path)
        if as_file:
            check_size(f"@{name}", path.stat().st_size, LARGEST_MEDIA, "a file", "Attach a part of it.")
            attachment = Attachment(name, [], "file")
        else:
            attachment = _read(name, path)
    except OSError as error:
        raise InputError(
            f"@{name} cannot be read: {error.strerror}.\nCheck its path and permissions."
        ) from None
    attachment.path = whole = path.absolute()
    attachment.whole = lambda: (whole.suffix, whole)
    return attachment


def _attach_folder(name: str, folder: Path) -> Attachment:
    names = []
    for entry in os.scandir(folder):
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            names.append(f"{entry.name}/")
        else:
            names.append(entry.name)
    shown = sorted(names)[:_MOST_NAMES]
    if len(names) > _MOST_NAMES:
        shown.append(f"… and {len(names) - _MOST_NAMES:,} more")
    about = f"folder, only the names of its {plural(len(names), 'item')}"
    return text_attachment(name, "\n".join(shown), about)


def _not_a_file(name: str, path: Path) -> InputError:
    if path.exists():
        cause = "is not a regular file"
    else:
        cause = f"is not a file in {Path.cwd().name}/"
    return InputError(f'@{name} {cause}.\nCorrect the path; write one with spaces as @"my file.csv".')


def _read(name: str, path: Path) -> Attachment:
    size, suffix = path.stat().st_size, path.suffix.lower()
    mime_type = MIME_TYPES.get(suffix)
    if suffix in TABLE_SUFFIXES:
        return attach_table_file(name, path)
    if suffix == ".gz":
        return _read_compressed(name, path)
    if suffix == ".ipynb":
        text = read_text(path, f"@{name}", LARGEST_DOCUMENT).text
        return text_attachment(name, text, "notebook, without its images")
    if mime_type is None:
        return _text_file(name, read_text(path, f"@{name}", LARGEST_TEXT))
    with path.open("rb") as file:
        start = file.read(64)
    if suffix not in (".xls", ".doc") and _WEB_PAGE.match(start):  # Office opens a page under those endings
        raise InputError(f"@{name} holds a web page, as after a failed download.\nDownload it again.")
    mime_type = type_by_content(start) or mime_type
    kind = kind_of(mime_type)
    if size == 0:
        raise InputError(f"@{name} is empty.\nSave or download it again.")
    remedy = "Split it, and attach the part that matters."
    if kind == "document":
        check_size(f"@{name}", size, LARGEST_DOCUMENT, "a document", remedy)
    else:
        check_size(f"@{name}", size, LARGEST_MEDIA, "a file", remedy)
    if size <= LARGEST_INLINE:
        return Attachment(name, [media_block(kind, mime_type, path.read_bytes())], kind)
    sha256 = file_hash(path)
    block = {"type": kind, "mime_type": mime_type, "sha256": sha256, "size": size}
    return Attachment(name, [block], kind, files={sha256: path.absolute()})


def _text_file(name: str, file: TextFile) -> Attachment:
    if file.is_utf_8:
        return text_attachment(name, file.text)
    return text_attachment(name, file.text, f"text, read as {file.encoding}")


def _read_compressed(name: str, path: Path) -> Attachment:
    """As the file would go if it were not compressed. A table that is too large for that is summarised."""
    is_table = path.stem.lower().endswith((".csv", ".tsv"))
    limit = LARGEST_TABLE_FILE if is_table else LARGEST_TEXT
    try:
        with gzip.open(path) as file:
            data = file.read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"@{name} cannot be unpacked ({error}).\nSave or download it again.") from None
    if len(data) > limit:
        raise InputError(f"@{name} unpacks to more than {size_label(limit)}, which is the limit.\n{_LOAD_IT}")
    text = _as_text(data, f"@{name}")
    if len(data) > LARGEST_TEXT:
        return attach_large_csv(name, text.text)
    return _text_file(name, text)


def read_text(path: Path, name: str, limit: int) -> TextFile:
    """A text file, or a notebook as its cells."""
    check_size(name, path.stat().st_size, limit, "text", _LOAD_IT)
    if path.suffix.lower() == ".ipynb":
        try:
            return TextFile(notebook_text(json.loads(path.read_bytes())))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(
                f"{name} is not a readable notebook ({error}).\nSave it again from Jupyter."
            ) from None
    return _as_text(path.read_bytes(), name)


def _as_text(data: bytes, name: str) -> TextFile:
    file = decode(data)
    if file is None or "\0" in file.content:
        raise InputError(f"{name} is not text, nor a kind of file that Gemini reads.\n{_LOAD_IT}")
    return file


def media_attachment(name: str, mime_type: str, data: bytes, about: str) -> Attachment:
    check_size(
        f"@{name}", len(data), LARGEST_DOCUMENT, "an object in memory", "Save it, and attach the file."
    )
    suffix = suffix_of(mime_type)
    if data:
        block = media_block(kind_of(mime_type), mime_type, data)
    else:
        block = text_block("(empty)")
    return Attachment(name, [block], about, lambda: (suffix, data))
