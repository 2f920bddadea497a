"""IPython's side: parse the line, find the cell, complete names."""

import atexit
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..runtime.state import Runtime

_ATTRIBUTE = "_jupyter_interactions"


def load_ipython_extension(shell: Any) -> None:
    from .extension import Extension

    if not hasattr(shell, _ATTRIBUTE):
        setattr(shell, _ATTRIBUTE, Extension(shell))


def unload_ipython_extension(shell: Any) -> None:
    if hasattr(shell, _ATTRIBUTE):
        getattr(shell, _ATTRIBUTE).close()
        delattr(shell, _ATTRIBUTE)


def current_runtime() -> "Runtime":
    """The shell's runtime, with the extension loaded if need be; in a plain script, the process's own."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        return _standalone()
    load_ipython_extension(shell)
    runtime: Runtime = getattr(shell, _ATTRIBUTE).cells.runtime
    return runtime


@cache
def _standalone() -> "Runtime":
    from ..runtime.state import Runtime
    from ..settings import Interactions

    runtime = Runtime(None, Interactions(), Path.cwd(), "")
    atexit.register(runtime.close)
    return runtime
