"""IPython's side: parse the line, find the cell, complete names."""

import atexit
import os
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
    """The shell's runtime, with the extension loaded if need be; in a script or a forked worker, its own."""
    shell = _shell()
    if _Fork.is_worker:
        return _Fork.worker_runtime()
    if shell is None:
        return _standalone()
    load_ipython_extension(shell)
    runtime: Runtime = getattr(shell, _ATTRIBUTE).cells.runtime
    return runtime


def _shell() -> Any:
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


@cache
def _standalone() -> "Runtime":
    from ..runtime.state import Runtime
    from ..settings import Interactions

    runtime = Runtime(None, Interactions(), Path.cwd(), None)
    atexit.register(runtime.close)
    return runtime


class _Fork:
    """A forked process has none of its parent's threads, so it needs a runtime of its own."""

    is_worker = False
    _parent: "Runtime | None" = None
    _worker: "Runtime | None" = None

    @classmethod
    def before(cls) -> None:
        extension = getattr(_shell(), _ATTRIBUTE, None)
        if extension and not cls.is_worker:
            extension.warm_up.finish()  # a module that is half imported would stay locked in the worker
        if extension or f"{__name__.partition('.')[0]}.public" in sys.modules:
            cls._parent = current_runtime()
            cls._parent.before_fork()

    @classmethod
    def after_in_parent(cls) -> None:
        if cls._parent:
            cls._parent.after_fork()
            if not cls.is_worker:
                cls._parent = None

    @classmethod
    def after_in_worker(cls) -> None:
        cls.is_worker, cls._worker = True, None

    @classmethod
    def worker_runtime(cls) -> "Runtime":
        if cls._worker is None:
            cls._worker = cls._parent.for_worker() if cls._parent else _standalone()
        return cls._worker


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_Fork.before, after_in_parent=_Fork.after_in_parent, after_in_child=_Fork.after_in_worker
    )
