"""Figures, images, and whatever else a notebook would show as a picture."""

import base64
import io
from typing import Any

from .attachment import Attachment, text_attachment
from .files import media_attachment
from .libraries import is_a

LARGEST_SIDE = 3072
_RICH = {"image/png": "png", "image/jpeg": "jpeg", "text/markdown": "markdown", "image/svg+xml": "svg"}


def attach_figure(name: str, figure: Any) -> Attachment:
    buffer = io.BytesIO()
    dots = min(110, LARGEST_SIDE / max(figure.get_size_inches()))
    figure.savefig(buffer, format="png", dpi=dots, bbox_inches="tight", metadata={"Software": None})
    return media_attachment(name, "image/png", buffer.getvalue(), "figure")


def figure_of(value: Any) -> Any:
    """A matplotlib figure, from itself, its axes, an array of axes or a seaborn grid."""
    if is_a(value, "numpy", "ndarray") and value.dtype == object and value.size:
        value = value.flat[0]
    if is_a(value, "matplotlib.artist", "Artist") or is_a(value, "seaborn.axisgrid", "Grid"):
        return value.figure.figure
    return None


def attach_image(name: str, original: Any) -> Attachment:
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


def attach_displayed(name: str, value: Any) -> Attachment | None:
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


def has_picture(value: Any) -> bool:
    if figure_of(value) or is_a(value, "PIL.Image", "Image"):
        return True
    return hasattr(type(value), "_repr_png_") or hasattr(type(value), "_repr_jpeg_")
