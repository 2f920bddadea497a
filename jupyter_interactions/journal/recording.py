"""A recording: answers as JSON lines, for a teacher to commit beside a notebook."""

import codecs
import json
import os
import re
from pathlib import Path
from typing import Any

from ..api.endpoint import is_stand_in
from ..api.models import EMBEDDED
from ..errors import StorageError
from ..garbage import no_collection
from ..steps import Json
from .exchange import Exchange
from .lines import FORMAT, HEADER, VERSION, Lines, as_text, is_whole, parse, stored_answer

LARGEST = 500_000_000
_LINE_START = '{"request": '
_LINE_END = re.compile(r'"id": "[0-9a-f]{32}"(?:, "(?:saw|left)": .*[\]}])?}$')
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")


class Recording(Lines):
    """A recording's file, read whole. New answers are appended to it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.cut_lines: list[int] = []
        """The numbers of the lines whose writer was stopped before their end."""
        self.earlier_billings: dict[tuple[str, str | None], None] = {}
        """The endpoint and tier of each line of version 1, whose key covers them."""
        self._version = VERSION
        """Of the lines at the file's end."""
        self._earlier_keys: dict[str, list[str]] = {}
        """Those of the lines of version 1, by their request's hash."""
        self._has_geminis = False
        self._take_all(self._read())

    @no_collection()
    def _take_all(self, content: str) -> None:
        has_header = False
        for number, text in enumerate(content.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
            if text.strip() and has_header:
                self._take(number, text.strip())
            elif text.strip():
                self._refuse_marker(number, text)
                self._check_header(parse(text))
                has_header = True

    def has_earlier_request(self, hash: str, endpoint: str) -> bool:
        return any(
            stored_answer(self.by_key[key]).answers_at(endpoint) for key in self._earlier_keys.get(hash, ())
        )

    def wants(self, exchange: Exchange, keys: tuple[str, str]) -> bool:
        """Whether it lacks the exchange under both forms of its key. A stand-in's answers do not join Gemini's."""
        if self._has_geminis and is_stand_in(exchange.endpoint or ""):
            return False
        return all(self.by_key.get(key, {}).get("id") != exchange.id for key in keys)

    def add(self, lines: list[Json]) -> None:
        """Raises `OSError`."""
        if lines:
            self._append(list(map(as_text, lines)))
        for line in lines:
            self.index(line)

    def index(self, line: Json) -> None:
        super().index(line)
        self._has_geminis |= not line["answer"]["source"].startswith(EMBEDDED)
        if self._version == 1 and (endpoint := line["request"].get("endpoint")):
            self.earlier_billings[endpoint, line["request"].get("service_tier")] = None
            self._earlier_keys.setdefault(line["key"][:32], []).append(line["key"])

    def _read(self) -> str:
        try:
            if not self.path.exists():
                return ""
            if self.path.stat().st_size > LARGEST:
                raise self._refusal("is larger than 500 MB", "Record each lesson in a file of its own.")
            data = self.path.read_bytes()
        except OSError as error:
            raise self._refusal(f"cannot be read ({error.strerror})", "Check its path.") from None
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise self._refusal("is saved as UTF-16", "Save it as UTF-8.")
        return data.decode("utf-8-sig", "surrogateescape")

    def _append(self, texts: list[str]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            is_empty = size < 64 and not file.read().decode("utf-8-sig", "replace").strip()
            if is_empty or self._version < VERSION:
                texts.insert(0, HEADER)
            if not is_empty:
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    texts.insert(0, "")
            file.write("\n".join([*texts, ""]).encode(errors="backslashreplace"))
        self._version = VERSION

    def _check_header(self, header: Any) -> None:
        if (
            not isinstance(header, dict)
            or header.get("format") != FORMAT
            or type(header.get("version")) is not int
        ):
            raise self._refusal(
                "is not a recording: its first line is not a recording's header",
                "Name a recording, or a file that does not exist yet.",
            )
        if header["version"] > VERSION:
            cause = f"has format {header['version']}, and this release reads format {VERSION}"
            raise self._refusal(cause, "Upgrade jupyter-interactions.")
        self._version = header["version"]

    def _take(self, number: int, text: str) -> None:
        line = parse(text)
        if line is None and _is_cut(text):
            self.cut_lines.append(number)
        elif not text.isascii() and _NOT_UTF_8.search(text):
            raise self._refusal(
                f"is damaged: line {number} is not UTF-8", "Save it as UTF-8, or remove that line."
            )
        elif isinstance(line, dict) and line.get("format") == FORMAT:  # two recordings were joined
            self._check_header(line)
        elif is_whole(line):
            self.index(line)
        else:
            self._refuse_marker(number, text)
            raise self._refusal(f"is damaged: line {number} is not an answer", "Remove that line.")

    def _refuse_marker(self, number: int, text: str) -> None:
        if text.startswith(("<<<<", "====", ">>>>")):
            raise self._refusal(
                f"is damaged: line {number} is a merge conflict's marker", "Remove that line."
            )

    def _refusal(self, cause: str, remedy: str) -> StorageError:
        return StorageError(f"{self.path.name} {cause}. It was left untouched.\n{remedy}")


def _is_cut(text: str) -> bool:
    """Whether it is the start of a line as we write them, with nothing wrong before its end."""
    if not text.startswith(_LINE_START[: len(text)]) or _LINE_END.search(text):
        return False
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            return False
        return error.msg.startswith("Unterminated string") or error.pos >= len(text) - len(r"\u0000")
    except RecursionError:
        pass
    return False
