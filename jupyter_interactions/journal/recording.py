"""A recording: answers as JSON lines, for a teacher to commit beside a notebook."""

import codecs
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..api.endpoint import service_of
from ..errors import StorageError
from ..masking import mask
from ..steps import Json, clip, digest, text_in
from .exchange import Exchange, StoredAnswer

FORMAT = "jupyter-interactions recording"
VERSION = 2
LARGEST = 500_000_000
_SHOWN_SETTINGS = ("model", "agent", "generation_config", "agent_config", "service_tier")
_LINE_START = '{"request": '
_LINE_END = re.compile(r'"id": "[0-9a-f]{32}"(?:, "(?:saw|left)": .*[\]}])?}$')
_NOT_UTF_8 = re.compile("[\udc80-\udcff]")
_NOT_RECORDED = {"expires": None, "environment": None}
"""A recording does not expire, and a sandbox is only its owner's."""


def short_digest(value: Any) -> str:
    return digest(value)[:12]


def outline(request: Exchange, private: bool = False) -> Json:
    """A request in brief: the prompt, and hashes of whatever could be large or could name a local path."""
    blocks = []
    if request.input[-1]["type"] == "user_input":
        blocks = request.input[-1]["content"]
    prompt = mask(text_in(blocks[-1:]))
    if private:
        prompt = "#" + short_digest(prompt)
    brief: Json = {
        "prompt": prompt[:2000],
        "attachments": [short_digest(block) for block in blocks[:-1]],
        "tool results": [short_digest(step) for step in request.input if step["type"] == "function_result"],
        "endpoint": request.endpoint,
    }
    for name, value in request.settings.items():
        if name in _SHOWN_SETTINGS:
            brief[name] = value
        else:
            brief[name] = "#" + short_digest(value)
    return {name: value for name, value in brief.items() if value}


def differences(wanted: Json, held: Json) -> list[str]:
    """The parts in which two outlines differ, in words."""

    def describe(name: str) -> str:
        label, before = name.replace("_", " "), held.get(name)
        if before is None or isinstance(before, list) or str(before).startswith("#"):
            return f"the {label}"
        return f"the {label} (it was {clip(json.dumps(before, ensure_ascii=False), 80)})"

    wanted, held = _as_keyed(wanted), _as_keyed(held)
    return [describe(name) for name in wanted | held if wanted.get(name) != held.get(name)]


def _as_keyed(brief: Json) -> Json:
    """Without what no key covers."""
    return brief | {"endpoint": service_of(brief.get("endpoint", "")), "service_tier": None}


def stored_answer(line: Json) -> StoredAnswer:
    return StoredAnswer(line["key"], line["id"], line["request"].get("endpoint"), None, line["answer"], True)


class Recording:
    """A recording's file, read whole. New answers are appended to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lines: dict[str, Json] = {}
        """By key. A later line replaces an earlier one."""
        self.left: dict[str, float] = {}
        """The fingerprints with which tools left files, each with the time of the latest."""
        self.cut_lines: list[int] = []
        """The numbers of the lines whose writer was stopped before their end."""
        self.earlier_billings: dict[tuple[str, str | None], None] = {}
        """The endpoint and tier of each line of version 1, whose key covers them."""
        self._version = VERSION
        """Of the lines at the file's end."""
        self._earlier_keys: dict[str, list[str]] = {}
        """Those of the lines of version 1, by their request's hash."""
        self._keys_after: dict[str | None, list[str]] = {}
        has_header = False
        for number, text in enumerate(re.split("\r\n?|\n", self._read()), 1):
            if text.strip() and has_header:
                self._take(number, text.strip())
            elif text.strip():
                self._refuse_marker(number, text)
                self._check_header(_load(text))
                has_header = True

    def has_earlier_request(self, hash: str, endpoint: str) -> bool:
        return any(
            stored_answer(self.lines[key]).answers_at(endpoint) for key in self._earlier_keys.get(hash, ())
        )

    def after(self, exchange: str) -> list[Json]:
        """The lines that carry tool results back to an exchange, latest first."""
        lines = (self.lines[key] for key in reversed(self._keys_after.get(exchange, ())))
        return [line for line in lines if "tool results" in line["request"]]

    def add(
        self,
        exchanges: list[Exchange],
        private: bool,
        about_calls: Callable[[Exchange], Json] = lambda _: {},
        as_current: Callable[[str], str] = str,
    ) -> None:
        """Append the exchanges that the file lacks. Raises `OSError`."""
        new: list[Json] = [
            {
                "request": outline(exchange, private),
                "answer": exchange.answer_json() | _NOT_RECORDED,
                "key": as_current(exchange.key),
                "previous": exchange.previous_id,
                "id": exchange.id,
                **about_calls(exchange),
            }
            for exchange in exchanges
            if exchange.key
            and exchange.id not in map(self._id_under, (exchange.key, as_current(exchange.key)))
        ]
        if new:
            self._append([json.dumps(mask(line), ensure_ascii=False) for line in new])
        for line in new:
            self._index(line)

    def _id_under(self, key: str) -> str | None:
        return self.lines.get(key, {}).get("id")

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
                texts.insert(0, json.dumps({"format": FORMAT, "version": VERSION}))
            if not is_empty:
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    texts.insert(0, "")
            file.write("\n".join([*texts, ""]).encode(errors="backslashreplace"))
        self._version = VERSION

    def _index(self, line: Json) -> None:
        self.lines[line["key"]] = line
        if self._version == 1 and (endpoint := line["request"].get("endpoint")):
            self.earlier_billings[endpoint, line["request"].get("service_tier")] = None
            self._earlier_keys.setdefault(line["key"][:32], []).append(line["key"])
        self._keys_after.setdefault(line.get("previous"), []).append(line["key"])
        for fingerprint in line.get("left", ()):
            self.left[fingerprint] = max(self.left.get(fingerprint, 0), line["answer"]["created"])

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
        from .recording_line import is_whole  # Pydantic loads only if there is a recording

        line = _load(text)
        if line is None and _is_cut(text):
            self.cut_lines.append(number)
        elif not text.isascii() and _NOT_UTF_8.search(text):
            raise self._refusal(
                f"is damaged: line {number} is not UTF-8", "Save it as UTF-8, or remove that line."
            )
        elif isinstance(line, dict) and line.get("format") == FORMAT:  # two recordings were joined
            self._check_header(line)
        elif is_whole(line):
            line["answer"] |= _NOT_RECORDED
            self._index(line)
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


def _load(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
