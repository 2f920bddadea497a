import time

import pytest
from harness import NOWHERE, TOKEN, WIDGET, said


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"fault": {"status": 402, "message": "Credits depleted."}}, "Add credit"),
        ({"fault": {"status": 500, "message": f"Oops for {TOKEN}."}}, "Oops for [key]"),
        ({"fault": {"status": 429, "message": "Quota GenerateRequestsPerDay exceeded."}}, "day's quota"),
        ({"fault": {"status": 429, "wait": 9000}}, "pause of 9000 s"),
        ({"status": "failed"}, "status is failed"),
        ({"fault": {"kind": "error_event"}}, "Deadline expired"),
        ({"fault": {"kind": "error_event", "code": "service_unavailable"}}, "broke off"),
        ({"fault": {"kind": "bare_error"}}, "Deadline expired"),
        ({"fault": {"kind": "cut"}}, "ended before the answer was complete"),
        ({"fault": {"kind": "cut", "after_bytes": 300}}, "ended before the answer was complete"),
        ({"fault": {"kind": "reset"}}, "connection broke"),
        ({"fault": {"kind": "malformed"}}, "cannot be read"),
        ({"fault": {"kind": "stall"}}, "sent nothing for 1 s"),
    ],
)
def test_every_failure_raises_briefly_and_leaves_the_chain_alone(nb, server, reply, message):
    server.rules.append({"when": "bad", **reply})
    nb.run("%config Interactions.timeout = 1\nx = 'kept'\n%gemini a")
    run = nb.attempt("%gemini -o x bad")
    assert message in run.error and len(run.error.splitlines()) == 2 and TOKEN not in run.error
    assert not run.data(WIDGET) and ("A scripted answer" not in run.text or "partial" in run.text)
    nb.run("%gemini c")
    assert nb.value("x") == "kept" and list(map(said, server.requests)) == [["a"], ["a", "bad"], ["a", "c"]]


@pytest.mark.parametrize(
    ("variables", "line", "messages"),
    [
        ({"GEMINI_API_KEY": None}, "", ["GEMINI_API_KEY", "-m local"]),
        ({"GEMINI_API_KEY": "wrong-secret-key"}, "", ["API key was refused"]),
        ({"GEMINI_API_KEY": "“wrong-secret-key”"}, "", ["Copy it again"]),
        ({"GOOGLE_GEMINI_BASE_URL": NOWHERE}, "", ["Cannot reach 127.0.0.1:9"]),
        ({}, "-m gemini-nope", ["model or agent is unknown", "gemini-nope"]),
    ],
)
def test_set_up_failures(nb, variables, line, messages):
    nb.restart(**variables)
    error = nb.fails(f"%gemini {line} hi")
    assert all(message in error for message in messages) and "wrong-secret-key" not in error


def test_retries_honour_the_wait_and_count_down(nb, server):
    server.rules += [
        {"times": 1, "fault": {"status": 429, "message": "Please retry in 1.2s."}},
        {"times": 1, "fault": {"status": 503, "wait": 0.1}},
        {
            "times": 1,
            "fault": {
                "kind": "error_event",
                "code": "service_unavailable",
                "message": "retry in 5ms",
                "after": 2,
            },
        },
    ]
    started = time.monotonic()
    run = nb.start("%gemini hi")
    nb.until(lambda: "Retry 1 of 5 in 1 s" in nb.widget_text())
    assert not nb.finish(run).error and len(server.bodies) == 4 and time.monotonic() - started > 1.3


def test_retries_end(nb, server):
    server.rules.append({"fault": {"status": 503, "wait": 0}})
    assert "busy" in nb.fails("%gemini hi") and len(server.bodies) == 6


def test_interrupt_keeps_the_partial_text(nb, server, gate):
    server.rules.append(
        {"when": "slow", "say": "Partial text " * 50, "chunks": 50, "gate": gate, "gate_after": 5}
    )
    run = nb.start("%gemini -o x slow")
    nb.until(lambda: "Partial text" in run.text)
    nb.interrupt()
    nb.finish(run)
    assert run.error_name == "Interrupted"
    assert "Partial text" in run.text
    assert "Interrupted: this is a partial" in run.text
    assert "about" in run.text
    assert not nb.widgets
    assert not nb.value("'x' in globals()")
    nb.run("%gemini next")
    assert said(server.requests[-1]) == ["next"]
    assert next(iter(server.service.runs.values())).accumulator.status == "cancelled"
