"""Repeated options, with and without `--map`, and what a run over rows reports."""

import itertools
import json

import pytest
from harness import said

FLASH, LITE = "gemini-flash-latest", "gemini-flash-lite-latest"
BOTH = f"-m {FLASH} -m {LITE}"
SETUP = """
import pandas as pd, polars as pl, pyarrow as pa
from jupyter_interactions import ask, map_rows, score
from typing import Literal
from pydantic import BaseModel
class Code(BaseModel):
    why: str
    tone: Literal["polite", "rude"]
data = {"text": ["please", "now", "thanks", "move"], "mine": ["Polite ", "RUDE", "rude", None]}
df = pd.DataFrame(data, index=list("abcd"))
"""


@pytest.fixture
def numbered(server):
    numbers = itertools.count(1)
    server.rules.append(lambda request: {"say": f"{request.body['model']} {request.prompt} #{next(numbers)}"})


@pytest.fixture
def coder(server):
    def code(request):
        is_polite = request.body["model"] == LITE or any(
            word in request.prompt for word in ("please", "thanks")
        )
        return {"json": {"why": "So.", "tone": "polite" if is_polite else "rude"}}

    server.rules.append(code)


@pytest.mark.parametrize("table", ["df", "pl.DataFrame(data)", "pa.table(data)", "df.to_dict('records')"])
def test_every_combination_is_a_block_of_a_long_table(nb, server, numbered, table):
    cell = f"%gemini --map {table} {BOTH} --think low --think high --repeat 2 -o out {{text}}"
    nb.run(SETUP)
    nb.run(cell, "a")
    as_records = "out if isinstance(out, list) else __import__('narwhals').from_native(out).rows(named=True)"
    rows = nb.value(
        f"[{{k: v for k, v in row.items() if k not in ('mine', 'error')}} for row in ({as_records})]"
    )
    assert list(rows[0]) == ["text", "model", "think", "run", "answer"] and nb.value(
        f"type(out) is type({table})"
    )
    wanted = itertools.product([FLASH, LITE], ["low", "high"], [1, 2], ["please", "now", "thanks", "move"])
    assert [(row["model"], row["think"], row["run"], row["text"]) for row in rows] == list(wanted)
    assert all(row["answer"].startswith(f"{row['model']} {row['text']} #") for row in rows)
    assert len({row["answer"] for row in rows}) == len(server.requests) == 32
    nb.restart()
    nb.run(SETUP)
    nb.run(cell, "a")
    assert nb.value(f"[row['answer'] for row in ({as_records})]") == [row["answer"] for row in rows]
    nb.run("%gemini --map df --think low -o plain {text}")
    assert (
        nb.value("list(plain.columns)") == ["text", "mine", "answer", "error"] and len(server.requests) == 32
    )


def test_python_takes_lists_and_reads_its_rows_once(nb, server, numbered):
    nb.run(
        SETUP
        + "out = map_rows(({'prompt': n} for n in 'xy'), ['A {prompt}', 'B {prompt}'], system=['s', 't'])"
    )
    assert nb.value("[(r['prompt_input'], r['system'], r['prompt'], r['run']) for r in out][:3]") == [
        ("x", "s", "A {prompt}", 1),
        ("y", "s", "A {prompt}", 1),
        ("x", "s", "B {prompt}", 1),
    ]
    asked = {(request.body["system_instruction"], request.prompt) for request in server.requests}
    assert asked == set(itertools.product("st", ["A x", "A y", "B x", "B y"]))


def test_one_budget_covers_all_variants(nb, server):
    nb.run(SETUP + "%config Interactions.budget = 0.02")
    assert "budget" in nb.fails("%gemini --map df --repeat 50 {text}") and not server.requests


def test_an_unknown_model_stops_its_own_variants_and_keeps_the_others_answers(nb, server):
    nb.run(SETUP)
    assert "gemini-none" in nb.fails(f"%gemini --map df -m gemini-none -m {FLASH} --repeat 2 {{text}}")
    sent = len(server.requests)
    nb.run("%gemini --map df --repeat 2 {text}")
    assert len(server.requests) == sent


def test_a_comparison_sees_the_conversation_and_does_not_move_it(nb, server, numbered):
    cells = ["%gemini First", "%gemini -s Terse -s <b>Kind --repeat 2 -o all Second", "%gemini Third"]
    runs = [nb.run(cell, cell) for cell in cells]
    assert all(said(request) == ["First", "Second"] for request in list(server.requests)[1:5])
    assert said(server.requests[5]) == ["First", "Third"] and "system_instruction" not in server.bodies[5]
    values = nb.value("all")
    assert len(set(values)) == 4 and runs[1].markdown.count("<td") == 4 and "<b>" not in runs[1].markdown
    assert "system Terse · run 2" in runs[1].text and runs[1].text.count(" simulated · ") == 5
    nb.restart()
    again = [nb.run(cell, cell) for cell in cells]
    assert nb.value("all") == values and len(server.requests) == 6
    assert again[1].text.splitlines()[:-1] == runs[1].text.splitlines()[:-1]


def test_one_answer_of_a_comparison_can_be_continued(nb, server, numbered):
    nb.run(SETUP + f"both = ask('One', model=['{FLASH}', '{LITE}'])\nask('Two', after=both.variants[1])")
    assert nb.value("both.value == [turn.text for turn in both.variants]")
    assert nb.value("both.variants[1].text") in str(server.requests[2].history)
    nb.run(f"job = ask('One', model=['{FLASH}', '{LITE}'], background=True)")
    assert [text.split()[0] for text in nb.value("job.result()")] == [FLASH, LITE]


def test_a_failed_variant_shows_beside_the_others_and_binds_nothing(nb, server):
    server.rules += [
        {"system": "bad", "fault": {"status": 400, "message": "No."}, "times": 1},
        {"say": "Fine."},
    ]
    run = nb.attempt("%gemini -s good -s bad -o all Go", "a")
    assert "No." in run.error and "Fine." in run.text and not nb.value("'all' in globals()")
    nb.run("%gemini -s good -s bad -o all Go", "a")
    assert nb.value("all") == ["Fine.", "Fine."] and len(server.requests) == 3


def test_a_comparison_stays_private_and_lifts_nothing(nb, server):
    nb.run("%gemini --no-store First", "a")
    nb.run(f"%gemini {BOTH} Second", "b")
    nb.run("%gemini Third", "c")
    assert [body["store"] for body in server.bodies] == [False] * 4
    assert "--alone" in nb.fails(f"%gemini --new {BOTH} Fourth")


@pytest.mark.parametrize(
    "source",
    [
        f"%gemini {BOTH} Hi",
        f"%gemini -m {FLASH} --repeat 2 Hi",
        f"ask('Hi', model='{FLASH}', think=['low', 'high'])",
    ],
)
def test_a_comparison_does_not_take_a_local_conversation_to_google(source):
    from jupyter_interactions.conversation.cell_source import statements_in

    assert not statements_in(source)[0].binds_chain


def test_a_sample_is_the_same_each_time_and_a_larger_one_holds_it(nb, server):
    nb.run("%gemini --map range(1000) --sample 20 -o few {item}")
    few = nb.value("[row['item'] for row in few]")
    nb.restart()
    nb.run("%gemini --map range(1000) --sample 30 -o more {item}")
    more = nb.value("[row['item'] for row in more]")
    assert (
        set(few) < set(more)
        and more == sorted(more)
        and few[-1] - few[0] > 500
        and len(server.requests) == 30
    )


def test_gold_is_scored_and_never_sent(nb, server, coder):
    nb.run(SETUP)
    run = nb.run(f"%gemini --map df --gold mine --schema Code {BOTH} --repeat 2 -o out Code this: {{item}}")
    assert "mine" not in str(list(server.bodies)) and "RUDE" not in str(list(server.bodies))
    for words in (
        "66.7% (20.8% to 93.9%)",
        "0.400",
        "Runs agree",
        "Cost of 1,000 rows",
        "random sample",
        "2 disagreements",
    ):
        assert words in run.text
    nb.run("found = score(out, 'mine', 'tone')")
    assert nb.value("found.agreement[['model', 'run', 'n', 'between_runs']].values.tolist()") == [
        [model, run, 3, 1.0] for model in (FLASH, LITE) for run in (1, 2)
    ]
    assert nb.value("list(found.disagreements.index)") == ["c", "c", "b", "c", "b", "c"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--gold mine {text} {mine}", "holds your labels"),
        ("--gold mine {text} as in @df", "attaches the whole table"),
        ("--gold mien {text}", "Did you mean mine"),
        ("--gold text --schema Code {mine}", "fit no class: 'please'"),
        ("--gold ton=mine --schema Code {text}", "Did you mean tone"),
        ("--gold mine --schema list[str] {text}", "not a single label"),
        ("--sample 2 --limit 2 {text}", "cannot be combined"),
        ("--repeat 101 {text}", "the limit is 100"),
    ],
)
def test_what_cannot_be_scored_is_refused_before_sending(nb, server, line, words):
    nb.run(SETUP)
    assert words in nb.fails(f"%gemini --map df {line}") and not server.requests


def test_the_output_puts_failed_rows_first_and_skips_blank_ones(nb, server):
    server.rules.append({"when": "n17", "fault": {"status": 400, "message": "No."}})
    nb.run(SETUP + "texts = {'text': [f'n{n}' for n in range(20)] + ['', ' ', None]}")
    for table in ("pd.DataFrame(texts)", "pl.DataFrame(texts)", "pa.table(texts)", "texts['text']"):
        run = nb.run(f"%gemini --map {table} -o out Is it? {{item}}")
        lines = run.text.splitlines()
        assert (
            "n17" in lines[4]
            and "19 of 23 rows answered. 3 blank rows skipped. This is a preview" in run.text
        )
        assert nb.value(f"len({lines[2].removeprefix('To select them: ')})") == 1


def test_a_dry_run_follows_think_and_says_when_nothing_is_left(nb):
    def estimate(level):
        text = nb.run(f"%gemini --map range(500) --think {level} --dry-run {{item}}").text
        return float(text.rpartition("$")[2].split()[0].rstrip("."))

    assert estimate("minimal") < estimate("low") < estimate("high")
    nb.run("%gemini --map range(3) {item}")
    assert "Nothing is left to ask" in nb.run("%gemini --map range(3) --dry-run {item}").text


def test_the_export_tells_how_rows_were_asked_also_after_a_replay(nb, server, coder):
    (nb.folder / "codebook.md").write_text("Polite means kind.")
    cell = f"%gemini --map df --schema Code -s Careful --think low {BOTH} By @codebook.md: {{text}}"
    exports = []
    for _ in range(2):
        nb.run(SETUP)
        nb.run(cell, "a")
        assert "2 runs over rows" in nb.run("%chain export how.json\n%chain export how.md").text
        exports.append(json.loads((nb.folder / "how.json").read_text())["runs"])
        nb.restart()
    first = exports[0][0]
    assert exports[1] == [run | {"cost": pytest.approx(run["cost"])} for run in exports[0]]
    assert first["prompt"].endswith("{text}") and "Polite means kind." in str(first["attached"])
    assert (first["system"], first["models"][0]["rows"], list(first["schema"]["properties"])) == (
        "Careful",
        4,
        ["why", "tone"],
    )
    assert first["cost"] > 0 and first["first_answer"] <= first["last_answer"]
    assert all(
        words in (nb.folder / "how.md").read_text()
        for words in ("Careful", "4 rows", '"thinking_level": "low"')
    )


def test_a_footer_names_every_model_that_answered():
    from jupyter_interactions.turn.progress import Progress, Tally
    from jupyter_interactions.turn.state import TurnState
    from jupyter_interactions.views.record import footer

    tally = Tally({}, "", [], {}, 1)
    for version in ("gemini-3.5-flash", "gemini-3.6-flash"):
        tally.note_answer(version, "", 1.0, 1)
    assert footer(TurnState(progress=Progress(2, tallies=[tally]))).startswith(
        "gemini-3.5-flash, gemini-3.6-flash ·"
    )


def test_a_replayed_turn_tells_its_first_cost_and_time(nb):
    figures = []
    for _ in range(2):
        nb.run(SETUP + "turn = ask('Hi')", "a")
        figures.append(nb.value("turn.cost, turn.first_cost, turn.seconds"))
        nb.restart()
    assert figures[1] == (0, *figures[0][1:]) and figures[0][0] == figures[0][1] > 0 < figures[0][2]


def test_flex_is_waited_out_until_nothing_has_moved_for_job_timeout(nb, server):
    server.rules.append({"fault": {"status": 503, "wait": 0.01}, "times": 40})
    nb.run("%config Interactions.retries = 1\n%gemini --map range(3) --tier flex -o out {item}")
    assert nb.value("[row['error'] for row in out]") == [None] * 3
    server.rules.append({"fault": {"status": 503, "wait": 0.05}})
    nb.run("%config Interactions.job_timeout = 1")
    assert "job_timeout" in nb.fails("%gemini --map range(50) --tier flex Again {item}")
