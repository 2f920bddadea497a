"""A long answer that is drawn in parts reads as it would whole."""

import pytest
from markdown_it import MarkdownIt

from jupyter_interactions.steps import model_output
from jupyter_interactions.turn.state import TurnState
from jupyter_interactions.views import markdown
from jupyter_interactions.views.answer import Answer
from jupyter_interactions.views.segments import WINDOW

TABLE = "| A | B |\n|--:|---|\n" + "".join(f"| {n} | <b>x</b> `a|b` |\n" for n in range(2500))
LIST = "".join(f"{n}. item <i>{n}</i>\n   - inner\n" for n in range(1, 1800))
FENCE = "```\n" + "| not | a table |\n|---|---|\n- nor a list\n" * 1500 + "```\n"


def drawn(text, step):
    answer = Answer(state := TurnState())
    for end in (*range(step, len(text), step), len(text)):
        state.answer = [model_output(text[:end])]
        bundles = answer.bundles()
    return bundles


@pytest.mark.parametrize("step", [3001, 10**6], ids=["streamed", "at once"])
@pytest.mark.parametrize("block", [TABLE, LIST, FENCE], ids=["table", "list", "fence"])
def test_a_long_block_stays_one_block(block, step):
    text = f"Before.\n\n{block}\nAfter.\n"
    bundles = drawn(text, step)
    assert "".join(bundle["text/plain"] for bundle in bundles) == text
    assert "\n\n".join(bundle["text/markdown"] for bundle in bundles) == markdown.neutralise(text)


def test_a_long_table_is_never_parsed_whole(monkeypatch):
    sizes, parse = [], MarkdownIt.parse
    monkeypatch.setattr(MarkdownIt, "parse", lambda self, text: sizes.append(len(text)) or parse(self, text))
    drawn(TABLE, 10**6)
    assert max(sizes) < WINDOW + 100 < len(TABLE) / 2
