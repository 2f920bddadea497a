"""References in `-s` and `--map`, and options that are given twice."""

import pytest
from harness import call, results, write

TABLE = "import pandas as pd, numpy as np\nfrom jupyter_interactions import ask, map_rows\n"


@pytest.mark.parametrize(
    ("option", "system"),
    [
        ("{role}", "a judge"),
        ('"You are {role}."', "You are a judge."),
        ("@codebook.md", "# Codes\n1: polite"),
        ('@"my codes.md"', "Mine"),
        ('"Use @role"', 'Use @role\n\n<attachment name="@role">\na judge\n</attachment>'),
        ("""'Reply as {"a": 1} to {nobody} @nothing'""", 'Reply as {"a": 1} to {nobody} @nothing'),
    ],
)
def test_the_system_instruction_resolves_names(nb, server, option, system):
    write(nb.folder, {"codebook.md": "# Codes\n1: polite", "my codes.md": "Mine"})
    run = nb.run(f"role = 'a judge'\n%gemini -s {option} Hi\n%gemini Again")
    assert [body["system_instruction"] for body in server.bodies] == [system] * 2
    assert ("Sent as text" if "nobody" in option else "in -s") in run.text


def test_a_system_instruction_from_python_is_text(nb, server):
    write(nb.folder, {"a.pdf": b"%PDF"})
    nb.run(TABLE + "role = 'x'\nask('A', system='{role}')\nmap_rows([1], '{item}', system='{role}')")
    nb.run("ask('B', system='{role}', expand=True, tools=None, skills=None)")
    assert [body["system_instruction"] for body in server.bodies] == ["{role}", "{role}", "x"]
    assert "only text" in nb.fails("%gemini -s @a.pdf Hi")


def test_rows_can_use_their_index_and_a_comprehension(nb, server):
    nb.run(TABLE + "city, n, xs = 'left over', 1, [1, 2]")
    nb.run("g = pd.DataFrame({'city': ['Oslo'], 'share': np.array([0.1], 'float32')}).groupby('city').sum()")
    nb.run("%gemini --map g About {city} at {share}\n%gemini --map g.share Only {city}")
    nb.run("%gemini --map [x for x in xs if x > n] Number {item}")
    assert [request.prompt for request in server.requests] == ["About Oslo at 0.1", "Only Oslo", "Number 2"]


def test_rows_from_a_pattern_of_files(nb, server):
    write(nb.folder, {"papers/b.pdf": b"%PDF b", "papers/a.pdf": b"%PDF a", "papers/c.txt": "c"})
    assert "Write @item" in nb.fails("%gemini --map papers/*.pdf Summarise {item}")
    assert "Write @item" in nb.fails("%gemini --map ['papers/c.txt'] Summarise {item}")
    assert "No file matches" in nb.fails("%gemini --map papers/*.doc Summarise @item")
    nb.run("%gemini --map papers/*.pdf -o got Summarise @item")
    assert nb.value("[str(row['item']) for row in got]") == ["papers/a.pdf", "papers/b.pdf"]
    assert str(list(server.bodies)).count("application/pdf") == 2
    nb.run("%gemini --map ['papers/c.txt'] Guess from {item!s}")
    assert server.requests[-1].prompt == "Guess from papers/c.txt"


@pytest.mark.parametrize(
    "line",
    [
        "%gemini -o a -o b Hi",
        "%agent --seed 1 @generalist --seed 2 Hi",
        "%agent --agent cli_help @generalist Hi",
    ],
)
def test_an_option_given_twice_is_refused(nb, server, line):
    assert "is given twice" in nb.fails(line)
    assert not server.bodies


def test_a_tool_that_returns_sheets(nb, server):
    server.rules.append({"call": [call("load")]})
    nb.run(TABLE + "def load(): return {'a': pd.DataFrame({'n': range(100)})}\n%gemini -t load Go")
    assert "\n57\n" in results(server)[0][0]


def test_a_sandbox_gets_each_table_and_file(nb, server):
    write(nb.folder, {"a.txt": "A", "b.txt": "B"})
    nb.run(TABLE + "sheets = {'one': pd.DataFrame({'n': range(30_000)})}")
    nb.run("%agent @antigravity Fit @sheets and @*.txt", stdin=False)
    (sandbox,) = server.service.sandboxes.by_id.values()
    files = {name.rpartition("/")[2]: content for name, content in sandbox.files.items()}
    assert (files["a.txt"], files["b.txt"], files["sheets_one.csv"].count(b"\n")) == (b"A", b"B", 30_001)
