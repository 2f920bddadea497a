"""Finds the API key, and keeps one that the user has entered."""

import io
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..errors import NoKeyError, SetupError
from ..masking import KEY_NAMES, remember_key
from ..settings import data_folder
from ..text_files import decode

COLAB_SECRET = "Colab's secret"
ENTERED = "`%gemini_key`"
KEYS_AT = "https://aistudio.google.com/apikey"
HOW_TO_GET_KEY = f"get a key at {KEYS_AT}, and run `%gemini_key` to enter it."
NO_KEY = (
    f"No Gemini API key was found: {HOW_TO_GET_KEY} Or set GEMINI_API_KEY, in the environment or in a .env file.\n"
    'With no key, use the local model: add `-m local`, or run `%config Interactions.model = "local"`.'
)


def is_colab() -> bool:
    return "google.colab" in sys.modules


def find_key(folder: Path) -> tuple[str, str] | None:
    """The API key and where it came from: the SDK's variables, Colab's secrets, the nearest `.env`, or the one entered."""
    if names := [name for name in KEY_NAMES if os.environ.get(name, "").strip()]:
        return os.environ[names[0]].strip(), ", which wins over ".join(names)
    if colab := sys.modules.get("google.colab"):
        __import__("google.colab.userdata")
        for name in KEY_NAMES:
            try:
                return str(colab.userdata.get(name)).strip(), f"{COLAB_SECRET} {name}"
            except Exception:  # Colab has one error each for a missing secret, no access and no browser
                continue
    return next(keys_in_files(folder), None)


def missing_key(folder: Path) -> SetupError:
    """It never quotes the file, which may hold the key alone."""
    for path in _env_files(folder):
        lines = [line for line in read_text(path).splitlines() if line.strip() and not line.startswith("#")]
        if any("=" not in line for line in lines):
            return SetupError(
                f"No Gemini API key was found: {path} has a line with no name before it.\n"
                "Write that line as: GEMINI_API_KEY=your-key"
            )
    return NoKeyError(NO_KEY)


def keys_in_files(folder: Path) -> Iterator[tuple[str, str]]:
    """The keys in the `.env` files from this folder up to its git root, and the one entered, each with its source."""
    entered = _entered_file()
    for path in [*_env_files(folder), *filter(os.path.isfile, [entered])]:
        from dotenv import dotenv_values

        try:
            values = dotenv_values(stream=io.StringIO(read_text(path)), interpolate=False)
        except (OSError, ValueError) as error:
            raise SetupError(
                f"{path} cannot be read ({error}).\nCheck that it is a text file that you may read."
            ) from None
        for name in KEY_NAMES:
            if key := (values.get(name) or "").strip():
                yield key, ENTERED if path == entered else f"{name} in {os.path.relpath(path, folder)}"


def check_key(key: str, source: str) -> None:
    if not key.isascii() or not key.isprintable() or " " in key:
        raise SetupError(
            f"The key from {source} holds a space or a character that no key has. Copy it again."
        )


def save_entered_key(key: str) -> None:
    """In the user's data folder, where only they can read it."""
    remember_key(key)
    check_key(key, ENTERED)
    path = _entered_file()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", dir=path.parent, delete=False
        ) as file:  # mode 600
            file.write(f"GEMINI_API_KEY={json.dumps(key)}\n")
        Path(file.name).replace(path)
    except OSError as error:
        raise SetupError(
            f"The key cannot be saved in {path.parent} ({error.strerror}).\nSet GEMINI_API_KEY instead."
        ) from None


def forget_entered_key() -> bool:
    """Whether there was one."""
    try:
        _entered_file().unlink()
    except FileNotFoundError:
        return False
    return True


def _entered_file() -> Path:
    return data_folder() / "key.env"


def _env_files(folder: Path) -> Iterator[Path]:
    for place in (folder, *folder.parents):
        if os.path.isfile(place / ".env"):  # noqa: PTH113 (unlike Path.is_file, it never raises)
            yield place / ".env"
        if place == Path.home() or (place / ".git").exists():
            return


def read_text(path: Path) -> str:
    file = decode(path.read_bytes())
    if file is None:
        raise ValueError("it is not text")
    return file.text
