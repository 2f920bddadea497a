"""Against an Interactions server that we did not write."""

import json
import re
import shutil
import subprocess

import pytest

FIXTURES = [
    {"match": {"userMessage": "story"}, "response": {"content": "Once upon a time, 日本語 too. " * 9}},
    {
        "match": {"userMessage": "limit"},
        "response": {"error": {"message": "Slow down", "type": "rate_limit"}, "status": 429},
    },
    {"match": {"userMessage": "broken"}, "response": {"error": {"message": "Not valid"}, "status": 400}},
    {
        "match": {"userMessage": "cut"},
        "response": {"content": "word " * 99},
        "truncateAfterChunks": 4,
        "latency": 20,
    },
    {
        "match": {"userMessage": "weather"},
        "response": {"toolCalls": [{"id": "c1", "name": "weather", "arguments": '{"city":"Oslo"}'}]},
    },
    {"match": {"toolCallId": "c1"}, "response": {"content": "Cold."}},
]


@pytest.fixture(scope="module")
def aimock(tmp_path_factory):
    folder = tmp_path_factory.mktemp("aimock")
    (folder / "fixtures.json").write_text(json.dumps({"fixtures": FIXTURES}), "utf-8")
    install = [
        shutil.which("npm"),
        "install",
        "--silent",
        "--ignore-scripts",
        "--prefix",
        folder,
        "@copilotkit/aimock@1.44",
    ]
    subprocess.run(install, check=True)
    command = [
        shutil.which("node"),
        "node_modules/@copilotkit/aimock/dist/cli.js",
        "-p",
        "0",
        "-f",
        "fixtures.json",
    ]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        yield next(found[0] for line in process.stdout if (found := re.search(r"http://127.0.0.1:\d+", line)))
        process.kill()


@pytest.fixture
def mocked(nb, aimock):
    nb.restart(GOOGLE_GEMINI_BASE_URL=aimock, JUPYTER_INTERACTIONS_RETRIES=0)
    return nb


def test_streaming(mocked):
    run = mocked.run("%gemini -o a a story\n%gemini -o b another story")
    assert mocked.value("a, b") == (FIXTURES[0]["response"]["content"],) * 2 and "via 127.0.0.1" in run.text


@pytest.mark.parametrize(
    ("prompt", "message"),
    [("limit", "Slow down"), ("broken", "Not valid"), ("cut", "before the answer was complete")],
)
def test_errors(mocked, prompt, message):
    assert message in mocked.fails(f"%gemini {prompt}")


def test_a_function_round_trip(mocked):
    mocked.run(
        "seen = []\ndef weather(city: str): seen.append(city); return -3\n%gemini -t weather -o a The weather?"
    )
    assert mocked.value("seen, a") == (["Oslo"], "Cold.")
