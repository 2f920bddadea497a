import shutil

import pytest
from harness import call, results, said

FUNCTIONS = '''
import asyncio, threading, pandas as pd, matplotlib.pyplot as plt
calls = []
def add(a: int, b: int = 10, frame: pd.DataFrame = None) -> int:
    """Add two numbers."""
    calls.append(threading.current_thread() is threading.main_thread())
    return a + b
async def slow(schema: str):
    await asyncio.sleep(0.01)
    return pd.DataFrame({schema: [1]})
def broken(): raise SystemExit("no")
def draw():
    figure = plt.figure(); plt.close(); return figure
'''


def test_a_round_is_answered_together(nb, server):
    calls = [
        call("default_api:add", a=1),
        call("slow", schema="k"),
        call("add", a="x"),
        call("broken"),
        call("print"),
        call("draw"),
    ]
    server.rules.append({"call": calls})
    nb.run(FUNCTIONS)
    run = nb.run("%gemini -t add -t slow -t broken -t draw go")
    assert server.bodies[0]["tools"] == server.bodies[1]["tools"] and server.bodies[0]["tools"][0] == {
        "type": "function",
        "name": "add",
        "description": "Add two numbers.",
        "parameters": {
            "type": "object",
            "required": ["a"],
            "properties": {"a": {"type": "integer"}, "b": {"type": "integer", "default": 10}},
        },
    }
    added, table, invalid, failed, undeclared, figure = results(server)
    assert added == ("11", False) and table[0].endswith("k\n1\n") and failed == ("SystemExit: no", True)
    assert (
        "a: Input should be" in invalid[0]
        and "no tool print" in undeclared[0]
        and figure[0][0]["type"] == "image"
    )
    assert nb.value("calls") == [True] and "6 steps" in run.text and "3 failed" in run.text


def test_an_async_tool_runs_on_the_callers_loop(nb, server):
    server.rules.append({"call": [call("same")], "then": {"say": "{result}"}})
    nb.run(
        "import asyncio, jupyter_interactions as ji\nloop = asyncio.get_running_loop()\nasync def same(): return loop is asyncio.get_running_loop()"
    )
    nb.run("t = await ji.ask_async('go', tools=[same])")
    assert nb.value("t.text") == "True"


def test_a_retry_never_runs_a_tool_twice(nb, server):
    faults = [{"fault": {"status": 503, "wait": 0}}] * 2
    server.rules += [
        lambda r: faults.pop() if faults and len(r.history) > 1 else None,
        {"call": [call("add", a=1)]},
    ]
    nb.run(FUNCTIONS + "%gemini -t add go")
    assert len(server.bodies) == 4 and nb.value("len(calls)") == 1


def test_on_replay_tools_run_again_and_a_new_result_goes_live(nb, server):
    server.rules.append({"call": [call("read")], "then": {"say": "It is {result}."}})
    nb.run("seen = []\ndef read(): seen.append(n); return n")
    for n, requests in ((1, 2), (1, 2), (2, 3)):
        run = nb.run(f"n = {n}\n%gemini -t read go", "A")
        assert f"It is {n}." in run.text and len(server.bodies) == requests
    assert nb.value("seen") == [1, 1, 2] and "1 of 2 requests replayed" in run.text


def test_max_rounds_leaves_the_chain_usable(nb, server):
    server.rules.append(lambda request: {"call": [call("add", a=1)]} if request.prompt == "loop" else None)
    nb.run(FUNCTIONS + "%config Interactions.max_rounds = 3\n%gemini a")
    assert "max_rounds = 6" in nb.fails("%gemini -t add loop") and nb.value("len(calls)") == 3
    nb.run("%gemini b")
    assert said(server.requests[-1]) == ["a", "b"]


def test_interrupting_a_tool(nb, server):
    server.rules.append({"when": "nap", "call": [call("nap")]})
    run = nb.start("import time\ndef nap(): print('asleep', flush=True); time.sleep(60)\n%gemini -t nap nap")
    nb.until(lambda: "asleep" in run.text)
    nb.interrupt()
    assert (
        nb.finish(run).error_name == "Interrupted"
        and nb.run("%gemini b")
        and said(server.requests[-1]) == ["b"]
    )


def test_kernel_tools_read_only_the_users_variables(nb, server):
    names = ["data['k']", "os.environ", "box.os.environ", "env", "In", "data.clear()"]
    server.rules.append(
        {"call": [call("list_variables"), *(call("inspect_variable", name=name) for name in names)]}
    )
    nb.run("import os, types\ndata = {'k': [1]}; box = types.SimpleNamespace(os=os); env = os.environ")
    nb.run("%gemini -t list_variables -t inspect_variable go")
    listing, value, *refused = results(server)
    assert listing[0] == "box: SimpleNamespace\ndata: dict, length 1\nenv: _Environ" and value == (
        "[1]",
        False,
    )
    assert [failed for _, failed in refused] == [True] * 5


CODE = "import matplotlib.pyplot as plt\nran = globals().get('ran', 0) + 1\nprint('printed')\nplt.plot([1]); plt.show()\nplt.plot([2])\n6 * 7"


def test_run_python_asks_and_remembers_outside_the_journal(nb, server, home):
    server.rules.append({"call": [call("run_python", code=CODE)]})
    run = nb.start("%gemini -t run_python go", "A")
    nb.until(lambda: f"```python\n{CODE}\n```" in run.markdown)
    nb.finish(run, ["n"])
    assert results(server)[0][1] and not nb.value("'ran' in globals()")
    run = nb.run("%gemini -t run_python go", "A", replies=["y"])
    ((blocks, _),) = results(server)
    assert blocks[0]["text"] == "printed\n42" and [block["type"] for block in blocks] == [
        "text",
        "image",
        "image",
    ]
    assert run.markdown.count("<img") == 2 and len(run.data("image/png")) == 2
    nb.restart()
    assert "replayed" in nb.run("%gemini -t run_python go", "A", stdin=False).text and nb.value("ran") == 1
    shutil.rmtree(next(home.rglob("approvals")))
    nb.restart()
    run = nb.run("%gemini -t run_python go", "A", stdin=False)
    assert "nobody was there" in run.text and "The answer stands" in run.text
    assert not nb.value("'ran' in globals()") and len(server.bodies) == 3


def test_always_and_yes(nb, server):
    server.rules.append({"call": [call("run_python", code="1 / 0"), call("run_python", code="2")]})
    assert not nb.run("%gemini -y -t run_python a").prompts
    assert "ZeroDivisionError" in results(server)[0][0] and results(server)[1] == ("2", False)
    assert len(nb.run("%gemini -t run_python b\n%gemini -t run_python c", replies=["a"]).prompts) == 1


def test_googles_tools(nb, server):
    nb.run(FUNCTIONS + "%gemini -t google_search -t code_execution -t add a\n%gemini -t file_search:papers b")
    assert server.bodies[0]["generation_config"]["tool_choice"] == "validated"
    assert server.bodies[1]["tools"] == [
        {"type": "file_search", "file_search_store_names": ["fileSearchStores/papers"]}
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-t file_search:a -t url_context", "file_search together with url_context"),
        ("-t file_search", "file_search:STORE"),
        ("-m gemini-2.5-flash -t google_maps -t len", "refuses google_maps together with functions"),
        ("-m local -t google_search", "does not support google_search"),
        ("-t google_serch", "Did you mean google_search"),
        ("-t 5", "not a function"),
        ("-t takes", "cannot write its parameter"),
    ],
)
def test_refused_before_sending(nb, server, options, message):
    nb.run("class Odd: pass\ndef takes(odd: Odd): pass")
    assert message in nb.fails(f"%gemini {options} go") and not server.bodies
