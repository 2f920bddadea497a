"""What the first release stored still replays. There is no key, and nothing listens at the service's address."""

import json
import shutil

import every_turn
import pytest
from harness import NOWHERE, ROOT

STORED = ROOT / "tests/fixtures/every-turn-v1"


@pytest.mark.parametrize("store", ["journal", "recording"])
def test_every_kind_of_turn_replays_with_no_request(nb, home, store):
    every_turn.lay_out(nb.folder, home)
    if store == "journal":
        (nb.folder / ".jupyter_interactions").mkdir()
        shutil.copy(STORED / "journal.sqlite", nb.folder / ".jupyter_interactions")
    else:
        shutil.copy(STORED / "recording.jsonl", nb.folder)
    for _ in range(2):
        nb.restart(GEMINI_API_KEY=None, GOOGLE_GEMINI_BASE_URL=NOWHERE)
        nb.run(every_turn.SET_UP)
        if store == "recording":
            nb.run("%chain record recording.jsonl")
        values = {}
        for cell, code in every_turn.CELLS.items():
            if cell in every_turn.WEB_CELLS:  # these are over 12 hours old
                nb.run("%config Interactions.offline = True")
            run = nb.attempt(code, cell, replies=["y", "y"])
            assert "replayed from" in run.text and not run.error, (cell, run.error)
            values[cell] = nb.value("got")
        assert values == json.loads((STORED / "values.json").read_bytes())
