"""The one encoder of Python objects, for attachments and for tools' results.

The same data gives the same bytes, so that a request replays after a restart.
"""

import inspect
import math
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError, InteractionsError
from ..steps import Media, answer_text, clip, plural, text_block
from ..turn.citations import MARK, CitedAnswer, Sources
from ..wording import own_words
from . import charts, databases, fitted, images
from .arrays import attach_array
from .attachment import Attachment, text_attachment
from .containers import Outline
from .files import attach_file, media_attachment, type_by_content
from .libraries import is_a, library_of
from .source_code import source_of

LARGEST_REPR = 100_000
SHARED_BYTES = 200_000
"""For the text of all the tables, arrays and models inside one container."""
SMALLEST_SHARE = 2_000
MOST_PICTURES = 20
_WHOLE_IN_A_REPR = 1000
"""NumPy shortens the repr of a larger array."""
_ONLY_REPR = own_words(
    "only a repr", "\n(Some or all of this is only a Python repr, which may leave out what it holds.)"
)


@dataclass(frozen=True)
class Encoding:
    """What an encoding is for."""

    as_file: bool = False
    """For a sandbox, which gets all of it."""
    to_compare: bool = False
    """Only to tell whether a value has changed, so no query is run and no chart is drawn."""
    room: int | None = None
    """The bytes that a table may take, if it shares a limit with others."""
    holders: tuple[int, ...] = ()
    """The ids of the values that it lies in."""


FOR_A_MODEL = Encoding()


def encode(name: str, value: Any, how: Encoding = FOR_A_MODEL) -> Attachment:
    try:
        return _encode(name, value, how)
    except InteractionsError:
        raise
    except Exception as error:  # a repr or a drawing is the user's code
        cause = f"{type(error).__name__}: {error}".partition("\n")[0]
        raise InputError(
            f"@{name} cannot be attached ({cause}).\nConvert it to text, a table or an image."
        ) from None


def has_own_form(value: Any) -> bool:
    """Whether a repr would lose much of it. A path inside a container is only a name, so its file is not read."""
    if library_of(value) in ("builtins", "pathlib", "datetime"):
        return False
    if (
        isinstance(value, Media | CitedAnswer)
        or hasattr(type(value), "_attached_")
        or images.has_picture(value)
    ):
        return True
    if is_a(value, "numpy", "ndarray"):
        return bool(value.size > _WHOLE_IN_A_REPR or "..." in repr(value))
    from .tables import is_table

    kinds = (is_table, charts.is_chart, fitted.has_summary, fitted.is_estimator, databases.is_connection)
    return any(is_kind(value) for is_kind in kinds)


def _encode(name: str, value: Any, how: Encoding) -> Attachment:
    if hasattr(type(value), "_attached_"):
        return _encode(name, value._attached_(), how)
    if isinstance(value, CitedAnswer):
        return _answer(name, value, how)
    if isinstance(value, str):
        return text_attachment(name, value)
    if isinstance(value, Path):
        return attach_file(name, value, as_file=how.as_file)
    if isinstance(value, Media):
        return media_attachment(name, value.mime_type, value.data, value.kind)
    if isinstance(value, bytes) and (mime_type := type_by_content(value)):
        return media_attachment(name, mime_type, value, mime_type)
    if inspect.isroutine(value) or inspect.isclass(value):
        return text_attachment(name, source_of(value), "source", ".py")
    if library_of(value) != "builtins" and (attachment := _of_a_library(name, value, how)):
        return attachment
    return _written(name, value, type(value).__name__, how)


def _of_a_library(name: str, value: Any, how: Encoding) -> Attachment | None:
    from .tables import as_frame, attach_table, is_lazy

    if is_a(value, "PIL.Image", "Image"):
        return images.attach_image(name, value)
    if figure := images.figure_of(value):
        return images.attach_figure(name, figure)
    if is_a(value, "numpy", "ndarray"):
        return attach_array(name, value)
    if charts.is_chart(value):
        if not how.to_compare and (png := charts.chart_image(value)):
            return media_attachment(name, "image/png", png, "chart")
        return _written(name, charts.chart_record(value), "chart, as its spec and data", how)
    if fitted.has_summary(value):
        return fitted.attach_summary(name, value)
    if fitted.is_estimator(value):
        inside = replace(how, holders=(*how.holders, id(value)))
        return _written(
            name, fitted.estimator_record(value), "model, as its parameters and fitted attributes", inside
        )
    if how.to_compare and (databases.is_connection(value) or is_lazy(value)):
        return text_attachment(name, str(id(value)))
    if databases.is_connection(value):
        return databases.attach_connection(name, value)
    if is_lazy(value):
        return databases.attach_lazy_table(name, value)
    if (frame := as_frame(value)) is not None:
        return attach_table(name, frame, how.room)
    return images.attach_displayed(name, value)


def _answer(name: str, answer: CitedAnswer, how: Encoding) -> Attachment:
    """An earlier answer, with its sources and its media."""
    sources = Sources()
    marked, value = sources.marked_text(answer.steps), answer.value
    if isinstance(value, str) and value == answer_text(answer.steps):
        value = MARK.sub(r"[\1]", marked)
    whole = _encode(name, value, how)
    if lines := sources.lines():
        whole.add_part(text_attachment(f"{name}.sources", "\n".join(lines)))
        whole.about += f", {plural(len(lines), 'source')}"
    for number, media in enumerate(answer.media):
        whole.add_part(_encode(f"{name}.media[{number}]", media, how))
    for kind, count in Counter(media.kind for media in answer.media).items():
        whole.about += f", {plural(count, kind)}"
    return whole


def _written(name: str, value: Any, about: str, how: Encoding) -> Attachment:
    """Its repr, and after that each value inside it that has a form of its own."""
    limit = math.inf if how.as_file else LARGEST_REPR
    outline = Outline.of(name, value, limit, has_own_form)
    text = outline.text
    if outline.is_cut:
        if hasattr(value, "__len__"):
            about += f" of {len(value):,} items"
        about += f"; only its first {LARGEST_REPR:,} characters"
        text = f"{text[:LARGEST_REPR]}\n… This is a {about}. The rest was left out."
    attachment = Attachment(
        name, [text_block(text or "(empty)")], about, lambda: (".txt", outline.text.encode())
    )
    for what in outline.left_out:
        attachment.about += f"; left out {what}"
    if outline.bare:
        attachment.about += f"; only the repr of {clip(', '.join(outline.bare), 60)}"
        attachment.note = _ONLY_REPR
    add_values(attachment, outline.set_aside, how)
    return attachment


def add_values(holder: Attachment, values: dict[str, Any], how: Encoding) -> None:
    """Add the values that an outline set aside. The smallest go first, and leave their room to the others."""
    parts: dict[str, Attachment] = {}
    room, pictures = SHARED_BYTES, 0
    if how.room:
        room = how.room
    for done, (path, value) in enumerate(sorted(values.items(), key=lambda item: _cells(item[1]))):
        is_picture = images.has_picture(value) or charts.is_chart(value) or isinstance(value, Media)
        is_full = room < SMALLEST_SHARE // 4 or (is_picture and pictures >= MOST_PICTURES)
        if id(value) in how.holders or (is_full and not how.as_file):
            continue
        share = max(room // (len(values) - done), SMALLEST_SHARE)
        part = encode(path, value, replace(how, room=share, holders=(*how.holders, id(value))))
        size = sum(len(block.get("text", "").encode(errors="replace")) for block in part.labelled())
        if size <= room or how.as_file:
            parts[path], room, pictures = part, room - size, pictures + is_picture
    for path in values:
        if path in parts:
            holder.add_part(parts[path])
    if parts:
        holder.about += "; " + _described(list(parts.values()))
    if missing := [f"@{path}" for path in values if path not in parts]:
        holder.about += f"; left out {plural(len(missing), 'value')}, past the size limit"
        holder.blocks.append(text_block(f"Left out, past the size limit: {clip(', '.join(missing), 2000)}"))


def _cells(value: Any) -> int:
    from .tables import is_lazy

    if is_lazy(value) or not isinstance(shape := getattr(value, "shape", None), tuple):
        return 0
    return int(math.prod(shape))


def _described(parts: list[Attachment]) -> str:
    """How many there are of each kind, and how many of them are not whole."""
    kinds = Counter(re.split("[,;]", part.about)[0] for part in parts)
    about = ", ".join(plural(count, kind) for kind, count in kinds.items())
    if partial_count := sum(part.is_partial for part in parts):
        about += f", {partial_count:,} only in part"
    return about
