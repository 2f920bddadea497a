"""The text that stands for `{name}`."""

import ast
import builtins
import re
from collections.abc import Container
from typing import Any, Literal

from ..errors import InputError
from ..steps import clip, size_label, text_block, text_in
from ..turn.citations import CitedAnswer
from .attachment import LARGEST_TEXT, Attachment
from .charts import is_chart
from .containers import Outline
from .fitted import has_summary
from .libraries import lacks, library_of
from .objects import FOR_A_MODEL, add_values, encode, has_own_form

# What may follow a name in braces, as in an f-string: !r or !s, then a format such as :>8.2f or :%Y.
SPEC = re.compile(
    r"(?:![rs])?(?::(?:(?:.?[<>=^])?[+-]?z?#?\d{0,3}[,_]?(?:\.\d{1,3})?[bcdeEfFgGnosxX%]?(?<!:)|%.*))?"
)


def inserted(name: str, value: Any, spec: str) -> Attachment:
    """As an f-string would give it, but never a table's shortened repr, and with sets in order."""
    if hasattr(type(value), "_attached_"):
        value = value._attached_()
    conversion, _, spec = spec.partition(":")
    if isinstance(value, CitedAnswer) and spec:
        value = value.value
    if _needs_encoder(value):
        return _only_text(encode(name, value))
    if callable(value) and lacks(value, "__str__"):
        raise InputError(
            f"{{{name}}} is a function, and braces never call one.\nAssign it first, and name the variable."
        )
    if conversion == "!r" or (lacks(value, "__str__") and not isinstance(value, int | float) and not spec):
        written = _written(name, value)
        if not spec:
            return written
        value = text_in(written.blocks)
    try:
        if conversion or (library_of(value) == "numpy" and not spec):  # `format` gives a float32 every digit
            value = str(value)
        text = format(value, spec)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{{{name}}} cannot be formatted: {error}.\nCorrect what follows the colon."
        ) from None
    return Attachment(name, [text_block(text)], type(value).__name__)


def formatted(name: str, value: Any, spec: str) -> str:
    if type(value) is str and not spec:
        return value
    return text_in(inserted(name, value, spec).blocks)


def kind_of_code(text: str, names: Container[str]) -> Literal["call", "expression"] | None:
    """Whether what stands in braces is Python that computes with the user's variables. A set or JSON is not."""
    try:
        (part,) = ast.parse(f'f"""{{{text}}}"""', mode="eval").body.values  # type: ignore[attr-defined]
    except (SyntaxError, ValueError, RecursionError):
        return None
    nodes = list(ast.walk(part.value))
    used = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    variables = {name for name in used if name in names}
    if not variables or not all(hasattr(builtins, name) for name in used - variables):
        return None
    if part.format_spec and not SPEC.fullmatch(text, text.rfind(":")):
        return None
    if isinstance(part.value, ast.Tuple | ast.Name):
        return None
    if any(isinstance(node, ast.Call) for node in nodes):
        return "call"
    return "expression"


def _needs_encoder(value: Any) -> bool:
    if isinstance(value, CitedAnswer) or (getattr(type(value), "ndim", None) and getattr(value, "ndim", 0)):
        return True
    return library_of(value) in ("polars", "pyarrow", "duckdb") or has_summary(value) or is_chart(value)


def _written(name: str, value: Any) -> Attachment:
    outline = None
    if not (isinstance(value, list | tuple | dict | set) and len(value) * len("0, ") > LARGEST_TEXT):
        outline = Outline.of(name, value, LARGEST_TEXT, has_own_form)
    if outline is None or outline.is_cut:
        raise InputError(
            f"{{{name}}} is more than {size_label(LARGEST_TEXT)} as text, which is the limit.\n"
            f"Insert a part of it, or write @{name} to send its start."
        )
    attachment = Attachment(name, [text_block(outline.text)], type(value).__name__)
    if outline.bare:
        attachment.about += f"; only the repr of {clip(', '.join(outline.bare), 60)}"
    add_values(attachment, outline.set_aside, FOR_A_MODEL)
    return _only_text(attachment)


def _only_text(attachment: Attachment) -> Attachment:
    if any(block["type"] != "text" for block in attachment.blocks):
        raise InputError(
            f"{{{attachment.name}}} holds an image or other media, and braces insert only text.\n"
            f"Write @{attachment.name} instead."
        )
    return attachment
