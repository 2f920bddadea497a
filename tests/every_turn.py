"""A notebook with every kind of turn, on scripted answers.

`tests/fixtures/every-turn-vN` holds the journal of format N, the recording and the values made from it. To make
such a set from another release, run `python tests/every_turn.py FOLDER` there, as a user who may bind low ports.
"""

import base64
import json
import re
import secrets
import shutil
import sys
import tempfile
from pathlib import Path

from harness import TOKEN, Kernel, agent_file, call, clean_environment, write
from protocols import SUMS_SERVER, echo_agent, serving

GEMINI_PORT, ECHO_PORT = 9, 13
"""A request's key holds these addresses. Nothing listens at them while the tests run."""
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABAQAAAAA3bvkkAAAACklEQVR42mNgAAAAAgAB5Sfe/AAAAABJRU5ErkJggg=="
FILES = {
    "notes.txt": "The marsh was dry.\r\n",
    "dot.png": base64.b64decode(PNG),
    "paper.pdf": b"%PDF-1.4 a paper",
    "m.py": "x = 1\n",
    "sums.py": SUMS_SERVER,
    ".gemini/skills/apa/SKILL.md": "---\nname: apa\ndescription: APA style.\n---\nGive the effect size.",
    ".gemini/agents/echo.md": f"---\nname: echo\nagent_card_url: http://127.0.0.1:{ECHO_PORT}\n---\n",
} | agent_file("critic", "tools: [read_file]")
SET_UP = """
import pandas as pd, pydantic
from jupyter_interactions import ask, ask_async, map_rows
class Code(pydantic.BaseModel):
    polite: bool
def stock(part: str) -> int:
    "How many are in stock."
    return 40
df, p = pd.DataFrame({"n": [1, 2, 3]}), 50
"""
CELLS = {
    "plain": "%gemini -s Terse -o got Hello?",
    "long": "%%gemini --think low --seed 1 -o got\n" + "And a long prompt. " * 200,
    "attachments": "%gemini -o got Compare @df, @notes.txt, @dot.png and @paper.pdf at {p}.",
    "repaired": "got = %gemini --schema Code Code badly at first.\ngot = got.polite",
    "code": "%gemini -f code -o got Write a function.",
    "function": "%gemini -t stock -o got Use the function.",
    "skill": "%gemini --skill apa -o got Report it.",
    "python": "got = [ask('From Python.').text, (await ask_async('Awaited.')).text]",
    "samples": "got = [ask('Pick one.', alone=True).text for _ in range(3)]",
    "agent reads": "%agent -o got Look around.",
    "agent runs": "%agent -y -o got Run some code.",
    "agent edits": "%agent -y -o got Edit the files.",
    "agent commands": "%agent -y -o got Use the shell.",
    "agent asks": "%agent -o got Ask me.",
    "agent delegates": "%agent -o got Delegate it.",
    "named agent": "%agent @critic -o got Criticise it.",
    "mentioned agent": "%gemini -o got Delegate it to @critic.",
    "remote agent": "%agent @echo -o got Shout.",
    "rows": "got = map_rows(df, 'Row {n}', schema=Code).polite.tolist()",
    "packed rows": "got = map_rows(['a', 'b', 'c'], 'Packed {item}', pack=3)",
    "agent's rows": "got = map_rows(['a', 'b'], 'Criticise {item}', agent='critic')",
    "job": "job = %gemini -b An essay.\ngot = job.result()",
    "after": "%gemini --after job -o got Shorten it.",
    "research": "job = %agent @deep-research Lithium?\ngot = job.result()",
    "sandbox": "job = %agent @antigravity Fit @df.\ngot = job.result()",
    "private": "%gemini -c diary --no-store -o got A secret.",
    "still private": "%gemini -c diary -o got And more.",
    "scripted": "%gemini -c script -m scripted -o got Scripted.",
    "mcp": "%gemini -c mcp -y -t mcp:sums -o got Add them.",
    "search": "%gemini -c web -t google_search -o got The news?",
    "agent searches": "%agent -c web -y -o got Search the web.",
}
WEB_CELLS = ("search", "agent searches")
CALLS = {
    "Use the function": [call("stock", part="bolt")],
    "Look around": [
        call("list_variables"),
        call("inspect_variable", name="df"),
        call("read_file", file_path="notes.txt"),
        call("read_many_files", include=["*.txt"]),
        call("list_directory", dir_path=".gemini"),
        call("glob", pattern="*.py"),
        call("grep_search", pattern="marsh", include_pattern="*.txt"),
        call("activate_skill", name="apa"),
    ],
    "Run some code": [call("run_python", code="share = p / 100\nshare")],
    "Edit the files": [
        call("write_file", file_path="new.md", content="New.\n"),
        call("replace", file_path="m.py", old_string="x = 1", new_string="x = 2"),
    ],
    "Use the shell": [call("run_shell_command", command="echo ran >> shell.log && echo done")],
    "Ask me": [call("ask_user", questions=[{"question": "Which colour?"}])],
    "Delegate it": [call("invoke_agent", agent_name="critic", prompt="Criticise the notes.")],
    "Criticise": [call("read_file", file_path="notes.txt")],
    "Add them": [call("mcp_sums_add", a=1, b=2)],
    "Search the web": [
        call("google_web_search", query="The news?"),
        call("web_fetch", prompt="The news? https://example.org"),
    ],
}


def lay_out(folder, home):
    write(folder, FILES)
    servers = {"sums": {"command": sys.executable, "args": ["sums.py"], "cwd": str(folder)}}
    write(home, {".gemini/settings.json": json.dumps({"mcpServers": servers})})


def answer(request):
    """No two answers are alike, so only a replay can give the same values."""
    prompt, word = request.prompt, secrets.token_hex(4)
    if "agent" in request.body:
        return None
    if request.history[-1]["type"] == "user_input":
        for start, calls in CALLS.items():
            if prompt.startswith(start):
                return {"think": "Hm.", "call": calls}
    if ids := re.findall(r'<row id="(\d+)">', prompt):
        return {"json": [{"id": int(id), "answer": word + id} for id in ids]}
    if "response_format" in request.body and "badly" not in prompt:
        return {"json": {"polite": True}}
    if prompt.startswith("The news"):
        return {"steps": [{"type": "google_search_call", "id": "1"}], "say": word}
    return {"think": "Hm.", "say": word}


def make(target):
    from jupyter_interactions.server import Script, Server

    with (
        tempfile.TemporaryDirectory() as scratch,
        Server(Script([answer]), token=TOKEN, port=GEMINI_PORT),
        serving(lambda url: echo_agent(url, []), ECHO_PORT),
    ):
        folder, home = Path(scratch, "project"), Path(scratch, "home")
        (folder / ".git").mkdir(parents=True)
        lay_out(folder, home)
        name = folder / "notebook.ipynb"
        kernel = Kernel(folder, clean_environment(home, GEMINI_API_KEY=TOKEN, JPY_SESSION_NAME=name))
        kernel.run("%load_ext jupyter_interactions\n%chain record recording.jsonl" + SET_UP)
        values = {}
        for cell, code in CELLS.items():
            kernel.run(code, cell, replies=["y"])
            values[cell] = kernel.value("got")
        kernel.kill()
        shutil.copy(folder / ".jupyter_interactions/journal.sqlite", target)
        shutil.copy(folder / "recording.jsonl", target)
        (target / "values.json").write_text(json.dumps(values, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    make(Path(sys.argv[1]))
