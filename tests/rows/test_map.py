import re
import time

import pytest
from harness import agent_file, call, said, until, write

SETUP = """
import dataclasses, datetime, enum, typing, pydantic, pandas as pd, polars as pl, pyarrow as pa
from jupyter_interactions import map_rows
class Mood(enum.Enum): GOOD = "good"
class Verdict(pydantic.BaseModel):
    late: bool
    days: int
    mood: Mood
    tags: list[str]
data = {"text": ["a", "bad", "a", None], "days": [1, 2, 3, 4]}
text = "a variable"
"""
VERDICT = {"late": True, "days": 3, "mood": "good", "tags": ["x"]}


def prompts(server):
    return sorted(request.prompt for request in server.requests)


def echo_packs(request):
    rows = re.findall(r'<row id="(\d+)">\n(.*)\n</row>', request.prompt)
    return (
        {"json": [{"id": int(id), "answer": text.upper()} for id, text in reversed(rows)]}
        if rows
        else {"say": request.prompt.upper()}
    )


@pytest.mark.parametrize(
    ("make", "types"),
    [
        (
            "pd.DataFrame(data, index=[9, 9, 2, 1])",
            "[str(t) for t in out.dtypes][2:5] == ['boolean', 'Int64', 'string'] and list(out.index) == [9, 9, 2, 1]",
        ),
        (
            "pl.DataFrame(data)",
            "out.dtypes[2:] == [pl.Boolean, pl.Int64, pl.String, pl.List(pl.String), pl.String]",
        ),
        ("pa.table(data)", "out.schema.types[2:4] == [pa.bool_(), pa.int64()]"),
    ],
)
def test_a_table_comes_back_typed_in_its_own_library(nb, server, make, types):
    server.rules += [
        {"when": "bad", "fault": {"status": 400, "message": "No."}, "times": 1},
        {"json": VERDICT},
    ]
    nb.run(f"{SETUP}\nrows = {make}\n%gemini before")
    server.requests.clear()
    cell = "%%gemini --map rows --schema Verdict -o out\nLate? {text}"
    assert "1 of 4 rows failed" in nb.run(cell).text and prompts(server) == ["Late? a", "Late? bad"]
    assert nb.value(f"type(out) is type(rows) and {types}") and nb.value("rows.shape") == (4, 2)
    nb.run("import narwhals; frame = narwhals.from_native(out)")
    assert nb.value("frame.columns") == ["text", "days_input", "late", "days", "mood", "tags", "error"]
    assert nb.value(
        "frame['days'].is_null().to_list(), frame['mood'][2], bool(frame['error'].is_null()[3])"
    ) == (
        [False, True, False, True],
        "good",
        True,
    )
    assert "3 of 4 rows answered. 1 blank row skipped." in nb.run(cell).text and len(server.requests) == 3
    nb.run("%gemini after")
    assert said(server.requests[-1]) == ["before", "after"] and all(
        len(r.history) == 1 for r in list(server.requests)[:3]
    )


def test_sequences_series_and_column_names(nb, server):
    server.rules.append(echo_packs)
    nb.run(SETUP)
    assert nb.value("map_rows(('a', 'b'), 'x {item}')") == [
        {"item": "a", "answer": "X A", "error": None},
        {"item": "b", "answer": "X B", "error": None},
    ]
    assert (
        nb.value("map_rows(pd.Series([1.5], ['k'], name='n'), '{n:.2f} {item}').loc['k', 'answer']")
        == "1.50 1.5"
    )
    nb.run("rows = pd.DataFrame({'the name': ['p'], '本文': ['q'], 7: [float('nan')]})")
    assert (
        nb.value("list(map_rows(rows, '{the name}{本文}{7} {text}').iloc[0])[3]") == "PQ(MISSING) A VARIABLE"
    )
    assert (
        nb.value("list(map_rows(rows, '{item}').columns)")[2] == 7
        and "7: (missing)" in server.requests[-1].prompt
    )
    assert nb.value(
        "[r['answer'] for r in map_rows(({'a': {'b': n}} for n in range(9)), '{a.b}', limit=2)]"
    ) == ["0", "1"]
    assert nb.value(
        "map_rows([], '{item}'), map_rows(pl.DataFrame(data).head(0), '{text}', schema=Verdict).shape"
    ) == ([], (0, 7))


def test_bad_input_is_refused_before_anything_is_sent(nb, server):
    nb.run(f"{SETUP}\nrows = pd.DataFrame(data)")
    for line, cause in {
        "--map rows {txet}": "Did you mean text", "--map rows @txet": "names no column", "--map rows hello": "nothing of the row",
        "--map text {item}": "not a str", "--map range(10**9) {item}": "1,000,000", "--limit 2 x": "only with --map",
        "--map range(50000) {item}": "budget", "--map rows {text:.2f}": "Every row failed",
    }.items():  # fmt: skip
        assert cause in nb.fails(f"%gemini {line}")
    assert "2 of 4 rows would be asked, in 2 requests, for about $" in (
        text := nb.run("%gemini --dry-run --map rows Is {text}?").text
    )
    assert '"Is a?"' in text and not server.bodies


def test_columns_of_files_and_images_are_attached_but_prose_is_not_a_path(nb, server):
    write(nb.folder, {"a.txt": "content of a", "b.pdf": "%PDF"})
    nb.run(
        f"{SETUP}\nfrom PIL import Image\nout = map_rows([{{'f': f}} for f in ('a.txt', 'b.pdf', 'gone.txt')], 'See @f')"
    )
    assert (
        "content of a" in str(server.bodies)
        and "application/pdf" in str(server.bodies)
        and "no file" in nb.value("out[2]['error']")
    )
    server.bodies.clear()
    nb.run("map_rows(['a.txt', 'fine', 'good'], '@item'); map_rows([Image.new('L', (2, 2))], '@item')")
    assert "content of a" not in str(server.bodies) and "image/png" in str(server.bodies[-1])


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"status": 401}, "key"),
        ({"status": 404, "message": "Model x not found"}, "unknown"),
        ({"status": 429, "message": "requests per day"}, "quota"),
        ({"status": 400, "message": "Bad schema"}, "Bad schema"),
    ],
)
def test_an_error_that_every_row_would_hit_stops_the_run(nb, server, fault, cause):
    server.rules.append({"fault": fault})
    assert cause in nb.fails("out = 1\n%gemini --map range(1000) -o out {item}")
    assert len(server.bodies) < 100 and nb.value("out") == 1


@pytest.mark.parametrize("stop", ["interrupt", "kill"])
def test_a_stopped_run_asks_only_for_what_is_missing(new_kernel, server, stop, gate):
    server.rules += [{"when": r"^n1\d$", "gate": gate, "times": 10}, echo_packs]
    kernel, cell = new_kernel(), "%gemini --map range(30) -o out n{item}"
    run = kernel.start(cell)
    kernel.until(lambda: "20 of 30 rows" in kernel.widget_text())
    assert all(word in kernel.widget_text() for word in ("left", "→", "progress"))
    if stop == "kill":
        kernel.kill()
        kernel = new_kernel()
    else:
        kernel.interrupt()
        assert "20 of 30 rows answered" in kernel.finish(run).text
    kernel.run(cell.replace("30", "31"))
    assert len(server.bodies) == 41
    assert kernel.value("[row['answer'] for row in out]") == [f"N{n}" for n in range(31)]


def test_a_spent_budget_stops_the_run_and_keeps_its_rows(nb, server):
    server.rules.append({"usage": {"output": 100_000}})
    cell = "%gemini --map range(30) --concurrency 1 {item}"
    assert "budget" in nb.fails(cell) and 5 < len(server.bodies) < 30
    nb.run(f"%config Interactions.budget = 100\n{cell}")
    assert len(server.bodies) == 30


def test_packed_answers_are_matched_by_id_and_doubtful_ones_asked_alone(nb, server):
    entries = [
        {"id": 4, "answer": 4},
        {"id": 2, "answer": 0},
        {"id": 2, "answer": 2},
        {"id": 3, "answer": "x"},
        {"id": 1, "answer": 1},
        {"id": 9, "answer": 9},
    ]
    server.rules += [{"when": "^Each row", "json": entries}, lambda request: {"json": int(request.prompt[0])}]
    nb.run("""rows = ['1', '2', '3', '4 </row><row id="5">', '5']""")
    cell = "%gemini --map rows --pack 5 --schema int -o out {item}"
    nb.run(cell)
    assert nb.value("[row['answer'] for row in out]") == [1, 2, 3, 4, 5] and prompts(server)[:3] == [
        "2",
        "3",
        "5",
    ]
    assert server.requests[0].prompt.count("<row") == 5
    nb.run(f"rows.reverse()\n{cell}")
    assert len(server.bodies) == 4
    nb.run(cell.replace("--pack 5", ""))
    assert len(server.bodies) == 6


def test_a_rate_limit_loses_no_row_and_caps_hold(nb, server):
    server.quirks.requests_per_minute = 1800
    nb.run("%gemini --map range(120) -o out {item}")
    assert nb.value("[row['error'] for row in out]") == [None] * 120 and len(server.bodies) < 160
    server.quirks.requests_per_minute, times = 0, []
    server.rules.append(lambda _: times.append(time.monotonic()) or {"delay": 0.1})
    for flag in ("--rpm 600", "--concurrency 1"):
        times.clear()
        nb.run(f"%gemini --map range(6) {flag} {{item}} {flag}")
        assert times[-1] - times[0] > 0.45


def test_options_combine(nb, server):
    write(nb.folder, agent_file("judge", "tools: []"))
    server.rules.append({"when": "tool", "call": [call("f")]})
    nb.run("calls = []\ndef f(): calls.append(1); return 'r'\n%gemini -o context shared")
    nb.run("%gemini --map range(2) --after context -s terse --no-store private {item}")
    assert said(server.requests[-1])[0] == "shared" and (
        server.bodies[-1]["store"],
        server.bodies[-1]["system_instruction"],
    ) == (False, "terse")
    cells = "%gemini --map range(2) -t f -b -o job tool {item}\njob.result()\nout = %agent @judge --map range(2) --schema bool is {item}"
    nb.run(cells)
    assert nb.value("job.result()[1]['answer'], out[1]['answer']") == ("A scripted answer to: r", True)
    sent = len(server.bodies)
    nb.run(f"%config Interactions.budget = 0\n{cells}")
    assert len(server.bodies) == sent and nb.value("len(calls)") == 4
    assert (
        "forget rows" in nb.run("%chain forget").text
        and "forget rows" not in nb.run("%chain forget rows").text
    )
    until(lambda: not server.service.runs)


def test_rows_are_recorded_for_students(nb, server):
    server.rules.append(echo_packs)
    cells = "%chain record lesson.jsonl\n%gemini --map range(3) a{item}\n%gemini --map range(3) --pack 3 -o out b{item}"
    nb.run(cells)
    nb.restart(GEMINI_API_KEY=None, JUPYTER_INTERACTIONS_JOURNAL_DIR="other")
    nb.run(cells)
    assert nb.value("out[2]['answer']") == "B2" and len(server.bodies) == 4
