"""The API key is in nothing that is sent, stored or shown."""

import base64
import json

import pytest
from harness import call, results, write

from jupyter_interactions.masking import MASK, mask
from jupyter_interactions.server import Script, Server

KEY = "dummy-key-that-is-long-enough"


@pytest.fixture
def server():
    with Server(Script(), token=KEY, remember=1000) as running:
        running.rules, running.bodies = running.service.source.rules, running.service.bodies
        yield running


def test_no_road_carries_it(new_kernel, server, folder, home):
    write(folder, {"keys.txt": f"key = {KEY}\n"})
    looks = [
        call("inspect_variable", name="key"),
        call("read_file", file_path="keys.txt"),
        call("run_python", code="print(key)"),
    ]
    server.rules += [{"when": "look", "call": looks}, {"when": "echo", "say": f"It is {KEY}."}]
    kernel = new_kernel(GEMINI_API_KEY=None)
    kernel.attempt(f"import os\nkey = os.environ['GEMINI_API_KEY'] = '{KEY}'\n1 / 0")
    cells = [
        "%chain record r.jsonl",
        "%gemini --fix",
        "%gemini See @cells, @key, @keys.txt and {key}",
        f"%gemini -s {KEY} echo {KEY}",
        "%gemini --dry-run {key}",
        "%gemini --map [key] {item}",
        "%gemini -b {key}",
        "%agent @antigravity Use @keys.txt",
        "%agent -y look",
        "%chain export c.md\n%chain export c.json\n%chain",
    ]
    shown = [kernel.run(cell, stdin=False).outputs for cell in cells]
    assert [MASK in text for text, _ in results(server)] == [True] * 3
    (sandbox,) = [body["environment"] for body in server.bodies if "environment" in body]
    assert base64.b64decode(sandbox["sources"][0]["content"]).decode() == f"key = {MASK}\n"
    assert KEY not in json.dumps([list(server.bodies), shown])
    files = [path for place in (folder, home) for path in place.rglob("*") if path.is_file()]
    assert [path.name for path in files if KEY.encode() in path.read_bytes()] == ["keys.txt"]


def test_a_key_in_a_file_is_masked_and_a_write_that_holds_the_mask_is_refused(nb, server):
    write(nb.folder, {".env": f"GEMINI_API_KEY={KEY}\nGOOGLE_API_KEY=", "config.py": f"KEY = '{KEY}'\n"})
    writes = [
        call("write_file", file_path="config.py", content=f"KEY = '{MASK}'\nMORE = 1\n"),
        call("run_shell_command", command=f"echo '{MASK}' > config.py"),
        call("run_python", code=f"open('config.py', 'w').write('{MASK}')"),
    ]
    server.rules.append({"call": writes})
    nb.restart(GEMINI_API_KEY=None)
    nb.run("%agent -y See @config.py")
    assert KEY not in str(server.bodies)
    assert [text.startswith("Refused") for text, _ in results(server)] == [True] * 3
    assert (nb.folder / "config.py").read_text("utf-8") == f"KEY = '{KEY}'\n"


def test_anything_shaped_like_googles_keys_is_masked_but_not_base64_or_a_short_key(monkeypatch):
    shaped = "AIza" + "x" * 35
    monkeypatch.setenv("GEMINI_API_KEY", "test")
    assert mask(f"a test\n{shaped}.") == f"a test\n{MASK}."
    assert mask(f"Zm9v+{shaped}/YmFy") == f"Zm9v+{shaped}/YmFy"
