"""Spending ends near the budget of $10, and every answer that was paid for is kept."""

import io
import sqlite3
import wave
from contextlib import closing

import pypdf
import pytest
from harness import agent_file, call, write

from jupyter_interactions.steps import Usage, media_block
from jupyter_interactions.turn.costs import price
from jupyter_interactions.turn.estimates import Estimator

MODEL = "gemini-3.8-flash"
DEAR = [{"input": 150_000, "output": 100}, {"input": 10, "output": 30_000}]


def pdf(pages):
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(100, 100)
    writer.write(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def dear(nb, server):
    """Makes the prompts that hold `dear` cost what the usage says, and gives a check of the spending."""
    nb.run(f"import asyncio, jupyter_interactions as ji\nji.configure(model={MODEL!r})")

    def arrange(usage):
        server.rules.append({"when": "dear", "usage": usage, "delay": 0.3})

        def check():
            paid = sum("dear" in request.prompt for request in server.requests)
            assert 9 <= paid * price(MODEL, Usage(**usage), None) <= 11
            with closing(sqlite3.connect(nb.folder / ".jupyter_interactions/journal.sqlite")) as journal:
                assert journal.execute("SELECT count(*) FROM exchanges").fetchone() == (len(server.requests),)

        return check

    return arrange


@pytest.mark.parametrize("usage", [*DEAR, {"input": 900_000, "output": 100}])
def test_rows_that_share_a_pdf(nb, server, dear, usage):
    check = dear(usage)
    write(nb.folder, {"paper.pdf": pdf(1)})
    assert "budget" in nb.fails("%gemini --map range(128) dear {item} of @paper.pdf")
    check()
    server.rules.clear()
    nb.run("ji.configure(budget=None)\n%gemini --map range(128) dear {item} of @paper.pdf")
    assert len(server.requests) == 128


def test_a_long_pdf_is_estimated_from_its_pages_with_no_request(nb, server, dear):
    write(nb.folder, {"paper.pdf": pdf(268)})
    assert "for about $29." in nb.run("%gemini --dry-run --map range(128) {item} of @paper.pdf").text
    assert "would cost about $29." in nb.fails("%gemini --map range(128) {item} of @paper.pdf")
    assert not server.bodies


def test_sound_is_estimated_from_its_length_and_an_unreadable_video_from_its_size():
    with wave.open(buffer := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(8000 * 100))
    estimator = Estimator({})
    assert estimator.tokens(media_block("audio", "audio/wav", buffer.getvalue())) == 3200
    assert estimator.tokens(media_block("video", "video/webm", b"?" * 6_000_000)) == 15_000


def test_a_video_is_estimated_from_its_length():
    def box(name, content):
        return (8 + len(content)).to_bytes(4) + name + content

    header = bytes(12) + (1000).to_bytes(4) + (600_000).to_bytes(4) + bytes(80)
    video = box(b"ftyp", b"isom" + bytes(4) + b"isommp42") + box(b"moov", box(b"mvhd", header))
    assert Estimator({}).tokens(media_block("video", "video/mp4", video)) == 600 * 295


@pytest.mark.parametrize("usage", DEAR)
def test_a_round_of_100_subagents(nb, server, dear, usage):
    check = dear(usage)
    write(nb.folder, agent_file("worker"))
    server.rules.append(
        {"call": [call("invoke_agent", agent_name="worker", prompt=f"dear {n}") for n in range(100)]}
    )
    assert "budget" in nb.fails("%agent go")
    check()


def test_300_jobs(nb, dear, server, gate):
    check = dear(DEAR[0])
    server.rules[-1]["gate"] = gate
    nb.run("jobs = [ji.ask(f'dear {n}', background=True, quiet=True) for n in range(300)]")
    waiting = nb.start("%jobs wait")
    nb.until(lambda: waiting.has_begun)
    gate.set()
    assert "budget" in nb.finish(waiting).error
    check()


@pytest.mark.parametrize("usage", DEAR)
def test_a_gather_of_500_after_a_cheap_turn(nb, dear, usage):
    check = dear(usage)
    calls = "[ji.ask_async(f'dear {n}', alone=True, quiet=True) for n in range(500)]"
    nb.run(f"ji.ask('cheap', alone=True)\nawait asyncio.gather(*{calls}, return_exceptions=True);")
    check()


def test_forked_workers_share_the_budget(nb, dear):
    check = dear(DEAR[0])
    nb.run(
        "import multiprocessing\ndef work(n):\n    try: ji.ask(f'dear {n}')\n    except ji.BudgetError: pass\n"
        "with multiprocessing.get_context('fork').Pool(3) as pool: pool.map(work, range(100))"
    )
    check()
    assert "budget" in nb.fails("%gemini one more")


def test_a_single_request_is_not_starved_by_its_worst_case(nb, server):
    nb.run(
        "%config Interactions.budget = 0.01\n%gemini --map range(3) {item}\n%gemini a\n%gemini -b b",
        stdin=False,
    )
    assert len(server.requests) == 5


def test_an_answer_that_has_begun_is_finished(nb, server):
    server.rules.append({"say": "one two three", "hops": 3, "usage": {"output": 1_000_000}})
    assert "one two three" in nb.run("%config Interactions.budget = 1\n%gemini a").text


def test_an_error_that_stops_a_run_keeps_the_answers_on_their_way(nb, server):
    server.rules += [{"when": "row 5$", "times": 1, "fault": {"status": 402}}, {"delay": 1}]
    assert "credit" in nb.fails("%gemini --map range(10) row {item}")
    nb.run("%gemini --map range(10) row {item}")
    assert len(server.requests) == 11


def test_nan_is_no_budget(nb):
    assert "nan is not one" in nb.fails(
        "import jupyter_interactions as ji\nji.configure(budget=float('nan'))"
    )
    nb.attempt("%config Interactions.budget = float('nan')")
    nb.run("%reload_ext jupyter_interactions")
    assert "The budget is $10.00" in nb.run("%chain usage").text
    with pytest.raises(AssertionError, match="JUPYTER_INTERACTIONS_BUDGET is 'nan'"):
        nb.restart(JUPYTER_INTERACTIONS_BUDGET="nan")
