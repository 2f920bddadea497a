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
    if isinstance(value, bytes) and (
        found := [kind for start, kind in _SIGNATURES.items() if value.startswith(start)]
    ):
        return media_attachment(name, found[0], value, found[0])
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

        if (frame := as_frame(value)) is not None:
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


def _image(name: str, image: Any) -> Attachment:
    about, original = f"image, {image.width} × {image.height}", image
    if image.mode in ("I", "I;16", "I;16B", "F"):  # a plain conversion would clip these to white
        low, high = (image := image.convert("F")).getextrema()
        image = image.point(lambda level: (level - low) * (255 / ((high - low) or 1))).convert("L")
    if image.mode not in ("RGB", "RGBA", "L"):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    if (scale := LARGEST_SIDE / max(image.size)) < 1:
        image = image.resize([max(1, round(side * scale)) for side in image.size], reducing_gap=2)
        about += f", sent at {image.width} × {image.height}"
    kind = "jpeg" if original.format == "JPEG" and image.mode != "RGBA" else "png"
    from PIL import ImageOps

    ImageOps.exif_transpose(image).save(buffer := io.BytesIO(), kind, quality=92, compress_level=3)
    return media_attachment(name, f"image/{kind}", buffer.getvalue(), about)


def _array(name: str, array: Any) -> Attachment:
    import numpy

    small = array.size <= 2000
    edge = 5 if array.ndim < 3 else 2 if array.ndim < 6 else 1
    text = numpy.array2string(
        array, separator=", ", threshold=2000, edgeitems=edge, precision=8, max_line_width=200
    )
    kept = "" if small else "; only its edges and statistics, the rest was left out"
    if not small and array.dtype.kind in "iufb":
        parts = numpy.nditer(array, flags=["external_loop", "buffered"], buffersize=1 << 18, order="K")
        present = (part[part == part] for part in map(numpy.asarray, parts))
        facts = [(part.min(), part.max(), part.sum(dtype=float), part.size) for part in present if part.size]
        lows, highs, sums, counts = ([fact[n] for fact in facts] for n in range(4))
        if facts:
            text += f"\nmin {min(lows)}, mean {sum(sums) / sum(counts):.6g}, max {max(highs)}"
        text += f"\n{array.size - sum(counts):,} are NaN"

    def whole() -> tuple[str, bytes]:
        numpy.save(buffer := io.BytesIO(), array, allow_pickle=False)
        return ".npy", buffer.getvalue()

    about = f"array, {array.dtype}, shape {array.shape}{kept}"
    return Attachment(name, text_attachment(name, f"An {about}.\n{text}").blocks, about, whole)


def _rich(name: str, value: Any) -> Attachment | None:
    def call(method: str, **arguments: Any) -> Any:
        made = getattr(value, method)(**arguments) if hasattr(type(value), method) else None
        return made[0] if isinstance(made, tuple) else made

    bundle = call("_repr_mimebundle_", include=None, exclude=None) or {}
    for mime_type, short in _RICH.items():
        if data := bundle.get(mime_type) or call(f"_repr_{short}_"):
            if short in ("markdown", "svg"):
                return text_attachment(name, data, short)
            return media_attachment(
                name, mime_type, base64.b64decode(data) if isinstance(data, str) else data, "image"
            )
    return None


def _source(value: Any) -> str:
    if inspect.isclass(value) and value.__module__ == "__main__":  # `inspect` cannot find a class of a cell
        for filename in reversed(list(linecache.cache)):
            cell = "".join(linecache.getlines(filename))
            if f"class {value.__name__}" in cell and ("ipykernel" in filename or "ipython-input" in filename):
                for node in reversed(ast.parse(cell).body):
                    if isinstance(node, ast.ClassDef) and node.name == value.__name__:
                        first = min([node.lineno, *(part.lineno for part in node.decorator_list)])
                        return "\n".join(cell.split("\n")[first - 1 : node.end_lineno])
    try:
        return textwrap.dedent(inspect.getsource(value))
    except (OSError, TypeError):
        return f"{value.__qualname__}, whose source is not available.\n{inspect.getdoc(value) or ''}"


def _written(name: str, value: Any) -> Attachment:
    pieces, size = [], 0
    about = type(value).__name__
    for piece in write(value):
        pieces.append(piece)
        if (size := size + len(piece)) > LARGEST_REPR:
            about += f" of {len(value):,} items" if hasattr(value, "__len__") else ""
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
    """`repr`, piece by piece, with sets in order and no addresses."""
    fields = None
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    elif _is(value, "pydantic", "BaseModel"):
        fields = dict(value.__repr_args__())
    elif lacks(value, "__repr__"):
        fields = {
            key: item for key, item in getattr(value, "__dict__", {}).items() if not key.startswith("_")
        }
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        fields = value._asdict()
    if fields is not None:
        marks, items = (f"{type(value).__name__}(", ")"), ((f"{key}=", item) for key, item in fields.items())
    elif isinstance(value, Mapping):
        marks, items = ("{", "}"), ((f"{''.join(write(key))}: ", item) for key, item in value.items())
    elif isinstance(value, list | tuple | deque | Set):
        marks = (
            ("{", "}") if isinstance(value, Set) else ("(", ")") if isinstance(value, tuple) else ("[", "]")
        )
        items = (("", item) for item in (sorted(value, key=repr) if isinstance(value, Set) else value))
    else:
        yield repr(value) if isinstance(value, str | bytes) else _ADDRESS.sub("", repr(value))
        return
    if id(value) in outer or len(outer) > 30:
        yield "…"
        return
    yield marks[0]
    for number, (label, item) in enumerate(items):
        yield ", " * bool(number) + label
        yield from write(item, (*outer, id(value)))
    yield marks[1]
