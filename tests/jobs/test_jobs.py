import re
import threading
import time

import pytest
from harness import WIDGET, said, until

TEXT = "".join(f"word{n} " for n in range(60))
SLOW = {"when": "slow", "say": TEXT, "chunks": 30, "think": "**Pondering**", "gate_after": 15}
"""With a gate, it waits half-way through its text."""
ENDLESS = {"when": "endless", "think": "**Pondering**", "gate": threading.Event(), "gate_after": 0}
BUSY_UNTIL_STOPPED = "import os, time\nwhile not os.path.exists('stop'): time.sleep(0.02)"


def test_a_card_updates_while_another_cell_runs_and_becomes_the_record(nb, server, gate):
    server.rules.append(SLOW | {"gate": gate})
    nb.run("%gemini first", "a")
    card = nb.run("%%gemini -b -o job\nslow", "b")
    assert card.data(WIDGET)
    assert nb.value("job.status") == "running"
    other = nb.start(BUSY_UNTIL_STOPPED, "c")
    nb.until(lambda: other.has_begun and "Pondering" in nb.widget_text())
    gate.set()
    nb.until(lambda: "word59" in card.text)
    assert not other.idle
    (nb.folder / "stop").touch()
    assert not nb.finish(other).outputs
    assert len(card.outputs) == 1
    assert not card.data(WIDGET)
    assert not nb.widgets
    assert card.turns
    nb.run("value = await job\n%gemini next\n%gemini --after job more\n%gemini --alone see @job")
    assert nb.value("value, job.result(0), job.status") == (TEXT, TEXT, "completed")
    assert list(map(said, server.requests))[1:4] == [
        ["first", "slow"],
        ["first", "next"],
        ["first", "slow", "more"],
    ]
    assert TEXT in str(server.bodies[-1])
    assert re.search("slow +job", nb.run("%chain").text)


def test_references_wait_and_a_job_after_a_job_does_not(nb, server, gate):
    server.rules.append(SLOW | {"gate": gate})
    nb.run("%gemini -b -o one slow\n%gemini -b --after one -o two then")
    assert nb.value("one.status, two.status") == ("running", "running")
    waiting = nb.start("%gemini see @two")
    nb.until(lambda: waiting.has_begun)
    gate.set()
    assert not nb.finish(waiting).error
    assert said(server.requests[1]) == ["slow", "then"]
    assert "answer to: then" in str(server.bodies[2])


def test_headless_waits_and_a_finished_job_replays(nb, server, gate):
    server.rules.append(SLOW | {"gate": gate})
    code = "%gemini -b -o job slow"
    run = nb.start(code, stdin=False)
    nb.until(lambda: server.service.runs)
    assert not run.idle
    gate.set()
    assert not nb.finish(run).error
    assert TEXT.strip() in run.text
    assert not any(m["msg_type"] == "update_display_data" for m in run.messages)
    nb.restart(GEMINI_API_KEY=None)
    assert "replayed" in nb.run(code).text
    assert nb.value("job.result()") == TEXT
    assert len(server.bodies) == 1


def test_identical_jobs_in_a_loop_are_distinct_and_a_rerun_starts_none(nb, server):
    server.rules.append(ENDLESS)
    code = "jobs = []\nfor _ in range(3):\n    j = %gemini -b endless\n    jobs.append(j)"
    nb.run(code, "a")
    ids = nb.value("[j.id for j in jobs]")
    until(lambda: len(server.service.runs) == 3)
    nb.run(code, "a")
    assert nb.value("[j.id for j in jobs]") == ids and len(set(ids)) == len(server.bodies) == 3
    assert sum(state.get("description") == "Cancel" for state in nb.widgets.values()) == 3


def test_interrupt_and_cancel_are_independent(nb, server):
    server.rules.append(ENDLESS)
    card = nb.run("%gemini -b -o job endless")
    waiting = nb.start("job.result()")
    time.sleep(0.5)
    nb.interrupt()
    assert "still running" in nb.finish(waiting).error and nb.value("job.status") == "running"
    assert nb.attempt("job.result(0.05)").error_name == "TimeoutError"
    table = nb.run("%jobs")
    nb.click("Cancel")
    nb.until(lambda: "Cancelled" in card.text and "cancelled" in table.text and not nb.widgets)
    assert [run.accumulator.status for run in server.service.runs.values()] == ["cancelled"]
    assert "was cancelled" in nb.fails("job.result()")
    nb.restart()
    assert "No jobs" in nb.run("%jobs").text


def test_a_refused_cancel_says_that_it_is_still_running(nb, server):
    server.rules.append(ENDLESS)
    server.quirks.refuse_cancel, server.quirks.create_delay = True, 0.6
    card = nb.run("%gemini -b -o job endless")
    assert "still running" in nb.fails("%jobs cancel job") and nb.value("job.status") == "running"
    nb.click("Cancel")
    nb.until(lambda: "still running" in nb.widget_text())
    server.quirks.refuse_cancel, server.quirks.cancel_lag = False, 0.3
    assert "was cancelled" in nb.run("%jobs cancel job").text
    nb.until(lambda: "Cancelled" in card.text)
    assert "still running" not in card.text


@pytest.mark.parametrize(
    "quirks",
    [
        *(
            {"stream_events": 9, "stream_fault": kind}
            for kind in ("cut", "reset", "bare_error", "error_event", "malformed", "stall")
        ),
        {"stream_events": 9, "event_ids": False},
        {"stream_events": 9, "ignore_last_event_id": True},
        {"stream_events": 9, "event_ids": False, "reconnect_gap": 5},
        {"refuse_streams": True},
        {"streamed_usage": False},
    ],
    ids=str,
)
def test_no_text_is_doubled_or_missing(nb, server, quirks):
    server.rules.append(SLOW | {"pace": 0.02})
    vars(server.quirks).update(quirks)
    nb.run("%config Interactions.timeout = 0.5\n%gemini -b -o job slow")
    assert nb.value("job.result()") == TEXT and len(server.bodies) == 1
    assert (
        nb.value("job.turn().usage.output")
        == next(iter(server.service.runs.values())).accumulator.interaction["usage"]["total_output_tokens"]
    )


def test_continuations_are_joined(nb, server):
    server.rules.append({"say": TEXT, "hops": 3})
    server.quirks.stream_events, server.quirks.event_ids = 6, False
    nb.run("%gemini -b -o job long")
    assert nb.value("job.result()") == TEXT and len(server.bodies) == 3


@pytest.mark.parametrize("status", [403, 404])
def test_an_unreadable_job_gives_its_id_and_is_not_started_again(nb, server, status):
    server.quirks.get_status = status
    code = "%config Interactions.retries = 1\n%gemini -b -o job hello\njob.result()"
    error = nb.fails(code)
    assert next(iter(server.service.runs)) in error and str(status) in error
    server.quirks.get_status = 0
    nb.run(code)
    assert len(server.bodies) == 1


def test_an_outage_is_waited_out(nb, server):
    server.quirks.get_status = 500
    nb.run("%config Interactions.retries = 0\n%gemini -b -o job hello")
    nb.until(lambda: "Reconnecting" in nb.widget_text())
    server.quirks.get_status = 0
    assert "hello" in nb.value("job.result()")


def test_a_stuck_job_is_reported_and_fresh_replaces_it(nb, server):
    server.rules.append(ENDLESS | {"times": 1})
    card = nb.run("%config Interactions.job_timeout = 0.5\n%gemini -b -o job endless")
    assert "stuck" in nb.fails("job.result()")
    nb.until(lambda: "stuck" in card.text)
    nb.run("%gemini -b --fresh -o job endless\njob.result()")
    assert len(server.bodies) == 2


def test_failures_are_shown_and_never_replayed(nb, server, gate):
    server.rules.append({"status": "failed", "times": 1, "gate": gate})
    card = nb.run("%gemini -b -o job hello")
    gate.set()
    assert "failed" in nb.fails("%jobs wait job")
    nb.until(lambda: "Failed" in card.text)
    nb.run("%gemini -b -o job hello\njob.result()")
    nb.restart(GEMINI_API_KEY=None)
    assert "no Gemini API key" in nb.fails("%gemini -b other")


def test_after_kill_9_the_cell_reattaches_even_with_an_empty_chain(new_kernel, server, gate):
    server.rules.append(ENDLESS | {"gate": gate})
    first = new_kernel()
    first.run("%gemini context", "a")
    first.run("%gemini -b -o job endless", "b")
    first.until(lambda: "Pondering" in first.widget_text())
    id = first.value("job.id")
    first.kill()
    second = new_kernel()
    assert re.search(f"{id} +unfinished", second.run("%jobs").text)
    card = second.run("%gemini -b -o job endless", "b")
    gate.set()
    second.until(lambda: "Reattached" in card.text)
    assert second.value("job.id, job.status") == (id, "completed")
    assert len(server.bodies) == 2


def test_an_earlier_kernels_jobs_can_be_shown_and_cancelled(nb, server, gate):
    server.rules += [SLOW | {"gate": gate}, ENDLESS]
    card = nb.run("%gemini -b -o one slow\n%gemini -b -o two endless")
    until(lambda: len(server.service.runs) == 2)
    one, two = nb.value("one.id, two.id")
    nb.restart()
    assert "reattach" in card.text
    assert "was cancelled" in nb.run(f"%jobs cancel {two}").text
    gate.set()
    assert "word59" in nb.run(f"%jobs wait {one[:4]}").text
    assert "replayed" in nb.run("%gemini -b slow").text
    assert len(server.bodies) == 2
    assert "no job" in nb.fails("%jobs show zzz")


def test_death_between_sending_and_the_id_is_said(new_kernel, server):
    server.quirks.create_delay = 30
    first = new_kernel()
    first.run("%gemini -b hello")
    until(lambda: server.bodies)
    first.kill()
    server.quirks.create_delay = 0
    second = new_kernel()
    assert "id never came back" in second.fails("%gemini -b hello", stdin=False) and len(server.bodies) == 1
    assert "hello" in second.run("%gemini -b --fresh hello", stdin=False).text


def test_a_jobs_tools_run_and_approval_waits_for_jobs_wait(nb, server, gate):
    server.rules += [
        {"when": "ask", "call": [{"name": "run_python", "arguments": {"code": "x = 7; print(x)"}}]},
        {"when": "call", "call": [{"name": "f"}], "gate": gate},
    ]
    nb.run("def f():\n    print('noise'); return 42")
    asking = nb.run("%gemini -b -t run_python -o one ask")
    calling = nb.run("%gemini -b -t f call")
    gate.set()
    nb.until(lambda: "answer to: 42" in calling.text and "%jobs wait" in nb.widget_text())
    assert "noise" not in calling.text
    assert "noise" in calling.markdown
    assert "x = 7" in str(nb.run("%jobs wait", replies=["y"]).messages)
    nb.until(lambda: "answer to: 7" in asking.text)


def test_what_the_service_forbids_is_refused_first(nb, server):
    assert "--no-store" in nb.fails("%gemini -b --no-store a")
    assert "--no-store" in nb.fails("%agent --no-store @antigravity a")
    assert "--schema" in nb.fails("%agent @deep-research --schema int a")
    assert "functions" in nb.fails("%agent -t run_python @deep-research a")
    assert "managed agent" in nb.fails("%gemini --plan a")
    assert "--network takes" in nb.fails("%agent @antigravity --network http://a a")
    assert "local model" in nb.fails("%agent -m local @antigravity a")
    assert not server.bodies
    nb.run("%gemini --new --no-store secret")
    assert "--no-store" in nb.fails("%gemini -b a") and len(server.bodies) == 1
