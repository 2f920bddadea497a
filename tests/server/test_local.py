"""The local model: a real one in llama.cpp, and a chat-completions endpoint."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psutil
import pytest
from harness import NOWHERE, said, until
from smollm import model_file

from jupyter_interactions.server.prompted_tools import calls_in, with_tools_in_prompt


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
    (kernel.folder / "a.png").write_bytes(b"png")
    assert "does not support image input" in kernel.fails("%gemini @a.png")
    kernel.run("def stock(part: str) -> int: return 1\nfrom jupyter_interactions import ask")
    kernel.run("turn = ask('Hello', model='local', alone=True, seed=1, max_tokens=2, tools=[stock])")
    assert kernel.value("turn.usage.input") > 100
    assert "does not support --think" in kernel.fails("%gemini --think high hi") and not server.bodies
    (child,) = psutil.Process(kernel.manager.provisioner.pid).children()
    psutil.Process(kernel.manager.provisioner.pid).kill()
    until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


@pytest.fixture
def chat(nb):
    """A chat-completions endpoint that sends the deltas of `replies`, in turn."""
    seen, replies = [], []

    def reply(path, body):
        if not body:
            return {}, b"not llama.cpp"
        seen.append(json.loads(body) | {"path": path})
        deltas = (
            replies.pop(0)
            if replies
            else [{"reasoning": "Hm."}, {"content": "Local "}, {"content": "words."}]
        )
        chunks = [delta if "usage" in delta else {"choices": [{"delta": delta}]} for delta in deltas]
        chunks.append({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        return {}, "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()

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


def test_images_and_thinking_are_passed_on(nb, chat):
    (nb.folder / "a.png").write_bytes(b"png")
    (nb.folder / "a.mp3").write_bytes(b"mp3")
    nb.run("%gemini -m local --think high See @a.png")
    assert chat[0][0]["reasoning_effort"] == "high"
    assert chat[0][0]["messages"][0]["content"][1] == {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64,cG5n"},
    }
    assert "does not support audio input" in nb.fails("%gemini @a.mp3")


@pytest.mark.parametrize(
    ("counts", "is_cut"), [([4096], True), ([2050], True), ([4300, 4090], True), ([4300, 4320], False)]
)
def test_a_prompt_that_the_server_cut_is_an_error(nb, chat, counts, is_cut):
    chat[1].extend([{"content": "Words."}, {"usage": {"prompt_tokens": count}}] for count in counts)
    error = nb.attempt(
        "text = 'word ' * 4000\n%gemini -m local Sum up @text" + "\n%gemini More" * (len(counts) - 1)
    ).error
    assert ("OLLAMA_CONTEXT_LENGTH" in error) == is_cut == bool(error)


def test_a_template_with_no_tools_gets_them_in_the_prompt():
    function = {"name": "stock", "arguments": '{"part": "bolt"}'}
    messages = [
        {"role": "user", "content": "Bolts?"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": "40"},
    ]
    system, _, called, result = with_tools_in_prompt({"messages": messages, "tools": [{"name": "stock"}]})[
        "messages"
    ]
    assert '"stock"' in system["content"] and result["content"].startswith("stock returned: 40")
    assert calls_in("Let me look. " + called["content"]) == ("Let me look.", [function])
    assert calls_in('stock({"part": "bolt"})') == ("", [function])
    assert calls_in("<tool_call>[{broken") == ("<tool_call>[{broken", [])


@pytest.mark.large_model
@pytest.mark.timeout(1800)
def test_a_real_model_calls_a_function_and_uses_its_result(new_kernel):
    kernel = new_kernel(JUPYTER_INTERACTIONS_LOCAL_MODEL=model_file("1.7B"))
    kernel.run(
        "asked = []\ndef stock(part: str) -> int:\n    'How many of a part are in stock.'\n    asked.append(part); return 7319"
    )
    kernel.run(
        "%gemini -m local --seed 1 --max-tokens 80 -t stock -o got How many bolts are in stock?", timeout=1500
    )
    assert "bolt" in kernel.value("asked")[0] and "7319" in kernel.value("got").replace(",", "")
