"""The input of a speech or transcription model, which takes every word as a part of its material."""

import re

from ..steps import ATTACHMENT_NAME, Json, StepDict, text_block, user_input

_END = "</attachment>"


def bare(step: StepDict, *, takes_media: bool) -> StepDict:
    """Without labels, and with each attached text in the place of its `@name`."""
    texts: dict[str, str] = {}
    media: list[Json] = []
    prose: list[str] = []
    inside: list[str] = []
    for block in step["content"]:
        text = block.get("text", "")
        if label := ATTACHMENT_NAME.match(text):
            inside.append(label[1])
            text = text.partition("\n")[2]
        if block["type"] != "text":
            media.append(block)
        elif not inside:
            prose.append(text)
        elif len(inside) == 1:  # deeper lie an earlier answer's sources, which are not read aloud
            texts[inside[0]] = texts.get(inside[0], "") + text.removesuffix(_END).rstrip("\n")
        elif inside[-1] == f"{inside[0]}.sources":
            texts[inside[0]] = re.sub(r"\[\d{1,4}\]", "", texts[inside[0]])
        if inside and text.endswith(_END):
            inside.pop()
    if not takes_media:
        media = []
    prompt = _with_texts("\n\n".join(prose), texts)
    if not prompt:
        return user_input(*media)
    return user_input(*media, text_block(prompt))


def _with_texts(prompt: str, texts: dict[str, str]) -> str:
    """A text that the prompt does not name, as one that was passed in Python, follows it."""
    unnamed = dict(texts)

    def text_of(reference: re.Match[str]) -> str:
        unnamed.pop(reference[2], None)
        return texts[reference[2]]

    if texts:
        names = "|".join(map(re.escape, sorted(texts, key=len, reverse=True)))
        prompt = re.sub(rf"""@(["'“‘「])?({names})(?(1).)""", text_of, prompt)
    return "\n\n".join([prompt, *unnamed.values()]).strip()
