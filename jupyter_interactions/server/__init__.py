"""The embedded Interactions server. Other packages use only what this module exports."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .process import ServerProcess
from .weights import fetch_model

if TYPE_CHECKING:
    from .hosting import Server, make_source
    from .quirks import Quirks
    from .script import Script

__all__ = ["Quirks", "Script", "Server", "ServerProcess", "fetch_model", "make_source"]
_HOMES = {"Server": "hosting", "make_source": "hosting", "Quirks": "quirks", "Script": "script"}


def __getattr__(name: str) -> Any:
    """A kernel runs the server in a child process, so it should not pay for importing Starlette."""
    if name not in _HOMES:
        raise AttributeError(name)
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
