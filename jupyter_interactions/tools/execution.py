"""Runs a model's code as a cell runs, and collects its outputs for the notebook and for the model."""

import ast
import asyncio
import base64
import contextvars
import inspect
import io
import os
import sys
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from types import CodeType
from typing import Any

from ..errors import ToolError
from ..masking import mask
from ..prompts.history import describe_error
from ..prompts.images import attach_figure, figure_of
from ..prompts.libraries import library_of
from ..prompts.objects import encode
from ..prompts.outputs import chart_record_in, is_chart_data
from ..steps import Json, text_in
from .functions import LARGEST_RESULT, bounded, with_blocks

LARGEST_OUTPUT = 30_000
MOST_IMAGES = 8
_FILE = "<ipython-input>"


@dataclass
class Execution:
    """What one piece of code gave."""

    outputs: list[Json]
    """As a notebook's file holds them."""
    text: str
    images: list[Json]
    has_failed: bool

    @property
    def charts(self) -> list[Json]:
        return [output["data"] for output in self.outputs if is_chart_data(output.get("data", {}))]

    def result(self, heading: str = "") -> str | list[Json]:
        """For the model. Raises `ToolError` if the code failed."""
        text = "\n".join(filter(None, [heading, self.text]))
        result = with_blocks(text, self.images)
        if self.has_failed and isinstance(result, list):
            raise ToolError(text, result)
        if self.has_failed:
            raise ToolError(text)
        return result


def as_python(shell: Any, code: str) -> str:
    if shell is None:
        return code
    return str(shell.transform_cell(code))


def execute(shell: Any, namespace: dict[str, Any], code: str) -> Execution:
    recorder, before, failure = _Recorder(), set(_open_figures()), ""
    shown: list[Json] = []
    blocks: list[Json] = []
    with recorder.recording(shell):
        try:
            try:
                value = _evaluate(as_python(shell, code), namespace)
            finally:
                shown = recorder.displayed()
            figures = [sys.modules["matplotlib.pyplot"].figure(n) for n in _open_figures() if n not in before]
            values = figures
            if value is not None and not (figures and library_of(value) == "matplotlib"):
                values = [value, *figures]
            for item in values:
                blocks += encode("value", repr(item) if isinstance(item, os.PathLike) else item).blocks
                if item is not value or not code.rstrip().endswith(";"):
                    recorder.show(shell, item)
        except (Exception, SystemExit) as error:
            failure = describe_error(error, code, skip=2).rpartition("Its traceback:\n")[2]
        finally:
            for number in set(_open_figures()) - before:
                sys.modules["matplotlib.pyplot"].close(number)
    blocks = [
        block for data in shown for block in encode("output", chart_record_in(data) or _Shown(data)).blocks
    ] + blocks
    texts = [recorder.printed(), text_in([block for block in blocks if block["type"] == "text"]), failure]
    text = bounded("\n".join(part.rstrip() for part in texts if part), LARGEST_OUTPUT)
    images = [block for block in blocks if block["type"] == "image"]
    if len(images) > MOST_IMAGES:
        text += f"\nOnly the first {MOST_IMAGES} of {len(images)} images are shown."
    return Execution(recorder.finished(), text, images[:MOST_IMAGES], bool(failure))


def _evaluate(python: str, namespace: dict[str, Any]) -> Any:
    """Gives the value of its last line, if that is an expression."""
    tree, last = ast.parse(python, _FILE), None
    if tree.body and isinstance(tree.body[-1], ast.Expr):
        last = tree.body[-1].value
        tree.body.pop()
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    parts: list[CodeType] = [compile(tree, _FILE, "exec", flags)]
    if last is not None:
        parts.append(compile(ast.Expression(last), _FILE, "eval", flags))
    value = None
    for part in parts:
        value = eval(part, namespace)
        if part.co_flags & inspect.CO_COROUTINE:
            value = _awaited(value)
    return value


def _awaited(coroutine: Coroutine[Any, Any, Any]) -> Any:
    """The kernel's own loop is held by the agent's cell, so it runs on a loop of its own."""
    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine, context=contextvars.copy_context())
    with closing(loop), ThreadPoolExecutor(1) as thread:
        try:
            return thread.submit(loop.run_until_complete, task).result()
        finally:
            loop.call_soon_threadsafe(task.cancel)


class _Recorder:
    """Takes the place of the streams and of IPython's publisher, and keeps their outputs in order."""

    def __init__(self) -> None:
        self._outputs: list[Json] = []
        self._by_display_id: dict[str, Json] = {}

    @contextmanager
    def recording(self, shell: Any) -> Iterator[None]:
        with ExitStack() as stack:
            stack.enter_context(redirect_stdout(_Stream("stdout", self._outputs)))
            stack.enter_context(redirect_stderr(_Stream("stderr", self._outputs)))
            if shell is not None:
                stack.callback(setattr, shell, "display_pub", shell.display_pub)
                shell.display_pub = _publisher(self)
            yield

    def publish(self, data: Json, metadata: Json | None, display_id: str | None, *, update: bool) -> None:
        output = {"output_type": "display_data", "data": _as_json(data), "metadata": metadata or {}}
        if update:
            self._by_display_id.get(display_id or "", {}).update(output)
            return
        self._outputs.append(output)
        if display_id:
            self._by_display_id[display_id] = output

    def clear(self) -> None:
        self._outputs.clear()

    def show(self, shell: Any, value: Any) -> None:
        """As the last line of a cell is shown. A figure is an image, whichever backend is in use."""
        if shell is None:
            return
        data, metadata = shell.display_formatter.format(value)
        if (
            data
            and not is_chart_data(data)
            and library_of(value) == "matplotlib"
            and (figure := figure_of(value))
        ):
            data["image/png"] = attach_figure("figure", figure).blocks[0]["data"]
        if data:
            self.publish(data, metadata, None, update=False)

    def displayed(self) -> list[Json]:
        return [output["data"] for output in self._outputs if "data" in output]

    def printed(self) -> str:
        streams = sorted(
            (output for output in self._outputs if "text" in output), key=lambda o: o["name"] == "stderr"
        )
        return "".join(piece for output in streams for piece in output["text"])

    def finished(self) -> list[Json]:
        for output in self._outputs:
            if "text" in output:
                output["text"] = bounded("".join(output["text"]), LARGEST_RESULT)
        return mask(self._outputs)


def _publisher(recorder: _Recorder) -> Any:
    from IPython.core.displaypub import DisplayPublisher

    class Publisher(DisplayPublisher):
        """Hands all that is displayed to the recorder."""

        def publish(self, data: Json, metadata: Json | None = None, *_: Any, **more: Any) -> None:
            display_id = (more.get("transient") or {}).get("display_id")
            recorder.publish(data, metadata, display_id, update=bool(more.get("update")))

        def clear_output(self, wait: bool = False) -> None:
            recorder.clear()

    return Publisher()  # type: ignore[no-untyped-call]


def _as_json(data: Json) -> Json:
    """Images arrive as bytes, and travel as base64."""
    return {
        kind: base64.b64encode(part).decode() if isinstance(part, bytes) else part
        for kind, part in data.items()
    }


class _Stream(io.StringIO):
    """Adds what is written to the last output, if that is the same stream's."""

    def __init__(self, name: str, outputs: list[Json]) -> None:
        super().__init__()
        self._name, self._outputs = name, outputs

    def write(self, text: str) -> int:
        if text and not (self._outputs and self._outputs[-1].get("name") == self._name):
            self._outputs.append({"output_type": "stream", "name": self._name, "text": []})
        if text:
            self._outputs[-1]["text"].append(text)
        return len(text)


class _Shown:
    """What `display()` published, as an object that the encoder takes."""

    def __init__(self, data: Json) -> None:
        self._data = data

    def _repr_mimebundle_(self, **_: object) -> Json:
        return self._data

    def __repr__(self) -> str:
        return str(self._data.get("text/plain", ""))


def _open_figures() -> list[int]:
    if "matplotlib.pyplot" not in sys.modules:
        return []
    return list(sys.modules["matplotlib.pyplot"].get_fignums())
