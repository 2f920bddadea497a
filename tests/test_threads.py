"""The kernel's queue, and the rule of which thread does what."""

import asyncio
import threading

import pytest
from harness import call, said

from jupyter_interactions.background_loop import BackgroundLoop, all_of
from jupyter_interactions.errors import InputError, Interrupted, ToolError
from jupyter_interactions.kernel_queue import Caller, KernelQueue
from jupyter_interactions.questions import Question

QUESTION = Question("The model", "wants to:", "act")


@pytest.fixture
def queue():
    loop = BackgroundLoop()
    yield KernelQueue(loop)
    loop.close(asyncio.sleep(0))


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_call_runs_on_the_thread_that_waits(queue):
    caller = Caller(queue)
    assert queue.run(caller.call(threading.current_thread), caller) is threading.current_thread()


def test_a_calls_error_reaches_the_coroutine_that_made_it(queue):
    caller = Caller(queue)
    with pytest.raises(ZeroDivisionError):
        queue.run(caller.call(lambda: 1 / 0), caller)


def test_calls_run_in_the_order_in_which_they_were_made(queue):
    caller, order = Caller(queue), []
    queue.run(all_of(*(caller.call(lambda n=n: order.append(n)) for n in range(20))), caller)
    assert order == list(range(20))


def test_a_turns_call_waits_until_its_own_cell_waits(queue):
    caller = Caller(queue)
    task = queue.loop.start(caller.call(lambda: "done"))
    assert not queue.wait(task.future, [Caller(queue)], timeout=0.2)
    assert queue.wait(task.future, [caller])


def test_a_jobs_call_runs_during_any_wait(queue):
    task = queue.loop.start(Caller(queue, is_job=True).call(lambda: "done"))
    assert queue.wait(task.future, [], timeout=10)


def test_a_jobs_question_waits_for_a_cell_that_waits_for_the_job(queue):
    caller = Caller(queue, lambda question: "yes", is_job=True)
    task = queue.loop.start(caller.ask(QUESTION))
    assert not queue.wait(task.future, [], timeout=0.2)
    queue.wait(task.future, [caller])
    assert task.future.result() == "yes"


def test_a_question_to_nobody_has_no_reply(queue):
    caller = Caller(queue)
    assert queue.run(caller.ask(QUESTION), caller) is None


def test_an_interrupted_question_of_a_job_is_asked_again(queue):
    replies = iter([interrupt, lambda: "no"])
    caller = Caller(queue, lambda question: next(replies)(), is_job=True)
    task = queue.loop.start(caller.ask(QUESTION))
    with pytest.raises(KeyboardInterrupt):
        queue.wait(task.future, [caller])
    queue.wait(task.future, [caller])
    assert task.future.result() == "no"


def test_an_interrupted_call_of_a_job_becomes_a_tools_error(queue):
    task = queue.loop.start(Caller(queue, is_job=True).call(interrupt))
    with pytest.raises(KeyboardInterrupt):
        queue.wait(task.future)
    assert isinstance(task.future.exception(10), ToolError)


def test_an_interrupt_stops_the_coroutine_after_on_stop(queue):
    caller, events, cleaned = Caller(queue), [], threading.Event()

    async def work():
        try:
            await caller.call(interrupt)
        finally:
            events.append("cancelled")
            cleaned.set()

    with pytest.raises(Interrupted):
        queue.run(work(), caller, on_stop=lambda: events.append(f"on the loop: {queue.loop.is_current()}"))
    cleaned.wait(10)
    assert events == ["on the loop: True", "cancelled"]


def test_a_posted_change_is_applied_by_the_time_the_wait_ends(queue):
    threads = []

    async def work():
        queue.post(lambda: threads.append(threading.current_thread()))
        queue.apply_posted()  # does nothing here

    queue.run(work(), Caller(queue))
    assert threads == [threading.current_thread()]


def test_the_loop_may_not_wait_for_itself(queue):
    assert isinstance(queue.loop.call(queue.refuse_on_loop).exception(10), InputError)


WATCH = """
import collections, threading, pydantic
from jupyter_interactions import ask, ask_async, map_rows
from jupyter_interactions.conversation.tree import Tree
from jupyter_interactions.turn.costs import Ledger, Spend
from jupyter_interactions.turn.state import TurnState

seen, originals = collections.defaultdict(set), []

def note(what):
    seen[what].add(threading.current_thread().name)

def watch(what, owner, *methods):
    for name in methods:
        originals.append((owner, name, method := getattr(owner, name)))
        setattr(owner, name, lambda *given, _method=method, **named: (note(what), _method(*given, **named))[1])

watch("tree", Tree, "begin", "enter", "add", "add_running_job", "end_job", "undo", "choose", "snapshot")
watch("ledger", Ledger, "add", "note_output")
watch("state", TurnState, "begin", "wait", "end", "child")

class Checked(pydantic.BaseModel):
    n: int

    @pydantic.field_validator("n")
    @classmethod
    def check(cls, n):
        note("validator")
        return n

class Item:
    def __init__(self, name): self.name = name
    def __str__(self):
        note("row")
        return self.name

def tool():
    note("tool")
    return "ok"
"""

WORK = """
ask("call", tools=[tool])
ask("typed", schema=Checked)
first = ask("call in a job", tools=[tool], background=True)
ask("typed in a job", schema=Checked, background=True, after=first).result()
map_rows([Item("a"), Item("b")], "typed {item}", schema=Checked)
map_rows([Item("c"), Item("d")], "typed {item}", schema=Checked, background=True).result()

async def nested():
    return (await ask_async("from a tool", alone=True)).text
ask("nested", tools=[nested])
ask("held", background=True).cancel()
"""


def test_each_thread_keeps_to_its_own_work(nb, server, gate):
    server.rules += [
        {"when": "^call", "call": [call("tool")], "then": {"say": "done"}},
        {"when": "^nested", "call": [call("nested")], "then": {"say": "done"}},
        {"when": "^typed", "json": {"n": 1}},
        {"when": "^held", "say": "late", "gate": gate},
    ]
    nb.run(WATCH)
    try:
        nb.run(WORK)
    finally:
        gate.set()
        nb.run("for original in originals: setattr(*original)")
    kernel, loop = {"MainThread"}, {"interactions"}
    assert nb.value("dict(seen)") == {
        "tree": kernel,
        "tool": kernel,
        "validator": kernel,
        "row": kernel,
        "ledger": loop,
        "state": loop,
    }
    assert ["from a tool"] in map(said, server.requests)


def test_a_job_with_a_plain_schema_ends_while_the_kernel_is_busy(nb, server):
    server.rules.append({"json": {"n": 1, "day": "2027-01-04"}})
    nb.run(
        "import datetime, pydantic\nfrom jupyter_interactions import ask\n"
        "class Plain(pydantic.BaseModel):\n    n: int\n    day: datetime.date\n    tags: list[str] = []\n"
        "job = ask('typed', schema=Plain, background=True)\njob.future.exception(30)"
    )
    assert nb.value("job.result().n") == 1
