"""Recorded traffic, served byte for byte to the real SDK."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import SHARED

WIRE = SHARED / "wire"
pytestmark = pytest.mark.skipif(not WIRE.is_dir(), reason="the recorded traffic in ../shared/wire is absent")
NOT_TURNS = ("error-", "docs-error", "environment-", "deep-research-created")
ANSWERS = sorted(path.name for path in WIRE.glob("*.json*") if not path.name.startswith(NOT_TURNS))


def events(name):
    return [json.loads(line) for line in (WIRE / name).read_text("utf-8").splitlines()]


@pytest.fixture
def play(nb):
    queue = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("content-length", 0)))
            name = queue.pop(0)
            self.send_response(int(name.split("-")[1]) if name.startswith("error-") else 200)
            self.send_header(
                "content-type", "text/event-stream" if name.endswith("l") else "application/json"
            )
            self.end_headers()
            if not name.endswith("l"):
                self.wfile.write((WIRE / name).read_bytes())
                return
            for event in events(name):
                self.wfile.write(f"event: {event['event_type']}\ndata: {json.dumps(event)}\n\n".encode())
            self.wfile.write(b"event: done\ndata: [DONE]\n\n")

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        nb.run(
            f"import jupyter_interactions as ji\nji.configure(retries=0, base_url='http://127.0.0.1:{http.server_port}')"
        )
        yield lambda *names: queue.extend(names)
        http.shutdown()


@pytest.mark.parametrize("name", ANSWERS)
def test_a_recorded_answer_gives_its_steps(nb, play, name):
    play(name, "function-followup.json")
    run = nb.run("t = ji.ask('hi')")
    steps = nb.value("[dict(step) for step in t.steps]")
    assert "via 127.0.0.1" in run.text
    if name.endswith(".json"):
        expected = [
            step for step in json.loads((WIRE / name).read_bytes())["steps"] if step["type"] != "user_input"
        ]
        assert steps[: len(expected)] == expected
        return
    starts = [event["step"] for event in events(name) if event["event_type"] == "step.start"]
    assert [step["type"] for step in steps[: len(starts)]] == [step["type"] for step in starts]
    for index, step in enumerate(steps[: len(starts)]):
        deltas = [event["delta"] for event in events(name) if "delta" in event and event["index"] == index]
        blocks = step.get("content", [])
        assert "".join(b.get("text", "") for b in blocks) == "".join(d.get("text", "") for d in deltas)
        assert [b["data"] for b in blocks if "data" in b] == [d["data"] for d in deltas if "data" in d]
        assert [a for b in blocks for a in b.get("annotations", [])] == [
            a for d in deltas for a in d.get("annotations", [])
        ]
        assert [s["text"] for s in step.get("summary", [])] == [
            d["content"]["text"] for d in deltas if "content" in d
        ]
        assert step.get("signature") == next((d["signature"] for d in deltas if d.get("signature")), None)
        for delta in deltas:
            if delta.get("type") == "arguments_delta":
                assert step["arguments"] == json.loads(delta["arguments"])
            elif delta.get("type") == step["type"]:
                assert step | delta == step


@pytest.mark.parametrize("name", sorted(path.name for path in WIRE.glob("*error-*")))
def test_a_recorded_error_gives_its_message(nb, play, name):
    play(name)
    body = events(name)[0] if name.endswith("l") else json.loads((WIRE / name).read_bytes())
    assert body["error"]["message"] in nb.fails("%gemini hi")


def test_recorded_citations_are_links(nb, play):
    play("search-citations.events.jsonl")
    run = nb.run("%gemini hi")
    assert r"<sup>[\[1\]](https://vertexaisearch" in run.markdown and "Google Search: <a href" in run.markdown
    assert "<style" not in run.markdown and "Sources:" in run.markdown


def shape(event):
    inner = event.get("delta") or event.get("step") or event.get("interaction") or {}
    return event["event_type"], inner.get("type"), frozenset(event), frozenset(inner)


def test_our_servers_events_have_recorded_shapes(nb, server):
    server.rules.append(
        {"think": "Hm.", "say": "Hi.", "annotations": [], "call": [{"name": "f"}], "then": {"say": "Done."}}
    )
    nb.run("%gemini hi")
    recorded = [event for path in WIRE.glob("*.jsonl") for event in events(path.name)]
    ours = [event for run in server.service.runs.values() for event in run.events]
    assert len(ours) > 15 and set(map(shape, ours)) <= set(map(shape, recorded))
    assert (
        ours[-1]["interaction"]["usage"].keys()
        <= events("text.events.jsonl")[-1]["interaction"]["usage"].keys()
    )
