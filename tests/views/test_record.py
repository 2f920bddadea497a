import sys

import nbformat
import pexpect
from bs4 import BeautifulSoup
from nbclient import NotebookClient
from nbconvert import HTMLExporter

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
BUILT_IN = {
    "google_search": ({"queries": ["tides"]}, "Searched"),
    "url_context": ({"urls": ["https://example.org"]}, "Read"),
    "code_execution": ({"code": "print('<b>')"}, "Ran code"),
    "file_search": ({}, "Searched files"),
    "google_maps": ({"queries": ["cafés"]}, "Searched maps"),
    "tool_search": ({"function_names": ["f"]}, "Looked for tools"),
    "processing": ({}, "Processed media"),
    "retrieval": ({"queries": ["q"]}, "Retrieved"),
    "mcp_server_tool": ({"n": 1}, "box: open"),
}


def test_every_kind_of_step_and_content_is_shown(nb, server):
    steps = [
        {"type": "system_input", "content": [{"type": "text", "text": "A system note"}]},
        {"type": "hologram", "size": "<huge>"},
    ]
    for kind, (arguments, _) in BUILT_IN.items():
        steps.append(
            {"type": f"{kind}_call", "id": kind, "arguments": arguments, "server_name": "box", "name": "open"}
        )
        steps.append({"type": f"{kind}_result", "call_id": kind, "result": f"<script>{kind} result"})
    content = [
        {"type": "image", "mime_type": "image/png", "data": PIXEL},
        {"type": "image", "mime_type": "image/png", "uri": "https://example.org/x.png"},
        {"type": "audio", "mime_type": "audio/l16", "data": "AAAA"},
        {"type": "video", "mime_type": "video/mp4", "data": "AAAA"},
        {"type": "document", "mime_type": "application/pdf", "data": "AAAA"},
        {"type": "smell", "of": "roses"},
    ]
    server.rules.append({"steps": [*steps, {"type": "model_output", "content": content}], "say": "Done."})
    run = nb.run("import jupyter_interactions as ji\nt = ji.ask('go')")
    soup = BeautifulSoup(run.markdown + "".join(run.data("text/html")), "html.parser")
    expected = [text for kind, (_, verb) in BUILT_IN.items() for text in (verb, f"<script>{kind} result")]
    assert [
        text for text in [*expected, "A system note", "hologram", "<huge>", "roses"] if text not in soup.text
    ] == []
    assert run.data("image/png") == [PIXEL] and not soup.find(["script", "img"])
    assert soup.audio["src"].startswith("data:audio/wav") and soup.video and soup.find("a", download=True)
    assert nb.value("t.steps[2].size, [m.kind for m in t.media]") == (
        "<huge>",
        ["image", "image", "audio", "video", "document"],
    )


def test_nbclient_and_the_html_export(server, environment, folder):
    server.rules.append(
        {"think": "Weighing <i>it</i>", "say": "From $5 to $10 <u>raw</u>\n\n```python\nx = 1\n```"}
    )
    cells = [nbformat.v4.new_code_cell(code) for code in ("%load_ext jupyter_interactions", "%%gemini\nhi")]
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=cells)).execute(env=environment, cwd=str(folder))
    output = BeautifulSoup(HTMLExporter().from_notebook_node(notebook)[0], "html.parser").select_one(
        ".jp-OutputArea"
    )
    assert "From $5 to $10 <u>raw</u>" in output.text and "Weighing <i>it</i>" in output.details.text
    assert output.pre.text.strip() == "x = 1" and "widgets" not in notebook.metadata


def test_terminal_ipython(server, environment, folder):
    server.rules.append(
        {"think": "Pondering", "say": "Plain \x1b[2Jtext streams.", "chunks": 4, "pace": 0.05}
    )
    arguments = ["-m", "IPython", "--simple-prompt", "--ext", "jupyter_interactions"]
    terminal = pexpect.spawn(
        sys.executable, arguments, env=environment, cwd=folder, encoding="utf-8", timeout=60
    )
    terminal.expect_exact("In [1]")
    terminal.sendline("%%gemini\nfirst line\nand why?\n\n")
    terminal.expect_exact("scripted answer, not Gemini")
    assert (
        "Thought Pondering" in terminal.before and terminal.before.count(r"Plain \x1b[2Jtext streams.") == 1
    )
    assert server.requests[0].prompt == "first line\nand why?"
    terminal.close(force=True)
