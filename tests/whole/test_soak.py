"""Mixed work under faults, interrupts and kills. `SOAK=1000` gives the long form, and `SOAK_SEED` another run."""

import os
import random
import re
import time
from collections import Counter

import pytest
from harness import call, said

from jupyter_interactions.steps import text_in

SIZE = int(os.environ.get("SOAK", 80))
SEED = int(os.environ.get("SOAK_SEED", 1))
STREAM_FAULTS = ["cut", "reset", "stall", "malformed", "error_event", "bare_error"]
SET_UP = """
from jupyter_interactions import ask, configure, map_rows
configure(timeout=0.7, budget=None)
def note(word: str) -> str:
    "Write a word down."
    with open("calls.txt", "a", encoding="utf-8") as file:
        file.write(word + "\\n")
    return word
"""


def whole(prompt):
    return f"BEGIN {prompt} " + "日本語 and more. " * 20 + "END"


class Weather:
    """The script: a fixed answer for each prompt, and a fault for one request in five."""

    def __init__(self, server):
        self.server, self.chance = server, random.Random(SEED)
        self.faults, self.jobs, self.histories = Counter(), Counter(), {}

    def __call__(self, request):
        prompt, chance = request.prompt, self.chance
        rounds = sum(
            step["type"] == "function_result" and prompt in text_in(step["result"])
            for step in request.history
        )
        calls = [call("note", word=f"{prompt} {rounds} {n}") for n in range(2)]
        reply = {"call": calls} if prompt.startswith("tools") and rounds < 4 else {"say": whole(prompt)}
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
        if request.body.get("background"):
            self.jobs[prompt] += 1
            self.server.quirks.stream_events = chance.randint(3, 12) * (kind in STREAM_FAULTS)
            self.server.quirks.stream_fault = kind if kind in STREAM_FAULTS else "cut"
        elif kind in STREAM_FAULTS:
            reply["fault"] = {"kind": kind, "after_bytes": chance.randrange(2500)}
        return reply | ({"steps": [{"type": "hologram", "shape": [1]}]} if kind == "unknown step" else {})


def plan(kind, prompt, parent):
    """A cell, and the value that it must leave in `got`."""
    if kind == "rows":
        items = [f"{prompt} row {n}" for n in range(6)]
        return f"got = [row['answer'] for row in map_rows({items}, '{{item}}')]", list(map(whole, items))
    place = f"after={parent!r}" if parent else "new=True"
    more = {"turn": "", "tools": ", tools=[note]", "job": ", background=True"}[kind]
    ask = f"ask({prompt!r}, {place}{more})" + ".turn()" * (kind == "job")
    return f"turn = {ask}\ngot = turn.text if turn.status == 'completed' else turn.status", whole(prompt)


@pytest.mark.timeout(240 + SIZE * 2)
def test_nothing_is_lost_doubled_or_passed_as_whole(server, new_kernel, folder):
    server.rules.append(weather := Weather(server))
    chance, events, finished = random.Random(SEED), Counter(), []
    calls = folder / "calls.txt"

    def fresh_kernel():
        kernel = new_kernel()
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
        run = kernel.start(code, cell)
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

    kernel, parent, history = fresh_kernel(), None, ()
    for number in range(SIZE):
        kind = chance.choices(["turn", "tools", "rows", "job"], [5, 2, 1, 2])[0]
        prompt, cell = f"{kind} {number};", f"cell{number}"
        parent, history = (parent, history) if number % 12 else (None, ())
        code, wanted = plan(kind, prompt, parent)
        outcome = next(done for done in (attempt(code, cell, wanted) for _ in range(40)) if done is not False)
        if outcome:
            finished.append((code, cell, wanted))
        if outcome and kind != "rows":
            assert weather.histories[prompt] == {(*history, prompt)}
            parent, history = kernel.value("turn.id"), (*history, prompt)

    assert max(weather.jobs.values()) == 1, "a job started twice"
    assert all(len(seen) == 1 for prompt, seen in weather.histories.items() if re.search("row", prompt))
    kernel.kill()
    kernel, sent = fresh_kernel(), len(server.bodies)
    kernel.run("configure(offline=True)")
    for code, cell, wanted in finished:
        kernel.run(code, cell)
        assert kernel.value("got") == wanted
    assert len(server.bodies) == sent and len(finished) > SIZE * 0.95
    print(f"{len(finished)} of {SIZE} finished; requests by fault: {dict(weather.faults)}; {dict(events)}")
