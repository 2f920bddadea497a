"""The unmodified SDK, with its typed calls, against the embedded server."""

import json
import re
import subprocess
import sys

import pytest
from google import genai
from google.genai._interactions import APIStatusError

from jupyter_interactions import SetupError
from jupyter_interactions.server import Script

MODEL = "gemini-flash-latest"


def connect(url, key):
    options = {"base_url": url, "api_version": "v1beta", "retry_options": {"attempts": 1}}
    return genai.Client(vertexai=False, api_key=key, http_options=options)


@pytest.fixture
def sdk(server):
    with connect(server.url, server.token) as client:
        yield client.interactions


def test_store_chain_stream_get_delete(sdk, server):
    first = sdk.create(model=MODEL, input="one")
    events = list(sdk.create(model=MODEL, input="two", previous_interaction_id=first.id, stream=True))
    assert first.output_text == "A scripted answer to: one" and len(server.requests[1].history) == 4
    assert (
        not [event for event in events if "Unknown" in repr(event)]
        and events[-1].interaction.status == "completed"
    )
    assert [step.type for step in sdk.get(first.id).steps] == ["user_input", "thought", "model_output"]
    sdk.delete(first.id)
    with pytest.raises(APIStatusError, match="Requested entity was not found"):
        sdk.get(first.id)
    assert not sdk.create(model=MODEL, input="private", store=False).id


USER = {"type": "user_input", "content": [{"type": "text", "text": "a"}]}
CALL = {"type": "function_call", "id": "1", "name": "f", "arguments": {}}
RESULT = {"type": "function_result", "call_id": "1", "result": "x"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"extra": 1}, "Unknown parameter 'extra'"),
        ({"generation_config": {"top_k": 1}}, "Unknown parameter 'top_k'"),
        ({"agent": "x"}, "Exactly one"),
        ({"previous_interaction_id": "invented"}, "Request contains an invalid argument"),
        ({"background": True, "store": False}, "requires 'store'"),
        ({"background": True, "model": "gemini-2.5-flash"}, "does not support background"),
        ({"input": [{"type": "document", "mime_type": "text/plain", "data": "YQ=="}]}, "mime_type"),
        ({"input": [USER, RESULT]}, "invalid argument"),
        ({"input": [USER, CALL, RESULT]}, "signature"),
        ({"tools": [{"type": "file_search"}, {"type": "google_search"}]}, "file_search"),
    ],
)
def test_it_refuses_what_the_service_refuses(sdk, body, message):
    with pytest.raises(APIStatusError, match=message) as raised:
        sdk.create(model=MODEL, input="hi", extra_body=body)
    assert raised.value.status_code == 400


def test_serve_prints_its_address_and_needs_its_token(environment, folder):
    (folder / "script.json").write_text("\ufeff" + json.dumps([{"say": "From the file."}]), "utf-8")
    command = [
        sys.executable,
        "-c",
        "from jupyter_interactions.cli import main; main()",
        "serve",
        "--script",
        "script.json",
    ]
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, token = re.findall("=(.*)", "".join(process.stdout.readline() for _ in range(3)))
            with connect(url, token) as right, connect(url, "wrong") as wrong:
                assert right.interactions.create(model=MODEL, input="hi").output_text == "From the file."
                with pytest.raises(APIStatusError, match="API_KEY_INVALID"):
                    wrong.interactions.create(model=MODEL, input="hi")
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[{", "line 1"),
        ("{}", "list of rules"),
        ('[{"sya": 1}]', "unknown key"),
        ('[{"then": {"jsno": 1}}]', "unknown key 'jsno' Did you mean json"),
        ('[{"then": {"when": "a"}}]', "unknown key 'when'"),
        ('[{"gate": 1}]', "unknown key 'gate'"),
        ("[3]", "a rule must be an object, not 3"),
        ('[{"when": "("}]', "`when` is not a regular expression: missing"),
        ('[{"fault": {"kind": "snap"}}]', "`fault.kind` should be 'cut', .* or 'malformed', not 'snap'"),
    ],
)
def test_a_bad_script_names_its_fault(tmp_path, text, message):
    (tmp_path / "script.json").write_text(text, "utf-8")
    with pytest.raises(SetupError, match=message):
        Script.load(tmp_path / "script.json")
