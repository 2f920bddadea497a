"""Images, sound, video and unknown content, as outputs."""

import base64
import re

from ..steps import MEDIA, Json, Media, size_label, text_in
from . import markup

_IMAGES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TYPE = re.compile(r"(audio|video|application|text)/[\w.+-]+")


def describe(block: Json) -> str:
    label = str(block.get("mime_type") or block.get("type"))
    if isinstance(block.get("data"), str):
        label += f", {size_label(len(block['data']) * 3 // 4)}"
    return markup.plain(f"[{label}]")


def to_html(block: Json) -> str:
    kind = block.get("type")
    if kind not in MEDIA:
        return markup.folded(markup.escape(f"{kind} content"), markup.pre(text_in(block)))
    media = Media.from_block(block)
    if not media.data or not (media.mime_type in _IMAGES or _TYPE.fullmatch(media.mime_type)):
        return markup.link(describe(block), media.uri)  # a remote file is never fetched
    data = base64.b64encode(media.data).decode()
    if media.mime_type in _IMAGES:
        return f'<img alt="An image" style="max-width:100%" src="data:{media.mime_type};base64,{data}">'
    if kind in ("audio", "video"):
        return f'<{kind} controls style="max-width:100%" src="data:{media.mime_type};base64,{data}"></{kind}>'
    return (
        f'<a download href="data:application/octet-stream;base64,{data}">{markup.escape(describe(block))}</a>'
    )


def to_bundle(block: Json) -> Json:
    rich = _image_bundle(block) or {"text/html": to_html(block)}
    return rich | {"text/plain": describe(block)}


def _image_bundle(block: Json) -> Json:
    """Empty unless the block holds an image that a notebook can show."""
    if block.get("type") != "image":
        return {}
    image = Media.from_block(block)
    if not image.data:
        return {}
    return image._repr_mimebundle_()
