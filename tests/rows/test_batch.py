"""`--tier batch`, through the SDK."""

import asyncio
import json

import httpx2
import pytest
from google.genai import types
from harness import SHARED, until
from PIL import Image

from jupyter_interactions.api.batches import BatchApi, result_in
from jupyter_interactions.api.client import Client

WIRE = SHARED / "wire" / "batch"
CELL = "%gemini --map range(6) --tier batch -o job n{item}"
ANSWERS = "[row['answer'] for row in job.result()]"
WANTED = [f"N{n}" for n in range(6)]
needs_wire = pytest.mark.skipif(not WIRE.exists(), reason="../shared is absent")


def echo(request):
    return {"say": request.prompt.upper()}


@pytest.fixture
def batches(server):
    return server.service.batches


@pytest.fixture
def held(server, gate):
    """A batch answers three rows, and then waits for the gate."""
    server.rules += [{"when": "n3", "say": "N3", "gate": gate, "gate_after": 0}, echo]


def test_rows_are_matched_by_key_cost_half_and_replay_like_any_other(nb, server, batches):
    server.rules.append(echo)
    nb.run(CELL, "a")
    assert nb.value(ANSWERS) == WANTED and len(batches) == 1
    nb.run("from jupyter_interactions import ask\nplain = ask('n{item}', map=range(6), fresh=True)")
    assert (
        nb.value("job.turn().cost / plain.cost") == pytest.approx(0.5)
        and nb.value("job.turn().source") == "scripted"
    )
    nb.restart()
    nb.run(CELL, "a")
    assert nb.value(ANSWERS) == WANTED and len(batches) == 1
    nb.run("%chain forget rows")
    assert not batches


def test_it_outlives_the_kernel_and_only_new_rows_are_sent(new_kernel, server, batches, held, gate):
    first = new_kernel()
    first.run(CELL, "a")
    until(lambda: len(server.requests) == 4)
    first.kill()
    second = new_kernel()
    assert "paid for twice" in second.fails("%gemini --map range(2) n{item}")
    second.run(CELL.replace("6", "8"), "a")
    until(lambda: len(batches) == 2)
    gate.set()
    assert second.value(ANSWERS) == [*WANTED, "N6", "N7"] and len(server.requests) == 8
    assert "unfinished" not in second.run("%jobs").text


def test_a_kernel_without_the_cell_collects_it(new_kernel, server, batches, held, gate):
    first = new_kernel()
    first.run(CELL, "a")
    id = first.value("job.id")
    until(lambda: len(server.requests) == 4)
    first.kill()
    gate.set()
    second = new_kernel()
    assert "Run its cell" in second.run(f"%jobs wait {id}").text
    second.run("%gemini --map range(6) -o table n{item}")
    assert second.value("[row['answer'] for row in table]") == WANTED and len(server.requests) == 6


@pytest.mark.parametrize("restarts", [False, True])
def test_a_cancel_keeps_the_rows_that_were_answered(nb, server, batches, held, gate, restarts):
    nb.run(CELL, "a")
    id = nb.value("job.id")
    until(lambda: len(server.requests) == 4)
    if restarts:
        nb.restart()
    assert "was cancelled" in nb.run(f"%jobs cancel {id}").text
    assert [batch.state for batch in batches.values()] == ["CANCELLED"]
    nb.run(CELL, "a")
    gate.set()
    nb.run("%gemini --map range(6) n{item}")
    assert len(batches) == 1 and sorted(request.prompt for request in list(server.requests)[4:]) == [
        "n3",
        "n4",
        "n5",
    ]


def test_a_batch_whose_name_was_lost_is_found_and_not_sent_again(new_kernel, server, batches):
    nb = new_kernel()
    server.rules.append(echo)
    nb.run("""
from jupyter_interactions import ServiceError
from jupyter_interactions.api.batches import BatchApi
create = BatchApi.create
async def lose(*given):
    await create(*given)
    raise ServiceError("Cut.", "cut")
BatchApi.create = lose""")
    assert "never came back" in nb.fails(CELL + "\njob.result()", "a")
    nb = new_kernel()
    nb.run(CELL, "a")
    assert nb.value(ANSWERS) == WANTED and len(batches) == 1


@pytest.mark.parametrize("limit", ["LARGEST_FILE = 400", "MOST_TOKENS = 2"])
def test_it_splits_at_the_limits_and_waits_for_room(new_kernel, server, batches, limit):
    nb = new_kernel()
    server.rules.append(lambda request: echo(request) | {"delay": 0.05})
    server.service.most_batches = 1
    nb.run(f"from jupyter_interactions.api import batches\nbatches.{limit}\n{CELL}")
    assert nb.value(ANSWERS) == WANTED and len(batches) >= 3 and len(server.requests) == 6


def test_failed_rows_keep_their_errors_and_alone_are_sent_again(nb, server, batches):
    server.rules += [
        {"when": "n1", "fault": {"status": 400, "message": "No."}, "times": 1},
        {"when": "n2", "say": "not a number", "times": 1},
        {"say": "7"},
    ]
    cell = CELL.replace("-o job", "--schema int -o job")
    nb.run(cell, "a")
    errors = nb.value("[row['error'] for row in job.result()]")
    assert "No." in errors[1] and "schema" in errors[2] and errors.count(None) == 4
    nb.run(cell, "a")
    assert nb.value(ANSWERS) == [7] * 6 and [len(batch.requests) for batch in batches.values()] == [6, 2]


def test_requests_fit_the_sdks_types(nb, batches):
    Image.new("RGB", (8, 8)).save(nb.folder / "dot.png")
    nb.run(
        "%gemini --map ['a'] --tier batch -s Brief --think low --think high --seed 1 --max-tokens 99 --schema int -o job @dot.png {item}"
    )
    nb.value("len(job.result())")
    levels = set()
    for batch in batches.values():
        (line,) = batch.requests
        request = line["request"]
        assert set(request) == {"contents", "systemInstruction", "generationConfig"}
        content = types.Content.model_validate_json(json.dumps(request["contents"][0]))
        assert any(
            part.inline_data and part.inline_data.data.startswith(b"\x89PNG") for part in content.parts
        )
        assert types.Content.model_validate(request["systemInstruction"]).parts[0].text == "Brief"
        config = types.GenerationConfig.model_validate(request["generationConfig"])
        assert (config.seed, config.max_output_tokens, config.response_mime_type) == (
            1,
            99,
            "application/json",
        )
        levels.add(config.thinking_config.thinking_level)
    assert levels == {types.ThinkingLevel.LOW, types.ThinkingLevel.HIGH}


def test_what_batch_lacks_is_refused_by_name(nb, server, batches):
    for flags, name in [
        ("-t google_search", "--tool"),
        ("--pack 2", "--pack"),
        ("--no-store", "--no-store"),
        ("-m local", "local model"),
        ("--think xhigh", "xhigh"),
    ]:
        assert name in nb.fails(f"%gemini --map [1] --tier batch {flags} {{item}}")
    assert "--map" in nb.fails("%gemini --tier batch Hi")
    nb.run("%gemini --no-store Secret")
    assert "--no-store" in nb.fails(CELL) and not batches and not server.service.files


@needs_wire
def test_recorded_results_and_states_are_read():
    recorded = json.loads((WIRE / "file-job-state.json").read_text())
    result = result_in({"response": recorded["results"][1]["body"]})
    assert (result.steps[0]["content"][0]["text"], result.model, result.problem) == (
        "Albany",
        "gemini-3.5-flash",
        "",
    )
    assert result.usage.total == recorded["results"][1]["body"]["usageMetadata"]["totalTokenCount"]

    async def state_in(body):
        client = Client(
            "http://127.0.0.1",
            "dummy",
            transport=httpx2.MockTransport(lambda _: httpx2.Response(200, json=body)),
        )
        return await BatchApi(client).get(body["name"])

    bodies = [json.loads((WIRE / f"inline-{name}.json").read_text()) for name in ("created", "running")]
    states = [asyncio.run(state_in(body)) for body in [*bodies, recorded["batch"]]]
    assert [state.has_ended for state in states] == [False, False, True]
    assert states[2].results == recorded["batch"]["response"]["responsesFile"]


@needs_wire
def test_our_server_uses_only_fields_that_the_service_does():
    from jupyter_interactions.server.batches import Batch

    theirs = json.loads((WIRE / "file-job-state.json").read_text())["batch"]
    ours = Batch("id", "model", "label", "files/a", [], state="SUCCEEDED").described()
    assert ours.keys() == theirs.keys() and all(
        ours[name].keys() <= theirs[name].keys() for name in ("metadata", "response")
    )


@pytest.mark.parametrize(
    ("response", "words"),
    [
        ({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}, "Blocked"),
        ({"candidates": [{"finishReason": "SAFETY"}]}, "Blocked"),
        (
            {"candidates": [{"finishReason": "MAX_TOKENS", "content": {"parts": [{"text": "Ha"}]}}]},
            "cut short",
        ),
        (
            {
                "candidates": [
                    {"finishReason": "STOP", "content": {"parts": [{"text": "Hm", "thought": True}]}}
                ]
            },
            "empty",
        ),
    ],
)
def test_a_result_that_is_no_answer(response, words):
    assert words in result_in({"response": response}).problem
