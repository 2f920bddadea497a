"""The one encoder of Python objects, for attachments and for tools' results.

The same data gives the same bytes, so that a request replays after a restart.
"""

import ast
import base64
import dataclasses
import inspect
import io
import linecache
import re
import sys
import textwrap
from collections import deque
from collections.abc import Iterator, Mapping, Set
from pathlib import Path
from typing import Any

from ..errors import InputError, InteractionsError
from ..steps import Media, text_block
from .attachment import Attachment, text_attachment
from .files import attach_file, media_attachment

LARGEST_REPR = 100_000
LARGEST_SIDE = 3072
WHOLE_ARRAY = 2000
"""An array of up to this many items is sent whole."""
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_SIGNATURES = {b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"%PDF": "application/pdf"}
_RICH = {"image/png": "png", "image/jpeg": "jpeg", "text/markdown": "markdown", "image/svg+xml": "svg"}


def encode(name: str, value: Any, *, as_file: bool = False) -> Attachment:
    try:
        return _encode(name, value, as_file)
    except InteractionsError:
        raise
    except Exception as error:  # a repr or a drawing is the user's code
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(
            f"@{name} cannot be attached ({cause}).\nConvert it to text, a table or an image."
        ) from None


def _is(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def lacks(value: Any, method: str) -> bool:
    """Whether the value has only `object`'s version of that method."""
    return getattr(type(value), method) is getattr(object, method)


def _encode(name: str, value: Any, as_file: bool) -> Attachment:
    if hasattr(type(value), "_attached_"):
        return _encode(name, value._attached_(), as_file)
    if isinstance(value, str):
        return text_attachment(name, value)
    if isinstance(value, Path):
        return attach_file(name, value, as_file=as_file)
    if isinstance(value, Media):
        return media_attachment(name, value.mime_type, value.data, value.kind)
    if isinstance(value, bytes):
        for signature, mime_type in _SIGNATURES.items():
            if value.startswith(signature):
                return media_attachment(name, mime_type, value, mime_type)
    if inspect.isroutine(value) or inspect.isclass(value):
        return text_attachment(name, _source(value), "source", ".py")
    if _is(value, "PIL.Image", "Image"):
        return _image(name, value)
    if figure := _figure(value):
        buffer = io.BytesIO()
        dots = min(110, LARGEST_SIDE / max(figure.get_size_inches()))
        figure.savefig(buffer, format="png", dpi=dots, bbox_inches="tight", metadata={"Software": None})
        return media_attachment(name, "image/png", buffer.getvalue(), "figure")
    if _is(value, "numpy", "ndarray"):
        return _array(name, value)
    if type(value).__module__ != "builtins":
        from .tables import as_frame, attach_table

        frame = as_frame(value)
        if frame is not None:
            return attach_table(name, frame)
        if rich := _rich(name, value):
            return rich
    return _written(name, value)


def _figure(value: Any) -> Any:
    """A matplotlib figure, from itself, its axes, an array of axes or a seaborn grid."""
    if _is(value, "numpy", "ndarray") and value.dtype == object and value.size:
        value = value.flat[0]
    if _is(value, "matplotlib.artist", "Artist") or _is(value, "seaborn.axisgrid", "Grid"):
        return value.figure.figure
    return None


def _image(name: str, original: Any) -> Attachment:
    from PIL import ImageOps

    about = f"image, {original.width} × {original.height}"
    image = _in_common_mode(original)
    scale = LARGEST_SIDE / max(image.size)
    if scale < 1:
        image = image.resize([max(1, round(side * scale)) for side in image.size], reducing_gap=2)
        about += f", sent at {image.width} × {image.height}"
    kind = "png"
    if original.format == "JPEG" and image.mode != "RGBA":
        kind = "jpeg"
    buffer = io.BytesIO()
    ImageOps.exif_transpose(image).save(buffer, kind, quality=92, compress_level=3)
    return media_attachment(name, f"image/{kind}", buffer.getvalue(), about)


def _in_common_mode(image: Any) -> Any:
    """The image as RGB, RGBA or 8-bit grey."""
    if image.mode in ("RGB", "RGBA", "L"):
        return image
    if image.mode in ("I", "I;16", "I;16B", "F"):  # a plain conversion would clip these to white
        levels = image.convert("F")
        low, high = levels.getextrema()
        stretch = 255 / ((high - low) or 1)
        return levels.point(lambda level: (level - low) * stretch).convert("L")
    if image.has_transparency_data:
        return image.convert("RGBA")
    return image.convert("RGB")


def _array(name: str, array: Any) -> Attachment:
    import numpy

    text = numpy.array2string(
        array,
        separator=", ",
        threshold=WHOLE_ARRAY,
        edgeitems=_edge_items(array.ndim),
        precision=8,
        max_line_width=200,
    )
    about = f"array, {array.dtype}, shape {array.shape}"
    if array.size > WHOLE_ARRAY:
        about += "; only its edges and statistics, the rest was left out"
        if array.dtype.kind in "iufb":
            text += _array_statistics(array)

    def whole() -> tuple[str, bytes]:
        buffer = io.BytesIO()
        numpy.save(buffer, array, allow_pickle=False)
        return ".npy", buffer.getvalue()

    return Attachment(name, text_attachment(name, f"An {about}.\n{text}").blocks, about, whole)


def _edge_items(dimensions: int) -> int:
    """How many items of a large array are shown at each end of an axis."""
    if dimensions < 3:
        return 5
    if dimensions < 6:
        return 2
    return 1


def _array_statistics(array: Any) -> str:
    """Part by part, so that the array is never copied whole."""
    import numpy

    lows, highs, sums, count = [], [], [], 0
    parts = numpy.nditer(array, flags=["external_loop", "buffered"], buffersize=1 << 18, order="K")
    for part in map(numpy.asarray, parts):
        present = part[part == part]  # NaN differs from itself
        if present.size:
            lows.append(present.min())
            highs.append(present.max())
            sums.append(present.sum(dtype=float))
            count += present.size
    missing = f"\n{array.size - count:,} are NaN"
    if not count:
        return missing
    return f"\nmin {min(lows)}, mean {sum(sums) / count:.6g}, max {max(highs)}{missing}"


def _rich(name: str, value: Any) -> Attachment | None:
    """The picture or the Markdown that a notebook would show for the value, if there is any."""
    bundle = _displayed(value, "_repr_mimebundle_", include=None, exclude=None) or {}
    for mime_type, short in _RICH.items():
        data = bundle.get(mime_type) or _displayed(value, f"_repr_{short}_")
        if not data:
            continue
        if short in ("markdown", "svg"):
            return text_attachment(name, data, short)
        if isinstance(data, str):
            data = base64.b64decode(data)
        return media_attachment(name, mime_type, data, "image")
    return None


def _displayed(value: Any, method: str, **arguments: Any) -> Any:
    """What one of IPython's display methods gives, without its metadata."""
    if not hasattr(type(value), method):
        return None
    made = getattr(value, method)(**arguments)
    if isinstance(made, tuple):
        return made[0]
    return made


def _source(value: Any) -> str:
    if inspect.isclass(value) and value.__module__ == "__main__":  # `inspect` cannot find a class of a cell
        source = _class_in_cells(value.__name__)
        if source is not None:
            return source
    try:
        return textwrap.dedent(inspect.getsource(value))
    except (OSError, TypeError):
        return f"{value.__qualname__}, whose source is not available.\n{inspect.getdoc(value) or ''}"


def _class_in_cells(name: str) -> str | None:
    """The source of the latest class of this name that a cell defined."""
    for filename in reversed(list(linecache.cache)):
        cell = "".join(linecache.getlines(filename))
        is_cell = "ipykernel" in filename or "ipython-input" in filename
        if not is_cell or f"class {name}" not in cell:
            continue
        for node in reversed(ast.parse(cell).body):
            if isinstance(node, ast.ClassDef) and node.name == name:
                first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                return "\n".join(cell.split("\n")[first - 1 : node.end_lineno])
    return None


def _written(name: str, value: Any) -> Attachment:
    pieces, size = [], 0
    about = type(value).__name__
    for piece in write(value):
        pieces.append(piece)
        size += len(piece)
        if size > LARGEST_REPR:
            if hasattr(value, "__len__"):
                about += f" of {len(value):,} items"
            about += f"; only its first {LARGEST_REPR:,} characters"
            pieces = ["".join(pieces)[:LARGEST_REPR], f"\n… This is a {about}. The rest was left out."]
            break
    return Attachment(
        name,
        [text_block("".join(pieces) or "(empty)")],
        about,
        lambda: (".txt", "".join(write(value)).encode()),
    )


def write(value: Any, outer: tuple[int, ...] = ()) -> Iterator[str]:
    """`repr`, piece by piece, with sets in order and no addresses. `outer` are the ids of what holds the value."""
    container = _as_container(value)
    if container is None:
        if isinstance(value, str | bytes):
            yield repr(value)
        else:
            yield _ADDRESS.sub("", repr(value))
        return
    if id(value) in outer or len(outer) > 30:
        yield "…"
        return
    opening, items, closing = container
    yield opening
    separator = ""
    for label, item in items:
        yield separator + label
        yield from write(item, (*outer, id(value)))
        separator = ", "
    yield closing


def _as_container(value: Any) -> tuple[str, Iterator[tuple[str, Any]], str] | None:
    """The opening bracket, each item with the label before it, and the closing bracket."""
    fields = _fields(value)
    if fields is not None:
        return f"{type(value).__name__}(", ((f"{key}=", item) for key, item in fields.items()), ")"
    if isinstance(value, Mapping):
        return "{", ((f"{''.join(write(key))}: ", item) for key, item in value.items()), "}"
    if isinstance(value, Set):
        return "{", (("", item) for item in sorted(value, key=repr)), "}"
    if isinstance(value, tuple):
        return "(", (("", item) for item in value), ")"
    if isinstance(value, list | deque):
        return "[", (("", item) for item in value), "]"
    return None


def _fields(value: Any) -> dict[str, Any] | None:
    """The fields of a record, or of an object that has no repr of its own."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if _is(value, "pydantic", "BaseModel"):
        return dict(value.__repr_args__())
    if lacks(value, "__repr__"):
        attributes = getattr(value, "__dict__", {})
        return {key: item for key, item in attributes.items() if not key.startswith("_")}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        fields: dict[str, Any] = value._asdict()
        return fields
    return None
