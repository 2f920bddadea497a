"""A recording: answers as JSON lines, for a teacher to commit beside a notebook."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..errors import StorageError
from ..masking import mask
from ..steps import Json, Usage, clip, digest, text_in
from .exchange import Exchange, answer_of

FORMAT = "jupyter-interactions recording"
VERSION = 1
LARGEST = 500_000_000


def outline(endpoint: str, settings: Json, input: list[Json], private: bool = False) -> Json:
    """A request in brief: the prompt, and hashes of whatever could be large or could name a local path."""
    last = input[-1]
    blocks = last["content"] if last["type"] == "user_input" else []
    prompt = mask(text_in(blocks[-1:]))
    brief = {
        "prompt": "#" + digest(prompt)[:12] if private else prompt[:2000],
        "attachments": [digest(block)[:12] for block in blocks[:-1]],
        "tool results": [digest(step)[:12] for step in input if step["type"] == "function_result"],
        "endpoint": endpoint,
    }
    for name, value in settings.items():
        shown = name in ("model", "agent", "generation_config", "agent_config", "service_tier")
        brief[name] = value if shown else "#" + digest(value)[:12]
    return {name: value for name, value in brief.items() if value}


def differences(wanted: Json, held: Json) -> list[str]:
    def describe(name: str) -> str:
        label, before = name.replace("_", " "), held.get(name)
        hidden = isinstance(before, list) or str(before).startswith("#") or before is None
        return f"the {label}" + (
            "" if hidden else f" (it was {clip(json.dumps(before, ensure_ascii=False), 80)})"
        )

    return [describe(name) for name in wanted | held if wanted.get(name) != held.get(name)]


class Recording:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.entries: dict[str, Json] = {}
        """By key. A later line replaces an earlier one."""
        self.left: dict[str, float] = {}
        """The fingerprints in which tools left files, each with the time of the latest."""
        self._keys_after: dict[str | None, list[str]] = {}
        self.cut_lines = 0
        try:
            if path.exists() and path.stat().st_size > LARGEST:
                raise self._refusal("is larger than 500 MB", "Record each lesson in a file of its own.")
            text = path.read_text("utf-8-sig", errors="replace") if path.exists() else ""
        except OSError as error:
            raise self._refusal(f"cannot be read ({error.strerror})", "Check its path.") from None
        lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        if lines:
            self._check_header(lines[0][1])
        for number, line in lines[1:]:
            self._take(number, line)

    def after(self, exchange: str) -> list[Json]:
        """The lines that carry tool results back to an exchange, latest first."""
        lines = (self.entries[key] for key in reversed(self._keys_after.get(exchange, ())))
        return [line for line in lines if "tool results" in line["request"]]

    def add(
        self, exchanges: list[Exchange], private: bool, about_calls: Callable[[Exchange], Json] = lambda _: {}
    ) -> None:
        """Append the exchanges that the file lacks. Raises `OSError`."""
        new: list[Json] = [
            {
                "request": outline(exchange.endpoint, exchange.settings, exchange.input, private),
                "answer": answer_of(exchange) | {"expires": None, "environment": None},
                "key": exchange.key,
                "previous": exchange.previous and exchange.previous.id,
                "id": exchange.id,
                **about_calls(exchange),
            }
            for exchange in exchanges
            if self.entries.get(exchange.key, {}).get("id") != exchange.id
        ]
        if not new:
            return
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            lines = [json.dumps(mask(entry), ensure_ascii=False) for entry in new]
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            if size < 64 and not file.read().decode("utf-8-sig", "replace").strip():
                lines.insert(0, json.dumps({"format": FORMAT, "version": VERSION}))
            elif file.seek(size - 1) and file.read(1) != b"\n":
                lines.insert(0, "")
            file.write("\n".join([*lines, ""]).encode(errors="backslashreplace"))
        for entry in new:
            self._index(entry)

    def _index(self, entry: Json) -> None:
        self.entries[entry["key"]] = entry
        self._keys_after.setdefault(entry.get("previous"), []).append(entry["key"])
        for fingerprint in entry.get("left", ()):
            self.left[fingerprint] = max(self.left.get(fingerprint, 0), entry["answer"]["created"])

    def _check_header(self, line: str) -> None:
        header = _load(line)
        if (
            not isinstance(header, dict)
            or header.get("format") != FORMAT
            or type(header.get("version")) is not int
        ):
            raise self._refusal(
                "is not a recording in UTF-8", "Name a recording, or a file that does not exist yet."
            )
        if header["version"] > VERSION:
            cause = f"has format {header['version']}, and this release reads format {VERSION}"
            raise self._refusal(cause, "Upgrade jupyter-interactions.")

    def _take(self, number: int, line: str) -> None:
        entry = _load(line)
        if entry is None and line.startswith('{"request": '[: len(line)]):  # a writer was stopped in mid-line
            self.cut_lines += 1
        elif isinstance(entry, dict) and entry.get("format") == FORMAT:  # two recordings were joined
            self._check_header(line)
        elif _is_whole(entry):
            entry["answer"] |= {"expires": None, "environment": None}
            self._index(entry)
        else:
            cause = (
                "a merge conflict's marker" if line.startswith(("<<<<", "====", ">>>>")) else "not an answer"
            )
            raise self._refusal(f"is damaged: line {number} is {cause}", "Remove that line.")

    def _refusal(self, cause: str, remedy: str) -> StorageError:
        return StorageError(f"{self.path.name} {cause}. It was left untouched.\n{remedy}")


def _load(line: str) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_whole(entry: Any) -> bool:
    try:
        answer = entry["answer"]
        texts = [entry["key"], entry["id"], answer["status"], answer["model"], answer["source"]]
        texts += [step["type"] for step in answer["steps"]]
        texts += [block.get("text", "") for step in answer["steps"] for block in step.get("content") or ()]
        texts += [
            entry.get("previous") or "",
            *entry["request"].get("tool results", ()),
            *entry.get("left", ()),
        ]
        texts += [
            fingerprint for fingerprints in entry.get("saw", {}).values() for fingerprint in fingerprints
        ]
        numbers = [Usage(**answer["usage"]).total, answer["cost"] or 0, answer["created"], answer["seconds"]]
        return (
            isinstance(entry["request"], dict)
            and all(isinstance(text, str) for text in texts)
            and all(isinstance(number, int | float) for number in numbers)
        )
    except (KeyError, TypeError, AttributeError):
        return False
