"""Where an `@reference` may end, in prose that need not have spaces."""

import unicodedata
from collections.abc import Iterator

from .scan import Token


def without_punctuation(url: str) -> str:
    """Without the marks that end the sentence around it, or the bracket that closes around it."""
    url = url.rstrip(".,;:!?'\"")
    if url.count(")") > url.count("("):
        return url.removesuffix(")")
    return url


def possible_names(token: Token) -> Iterator[str]:
    """What a reference could name, longest first."""
    run = token.text
    if token.kind == "quoted":
        yield run
        return
    for end in range(min(len(run), 300), 0, -1):
        if _can_end_at(run, end):
            yield run[:end]


def _can_end_at(run: str, end: int) -> bool:
    """A name ends before punctuation, or where no spaces part the words."""
    before, after = run[end - 1], run[end : end + 1]
    if before == "*":  # all of a folder
        return run[:end].endswith("/*") and not any(map(_is_in_word, run[end:])) and after != "*"
    if not (_is_in_word(before) or before in "_]/") or not run[:end].strip("/"):
        return False
    if after == "-":
        is_inside_file_name = run[end + 1 : end + 2].isalnum() and "." in run[end:].rstrip(".")
        return not is_inside_file_name
    if _is_in_word(after):
        return _is_written_without_spaces(after)
    return after not in ("_", "/")


def _is_written_without_spaces(letter: str) -> bool:
    """Whether it is a wide letter, as in Chinese and Japanese, or a Thai one."""
    return unicodedata.east_asian_width(letter) in "WF" or "\u0e00" <= letter <= "\u0e7f"


def _is_in_word(character: str) -> bool:
    """A mark, such as an accent or an Indian vowel sign, belongs to the letter before it."""
    return character.isalnum() or (bool(character) and unicodedata.category(character).startswith("M"))
