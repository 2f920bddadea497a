"""The local model: a real one in llama.cpp, and a chat-completions endpoint."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from harness import NOWHERE, said, until
from smollm import model_file


@contextmanager
def serving(reply):
    """A loopback server; `reply(path, body)` gives the headers and the content."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            headers, content = reply(self.path, self.rfile.read(int(self.headers.get("content-length", 0))))
            self.send_response(200)
            for header in (headers | {"content-length": len(content)}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}"
        http.shutdown()


def test_a_conversation_on_a_real_model_from_a_hub(new_kernel, server):
    weights = model_file().read_bytes()

    def hub(path, _):
        if "/tree/" in path:
            names = ["README.md", "smol-Q2_K.gguf", "smol-F16.gguf"]
            return {}, json.dumps(
                [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
            ).encode()
        return {"etag": '"abc"', "x-repo-commit": "0" * 40}, weights if path.endswith("F16.gguf") else b"{}"

    with serving(hub) as url:
        kernel = new_kernel(
            GEMINI_API_KEY=None, HF_ENDPOINT=url, JUPYTER_INTERACTIONS_LOCAL_MODEL="us/smol:F16"
        )
        kernel.run("%gemini -m local --seed 1 --max-tokens 30 My name is Ada and I live in Paris.")
    run = kernel.run("%gemini --seed 1 --max-tokens 40 -o reply Which city do I live in?")
    assert "Paris" in kernel.value("reply") and "local model smol-F16" in run.text and "free" in run.text
    kernel.run("%gemini --schema Literal['Paris', 'Rome'] --seed 1 -o place My city?")
    assert kernel.value("place") in ("Paris", "Rome")
    assert "does not support --think" in kernel.fails("%gemini --think high hi") and not server.bodies
    (child,) = psutil.Process(kernel.manager.provisioner.pid).children()
    psutil.Process(kernel.manager.provisioner.pid).kill()
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.fixture
def chat(nb):
    """A chat-completions endpoint that sends the deltas of `replies`, in turn."""
    seen, replies = [], []

    def reply(path, body):
        seen.append(json.loads(body) | {"path": path})
        deltas = (
            replies.pop(0)
            if replies
            else [{"reasoning": "Hm."}, {"content": "Local "}, {"content": "words."}]
        )
        choices = [*({"delta": delta} for delta in deltas), {"delta": {}, "finish_reason": "stop"}]
        return {}, "".join(f"data: {json.dumps({'choices': [choice]})}\n\n" for choice in choices).encode()

    with serving(reply) as url:
        nb.restart(JUPYTER_INTERACTIONS_LOCAL_URL=url, JUPYTER_INTERACTIONS_LOCAL_MODEL="qwen3:4b")
        yield seen, replies


def test_a_conversation_moves_between_gemini_and_local_only_when_told(nb, server, chat):
    nb.run("%gemini -s Terse a")
    assert "local model qwen3:4b" in nb.run("%gemini -m local b").text
    nb.run("%gemini c")
    assert len(server.bodies) == 1
    last = chat[0][-1]
    assert (last["path"], last["model"]) == ("/v1/chat/completions", "qwen3:4b")
    assert [m["content"] for m in last["messages"]] == [
        "Terse",
        "a",
        "A scripted answer to: a",
        "b",
        "Local words.",
        "c",
    ]
    nb.run("%gemini -m gemini-flash-latest d")
    assert said(server.requests[-1]) == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"LOCAL_MODEL": "missing.gguf"}, "neither a file nor"),
        ({"LOCAL_MODEL": "notes.txt"}, "not a GGUF file"),
        ({"LOCAL_MODEL": "broken.gguf"}, "cannot load"),
        ({"LOCAL_URL": NOWHERE}, "does not answer"),
    ],
)
def test_a_missing_model_is_named(nb, settings, message):
    (nb.folder / "notes.txt").write_bytes(b"notes")
    (nb.folder / "broken.gguf").write_bytes(b"GGUF and no more")
    nb.restart(**{f"JUPYTER_INTERACTIONS_{name}": value for name, value in settings.items()})
    assert message in nb.fails("%gemini -m local hi")


def test_functions_on_the_local_model(nb, chat):
    seen, replies = chat
    parts = [{"name": "double", "arguments": '{"n"'}, {"arguments": ": 4}"}]
    replies.append([{"tool_calls": [{"index": 0, "function": part}]} for part in parts])
    nb.run("def double(n: int): return 2 * n\n%gemini -m local -t double go")
    called, result = seen[1]["messages"][1:]
    assert seen[0]["tools"][0]["function"]["name"] == "double"
    assert result == {"role": "tool", "tool_call_id": called["tool_calls"][0]["id"], "content": "8"}
    (nb.folder / "a.png").write_bytes(b"png")
    assert "does not support image input" in nb.fails("%gemini @a.png")
