"""IPython's side: parse the line, find the cell, complete names."""

import atexit
import sys
from typing import Any

from ..runtime.state import Runtime

_ATTRIBUTE = "_jupyter_interactions"
_standalone: list[Runtime] = []


def load_ipython_extension(shell: Any) -> None:
    from .extension import Extension

    if not hasattr(shell, _ATTRIBUTE):
        setattr(shell, _ATTRIBUTE, Extension(shell))


def unload_ipython_extension(shell: Any) -> None:
    if hasattr(shell, _ATTRIBUTE):
        getattr(shell, _ATTRIBUTE).close()
        delattr(shell, _ATTRIBUTE)


def current_runtime() -> Runtime:
    """The shell's runtime, with the extension loaded if need be; in a plain script, the process's own."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        if not _standalone:
            _standalone.append(Runtime())
            atexit.register(_standalone[0].close)
        return _standalone[0]
    load_ipython_extension(shell)
    runtime: Runtime = getattr(shell, _ATTRIBUTE).runtime
    return runtime
