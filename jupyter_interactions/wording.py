"""Knows which words of a request are ours and not the user's. Ours may be improved, so no key depends on them."""

from collections.abc import Callable

_texts: dict[str, str] = {}


def own_words(name: str, text: str) -> str:
    """Declare a text that we send to models. Its name stands for it in keys, and so must never change."""
    _texts[name] = text
    return text


def reworded(text: str, substitute: Callable[[str], str]) -> str:
    """The text, with each of our own texts in it replaced by what `substitute` gives for its name."""
    for name, own in tuple(_texts.items()):
        if own in text:
            text = text.replace(own, substitute(name))
    return text
