"""Each quirk, and a reply's gate, as a plain HTTP client sees them."""

import json
import time

import httpx2
import pytest
from harness import until

STREAM = {"stream": "true"}


@pytest.fixture
def http(server):
    headers = {"x-goog-api-key": server.token}
    with httpx2.Client(base_url=f"{server.url}/v1beta", headers=headers, trust_env=False) as client:
        yield client


def create(http, **fields):
    return http.post("/interactions", json={"model": "scripted", "input": "hi"} | fields)


def start_job(http):
    """The path of a new background run."""
    return "/interactions/" + create(http, background=True).json()["id"]


def events_in(response):
    lines = [line for line in response.text.splitlines() if line.startswith("data: {")]
    return [json.loads(line.removeprefix("data: ")) for line in lines]


def test_a_quirks_refusal_is_remembered_once_and_hides_no_mistake(server, http):
    server.quirks.requests_per_minute = 1
    assert create(http).status_code == 200
    assert create(http).status_code == 429
    assert "Unknown parameter" in create(http, extra=1).text
    assert "Invalid JSON" in http.post("/interactions", content=b"{").text
    assert len(server.bodies) == 3
    assert len(server.requests) == 1


def test_the_token_is_checked_before_any_quirk(server, http):
    server.quirks.get_status = 503
    assert http.get("/interactions/any").status_code == 503
    assert "API_KEY_INVALID" in http.get("/interactions/any", headers={"x-goog-api-key": "wrong"}).text


def test_gone_status_is_only_for_an_unknown_parent(server, http, gate):
    server.rules.append({"gate": gate})
    server.quirks.gone_status = 403
    running = create(http, background=True).json()["id"]
    assert create(http, previous_interaction_id="unknown").status_code == 403
    assert create(http, previous_interaction_id=running).status_code == 400


def test_create_delay_holds_back_only_the_reply(server, http):
    server.quirks.create_delay = 30
    assert create(http).status_code == 200
    with pytest.raises(httpx2.ReadTimeout):
        http.post("/interactions", json={"model": "scripted", "input": "hi", "background": True}, timeout=0.2)
    assert until(lambda: len(server.service.runs) == 2)


def test_streams_lose_their_ids_and_usage(server, http):
    job = start_job(http)
    plain = http.get(job, params=STREAM).text
    assert "event_id" in plain
    assert "usage" in plain
    server.quirks.event_ids = False
    server.quirks.streamed_usage = False
    edited = http.get(job, params=STREAM).text
    assert "event_id" not in edited
    assert "usage" not in edited
    assert edited.endswith("[DONE]\n\n")
    assert "event_id" not in create(http, background=True, stream=True).text
    assert "usage" in http.get(job).json()


def test_a_stream_is_cut_then_resumed_or_replayed(server, http):
    job = start_job(http)
    whole = events_in(http.get(job, params=STREAM))
    server.quirks.stream_events = 4
    cut = http.get(job, params=STREAM)
    assert events_in(cut) == whole[:4]
    assert "[DONE]" not in cut.text
    resume = STREAM | {"last_event_id": whole[3]["event_id"]}
    assert events_in(http.get(job, params=resume)) == whole[4:8]
    server.quirks.ignore_last_event_id = True
    assert events_in(http.get(job, params=resume)) == whole[:4]


def test_a_second_stream_is_refused_within_the_gap(server, http, gate):
    server.rules.append({"gate": gate})
    job = start_job(http)
    with http.stream("GET", job, params=STREAM) as first:
        server.quirks.reconnect_gap = 60
        assert "Precondition" in http.get(job, params=STREAM).text
        gate.set()
        first.read()
    assert "Precondition" in http.get(job, params=STREAM).text
    server.quirks.reconnect_gap = 0
    assert http.get(job, params=STREAM).status_code == 200


def test_a_cancel_is_refused_or_late(server, http, gate):
    server.rules.append({"gate": gate})
    job = start_job(http)
    server.quirks.refuse_cancel = True
    assert http.post(f"{job}/cancel").status_code == 400
    assert http.post("/interactions/unknown/cancel").status_code == 404
    server.quirks.refuse_cancel = False
    server.quirks.cancel_lag = 0.05
    assert http.post(f"{job}/cancel").json()["status"] == "in_progress"
    assert until(lambda: http.get(job).json()["status"] == "cancelled")


@pytest.mark.parametrize(
    ("place", "steps_sent", "text_sent"),
    [({}, 0, ""), ({"gate_after": 0}, 1, ""), ({"gate_after": 2}, 2, "ab")],
)
def test_a_gate_holds_a_reply_at_its_place(server, http, gate, place, steps_sent, text_sent):
    server.rules.append({"say": "abcde", "chunks": 5, "gate": gate} | place)
    job = start_job(http)
    time.sleep(0.05)  # long enough for a reply that ignored its gate to end
    held = http.get(job).json()
    answer = held["steps"][1:]
    assert held["status"] == "in_progress"
    assert len(answer) == steps_sent
    assert "".join(block["text"] for step in answer for block in step.get("content", ())) == text_sent
    gate.set()
    assert events_in(http.get(job, params=STREAM))[-1]["interaction"]["status"] == "completed"
