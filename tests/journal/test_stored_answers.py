"""What each format of the journal stored still replays. There is no key, and nothing listens at the service's address."""

import json
import shutil

import every_turn
import pytest
from harness import NOWHERE, ROOT

from jupyter_interactions.journal.database import Database
from jupyter_interactions.journal.exchanges import Journal
from jupyter_interactions.journal.holdings import Holdings


@pytest.mark.parametrize("store", ["journal", "recording"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_kind_of_turn_replays_with_no_request(nb, home, store, version):
    stored = ROOT / f"tests/fixtures/every-turn-v{version}"
    every_turn.lay_out(nb.folder, home)
    if store == "journal":
        (nb.folder / ".jupyter_interactions").mkdir()
        shutil.copy(stored / "journal.sqlite", nb.folder / ".jupyter_interactions")
    else:
        shutil.copy(stored / "recording.jsonl", nb.folder)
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
        assert values == json.loads((stored / "values.json").read_bytes())


def test_the_upgrade_gives_each_cell_the_answers_that_it_had(tmp_path):
    shutil.copy(ROOT / "tests/fixtures/every-turn-v1/journal.sqlite", tmp_path)
    journal = Journal(Database(tmp_path))
    held = Holdings(journal, "notebook.ipynb").of_cell("samples", lambda *_: True)
    journal.database.close()
    assert sorted(key[-2:] for key in held) == [".1", ".2", ".3"]
