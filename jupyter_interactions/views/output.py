"""Outputs that can be replaced, and the widgets in them."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..notebook_files import METADATA
from ..steps import Json
from . import markup
from .messages import Output, OutputMetadata

WIDGET = "application/vnd.jupyter.widget-view+json"
BLANK: Json = {"text/plain": ""}


def _metadata(about: OutputMetadata | None) -> dict[str, OutputMetadata]:
    if not about:
        return {}
    return {METADATA: about}


def show(bundle: Json, about: OutputMetadata | None = None) -> None:
    from IPython.display import publish_display_data

    publish_display_data(bundle, _metadata(about))


def as_output(bundle: Json, about: OutputMetadata) -> Output:
    return {"data": bundle, "metadata": {METADATA: about}}


def say(text: str, about: OutputMetadata | None = None) -> None:
    """A line of our own."""
    show(markup.lines_bundle(markup.QUIET, text.split("\n")), about)


class Slot:
    """One output. Create it in its own cell; any thread may then replace what it holds."""

    def __init__(self) -> None:
        from IPython.core.getipython import get_ipython

        shell: Any = get_ipython()
        # Its own: `%%capture` may have replaced the shell's by the end.
        self._publish = shell.display_pub.publish
        self._id = secrets.token_hex(8)
        self._held: tuple[Json, OutputMetadata | None] | None = None

    def put(self, bundle: Json, about: OutputMetadata | None = None) -> None:
        if WIDGET in bundle:
            about = {**(about or {}), "widget": True}
        if self._held == (bundle, about):
            return
        is_update = self._held is not None
        self._publish(bundle or BLANK, _metadata(about), transient={"display_id": self._id}, update=is_update)
        self._held = bundle, about


def widget_bundle(widget: Any, fallback: str) -> Json:
    """By hand, since ipywidgets 7, which Colab has, makes no bundle."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    return {WIDGET: view, "text/plain": fallback}


def close_widget(widget: Any) -> None:
    """Close a widget with the widgets that it owns, which would otherwise stay open for ever."""
    for part in (
        *getattr(widget, "children", ()),
        getattr(widget, "layout", None),
        getattr(widget, "style", None),
    ):
        if part is not None:
            close_widget(part)
    widget.close()


@contextmanager
def captured(printed: list[str]) -> Iterator[None]:
    """Keeps what the block prints out of whichever cell is running, and adds it to the list."""
    from IPython.utils.capture import capture_output

    with capture_output() as output:
        try:
            yield
        finally:
            if text := output.stdout + output.stderr:
                printed.append(text)
