"""What every suite uses: the server, kernels for us and the peers, and the table of results."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx2
import psutil
from harness import TOKEN, Kernel, Run, clean_environment

HERE = Path(__file__).parent
PEERS = {"chatlas": ["chatlas", "google-genai"], "jupyter-ai": ["jupyter-ai-magic-commands"]}
LOAD = {
    "ours": "%load_ext jupyter_interactions",
    "chatlas": "import chatlas\nchat = chatlas.ChatGoogle(model='gemini-flash-latest')",
    "jupyter-ai": "%load_ext jupyter_ai_magic_commands",
}
ASK = {
    "ours": "%%gemini\n{prompt}",
    "chatlas": "_ = chat.chat({prompt!r})",
    "jupyter-ai": "%%ai gemini/gemini-flash-latest\n{prompt}",
}
SDK_ALONE = """
import asyncio, httpx2
from google import genai
from google.genai._gaos.models import CreateInteractionRequest
sdk = genai.Client(http_options={"httpx_async_client": httpx2.AsyncClient(limits=httpx2.Limits(max_connections=None))})
empty = CreateInteractionRequest.model_validate({"body": {"model": "", "stream": True}})
async def send(prompt):
    body = {"model": "gemini-flash-latest", "input": prompt}
    async with sdk.aio.interactions.with_streaming_response.create(request=empty, extra_body=body) as reply:
        return [chunk async for chunk in reply.iter_bytes()]
_ = await send("warm")
"""
"""The quickest way that we know to make a request through the SDK. It parses, stores and shows nothing."""
NO_PHONING_HOME = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_TELEMETRY": "False",
    "OTEL_SDK_DISABLED": "true",
}


def peer_python(name: str) -> Path:
    place = HERE / ".envs" / name
    python = place / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        uv = shutil.which("uv") or "uv"
        subprocess.run([uv, "venv", "-q", "-p", sys.executable, place], check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", python, "ipykernel", "ipywidgets"]
        subprocess.run([*install, *PEERS[name]], check=True)
    return python


class Bench:
    def __init__(self) -> None:
        command = [sys.executable, HERE / "service.py", TOKEN]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.url = self._process.stdout.readline().strip()
        self.scratch = Path(tempfile.mkdtemp())

    def close(self) -> None:
        self._process.communicate()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def server(self, **quirks: object) -> dict[str, int]:
        """Set quirks, and get the server's counts."""
        return httpx2.post(
            f"{self.url}/control", json=quirks, headers={"x-goog-api-key": TOKEN}, trust_env=False
        ).json()

    def folder(self) -> Path:
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        (folder / ".git").mkdir()
        return folder

    def environment(self) -> dict[str, str]:
        addresses = {"GOOGLE_GEMINI_BASE_URL": self.url, "GEMINI_API_BASE": self.url + "/v1beta"}
        limits = {"JUPYTER_INTERACTIONS_BUDGET": "1e9"}
        return clean_environment(self.scratch, GEMINI_API_KEY=TOKEN, **addresses, **limits, **NO_PHONING_HOME)

    @contextmanager
    def kernel(self, who: str = "ours", folder: Path | None = None, *, warm: bool = True) -> Iterator[Kernel]:
        python = sys.executable if who == "ours" else peer_python(who)
        kernel = Kernel(folder or self.folder(), self.environment(), python)
        kernel.process = psutil.Process(kernel.manager.provisioner.pid)
        try:
            if warm:
                kernel.run(LOAD[who])
                kernel.run(
                    "%gemini --alone --fresh warm" if who == "ours" else ASK[who].format(prompt="warm")
                )
                time.sleep(1)
            yield kernel
        finally:
            kernel.kill()


def timed(kernel: Kernel, code: str, **more: object) -> tuple[float, Run]:
    """Milliseconds from the request to the kernel's going idle, as a front end sees them."""
    started = time.perf_counter()
    run = kernel.start(code, **more)
    kernel.until(lambda: run.idle, 900)
    taken = (time.perf_counter() - started) * 1000
    assert not kernel.finish(run).error, run.error
    return taken, run


def median(count: int, measure: Callable[[int], float]) -> float:
    return in_turns(count, measure)[0]


def in_turns(count: int, *measures: Callable[[int], float]) -> list[float]:
    """The median of each. They take turns, so that a slow spell of the machine slows all of them."""
    rounds = [[measure(number) for measure in measures] for number in range(count)]
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def cpu_seconds(kernel: Kernel) -> float:
    return sum(kernel.process.cpu_times()[:2])


def wire_bytes(run: Run) -> int:
    return sum(len(json.dumps(message["content"])) for message in run.messages)


def report(
    name: str, value: float, unit: str, most: float | None = None, least: float | None = None, **peers: float
) -> None:
    """One row. A ratio above 1 means that the peer takes that many times as much."""

    def number(amount: float) -> str:
        return f"{amount:,.0f}" if amount >= 20 or amount == int(amount) else f"{amount:.2f}"

    target = f"≤ {number(most)}" if most is not None else f"≥ {number(least)}" if least is not None else ""
    missed = (most is not None and value > most) or (least is not None and value < least)
    others = "; ".join(
        f"{who.replace('_', ' ')} {number(theirs)} ({theirs / value:.{1 if theirs >= value else 2}f}×)"
        for who, theirs in peers.items()
    )
    print(f"| {name} | {number(value)} {unit} | {target}{' **missed**' * missed} | {others} |", flush=True)
