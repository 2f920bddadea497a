"""The service's own replies get the right handling and remedy, through the SDK."""

import json
import time

import pytest
from harness import SHARED, TOKEN, agent_file, write
from protocols import replying

from jupyter_interactions.api.accumulator import StreamAccumulator
from jupyter_interactions.api.endpoint import Endpoint
from jupyter_interactions.api.failures import from_body
from jupyter_interactions.steps import Usage
from jupyter_interactions.turn.costs import agent_price, price
from jupyter_interactions.turn.routes import request_body
from jupyter_interactions.turn.spec import RequestSpec

FAULTS = SHARED / "wire/faults"
needs_shared = pytest.mark.skipif(not FAULTS.is_dir(), reason="needs ../shared/wire/faults")
BLOCKED = "safety recitation language prohibited_content spii blocklist content_blocked image_safety image_prohibited_content image_recitation image_other"
OUTPUT = "malformed_function_call malformed_tool_call unexpected_tool_call too_many_tool_calls no_image"
CODES = [
    ("rate_limit_exceeded too_many_requests", 429, "Wait a minute", 2),
    ("service_unavailable", 503, "Wait a minute", 2),
    ("aborted", 409, "Wait a minute", 2),
    ("quota_exceeded", 429, "-m gemini-flash-lite-latest", 1),
    ("payment_required", 402, "Add credit", 1),
    ("failed_precondition", 400, "billing", 1),
    ("authentication", 401, "Your key came from GEMINI_API_KEY", 1),
    ("permission_denied", 403, "may use the model", 1),
    ("model_not_found", 404, "Check its id", 1),
    ("not_found", 404, "Not found", 1),
    ("invalid_request parameter_unknown out_of_range missing_thought_signature", 400, "was refused", 1),
    ("already_exists", 409, "was refused", 1),
    ("unimplemented", 501, "was refused", 1),
    ("api_error deadline_exceeded", 500, "The service failed", 1),
    ("cancelled", 499, "was cancelled", 1),
    (BLOCKED, 400, "blocked again", 1),
    (OUTPUT, 400, "output was not usable", 1),
]


def refusal(status, code, message="Retry in 1ms."):
    return {"fault": {"status": status, "body": {"error": {"code": code, "message": message}}}}


@pytest.mark.parametrize("where", ["http", "stream"])
def test_every_documented_code(nb, server, where):
    nb.run("%config Interactions.retries = 1")
    for codes, status, remedy, requests in CODES:
        for code in codes.split():
            in_stream = {
                "fault": {"kind": "error_event", "code": code, "message": "Retry in 1ms.", "after": 2}
            }
            server.rules[:] = [refusal(status, code) if where == "http" else in_stream]
            server.bodies.clear()
            assert remedy in nb.fails("%gemini Hi"), code
            assert len(server.bodies) == requests, code


@needs_shared
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("daily", ["flash-lite", "--pack", "-m local"]),
        ("paid-only", ["needs a key with billing"]),
        ("no-quota", ["needs a key with billing"]),
        ("spend-cap", ["spending cap is reached"]),
        ("think", ["thinking level"]),
        ("tts-chain", ["--alone"]),
        ("vertex-model", ["model or agent is unknown"]),
    ],
)
def test_a_reported_refusal_is_sent_once_and_says_what_is_needed(nb, server, name, words):
    reported = {
        item["name"]: item
        for item in map(json.loads, (FAULTS / "reported-errors.jsonl").read_bytes().splitlines())
    }
    nb.run("%gemini First")
    server.rules.append({"fault": {"status": reported[name]["status"], "body": reported[name]["body"]}})
    message = nb.fails("%gemini Second")
    assert all(word in message for word in words) and "resets" not in message and len(server.bodies) == 2
    if reported[name]["status"] == 429:
        assert words[0] in nb.fails("%gemini --map range(50) --concurrency 1 Row {item}")
        assert len(server.bodies) == 3


def test_a_stated_wait_and_rate_are_read():
    error = from_body(
        429, {"error": {"message": "(limit: 15 requests per minute). Please retry in 1m5.5s or upgrade"}}
    )
    assert (error.kind, error.wait, error.requests_a_minute) == ("busy", 65.5, 15)
    assert from_body(429, {"error": {"message": "limit: 9000 tokens per minute"}}).requests_a_minute is None


def test_a_stated_rate_sets_the_pace_of_rows(nb, server):
    times = []

    def limited(request):
        times.append(time.monotonic())
        return (
            refusal(429, "too_many_requests", "limit: 600 requests per minute. Retry in 1ms")
            if len(times) == 1
            else {}
        )

    server.rules.append(limited)
    nb.run("%gemini --map range(12) --concurrency 1 Row {item}")
    assert len(times) == 13 and times[-1] - times[1] > 1.0


def test_a_blocked_row_is_marked(nb, server):
    server.rules.append(
        {"when": "Row 1", "fault": {"kind": "error_event", "code": "safety", "message": "No.", "after": 2}}
    )
    nb.run("%gemini --map range(2) -o got Row {item}")
    assert nb.value("[row['error'] for row in got]") == [None, "Blocked by the service (safety): No."]


@pytest.mark.parametrize(
    ("reply", "requests", "words"),
    [
        (refusal(400, "safety", "No."), 1, "Blocked"),
        (
            refusal(400, "invalid_request", "The input token count (2000000) exceeds the maximum."),
            1,
            "--new @summary",
        ),
        (refusal(400, "invalid_request", "Cannot fetch content from the provided URL."), 1, "Cannot fetch"),
        (refusal(400, "invalid_request", "Request contains an invalid argument.") | {"times": 1}, 2, ""),
        (refusal(501, "unimplemented", "Not implemented.") | {"times": 1}, 2, ""),
        (refusal(400, "missing_thought_signature", "No.") | {"times": 2}, 3, ""),
    ],
)
def test_the_history_is_resent_only_for_an_error_about_it(nb, server, reply, requests, words):
    nb.run("%gemini First")
    server.rules.append(dict(reply))
    error = nb.attempt("%gemini Second").error
    assert len(server.bodies) == 1 + requests and words in error and bool(error) == bool(words)


def stream(*events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


def said_so_far(id, *texts):
    start = {"event_type": "step.start", "index": 0, "step": {"type": "model_output"}}
    deltas = [
        {"event_type": "step.delta", "index": 0, "delta": {"type": "text", "text": text}} for text in texts
    ]
    return [{"event_type": "interaction.created", "interaction": {"id": id}}, start, *deltas]


COMPLETED = {"event_type": "interaction.completed", "interaction": {"status": "completed"}}
CHECKPOINT = {"event_type": "interaction.status_update", "status": "in_progress", "continuation_token": "t1"}


@pytest.mark.parametrize("private", [False, True])
def test_an_answer_that_drops_goes_on_from_its_checkpoint(nb, private):
    *first, lost = said_so_far("one", "Kept. ", "Lost. ")
    replies = [
        stream(*first, CHECKPOINT, lost),
        stream(*said_so_far("two", "Lost too.")),
        stream(*said_so_far("three", "End."), COMPLETED),
    ]
    with replying(replies) as (url, bodies):
        nb.restart(GOOGLE_GEMINI_BASE_URL=url)
        nb.run(f"%gemini {'--no-store' * private} -o got Write.")
    assert nb.value("got") == "Kept. End."
    for body in bodies[1:]:
        assert body["continuation_token"] == "t1" and ("input" in body) == private
        assert body.get("previous_interaction_id") == (None if private else "one")


def test_it_gives_up_at_a_checkpoint_that_leads_nowhere(nb):
    with replying([stream(*said_so_far("one", "A"), CHECKPOINT)] * 9) as (url, bodies):
        nb.restart(GOOGLE_GEMINI_BASE_URL=url)
        assert "ended before" in nb.fails("%gemini Write.")
    assert len(bodies) == 4


@needs_shared
def test_the_recorded_drop_goes_on(nb):
    events = map(json.loads, (FAULTS / "checkpoint-dropped.events.jsonl").read_bytes().splitlines())
    with replying([stream(*events), stream(*said_so_far("two", " END"), COMPLETED)]) as (url, bodies):
        nb.restart(GOOGLE_GEMINI_BASE_URL=url)
        run = nb.run("%gemini -o got Write.")
    assert nb.value("got").endswith("Part I: Measure END") and "57,79" in run.text
    assert bodies[1]["continuation_token"] == "long-decode-stream-token-6"


def test_an_echoed_input_and_an_empty_error_are_skipped(nb):
    created, start, delta = said_so_far("one", "Answer.")
    echo = {
        "event_type": "step.start",
        "index": 9,
        "step": {"type": "user_input", "content": [{"type": "text", "text": "Q"}]},
    }
    events = [
        created,
        echo,
        {"event_type": "error", "error": {}},
        start,
        delta,
        {"event_type": "error"},
        COMPLETED,
    ]
    with replying([b'{"id": "one", "status": "in_progress"}', *[stream(*events)] * 5]) as (url, _):
        nb.restart(GOOGLE_GEMINI_BASE_URL=url)
        nb.run("job = %gemini -b Q\nsteps = job.turn().steps")
    assert nb.value("[step.type for step in steps]") == ["model_output"]


def test_vertex_gets_a_functions_result_as_content():
    result = {"type": "function_result", "call_id": "1", "result": "40"}
    spec = RequestSpec(Endpoint("vertex"), {"model": "gemini-3.8-flash"})
    assert request_body(spec, {"input": [result]}, background=False)["input"][0]["result"] == [
        {"type": "text", "text": "40"}
    ]


def test_a_model_that_refuses_the_background_is_named_and_a_subagents_streams(nb, server):
    assert "gemini-flash-lite-latest does not run in the background" in nb.fails(
        "%gemini -b -m gemini-flash-lite-latest Hi", stdin=False
    )
    write(nb.folder, agent_file("small", "model: flash-lite"))
    assert "A scripted answer" in nb.run("%agent -b @small Hi", stdin=False).text


def test_an_upload_with_no_address_is_named(nb):
    write(nb.folder, {"large.bin": b"x" * 2_000_000, "large.mp4": b"x" * 11_000_000})
    with replying([b'{"id": "sandbox"}'] * 30) as (url, _):
        nb.restart(GOOGLE_GEMINI_BASE_URL=url)
        assert "no address to upload to" in nb.fails("%agent @antigravity Fit @large.bin", stdin=False)
        assert "no address to upload to" in nb.fails("%gemini See @large.mp4")


def test_managed_agents_are_priced_as_their_models(nb, server):
    usage = Usage(input=3_000_000, cached=1_800_000, output=150_000)
    assert agent_price({"agent": "antigravity-x"}, usage, None, {}, []) == pytest.approx(3.195)
    searches = [{"type": "google_search_call", "arguments": {"queries": ["a", "b"]}}] * 40
    assert agent_price(
        {"agent": "deep-research-x"}, Usage(input=250_000, output=60_000), None, {}, searches
    ) == pytest.approx(2.34)
    server.rules.append(
        {
            "agent": "antigravity",
            "say": "Done.",
            "usage": {"input": 3_000_000, "cached": 1_800_000, "output": 150_000},
        }
    )
    assert "$3.19" in nb.run("%agent @antigravity Fit.\n%chain usage", stdin=False).text.replace(
        "$3.20", "$3.19"
    )


def test_fees_and_video():
    def counted(kind):
        return {"grounding_tool_count": [{"type": kind, "count": 1000}]}

    for kind in ("google_search", "google_maps"):
        assert price("gemini-3.8-flash", Usage(output=1_000_000), "flex", counted(kind)) == pytest.approx(
            3.75 + 14
        )
    video = {"output_tokens_by_modality": [{"modality": "video", "tokens": 1_000_000}]}
    assert price("gemini-omni-1.2-flash", Usage(output=1_000_000), None, video) == pytest.approx(12)


def test_a_refused_key_is_named_by_its_source(nb):
    nb.restart(GOOGLE_API_KEY="a-stale-key")
    assert "Your key came from GOOGLE_API_KEY, which wins over GEMINI_API_KEY" in nb.fails("%gemini Hi")
    write(nb.folder, {".env": "GEMINI_API_KEY=a-stale-key"})
    nb.restart(GEMINI_API_KEY=None)
    assert "Your key came from GEMINI_API_KEY in .env" in nb.fails("%gemini Hi")
    write(nb.folder, {".env": f"GEMINI_API_KEY={TOKEN}"})
    nb.run("%gemini Hi")


COLAB = """
import sys, threading, types
asked, secret = [], "a-stale-key"
def get(name):
    asked.append(threading.current_thread() is threading.main_thread())
    return secret
colab = sys.modules["google.colab"] = types.ModuleType("google.colab")
colab.userdata = sys.modules["google.colab.userdata"] = types.SimpleNamespace(get=get)
"""


def test_colabs_secret_is_read_once_on_the_kernels_thread(new_kernel):
    kernel = new_kernel(GEMINI_API_KEY=None)
    kernel.run(COLAB)
    assert "Colab's secret" in kernel.fails("%gemini Hi")
    kernel.run(f"secret = {TOKEN!r}\n%gemini --map range(30) Row {{item}}\n%gemini Again")
    assert kernel.value("asked") == [True, True]


@pytest.mark.parametrize("after_a_call", [False, True])
def test_a_job_that_resends_its_history_and_is_polled_gives_only_its_own_answer(nb, server, after_a_call):
    def rule(request):
        if request.prompt == "Two" and after_a_call and request.history[-1]["type"] == "user_input":
            return {"say": "On the way.", "call": [{"name": "forget"}]}
        if request.prompt == "Two" and "previous_interaction_id" in request.body:
            return {"fault": {"status": 404}}
        return {"say": f"About {request.prompt}."}

    server.rules.append(rule)
    server.quirks.refuse_streams = True
    nb.run("def forget(): return 1\n%gemini One\njob = %gemini -b -t forget Two\nanswer = job.result()")
    assert nb.value("answer") == "About Two." and len(server.bodies[-1]["input"]) > 2


def test_a_stream_that_echoes_a_whole_history_gives_only_the_answer():
    result = {"type": "function_result", "call_id": "ours"}
    steps = [{"type": kind} for kind in ("user_input", "model_output", "user_input", "function_call")]
    steps += [result, {"type": "thought"}, {"type": "function_result", "call_id": "the agent's own"}]
    accumulator = StreamAccumulator([result])
    accumulator.apply(
        [{"event_type": "step.start", "index": n, "step": step} for n, step in enumerate(steps)]
    )
    assert accumulator.steps == steps[-2:]
