"""Where a request goes, and with which key. Imports no SDK, so that a replay needs none."""

import io
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from ..errors import SetupError
from ..masking import KEY_NAMES
from ..settings import Interactions, path_of
from ..steps import digest
from ..text_files import decode
from .models import EMBEDDED

EndpointKind = Literal["gemini", "vertex", "local", "scripted"]
COLAB_SECRET = "Colab's secret"
NO_KEY = (
    "No Gemini API key was found. Get one at https://aistudio.google.com/apikey and set GEMINI_API_KEY, or "
    "put this line in a .env file: GEMINI_API_KEY=your-key\nWith no key, use the local model: add `-m local`, or run "
    '`%config Interactions.model = "local"`.'
)


@dataclass(frozen=True)
class Endpoint:
    """The service that answers a request: one of Google's, or the embedded server."""

    kind: EndpointKind
    url: str = ""
    """An address in place of Google's; for `local`, the chat-completions server."""
    source: str = ""
    """The local model, or the script's path."""
    identity: str = ""
    """Tells it from other endpoints, in the same way on every machine. It holds no address or path."""

    @classmethod
    def choose(cls, settings: Interactions, model: str) -> "Endpoint":
        if model == "local":
            return cls._local(settings)
        if model == "scripted":
            return cls._scripted(settings)
        return cls._google(settings)

    @classmethod
    def _local(cls, settings: Interactions) -> "Endpoint":
        source = str(path_of(settings.local_model))
        if not source.endswith(".gguf") or settings.local_url:
            source = name = settings.local_model
        else:
            name = Path(source).name
        return cls("local", settings.local_url, source, "local-" + digest(settings.local_url, name)[:12])

    @classmethod
    def _scripted(cls, settings: Interactions) -> "Endpoint":
        source = text = ""
        if settings.script:
            script = path_of(settings.script)
            source = str(script)
            try:
                text = _read(script)
            except (OSError, ValueError) as error:
                raise SetupError(f"The script cannot be read: {error}. Check Interactions.script.") from None
        return cls("scripted", "", source, "scripted-" + digest(text)[:12])

    @classmethod
    def _google(cls, settings: Interactions) -> "Endpoint":
        switch = os.environ.get(
            "GOOGLE_GENAI_USE_ENTERPRISE", os.environ.get("GOOGLE_GENAI_USE_VERTEXAI", "")
        )
        kind: EndpointKind = "gemini"
        if switch.lower() in ("true", "1"):
            kind = "vertex"
        url = (settings.base_url or os.environ.get(f"GOOGLE_{kind.upper()}_BASE_URL", "")).rstrip("/")
        if not url:
            return cls(kind, identity=kind)
        if not url.startswith(("http://", "https://")):
            raise SetupError(f"The base URL must start with http:// or https://; it is {url!r}.")
        return cls(kind, url, identity=f"{kind}-{digest(url)[:12]}")

    @property
    def embedded(self) -> bool:
        return self.kind in EMBEDDED

    @property
    def host(self) -> str:
        """The address's host and port, without any password; empty for Google's own."""
        if self.embedded:
            return ""
        return urlsplit(self.url).netloc.rpartition("@")[2]


def service_of(identity: str) -> str:
    """What a request's key holds of its endpoint. Gemini is the same at every address, and on Vertex."""
    if identity.startswith(("gemini", "vertex")):
        return "gemini"
    return identity


def is_colab() -> bool:
    return "google.colab" in sys.modules


def find_key(folder: Path) -> tuple[str, str] | None:
    """The API key and where it came from: the SDK's variables, Colab's secrets, or the nearest `.env`."""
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
        lines = [line for line in _read(path).splitlines() if line.strip() and not line.startswith("#")]
        if any("=" not in line for line in lines):
            return SetupError(
                f"No Gemini API key was found: {path} has a line with no name before it.\n"
                "Write that line as: GEMINI_API_KEY=your-key"
            )
    return SetupError(NO_KEY)


def keys_in_files(folder: Path) -> Iterator[tuple[str, str]]:
    """The keys in the `.env` files from this folder up to its git root, each with where it came from."""
    for path in _env_files(folder):
        from dotenv import dotenv_values

        try:
            values = dotenv_values(stream=io.StringIO(_read(path)), interpolate=False)
        except (OSError, ValueError) as error:
            raise SetupError(
                f"{path} cannot be read ({error}).\nCheck that it is a text file that you may read."
            ) from None
        for name in KEY_NAMES:
            if key := (values.get(name) or "").strip():
                yield key, f"{name} in {os.path.relpath(path, folder)}"


def _env_files(folder: Path) -> Iterator[Path]:
    for place in (folder, *folder.parents):
        if os.path.isfile(place / ".env"):  # noqa: PTH113 (unlike Path.is_file, it never raises)
            yield place / ".env"
        if place == Path.home() or (place / ".git").exists():
            return


def _read(path: Path) -> str:
    file = decode(path.read_bytes())
    if file is None:
        raise ValueError("it is not text")
    return file.text
