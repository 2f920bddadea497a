"""A cell's outputs, as a model gets them. Execution counts and memory addresses are taken out, so a new run is no change."""

import base64
import io
import json
import re
from contextlib import suppress
from html.parser import HTMLParser

from ..masking import mask
from ..steps import Json, media_block, text_block, text_in
from .charts import plotly_record, vega_record
from .containers import Record
from .images import attach_image
from .libraries import first_installed
from .notebooks import COLOURS
from .objects import Encoding, encode

LONGEST_OUTPUT = 4000
LARGEST_SIDE = 1024
LARGEST_UNRESIZED = 1_000_000
CUT_MARK = "… (the middle is left out) …"
PLOTLY = "application/vnd.plotly.v1+json"
_IMAGES = ("image/png", "image/jpeg")
# An address, an execution count, a cell's file, and what `%load_ext` says when it runs a second time.
_VARYING = re.compile(
    r"(?<= at )0x[0-9a-fA-F]+|(?<=In\[)\d+(?=\])|(?<!\S)\S*ipykernel_\d+\S\d+\.py|(?<=ipython-input-)[\w-]+"
    r"|The \w+ extension is already loaded.*\n.*%reload_ext \w+\n"
)
_OVERWRITTEN = re.compile(r"^.*\r(?!\n|$)", re.MULTILINE)
_OBJECT = re.compile(r"<[\w.]+(?: object)?(?: at \S+)?>")
_VEGA_CALL = "})({"
"""In Altair's HTML, this comes before the spec."""


def shortened(text: str, limit: int = LONGEST_OUTPUT) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit * 3 // 4]}\n{CUT_MARK}\n{text[-limit // 4 :]}"


def output_text(output: Json) -> str:
    """Of one of our own answers, only the answer."""
    data = output.get("data", {})
    if output["output_type"] == "stream":
        text = _OVERWRITTEN.sub("", "".join(output["text"]))
    elif output["output_type"] == "error":
        text = "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}"
    elif skip := about(output).get("skip"):
        lines = "".join(data.get("text/plain", "")).split("\n")
        text = "\n".join(lines[skip[0] : len(lines) - skip[1]])
    else:
        text = "".join(data.get("text/markdown") or data.get("text/plain", ""))
        if "text/html" in data and (not text or _OBJECT.fullmatch(text)):
            text = _HtmlText.of("".join(data["text/html"]))
    return _VARYING.sub("", COLOURS.sub("", shortened(mask(text)))).strip("\n").rstrip()


def about(output: Json) -> Json:
    """What this package noted in an output's metadata."""
    return dict(output.get("metadata", {}).get("jupyter_interactions", {}))


def is_chart_data(data: Json) -> bool:
    if any(kind.startswith(("image/", "application/vnd.vegalite", PLOTLY)) for kind in data):
        return True
    return "vegaEmbed" in "".join(data.get("text/html", ""))


def chart_record_in(data: Json) -> Record | None:
    """The spec and data of the Plotly or Altair chart that an output shows."""
    if data.get(PLOTLY):
        return plotly_record(data[PLOTLY])
    for kind, spec in data.items():
        if kind.startswith("application/vnd.vegalite") and spec:
            return vega_record(spec)
    html = "".join(data.get("text/html", ""))
    if "vegaEmbed" in html and _VEGA_CALL in html:
        with suppress(ValueError):
            return vega_record(json.JSONDecoder().raw_decode(html, html.index(_VEGA_CALL) + len("})("))[0])
    return None


def chart_blocks(data: Json) -> list[Json]:
    """A plot as an image of a modest size, or a chart as its spec. Nothing if it cannot be sent."""
    for mime_type in _IMAGES:
        if data.get(mime_type):
            return _resized(mime_type, base64.b64decode("".join(data[mime_type])))
    if record := chart_record_in(data):
        blocks = encode("chart", record, Encoding(room=LONGEST_OUTPUT)).blocks
        return [text_block(shortened(text_in(blocks), LONGEST_OUTPUT * 2))]
    return []


def _resized(mime_type: str, image: bytes) -> list[Json]:
    if first_installed("PIL"):
        from PIL import Image

        with (
            suppress(OSError, ValueError, Image.DecompressionBombError),
            Image.open(io.BytesIO(image)) as picture,
        ):
            picture.thumbnail((LARGEST_SIDE, LARGEST_SIDE))
            picture.info.clear()
            return attach_image("plot", picture).blocks
    elif len(image) <= LARGEST_UNRESIZED:
        return [media_block("image", mime_type, image)]
    return []


class _HtmlText(HTMLParser):
    """The words in a piece of HTML, with a table's rows on lines of their own."""

    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[str] = []

    @classmethod
    def of(cls, html: str) -> str:
        reader = cls()
        reader.feed(html[: LONGEST_OUTPUT * 2])
        if len(html) > LONGEST_OUTPUT * 2:
            reader._pieces.append("\n… (the rest is left out)")
        return "".join(reader._pieces)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("td", "th"):
            self._pieces.append(" | ")
        elif tag in ("tr", "p", "div", "li", "h1", "h2", "h3"):
            self._pieces.append("\n")

    def handle_data(self, data: str) -> None:
        if self.lasttag not in ("style", "script") and data.strip():
            self._pieces.append(data.strip())
