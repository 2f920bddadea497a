"""The bytes of a user's file as text, and edited text as bytes again."""

import codecs
from dataclasses import dataclass

UTF_8 = "utf-8"


@dataclass(frozen=True)
class TextFile:
    """A file's content, with what it takes to write it back in the same form."""

    content: str
    """With its line ends as they are, and without a byte order mark."""
    encoding: str = UTF_8
    big_endian: bool = False

    @property
    def text(self) -> str:
        return self.content.replace("\r\n", "\n")

    @property
    def is_utf_8(self) -> bool:
        return self.encoding.lower().startswith(UTF_8)

    def with_line_ends(self, text: str) -> str:
        """The text with the line ends that most of this file has."""
        if self.content.count("\r\n") * 2 > self.content.count("\n"):
            return text.replace("\r\n", "\n").replace("\n", "\r\n")
        return text

    def encode(self, content: str) -> bytes:
        """Raises `UnicodeError` for a character that the encoding lacks."""
        if self.big_endian:  # Python would write this machine's byte order
            return f"\ufeff{content}".encode(f"{self.encoding}-be")
        return content.encode(self.encoding)


def decode(data: bytes) -> TextFile | None:
    """None if the bytes are not text."""
    import chardet

    encoding = chardet.detect(
        data.replace(b"\x1b[", b"  "),  # a log's colours would count as binary data
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        max_bytes=len(data) + 1,
    )["encoding"]
    if encoding is None:
        return None
    content = data.decode(encoding, "replace")
    if content.isascii() and len(content) == len(data):  # ASCII is UTF-8 too, whatever it was named
        return TextFile(content)
    return TextFile(content, encoding, data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)))
