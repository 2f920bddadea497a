"""A key covers what the user chose, and nothing else."""

import json
import shutil
from itertools import count

import every_turn
import pytest
from harness import NOWHERE, ROOT, TOKEN, said

from jupyter_interactions.server import Script, Server

REWORD = """
import jupyter_interactions.wording as _wording, jupyter_interactions.agents.instructions as _instructions
import jupyter_interactions.prompts.typed as _typed, jupyter_interactions.tools.reading as _reading
_instructions.MAIN = _wording.own_words("main agent", "Be a good agent.")
_typed.CODE_NOTE = _wording.own_words("code", "Code only, please.")
_reading.ReadingTools.glob.__doc__ = "Finds files."
"""
SCHEMA = "import pydantic\nclass Code(pydantic.BaseModel):\n    {}: str = ''\n    {}: str = ''"


@pytest.fixture
def gateway(server):
    """A server that does not call its answers scripted, as a gateway to Gemini would not."""
    numbers = count()
    server.service.source.label = ""
    server.rules.append(lambda request: None if "agent" in request.body else {"say": f'"{next(numbers)}"'})
    return server


@pytest.fixture
def other():
    with Server(Script(), token=TOKEN, remember=100) as running:
        running.service.source.label = ""
        yield running


def test_another_tier_replays(nb, server):
    rows = "from jupyter_interactions import map_rows\nmap_rows(range({}), 'Row {{item}}', tier={!r})"
    nb.run("%gemini A", "a")
    nb.run(rows.format(3, None), "rows")
    nb.run("%gemini --tier flex A", "a")
    nb.run(rows.format(5, "flex"), "rows")
    assert [body.get("service_tier") for body in server.bodies] == [None] * 4 + ["flex"] * 2


def test_swapping_two_fields_asks_again(nb, server):
    server.rules.append({"json": {}})
    for fields in (("why", "label"), ("label", "why"), ("why", "label")):
        nb.run(SCHEMA.format(*fields))
        nb.run("%gemini --schema Code Code it.", "a")
    asked = [list(body["response_format"]["schema"]["properties"]) for body in server.bodies]
    assert asked == [["why", "label"], ["label", "why"]]


@pytest.mark.parametrize("store", ["journal", "recording"])
def test_a_gateways_answer_replays_at_any_address_or_none(nb, gateway, store):
    cell = "%chain record r.jsonl\n" * (store == "recording") + "%gemini -o got A"
    nb.run(cell)
    for address in (NOWHERE, None):
        if store == "recording":
            shutil.rmtree(nb.folder / ".jupyter_interactions")
        nb.restart(GOOGLE_GEMINI_BASE_URL=address, GEMINI_API_KEY=None, JUPYTER_INTERACTIONS_OFFLINE="1")
        nb.run(cell)
        assert nb.value("got") == '"0"'


@pytest.mark.parametrize("record", ["", "%chain record r.jsonl\n"])
@pytest.mark.parametrize("label", ["scripted", "local tiny"])
def test_a_stand_ins_answer_replays_only_at_its_own_address(nb, server, other, record, label):
    server.service.source.label = label
    nb.run(f"{record}%gemini A", "a")
    nb.restart(GOOGLE_GEMINI_BASE_URL=other.url)
    assert "replayed" not in nb.run(f"{record}%gemini A", "a").text
    assert len(other.service.requests) == 1


def test_an_id_is_used_only_at_its_own_address(nb, gateway, other):
    nb.run("%gemini A")
    nb.restart(GOOGLE_GEMINI_BASE_URL=other.url)
    nb.run("%gemini A\n%gemini B")
    (request,) = other.service.requests
    assert said(request) == ["A", "B"]
    assert not any("previous_interaction_id" in body for body in other.service.bodies)


def test_a_job_and_a_sandbox_are_not_looked_for_at_another_address(nb, gateway, other, gate):
    gateway.rules.insert(0, {"when": "Slow", "gate": gate})
    nb.run("job = %agent @antigravity Fit it.\njob.result()", "a")
    nb.run("%gemini -b --alone Slow", "c")
    nb.until(lambda: len(gateway.requests) == 2)
    nb.restart(GOOGLE_GEMINI_BASE_URL=other.url)
    nb.run("job = %agent @antigravity Fit it.", "a")
    assert "another address" in nb.fails("%jobs files job")
    assert "another address" in nb.fails("job = %agent @antigravity Plot it.\njob.result()", "b")
    assert "unfinished at another address" in nb.fails("job = %gemini -b --alone Slow\njob.result()", "c")
    assert not other.service.bodies


def test_rewording_our_prompts_and_tools_asks_nothing_again(new_kernel, server):
    cells = ["%agent Hello.", "%gemini -f code A function."]
    kernel = new_kernel()
    for cell in cells:
        kernel.run(cell)
    kernel = new_kernel()
    kernel.run(REWORD)
    for cell in [*cells, "%agent New."]:
        kernel.run(cell)
    assert len(server.bodies) == 3
    assert "Be a good agent." in str(server.bodies[-1]) and "Finds files." in str(server.bodies[-1])


@pytest.mark.parametrize("store", ["journal.sqlite", "recording.jsonl"])
def test_answers_with_earlier_keys_replay_reworded_and_at_another_tier(new_kernel, folder, home, store):
    stored = ROOT / "tests/fixtures/every-turn-v1"
    every_turn.lay_out(folder, home)
    (folder / ".jupyter_interactions").mkdir()
    shutil.copy(stored / store, folder / ".jupyter_interactions")
    kernel = new_kernel(GOOGLE_GEMINI_BASE_URL=NOWHERE, JUPYTER_INTERACTIONS_TIER="flex")
    kernel.run(REWORD + every_turn.SET_UP + "%chain record .jupyter_interactions/recording.jsonl")
    values = json.loads((stored / "values.json").read_bytes())
    for cell in list(every_turn.CELLS)[:21]:
        kernel.run(every_turn.CELLS[cell], cell, replies=["y", "y"])
        assert kernel.value("got") == values[cell], cell


def test_a_new_recording_of_an_earlier_journal_stands_alone(nb):
    (nb.folder / ".jupyter_interactions").mkdir()
    shutil.copy(ROOT / "tests/fixtures/every-turn-v2/journal.sqlite", nb.folder / ".jupyter_interactions")
    for _ in range(2):
        nb.restart(GOOGLE_GEMINI_BASE_URL=NOWHERE)
        nb.run(every_turn.SET_UP + "%chain record new.jsonl")
        for cell in ("plain", "rows"):
            assert "replayed from" in nb.run(every_turn.CELLS[cell], cell).text
        shutil.rmtree(nb.folder / ".jupyter_interactions")


def test_new_lines_in_a_recording_of_version_1_follow_a_header_of_their_own(nb):
    path = shutil.copy(ROOT / "tests/fixtures/recording-v1.jsonl", nb.folder / "old.jsonl")
    before = path.read_text("utf-8")
    nb.run("%chain record old.jsonl\n%gemini New.\n%gemini Newer.")
    added = [json.loads(line) for line in path.read_text("utf-8").removeprefix(before).splitlines()]
    assert [line.get("version") for line in added] == [2, None, None]
