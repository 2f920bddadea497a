import json

import pytest

DATA = """
import dataclasses, pandas as pd, matplotlib.pyplot as plt
from PIL import Image
df = pd.DataFrame({'a': [1, 2]}); image = Image.new('RGB', (4, 4)); words = set('abcdefgh')
fig, ax = plt.subplots(); ax.plot([1, 2]); plt.close()
def area(r): return r * r
@dataclasses.dataclass
class Point:
    x: int
"""


def sent(server):
    return json.dumps(server.bodies[-1]["input"])


def test_objects_are_listed_and_replay_in_another_process(nb, new_kernel, server):
    prompt = "%gemini @df @fig @ax @image @words @area @Point @nobody"
    nb.run(DATA)
    run = nb.run(prompt)
    assert (
        "@df (table, 2 rows × 1 column, " in run.text
        and "@fig (figure, " in run.text
        and "that name: @nobody" in run.text
    )
    assert sent(server).count('"image/png"') == 3 and "return r * r" in sent(server)
    assert "@dataclasses.dataclass\\nclass Point:\\n    x: int" in sent(server)
    other = new_kernel()
    other.run(DATA)
    assert "replayed" in other.run(prompt).text


def test_locals_raw_and_dry_run(nb, server):
    nb.run("x = 'global'\ndef f(x):\n    %gemini {x}\nf('local')\n%gemini --raw {x} @x")
    assert [request.prompt for request in server.requests] == ["local", "{x} @x"]
    assert (
        "nothing was sent" in nb.run("body = %gemini --dry-run -o x see @x").text and len(server.bodies) == 2
    )
    nb.run("%gemini see @x")
    assert nb.value("body") == server.bodies[-1]


def test_history_references_and_fix(new_kernel, server):
    kernel = new_kernel()
    assert "no error to explain" in kernel.run("%gemini --fix").text
    kernel.run("6 * 7")
    kernel.attempt("def half(n):\n    return n / 0\nhalf(4)")
    kernel.run("%gemini @In[3] @Out[3] @cells")
    assert sent(server).count("6 * 7") == 2 and "\\n42\\n" in sent(server) and "--fix" not in sent(server)
    server.rules.append({"say": "You divide by zero.\n\n```python\nhalf = 2\n```"})
    run = kernel.run("%gemini --fix", "F")
    assert (
        "ZeroDivisionError" in sent(server) and "half(4)" in sent(server) and "ipykernel" not in sent(server)
    )
    assert [payload["text"] for payload in run.reply["payload"]] == ["half = 2"]


def test_a_large_file_is_uploaded_once_and_again_when_it_expires(nb, server):
    video, files = nb.folder / "talk.mp4", server.service.files
    video.write_bytes(content := b"v" * 11_000_000)
    nb.run("%gemini --alone @talk.mp4\n%gemini again @talk.mp4")
    assert list(files.values()) == [content] and len(sent(server)) < 1000
    files.clear()
    video.write_bytes(b"changed")
    nb.run("%gemini go on")
    assert list(files.values()) == [content]
    files.clear()
    nb.run("%gemini --no-store privately")
    assert not files and len(sent(server)) > len(content)
    nb.run("%chain forget")
    assert not list(nb.folder.glob(".jupyter_interactions/files/*"))


def test_a_page_is_read_through_url_context(nb, server):
    nb.run("%gemini Summarise @https://example.org/page.")
    assert server.bodies[-1]["tools"] == [{"type": "url_context"}]


TYPES = """
import dataclasses, enum, pydantic, typing
class Model(pydantic.BaseModel):
    n: int
@dataclasses.dataclass
class Data:
    n: int
class Record(typing.TypedDict):
    n: int
class Colour(enum.Enum):
    RED = 'red'
"""


@pytest.mark.parametrize(
    ("options", "answer", "value"),
    [
        ("--schema Model", {"n": 1}, "Model(n=1)"),
        ("--schema list[Data]", [{"n": 1}], "[Data(n=1)]"),
        ("--schema list[Record]", [{"n": "1"}], "[{'n': 1}]"),
        ("--schema Colour", "red", "<Colour.RED: 'red'>"),
        ("--schema Literal['a b', 'c']", "a b", "'a b'"),
        ("--schema dict[str, list[int]]", {"a": [1]}, "{'a': [1]}"),
        ("-f json", {"a": None}, "{'a': None}"),
    ],
)
def test_typed_results(nb, server, options, answer, value):
    server.rules.append({"json": answer})
    nb.run(TYPES)
    for _ in ("live", "replayed"):
        run = nb.run(f"%gemini {options} -o v go", "A")
        assert nb.value("repr(v)") == value and ("<table" in run.markdown) == isinstance(answer, list)
    assert server.bodies[0]["response_format"]["mime_type"] == "application/json" and len(server.bodies) == 1


def test_one_repair_then_an_error_that_is_not_replayed(nb, server):
    server.rules += [{"say": '["x"]', "times": 3}, {"json": [1]}]
    assert "0: Input should be a valid integer" in nb.fails("%gemini --schema list[int] -o v go", "A")
    assert "asked to repair" in nb.run("%gemini --schema list[int] -o v go", "A").text
    assert nb.value("v") == [1] and len(server.bodies) == 4
    assert "Did you mean" in nb.fails("%gemini --schema lisst go") and "cannot use" in nb.fails(
        "%gemini --schema 5 go"
    )


def test_code_is_offered_once_and_never_run(nb, server):
    server.rules.append({"say": "Here:\n```python\nran = True\n```"})
    first, again = (nb.run("%gemini -f code -o code write it", "A") for _ in range(2))
    assert [p["text"] for p in first.reply["payload"]] == ["ran = True"] and not again.reply["payload"]
    assert nb.value("code, 'ran' in globals()") == ("ran = True", False)
    assert "<pre" in nb.run("%gemini -f text as text").markdown


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        ("%gemini --th", ["--think"]),
        ("%%gemini --think l", ["low"]),
        ("%gemini -m loc", ["local"]),
        ("%gemini -c si", ["side"]),
        ("%%gemini\nsee @sa", ["@sales", '@"sales 2.csv"']),
        ("x = %gemini この@sales", ["@sales", '@"sales 2.csv"']),
        ("%chain us", ["usage", "use"]),
        ("%gemini -t google_s", ["google_search"]),
    ],
)
def test_completion(nb, code, wanted):
    (nb.folder / "sales 2.csv").touch()
    nb.run("sales = 1\n%gemini -c side hi")
    reply = nb.complete(code)
    if nb.value("__import__('IPython').version_info[0]") == 7:  # it adds Python's completions to ours
        completed = [code[: reply["cursor_start"]] + match for match in reply["matches"]]
        assert all(any(line.endswith(word) for line in completed) for word in wanted)
    else:
        assert sorted(reply["matches"]) == sorted(wanted)
        assert wanted[0].startswith(code[reply["cursor_start"] :])
