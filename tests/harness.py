"""Real kernels, driven as a front end drives them."""

import ast
import os
import queue
import re
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
WIDGET = "application/vnd.jupyter.widget-view+json"
TOKEN = "dummy-test-key"
KERNEL_PYTHON = os.environ.get("KERNEL_PYTHON", sys.executable)
"""`.ci/colab` runs the kernels in another environment."""
NOWHERE = "http://127.0.0.1:9"


def clean_environment(home, **variables):
    """No real key, no real address, and no file of the user's."""
    kept = {
        k: v
        for k, v in os.environ.items()
        if not k.startswith(("GOOGLE_", "GEMINI_", "JUPYTER", "JPY_", "XDG_", "HF_HUB_ETAG"))
    }
    kept |= {"HOME": str(home), "USERPROFILE": str(home), "GOOGLE_GEMINI_BASE_URL": NOWHERE, "NO_COLOR": "1"}
    kept["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    kept["PATH"] = str(Path(sys.executable).parent) + os.pathsep + kept["PATH"]
    return {k: str(v) for k, v in (kept | variables).items() if v is not None}


def until(condition, seconds=15):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


@dataclass
class Run:
    """One execution: its messages, and its outputs as a notebook would hold them now."""

    id: str
    messages: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    error: str = ""
    error_name: str = ""
    idle: bool = False
    reply: dict = field(default_factory=dict)

    def data(self, kind):
        return [output["data"][kind] for output in self.outputs if kind in output["data"]]

    @property
    def has_begun(self):
        return any(message["msg_type"] == "execute_input" for message in self.messages)

    @property
    def text(self):
        return "\n".join(self.data("text/plain"))

    @property
    def ever_shown(self):
        """With the questions, which are taken away once they are answered."""
        return "\n".join(
            message["content"].get("data", {}).get("text/plain", "") for message in self.messages
        )

    @property
    def markdown(self):
        return "\n\n".join(self.data("text/markdown"))

    @property
    def turns(self):
        about = [output.get("metadata", {}).get("jupyter_interactions", {}) for output in self.outputs]
        return [item["turn"] for item in about if "turn" in item]


class Kernel:
    def __init__(self, folder, environment, python=KERNEL_PYTHON):
        self.folder = folder
        self.manager = KernelManager()
        argv = [
            str(python),
            "-m",
            "ipykernel_launcher",
            "-f",
            "{connection_file}",
            "--HistoryManager.enabled=False",
        ]
        self.manager._kernel_spec = KernelSpec(argv=argv, language="python")
        self.manager.start_kernel(cwd=str(folder), env=environment, stderr=subprocess.DEVNULL)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)
        self.runs, self.displays, self.widgets, self.comms = {}, {}, {}, []

    def start(self, code, cell=None, stdin=True, **metadata):
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "allow_stdin": stdin,
            "stop_on_error": False,
        }
        message = self.client.session.msg(
            "execute_request", content, metadata=metadata | ({"cellId": cell} if cell else {})
        )
        self.client.shell_channel.send(message)
        run = self.runs[message["header"]["msg_id"]] = Run(message["header"]["msg_id"])
        return run

    def finish(self, run, replies=(), timeout=90):
        replies = list(replies)

        def done():
            if self.client.stdin_channel.msg_ready():
                run.prompts.append(self.client.get_stdin_msg()["content"]["prompt"])
                assert replies, f"unexpected question: {run.prompts[-1]}\n{run.text}"
                self.client.input(replies.pop(0))
            return run.idle

        self.until(done, timeout)
        run.reply = self._reply(run.id)
        return run

    def attempt(self, code, cell=None, replies=(), timeout=90, **more):
        return self.finish(self.start(code, cell, **more), replies, timeout)

    def run(self, code, cell=None, **more):
        run = self.attempt(code, cell, **more)
        if run.error:
            raise AssertionError(run.error[-1200:])
        return run

    def fails(self, code, cell=None, **more):
        """The message of a cell that must fail briefly."""
        run = self.attempt(code, cell, **more)
        assert run.error, run.text
        assert len(run.error.splitlines()) <= 2, run.error
        return run.error

    def value(self, expression):
        reply = self._reply(
            self.client.execute("", silent=True, user_expressions={"v": f"repr(({expression}))"})
        )
        result = reply["user_expressions"]["v"]
        assert result["status"] == "ok", result
        return ast.literal_eval(ast.literal_eval(result["data"]["text/plain"]))

    def complete(self, code):
        return self._reply(self.client.complete(code))

    def until(self, condition, seconds=30):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "timed out"
            self.poll()
        return found

    def poll(self):
        with suppress(queue.Empty):
            self._take(self.client.get_iopub_msg(timeout=0.01))

    def widget_text(self):
        return " ".join(str(state.get("value", "")) for state in self.widgets.values())

    def click(self, label):
        (id,) = [id for id, state in self.widgets.items() if state.get("description") == label]
        self.send("comm_msg", {"comm_id": id, "data": {"method": "custom", "content": {"event": "click"}}})

    def send(self, kind, content):
        self.client.shell_channel.send(self.client.session.msg(kind, content))

    def interrupt(self):
        self.manager.interrupt_kernel()

    def kill(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel(now=True)

    def _reply(self, id):
        while (reply := self.client.get_shell_msg(timeout=60))["parent_header"]["msg_id"] != id:
            pass
        return reply["content"]

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        run = self.runs.get(message["parent_header"].get("msg_id")) or Run("")
        run.messages.append(message)
        display = content.get("transient", {}).get("display_id")
        if kind == "status":
            run.idle |= content["execution_state"] == "idle"
        elif kind in ("display_data", "execute_result"):
            run.outputs.append(
                output := {"kind": kind, "data": content["data"], "metadata": content["metadata"]}
            )
            self.displays[display] = output
        elif kind == "update_display_data" and display in self.displays:
            self.displays[display] |= {"data": content["data"], "metadata": content["metadata"]}
        elif kind == "stream":
            run.outputs.append({"kind": content["name"], "data": {"text/plain": content["text"]}})
        elif kind == "error":
            run.error_name = content["ename"]
            run.error = re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(content["traceback"]))
        elif kind == "comm_close":
            self.widgets.pop(content["comm_id"], None)
        elif kind == "comm_open" and content["target_name"] == "jupyter.widget":
            self.widgets[content["comm_id"]] = content["data"]["state"]
        elif kind == "comm_msg" and content["comm_id"] in self.widgets:
            self.widgets[content["comm_id"]] |= content["data"].get("state", {})
        elif kind.startswith("comm_"):
            self.comms.append(content)


def said(request):
    """The user's prompts in the history that the server saw."""
    return [step["content"][-1].get("text") for step in request.history if step["type"] == "user_input"]


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def results(server):
    """The results of the last round of calls, each with whether it is an error."""
    return [(step["result"], step["is_error"]) for step in server.bodies[-1]["input"]]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def save(path, sources, runs=None, ids=None):
    """A notebook with the outputs of these runs, as a front end would save it."""
    cells = [
        nbformat.v4.new_code_cell(source, id=ids[n] if ids else f"c{n}") for n, source in enumerate(sources)
    ]
    for cell, run in zip(cells, runs or (), strict=False):
        cell.execution_count = 1
        for output in run.outputs:
            if output["kind"] == "display_data":
                cell.outputs.append(
                    nbformat.v4.new_output("display_data", output["data"], metadata=output["metadata"])
                )
            elif output["kind"] == "stdout":
                cell.outputs.append(nbformat.v4.new_output("stream", text=output["data"]["text/plain"]))
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)


def agent_file(name, *lines, body=None):
    return {
        f".gemini/agents/{name}.md": "\n".join(
            ["---", f"name: {name}", f"description: About {name}.", *lines, "---", body or f"You are {name}."]
        )
    }


def declared(body):
    return [tool.get("name", tool["type"]) for tool in body.get("tools", ())]


def in_rounds(*rounds, say="Done.", when=""):
    """A rule for an agent that makes these calls, one round after another. A round may be a function of the results so far."""

    def rule(request):
        if when not in request.prompt:
            return None
        start = max(n for n, step in enumerate(request.history) if step["type"] == "user_input")
        steps = request.history[start:]
        done = sum(a["type"] != "function_result" == b["type"] for a, b in pairwise(steps))
        if done >= len(rounds):
            return {"say": say}
        calls = rounds[done]
        if callable(calls):
            calls = calls(str([step["result"] for step in steps if step["type"] == "function_result"]))
        return {"call": calls if isinstance(calls, list) else [calls]}

    return rule


def edit_of(place, source):
    """A round that edits the cell at this place, counted from 1, by the id that the model has read."""
    return lambda read: call(
        "edit_cell", cell_id=re.findall(rf"# Cell {place} \S+ \[id ([\w-]+)", read)[-1], source=source
    )
