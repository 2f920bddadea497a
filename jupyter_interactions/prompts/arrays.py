"""A NumPy array: whole if it is small, else its edges and statistics."""

import io
from typing import Any

from .attachment import Attachment, text_attachment

WHOLE_ARRAY = 2000
"""An array of up to this many items is sent whole."""


def attach_array(name: str, array: Any) -> Attachment:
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
