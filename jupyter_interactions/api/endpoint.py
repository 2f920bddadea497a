"""Where a request goes. Imports no SDK, so that a replay needs none."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from ..errors import SetupError
from ..settings import Interactions, path_of
from ..steps import digest
from .keys import find_key, read_text
from .models import EMBEDDED

EndpointKind = Literal["gemini", "vertex", "local", "scripted"]
_FOR_GEMINI = " for gemini"
NOT_SCRIPTED = "The script has no answer for that."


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
    def choose(cls, settings: Interactions, model: str, folder: Path | None = None) -> "Endpoint":
        """With the notebook's `folder`: where no key is found from there, whoever answers in Gemini's place."""
        if model == "local":
            return cls._local(settings)
        if model == "scripted":
            return cls._scripted(settings)
        google, other = cls._google(settings), settings.without_key or (settings.script and "scripted")
        if other and folder and google.kind == "gemini" and not find_key(folder):
            stand_in = cls.choose(settings, other)
            return replace(stand_in, identity=stand_in.identity + _FOR_GEMINI)
        return google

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
                text = read_text(script)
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
    def stands_in(self) -> bool:
        return is_stand_in(self.identity)

    @property
    def host(self) -> str:
        """The address's host and port, without any password; empty for Google's own."""
        if self.embedded:
            return ""
        return urlsplit(self.url).netloc.rpartition("@")[2]


def is_stand_in(identity: str) -> bool:
    """Whether it answers in Gemini's place. Gemini's stored answers replay there, and its own never at Gemini."""
    return identity.endswith(_FOR_GEMINI)


def service_of(identity: str) -> str:
    """What a request's key holds of its endpoint. Gemini is the same at every address, and on Vertex."""
    if identity.startswith(("gemini", "vertex")) or is_stand_in(identity):
        return "gemini"
    return identity
