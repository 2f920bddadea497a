"""Which answer a cell gets."""

import sqlite3
from itertools import count

import pytest
from harness import call, said

from jupyter_interactions.lab.protocol import NAME, VERSION

IMPORTS = "import asyncio\nfrom jupyter_interactions import ask, ask_async, map_rows\n"
DRAW = IMPORTS + "got = [ask('Pick', alone=True).text for _ in range(3)]"
ROWS = IMPORTS + "got = [row['answer'] for row in map_rows(['a', 'b'], 'Code {item}'%s)]"


@pytest.fixture(autouse=True)
def _no_two_answers_alike(server):
    numbers = count()
    server.rules.append(lambda request: {"say": f"answer-{next(numbers)}"})


def got(nb, code, cell=None):
    nb.run(code, cell)
    return nb.value("got")


@pytest.mark.parametrize("cells", [("one", "two"), (None, None)])
def test_two_cells_draw_different_samples_and_the_same_after_a_restart(nb, server, cells):
    first = [got(nb, DRAW, cell) for cell in cells]
    assert len({*first[0], *first[1]}) == 6
    nb.restart()
    assert [got(nb, DRAW, cell) for cell in cells] == first
    assert len(server.requests) == 6


def test_a_cell_keeps_its_samples_when_it_runs_alone(nb):
    _, second = (got(nb, DRAW, cell) for cell in ("one", "two"))
    nb.restart()
    assert got(nb, DRAW, "two") == second


def test_a_prompt_that_is_moved_to_another_cell_is_free(nb, server):
    nb.run(DRAW, "one")
    nb.run("pass", "one")
    nb.run(DRAW, "two")
    assert len(server.requests) == 3


def test_with_no_ids_a_failed_run_is_not_paid_for_again(nb, server):
    nb.attempt(DRAW + "\n1 / 0")
    nb.run(DRAW)
    assert len(server.requests) == 3


def test_fresh_changes_that_cell_alone(nb):
    first = got(nb, "%gemini --alone -o got Pick", "one")
    nb.restart()
    nb.run("%gemini --alone --fresh Pick", "two")
    assert got(nb, "%gemini --alone -o got Pick", "one") == first


def test_a_fresh_run_that_fails_leaves_the_cell_its_answer(nb, server):
    first = got(nb, "%gemini -o got Pick", "one")
    server.rules.insert(0, {"fault": {"kind": "cut"}})
    nb.fails("%gemini --fresh Pick", "one")
    assert got(nb, "%gemini -o got Pick", "one") == first


def test_identical_jobs_in_two_cells_are_two_samples(nb, server):
    code = "job = %gemini -b --alone Pick\ngot = job.result()"
    first = [got(nb, code, cell) for cell in ("one", "two")]
    assert first[0] != first[1]
    nb.restart()
    assert [got(nb, code, cell) for cell in ("two", "one")] == first[::-1]


@pytest.mark.parametrize("options", ["", ", agent='generalist'"])
def test_rows_repeated_in_one_cell_are_drawn_again(nb, server, options):
    code = (
        IMPORTS
        + f"got = [[r['answer'] for r in map_rows(['a', 'b'], 'Code {{item}}'{options})] for _ in range(3)]"
    )
    tables = got(nb, code, "one")
    assert len({answer for table in tables for answer in table}) == 6
    nb.restart()
    assert (got(nb, code, "one"), len(server.requests)) == (tables, 6)


def test_rows_are_shared_between_cells_and_the_output_says_so(nb, server):
    nb.run(ROWS % ", limit=1", "pilot")
    assert "1 answer shared with an earlier run" in nb.run(ROWS % "", "full").text
    assert len(server.requests) == 2


def test_fresh_rows_change_that_cell_alone(nb):
    first, second = got(nb, ROWS % "", "one"), got(nb, ROWS % ", fresh=True", "two")
    nb.restart()
    assert [got(nb, ROWS % "", cell) for cell in ("one", "two")] == [first, second]


GATHER = (
    IMPORTS
    + """
async def two_turns(name):
    await ask_async(name)
    await ask_async(name + " again")
ask("before")
await asyncio.gather(two_turns("x"), two_turns("y"), ask_async("z"))
await ask_async("after")
"""
)


def test_child_tasks_start_from_the_turn_before_and_do_not_move_the_chain(nb, server):
    nb.run(GATHER, "one")
    histories = {request.prompt: said(request)[:-1] for request in server.requests}
    from_before = {name: ["before"] for name in ("x", "y", "z", "after")}
    assert histories == {"before": [], "x again": ["before", "x"], "y again": ["before", "y"]} | from_before


def test_a_gather_and_the_cells_below_it_replay(nb, server):
    server.rules.insert(0, {"when": "^x$", "delay": 0.2})
    for _ in range(2):
        nb.restart()
        nb.run(GATHER, "one")
        nb.run("%gemini below", "two")
    assert len(server.requests) == 8


def test_an_empty_answer_is_an_error_and_is_asked_again(nb, server):
    server.rules.insert(0, {"say": " ", "times": 1})
    assert "The answer is empty" in nb.fails("%gemini -o got Hi", "one")
    assert got(nb, "%gemini -o got Hi", "one") == "answer-0"


def test_a_row_that_was_cut_short_is_asked_again(nb, server):
    server.rules.insert(0, {"when": "Code a", "say": "Half", "status": "incomplete", "times": 1})
    nb.run(ROWS % "", "one")
    assert got(nb, ROWS % "", "one") == ["answer-1", "answer-0"]


def test_deeply_nested_emphasis_is_shown(nb, server):
    server.rules.insert(0, {"say": "*" * 700 + "a" + "*" * 700})
    assert nb.run("%gemini Hi").markdown.strip("*").startswith("a")


@pytest.mark.parametrize("text", ["[" * 1500, "[" * 900 + "]" * 900])
def test_deeply_nested_json_is_a_clear_error(nb, server, text):
    server.rules.insert(0, {"say": text})
    assert "nested more than 200 deep" in nb.fails("%gemini -f json Hi")


def test_a_higher_round_limit_goes_on_from_the_rounds_that_were_paid_for(nb, server):
    def reply(request):
        results = sum(step["type"] == "function_result" for step in request.history)
        return (
            {"steps": [{"type": "function_call", "id": f"c{results}", **call("f")}]} if results < 5 else None
        )

    server.rules.insert(0, reply)
    nb.run("def f(): return 1\n%config Interactions.max_rounds = 3")
    assert "after 3 rounds" in nb.fails("%gemini -t f Go", "one")
    nb.run("%config Interactions.max_rounds = 6\n%gemini -t f Go", "one")
    assert len(server.requests) == 6


@pytest.mark.parametrize("prompt", ["news", "Read @https://example.org/latest.pdf"])
def test_an_old_web_answer_stays_on_a_page_and_is_asked_again_unwatched(nb, server, prompt):
    server.rules.insert(
        0, {"when": "news", "steps": [{"type": "google_search_call", "id": "1"}], "say": "News."}
    )
    nb.run(f"%gemini {prompt}", "one")
    with sqlite3.connect(nb.folder / ".jupyter_interactions/journal.sqlite") as journal:
        journal.execute(
            "UPDATE exchanges SET answer = json_set(answer, '$.expires', (answer ->> 'expires') - 12 * 3600)"
        )
    assert "Out of date" in nb.run(f"%gemini {prompt}", "one").text
    assert "replayed" not in nb.run(f"%gemini {prompt}", "one", stdin=False).text


@pytest.mark.parametrize("again", ["Explain `@sales`", "Explain it all"])
def test_a_cell_with_an_unfinished_job_starts_no_other(nb, server, gate, again):
    server.rules.insert(0, {"gate": gate})
    nb.run("sales = [1]\n%agent @deep-research Explain @sales", "one")
    nb.until(lambda: server.requests)
    nb.run("%jobs")
    nb.restart()
    assert "is unfinished" in nb.fails(f"job = %agent @deep-research {again}\njob.result()", "one")
    assert len(server.requests) == 1


def test_a_finished_report_stays_when_a_turn_above_changes(nb, server):
    research = "job = %agent @deep-research Explain\ngot = job.result()"
    nb.run("%gemini A", "one")
    report = got(nb, research, "two")
    nb.restart()
    nb.run("%gemini edited", "one")
    assert (got(nb, research, "two"), len(server.requests)) == (report, 3)
    assert "Stale" in nb.value("job.state.notices")[0]


def test_a_variable_that_has_gone_is_an_error(nb, server):
    nb.run("sales = [1]")
    nb.run("%gemini Explain @sales.", "one")
    nb.restart()
    assert "@sales was a variable" in nb.fails("%gemini Explain @sales.", "one")
    assert len(server.requests) == 1


@pytest.mark.parametrize("restarts_first", [False, True])
def test_a_cancelled_job_stays_cancelled_until_fresh(nb, server, gate, restarts_first):
    server.rules.insert(0, {"gate": gate, "times": 1})
    nb.run("%gemini -b -o job Slow", "one")
    id = nb.value("job.id")
    nb.until(lambda: server.requests)
    if restarts_first:
        nb.run("job.handle.accepted.result(10)")
        nb.restart()
    nb.run(f"%jobs cancel {id}")
    nb.restart()
    assert "You cancelled this job" in nb.run("%gemini -b -o job Slow", "one").text
    assert (nb.value("job.status"), len(server.requests)) == ("cancelled", 1)
    for option in ("--fresh", ""):
        assert got(nb, f"%gemini -b -o job {option} Slow\ngot = job.result()", "one") == "answer-0"


def test_a_job_that_ended_in_an_earlier_kernel_is_shown_and_reaches_its_card(nb):
    id = got(nb, "job = %gemini -b Pick\njob.result()\ngot = job.id", "one")
    nb.restart()
    assert "answer-0" in nb.run(f"%jobs show {id}").text
    sync = {"version": VERSION, "kind": "sync", "notebook": "notebook.ipynb", "cells": [], "cards": [id]}
    nb.send("comm_msg", {"comm_id": NAME, "data": sync})
    records = nb.until(lambda: [message for message in nb.comms if message["data"]["kind"] == "record"])
    assert "answer-0" in str(records)


THREADS = """
import asyncio, threading
from concurrent.futures import ThreadPoolExecutor
from jupyter_interactions import ask
def two_turns(name):
    ask(name)
    ask(name + " again")
ask("before")
with ThreadPoolExecutor(1) as pool:
    list(pool.map(two_turns, "xy"))
    list(pool.map(ask, "vw"))
thread = threading.Thread(target=two_turns, args="t")
thread.start(); thread.join()
await asyncio.to_thread(two_turns, "z")
ask("after")
"""


def test_each_piece_of_work_in_a_thread_starts_from_the_turn_before_and_does_not_move_the_chain(nb, server):
    for _ in range(2):
        nb.restart()
        nb.run(THREADS, "one")
    histories = [(request.prompt, said(request)[:-1]) for request in server.requests]
    expected = {"before": []} | {name: ["before"] for name in (*"xyvwtz", "after")}
    expected |= {f"{name} again": ["before", name] for name in "xytz"}
    assert sorted(histories) == sorted(expected.items())


def test_a_cell_with_many_turns_is_stored_whole_and_in_order(nb, server):
    loop = (
        "from jupyter_interactions import ask\nids = [ask(f'turn {{n}}', quiet=True).id for n in range({})]"
    )
    stored = "get_ipython()._jupyter_interactions.cells.session.tree.store.load_cell('loop', ())"
    for calls in (12, 3):
        nb.run(loop.format(calls), "loop")
        ids = nb.value("ids")
        nb.restart()
        assert nb.value(f"[node.id for node in {stored}]") == ids
