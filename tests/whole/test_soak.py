"""Mixed work under faults, interrupts and kills. `SOAK=1000` gives the long form, and `SOAK_SEED` another run."""

import os
import random
import re
import shutil
import time
from collections import Counter

import pytest
from harness import call, said, save

from jupyter_interactions.server import Script, Server
from jupyter_interactions.steps import Usage, text_in
from jupyter_interactions.turn.costs import price

SIZE = int(os.environ.get("SOAK", 80))
SEED = int(os.environ.get("SOAK_SEED", 1))
STREAM_FAULTS = ["cut", "reset", "stall", "malformed", "error_event", "bare_error"]
KEY = "dummy-key-that-is-long-enough"
MODEL = "gemini-3.8-flash"
DEAR = {"input": 100_000, "output": 1000}
KINDS = {
    "turn": 5,
    "tools": 2,
    "rows": 1,
    "job": 2,
    "acts": 2,
    "private": 1,
    "compare": 1,
    "scored": 1,
    "batch": 1,
    "cells": 1,
}
"""With how often each comes."""
SET_UP = f"""
import os, pathlib
from jupyter_interactions import ServiceError, ask, configure, map_rows
configure(timeout=0.7, budget=None, model={MODEL!r})
key = os.environ["GEMINI_API_KEY"]
def note(word: str) -> str:
    "Write a word down."
    with open("calls.txt", "a", encoding="utf-8") as file:
        file.write(word + "\\n")
    return word
"""


@pytest.fixture
def server():
    with Server(Script(), token=KEY, remember=100_000) as running:
        running.rules, running.bodies = running.service.source.rules, running.service.bodies
        running.quirks = running.service.quirks
        yield running


def whole(prompt):
    return f"BEGIN {prompt} " + "日本語 and more. " * 20 + "END"


class Weather:
    """The script: a fixed answer for each prompt, and a fault for one request in five."""

    def __init__(self, server):
        self.server, self.chance = server, random.Random(SEED)
        self.faults, self.jobs, self.histories = Counter(), Counter(), {}
        self.dear_answers = Counter()

    def __call__(self, request):
        prompt, chance = request.prompt, self.chance
        rounds = sum(
            step["type"] == "function_result" and prompt in text_in(step["result"])
            for step in request.history
        )
        calls = [call("note", word=f"{prompt} {rounds} {n}") for n in range(2)]
        reply = {"call": calls} if prompt.startswith("tools") and rounds < 4 else {"say": whole(prompt)}
        if (
            prompt.startswith("acts")
            and request.history[-1]["type"] == "user_input"
            and len(said(request)) == 1
        ):
            command = call("run_shell_command", command=f"echo '{prompt}' >> acts.txt")
            reply = {"call": [call("inspect_variable", name="key"), command]}
        if prompt.startswith("cells") and len(request.history) == 1:
            reply = {"call": [call("add_cell", source="made = 1")]}
        if prompt.startswith("dear"):  # with no faults, so that what the service would bill is known
            self.dear_answers[prompt.partition(";")[0]] += 1
            return {"say": "Dear.", "usage": DEAR, "delay": 0.02}
        reply |= {"think": "**Hm**", "chunks": 8, "pace": 0.003}
        kind = (
            chance.choice([429, 500, 503, "expired", "unknown step", *STREAM_FAULTS])
            if chance.random() < 0.2
            else None
        )
        self.faults[kind] += 1
        if kind == "expired" and "previous_interaction_id" in request.body:
            return {"fault": {"status": chance.choice([400, 403, 404])}}
        if isinstance(kind, int):
            return {"fault": {"status": kind, "wait": 0.02}}
        self.histories.setdefault(prompt, set()).add(tuple(said(request)))
        if prompt.startswith("batch"):
            self.jobs[prompt] += 1
        elif request.body.get("background"):
            self.jobs[prompt] += 1
            self.server.quirks.stream_events = chance.randint(3, 12) * (kind in STREAM_FAULTS)
            self.server.quirks.stream_fault = kind if kind in STREAM_FAULTS else "cut"
        elif kind in STREAM_FAULTS:
            reply["fault"] = {"kind": kind, "after_bytes": chance.randrange(2500)}
        return reply | ({"steps": [{"type": "hologram", "shape": [1]}]} if kind == "unknown step" else {})


def plan(kind, prompt, parent):
    """A cell, and the value that it must leave in `got`."""
    items = [f"{prompt} row {n}" for n in range(6)]
    tables = {
        "rows": f"map_rows({items}, '{{item}}', pathlib.Path('shared.png'))",
        "scored": f"map_rows({[{'text': item, 'mine': whole(items[0])} for item in items]}, '{{text}}', gold='mine')",
        "batch": f"map_rows({items}, '{{item}}', tier='batch').result()",
    }
    if kind in tables:
        return f"got = [row['answer'] for row in {tables[kind]}]", list(map(whole, items))
    if kind == "compare":
        return f"got = ask({prompt!r}, alone=True, system=['a', 'b'], repeat=2).value", [whole(prompt)] * 4
    if kind == "cells":
        return f"got = ask({prompt!r}, agent='main', alone=True, yes=True).text", whole(prompt)
    if kind == "acts":
        return f"got = ask({prompt!r}, key, agent='main', alone=True, yes=True).text", whole(prompt)
    if kind == "private":
        chain = f"chain={prompt!r}"
        first, second = (
            f"ask('SECRET {prompt}', no_store=True, {chain})",
            f"ask({prompt!r}, 'SECRET', {chain})",
        )
        return f"try: {first}\nexcept ServiceError: pass\ngot = {second}.text", whole(prompt)
    place = f"after={parent!r}" if parent else "new=True"
    more = {"turn": "", "tools": ", tools=[note]", "job": ", background=True"}[kind]
    ask = f"ask({prompt!r}, {place}{more})" + ".turn()" * (kind == "job")
    got = "got = turn.text if turn.status == 'completed' else turn.status"
    return f"turn = {ask}\nassert key not in repr(turn.wire)\n{got}", whole(prompt)


@pytest.mark.timeout(240 + SIZE * 2)
def test_nothing_is_lost_doubled_leaked_or_overspent(server, new_kernel, folder, home):
    server.rules.append(weather := Weather(server))
    chance, events, finished = random.Random(SEED), Counter(), []
    calls = folder / "calls.txt"
    (folder / "shared.png").write_bytes(b"\x89PNG" + chance.randbytes(100_000))

    def fresh_kernel():
        kernel = new_kernel(GEMINI_API_KEY=KEY)
        kernel.run(
            SET_UP
            + "ask('warm', alone=True, dry_run=True, quiet=True)\nimport jupyter_interactions.api.client"
        )
        return kernel

    def attempt(code, cell, wanted):
        """True when the cell has finished, None when it must not be run again, else False."""
        nonlocal kernel
        calls.write_text("", "utf-8")
        blow = chance.choices([None, "interrupt", "kill"], [0.92, 0.06, 0.02])[0]
        events[blow] += 1
        kernel.value(
            "globals().update(got=None)"
        )  # apart from the cell, which an interrupt may stop before its first line
        run = kernel.start(code, cell, stdin="yes=True" not in code)  # nobody allows an act a second time
        if blow:
            kernel.until(lambda: any(message["msg_type"] == "execute_input" for message in run.messages))
            time.sleep(0.01 + chance.random() * 0.12)
        if blow == "kill":
            kernel.kill()
            kernel = fresh_kernel()
            return False
        if blow == "interrupt":
            kernel.interrupt()
            kernel.until(lambda: run.idle, 5)
        else:
            kernel.finish(run, timeout=60)
        words = calls.read_text("utf-8").splitlines()
        assert len(words) == len(set(words)), "a tool ran twice in one turn"
        assert KEY not in str(run.outputs)
        if "its id never came back" in run.error:
            events["job in doubt, and said so"] += 1
            return None
        if run.error:
            assert blow or run.error_name in ("ServiceError", "AnswerError"), run.error
            return False
        got = kernel.value("got")
        if isinstance(got, list):
            assert all(item in (right, None) for item, right in zip(got, wanted, strict=True))
        else:
            assert got == wanted or (blow and got is None)
        return got == wanted and not blow

    def spend_a_budget(name):
        """Rows of 16 cents each, with $3 more than the kernel has spent."""
        spent = "get_ipython()._jupyter_interactions.cells.session.ledger.charged"
        kernel.run(f"configure(budget={spent} + 3)")
        assert "budget" in kernel.fails(f"map_rows(range(60), '{name}; {{item}}', 'shared')")
        kernel.run("configure(budget=None)")
        assert 2.7 <= weather.dear_answers[name] * price(MODEL, Usage(**DEAR), None) <= 3.3

    kernel, parent, history = fresh_kernel(), None, ()
    for number in range(SIZE):
        if number % 40 == 20:
            spend_a_budget(f"dear {number}")
        kind = chance.choices(list(KINDS), list(KINDS.values()))[0]
        prompt, cell = f"{kind} {number};", f"cell{number}"
        parent, history = (parent, history) if number % 12 else (None, ())
        code, wanted = plan(kind, prompt, parent)
        outcome = next(done for done in (attempt(code, cell, wanted) for _ in range(40)) if done is not False)
        if outcome:
            finished.append((kind, code, cell, wanted))
        if outcome and kind in ("turn", "tools", "job"):
            assert weather.histories[prompt] == {(*history, prompt)}
            parent, history = kernel.value("turn.id"), (*history, prompt)

    assert max(weather.jobs.values()) == 1, "a job started twice"
    assert all(len(seen) == 1 for prompt, seen in weather.histories.items() if re.search("row", prompt))
    sent = len(server.bodies)

    def replay_all():
        nonlocal kernel
        kernel.kill()
        kernel, runs = fresh_kernel(), []
        kernel.run("configure(offline=True)")
        for kind, code, cell, wanted in finished:
            runs.append(run := kernel.attempt(code, cell, stdin="yes=True" not in code))
            if not (
                kind == "private" and run.error_name == "OfflineError"
            ):  # its first prompt may have failed
                assert not run.error and kernel.value("got") == wanted, run.error
            kernel.until(lambda run=run: run.turns or run.error)
        return runs

    _, sources, cells, _ = zip(*finished, strict=True)
    save(folder / "notebook.ipynb", sources, replay_all(), cells)
    shutil.move(folder / ".jupyter_interactions", folder / "journal of the first run")
    replay_all()  # from the notebook alone
    acts = (folder / "acts.txt").read_text("utf-8").splitlines()
    assert len(acts) == len(set(acts)), "an act was done twice"
    assert all(body.get("store") is False for body in server.bodies if "SECRET" in str(body))
    assert KEY not in str(server.bodies)
    files = [path for place in (folder, home) for path in place.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert len(server.bodies) == sent and len(finished) > SIZE * 0.95
    print(f"{len(finished)} of {SIZE} finished; requests by fault: {dict(weather.faults)}; {dict(events)}")
