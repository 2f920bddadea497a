"""IPython's side: parse the line, find the cell, complete names."""

import atexit
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InteractionsError

if TYPE_CHECKING:
    from ..session.session import Session

_ATTRIBUTE = "_jupyter_interactions"
_PREVIEW = "_jupyter_interactions_preview"


def load_ipython_extension(shell: Any) -> None:
    from .extension import Extension

    if preview := vars(shell).pop(_PREVIEW, None):
        preview.close()
    if not hasattr(shell, _ATTRIBUTE):
        setattr(shell, _ATTRIBUTE, Extension(shell))


def start_preview(shell: Any) -> None:
    """The JupyterLab extension calls this in a new kernel."""
    from .preview import Preview

    if not (hasattr(shell, _ATTRIBUTE) or hasattr(shell, _PREVIEW)):
        with suppress(InteractionsError):  # `%load_ext` meets the same fault, and reports it
            setattr(shell, _PREVIEW, Preview(shell))


def unload_ipython_extension(shell: Any) -> None:
    if hasattr(shell, _ATTRIBUTE):
        getattr(shell, _ATTRIBUTE).close()
        delattr(shell, _ATTRIBUTE)


def current_session() -> "Session":
    """The shell's session, with the extension loaded if need be; in a script or a forked worker, its own."""
    shell = _shell()
    if _Fork.is_worker:
        return _Fork.worker_session()
    if shell is None:
        return _standalone()
    load_ipython_extension(shell)
    session: Session = getattr(shell, _ATTRIBUTE).cells.session
    return session


def _shell() -> Any:
    if "IPython" not in sys.modules:
        return None
    return sys.modules["IPython"].get_ipython()


@cache
def _standalone() -> "Session":
    from ..session.session import Session
    from ..settings import Interactions

    session = Session(None, Interactions(), Path.cwd(), None)
    atexit.register(session.close)
    return session


class _Fork:
    """A forked process has none of its parent's threads, so it needs a session of its own."""

    is_worker = False
    _parent: "Session | None" = None
    _worker: "Session | None" = None

    @classmethod
    def before(cls) -> None:
        extension = getattr(_shell(), _ATTRIBUTE, None)
        if extension and not cls.is_worker:
            extension.warm_up.finish()  # a module that is half imported would stay locked in the worker
        if extension or f"{__name__.partition('.')[0]}.public" in sys.modules:
            cls._parent = current_session()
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
    def worker_session(cls) -> "Session":
        if cls._worker is None and cls._parent:
            cls._worker = cls._parent.for_worker()
        return cls._worker or _standalone()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_Fork.before, after_in_parent=_Fork.after_in_parent, after_in_child=_Fork.after_in_worker
    )
