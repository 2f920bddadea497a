"""`jupyter-interactions doctor`. Its report is safe to paste into a bug.

Without `--live` it changes nothing, and asks no model.
"""

import asyncio
import json
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from . import server
from .api.accumulator import StreamAccumulator
from .api.endpoint import Endpoint
from .api.keys import find_key, missing_key
from .errors import InteractionsError, ServiceError, SetupError, missing_extra
from .journal.contents import describe_journal
from .journal.formats import JOURNAL
from .masking import mask
from .settings import Interactions
from .turn.connections import Connections

NAME = "jupyter-interactions"
SECONDS = 10


def examine(folder: Path, *, live: bool = False) -> bool:
    """Prints a line for each check. False if one failed."""
    settings = Interactions()
    checks: dict[str, Callable[[], str]] = {
        "versions": _versions,
        "key": lambda: _key(settings, folder),
        "endpoint": lambda: _endpoint(settings, folder),
        "extension": _extension,
        "journal": lambda: describe_journal(settings.journal_folder(folder) / JOURNAL.file),
    }
    passed = {name: _report(name, check, settings, folder) for name, check in checks.items()}
    if live and passed["key"] and passed["endpoint"]:
        from .live_check import LiveCheck

        has_failed = False
        for name, check in LiveCheck().checks().items():
            if not has_failed or name == "cleanup":  # each builds on the one before
                passed[name] = _report(name, check, settings, folder)
                has_failed |= not passed[name]
    return all(passed.values())


def _report(name: str, check: Callable[[], str], settings: Interactions, folder: Path) -> bool:
    try:
        verdict, text = "ok", check()
    except InteractionsError as error:
        verdict, text = "FAIL", str(error).replace("\n", " ")
    print(f"{verdict:<5}{name:<11}{_without_private_parts(text, settings, folder)}", flush=True)
    return verdict == "ok"


def _without_private_parts(text: str, settings: Interactions, folder: Path) -> str:
    """The key, the user's folders, a gateway's address and a project's number."""
    names = {str(folder): ".", str(Path.home()): "~"}
    with suppress(SetupError):
        names[Endpoint.choose(settings, "gemini").host] = "the server at the base URL"
    for private, public in names.items():
        if len(private) > 1:
            text = text.replace(private, public)
    return re.sub(r"(?i)(?<=project)(s?[/ :_'\"]+)[a-z0-9-]*\d[a-z0-9-]*", r"\1[hidden]", mask(text))


def _installed(name: str) -> str | None:
    try:
        return version(name)
    except PackageNotFoundError:
        return None


def _versions() -> str:
    names = (NAME, "google-genai", "ipython", "ipykernel", "ipywidgets", "jupyterlab", "notebook")
    found = [f"{name} {number}" for name in names if (number := _installed(name))]
    return ", ".join([*found, f"Python {platform.python_version()}"])


def _key(settings: Interactions, folder: Path) -> str:
    kind = Endpoint.choose(settings, settings.model).kind
    if kind == "vertex":
        return "Vertex uses the SDK's own credentials"
    if kind != "gemini":
        return f"the {kind} model needs none"
    if not (found := find_key(folder)):
        raise missing_key(folder)
    return f"from {found[1]}"


def _endpoint(settings: Interactions, folder: Path) -> str:
    endpoint = Endpoint.choose(settings, settings.model)
    if endpoint.kind == "local" and not endpoint.url and not find_spec("xllamacpp"):
        raise missing_extra("The embedded local model", "local")
    if endpoint.kind == "scripted" and endpoint.source:
        server.Script.load(endpoint.source)
    if endpoint.embedded:
        return f"{endpoint.kind}, on this machine: {endpoint.source or 'no script'} (not started)"
    if settings.offline:
        return "not tried, since offline is set"
    if endpoint.kind == "gemini" and not find_key(folder):
        return "not tried, since there is no key"

    async def look_up_nothing() -> None:
        """Free, and refused in one way for a bad key and in another for the id."""
        connections = Connections(folder, server.fetch_model, server.ServerProcess)
        try:
            await connections.client_for(endpoint).get(
                "doctor", StreamAccumulator(), lambda: None, SECONDS, stream=False
            )
        except ServiceError as error:
            if error.kind not in ("missing", "invalid"):
                raise
        finally:
            await connections.close()

    asyncio.run(look_up_nothing())
    return f"{endpoint.host or 'Google'} replies, and does not refuse the key"


def _extension() -> str:
    if not find_spec("jupyterlab"):
        return "JupyterLab is not in this environment; the magics work without it"
    from jupyter_core.paths import jupyter_path
    from jupyterlab_server.config import get_static_page_config

    manifests = (Path(place, NAME, "package.json") for place in jupyter_path("labextensions"))
    manifest = next(filter(Path.is_file, manifests), None)
    if manifest is None:
        raise SetupError(f"It is missing. Install {NAME} again.")
    built = json.loads(manifest.read_bytes())["version"]
    if built != version(NAME):
        raise SetupError(f"It is at {built}. Install {NAME} again.")
    disabled = get_static_page_config(level="all").get("disabledExtensions", {})
    if not isinstance(disabled, dict):
        disabled = dict.fromkeys(disabled, True)
    if disabled.get(NAME):
        return f"disabled; to use it, run: jupyter labextension enable {NAME}"
    return f"{built}, enabled"
