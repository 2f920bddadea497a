"""Each shell command in the manual is run here, or is checked against the script that runs it."""

import json
import keyword
import os
import re
import shlex
import socket
import subprocess
import tomllib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx2
import manual
import psutil
import pytest
from harness import NOWHERE, ROOT, TOKEN, call, until, write
from markdown_it import MarkdownIt

from jupyter_interactions.server import Server
from jupyter_interactions.server.answers import AnswerRequest

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
INLINE_COMMAND = re.compile(r"([A-Z_]+=\S+ )*(\.\w*/[\w-]+( |$)|[a-z][\w./-]* [\w\"'.-])")
"""A script, or a word in lower case with an argument."""
NO_COMMANDS = {"text output", "uv run"}


def commands_in(text: str) -> Iterator[str]:
    for token in MarkdownIt().parse(text):
        if token.type == "fence" and token.info in ("sh", "bash", "shell", "console", ""):
            for line in token.content.replace("\\\n", " ").splitlines():
                if command := " ".join(re.sub(r"(^|\s)#.*", "", line).split()):
                    yield command
        for code in (child.content for child in token.children or () if child.type == "code_inline"):
            is_python = keyword.iskeyword(code.partition(" ")[0])
            if INLINE_COMMAND.match(code) and not is_python and code not in NO_COMMANDS:
                yield code


COMMANDS = {command for page in manual.PAGES for command in commands_in(page.read_text("utf-8"))}

RUN_HERE: set[str] = set()

RUN_BY_SCRIPT = {
    r"uv run (pytest( -m browser)?|ruff check|ruff format|mypy|lint-imports|npm --prefix labextension run check)": (
        ".ci/run"
    ),
    r"\.ci/(check-install wheel|colab)": ".ci/run",
    r'pip install "\.\[[\w,]+\]"': ".ci/check-install",
    r"python -m venv gateway .*|pip install -r classroom/\S+|prisma generate .*": ".ci/classroom",
    r"export (GEMINI_API_KEY|DATABASE_URL|LITELLM_MASTER_KEY)=\S+": "tests/classroom/conftest.py",
    r"litellm .*|curl .*/key/list\b.*": "tests/classroom/conftest.py",
    r"curl .*/key/update": "tests/classroom/test_proxy.py",
    r"\w+=true nbgrader autograde \w+": "tests/classroom/test_nbgrader.py",
}
"""These install packages, or run the tests themselves. `.ci/classroom` runs the files of `tests/classroom`."""

RUN_ON_REQUEST = (
    r"\.ci/(run|lowest|classroom)",
    r"uv run python (tests/manual\.py|tests/lessons\.py|benchmarks/run\.py( \[SUITE…\])?)",
    r"(LIVE_AGENTS=1 )?uv run pytest (-n0 )?-m (live|large_model)( -n0)?",
    r"(SOAK\w*=\d+ )+uv run pytest -n0 -s tests/whole/test_soak\.py",
)
"""Each of these is itself a script or a suite, which takes minutes, needs a real key or rewrites the checkout."""


def is_run(command: str) -> bool:
    patterns = (*RUN_BY_SCRIPT, *RUN_ON_REQUEST)
    return command in RUN_HERE or any(re.fullmatch(pattern, command) for pattern in patterns)


def matching(pattern: str) -> list[str]:
    found = sorted(command for command in COMMANDS if re.fullmatch(pattern, command))
    assert found, f"No page has {pattern} any more."
    return found


def runs(*commands: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Marks the test that runs these commands of the manual, and gives them to it."""
    RUN_HERE.update(commands)
    return pytest.mark.parametrize("commands", [commands], ids=[commands[0]])


@dataclass
class Terminal:
    """Runs a command as the manual words it, with a home folder of its own."""

    folder: Path
    environment: dict[str, str]

    def run(self, command: str) -> str:
        done = subprocess.run(
            shlex.split(command),
            cwd=self.folder,
            env=self.environment,
            input="y\n",
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextmanager
    def running(self, command: str, ready: str) -> Iterator[str]:
        """Gives its output, once that matches `ready`."""
        log = self.folder / "log.txt"
        with log.open("wb") as file:
            process = psutil.Popen(
                shlex.split(command), cwd=self.folder, env=self.environment, stdout=file, stderr=file
            )
        try:
            until(lambda: re.search(ready, log.read_text("utf-8")) or process.poll() is not None, 90)
            assert process.poll() is None, log.read_text("utf-8")
            yield log.read_text("utf-8")
        finally:
            with suppress(psutil.NoSuchProcess):
                for member in [*process.children(recursive=True), process]:
                    member.kill()
            process.wait()


@pytest.fixture
def terminal(folder: Path, home: Path, environment: dict[str, str]) -> Terminal:
    """`jupyter labextension` writes to the Python environment's own config, so that is moved to the home folder."""
    config = home / "environment-config"
    moved = f"import jupyter_core.paths as paths\npaths.ENV_CONFIG_PATH[:] = [{str(config)!r}]\n"
    write(home, {"site/sitecustomize.py": moved})
    own = {"PYTHONPATH": str(home / "site"), "IPYTHONDIR": str(home / ".ipython"), "HF_ENDPOINT": NOWHERE}
    return Terminal(folder, environment | own)


def test_every_command_is_run_by_something() -> None:
    assert sorted(command for command in COMMANDS if not is_run(command)) == []
    assert RUN_HERE <= COMMANDS


def test_a_new_command_is_found_and_is_not_taken_as_run() -> None:
    page = (
        "Run `A=1 newtool --all` or `./setup`, not `%chain new`, `budget = 5` or `await job`.\n\n"
        "1. Then:\n\n   ```sh\n   # first\n   jupyter-interactions doctor \\\n     --new  # why\n   ```\n"
    )
    found = list(commands_in(page))
    assert found == ["A=1 newtool --all", "./setup", "jupyter-interactions doctor --new"]
    assert not any(map(is_run, found))


@pytest.mark.parametrize("pattern", RUN_BY_SCRIPT)
def test_a_script_has_the_words_of_its_commands(pattern: str) -> None:
    script = (ROOT / RUN_BY_SCRIPT[pattern]).read_text("utf-8")
    for command in matching(pattern):
        if command.startswith("curl"):  # the tests make the same request from Python
            words = re.findall(r'/key/\w+|(?<=[?&])\w+|(?<=")\w+(?=":)', command)
        elif command.startswith("python -m venv"):  # the script has uv make it
            words = ["venv"]
        else:
            words = re.sub(r'=\S+|"\.\[.*\]"|\S*/site-packages/|^export | -r\b| \d+$', " ", command).split()
        assert [word for word in words if word not in script] == [], command


def test_the_extras_that_commands_install_exist() -> None:
    named = re.findall(r'--extra (\w+)|"\.\[([\w,]+)\]"', "\n".join(COMMANDS))
    extras = {extra for found in named for extra in "".join(found).split(",")}
    assert extras and extras <= set(PROJECT["project"]["optional-dependencies"])


@pytest.mark.parametrize("pattern", RUN_ON_REQUEST)
def test_what_runs_on_request_has_its_files_markers_and_variables(pattern: str) -> None:
    tests = "\n".join(path.read_text("utf-8") for path in (ROOT / "tests").rglob("test_*.py"))
    for command in matching(pattern):
        for word in command.split():
            assert "/" not in word or (ROOT / word).is_file(), command
            assert not word.startswith(".ci/") or os.access(ROOT / word, os.X_OK), command
        assert all(f"pytest.mark.{name}" in tests for name in re.findall(r"-m (\w+)", command)), command
        assert all(f'environ.get("{name}"' in tests for name in re.findall(r"(\w+)=", command)), command


@runs("jupyter-interactions doctor", "jupyter-interactions doctor --live")
def test_doctor(commands: tuple[str, str], terminal: Terminal, server: Server) -> None:
    def recall(request: AnswerRequest) -> dict[str, object]:
        word = re.search(r"\bw[0-9a-f]{6}\b", json.dumps(request.history))
        if word is None:
            return {"call": [call("code_word")]}
        return {"json": [word[0]]} if "response_format" in request.body else {"say": word[0]}

    server.rules.append(recall)
    with ThreadPoolExecutor() as pool:
        plain, report = pool.map(terminal.run, commands)
    assert "from GEMINI_API_KEY" in plain and report.startswith(plain) and TOKEN not in report
    (shown,) = [fence for fence in manual.fences(ROOT / "docs/assumptions.md") if fence.info == "text report"]
    assert _without_figures(report).endswith(_without_figures(shown.content)), report


def _without_figures(report: str) -> str:
    return re.sub(r"<?\$?\d[\d.,]*", "N", report)


@runs("jupyter-interactions serve", "jupyter-interactions serve --script script.json")
def test_serve(commands: tuple[str, str], terminal: Terminal, server: Server) -> None:
    def ask(command: str) -> str:
        with terminal.running(command, r"GOOGLE_API_KEY=\S+\n") as output:
            url, token = re.findall(r"GOOGLE_\w+=(\S+)", output)
            body = {"model": "gemini-flash-latest", "input": "The capital of Ghana?"}
            headers = {"x-goog-api-key": token}
            return httpx2.post(f"{url}/v1beta/interactions", json=body, headers=headers, trust_env=False).text

    # The test's server stands where the local model's would, so nothing is downloaded. It refuses the request.
    terminal.environment["JUPYTER_INTERACTIONS_LOCAL_URL"] = f"{server.url}/v1"
    assert "The local model's server says" in ask(commands[0])
    (script,) = [
        fence for fence in manual.fences(ROOT / "docs/server.md") if "file=script.json" in fence.info
    ]
    write(terminal.folder, {"script.json": script.content})
    assert "Accra." in ask(commands[1])


@runs("jupyter-interactions demo", "uv run --extra lab --extra local jupyter-interactions demo")
def test_demo(commands: tuple[str, str], terminal: Terminal, home: Path) -> None:
    """uv would change the environment that the tests run in, so only the command after it is run."""
    assert commands[1].endswith(f" {commands[0]}")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    config = {
        "ServerApp": {"ip": "127.0.0.1", "port": port, "port_retries": 0, "open_browser": False},
        "IdentityProvider": {"token": "test"},
        "LabApp": {"open_browser": False, "extension_manager": "readonly"},
    }
    write(home, {".jupyter/jupyter_server_config.json": json.dumps(config)})
    with terminal.running(commands[0], "is running at") as output:
        assert "The tour runs on Gemini." in output
        tour = httpx2.get(
            f"http://127.0.0.1:{port}/api/contents/tour.ipynb?token=test&content=0",
            trust_env=False,
            timeout=30,
        )
        assert tour.json()["type"] == "notebook"


@runs("jupyter labextension disable jupyter-interactions")
def test_turning_the_extension_off(commands: tuple[str], terminal: Terminal, home: Path) -> None:
    config = home / "environment-config"
    assert str(config) in terminal.run("jupyter --paths"), "It would change the real environment."
    terminal.run(commands[0])
    page = json.loads((config / "labconfig/page_config.json").read_text("utf-8"))
    assert page["disabledExtensions"] == {"jupyter-interactions": True}


@runs("ipython history clear")
def test_clearing_ipythons_history(commands: tuple[str], terminal: Terminal, home: Path) -> None:
    history = home / ".ipython/profile_default/history.sqlite"
    terminal.run("""ipython -c 'get_ipython().run_cell("private_text = 1", store_history=True)'""")
    assert b"private_text" in history.read_bytes()
    terminal.run(commands[0])
    assert not [path for path in history.parent.glob("history*") if b"private_text" in path.read_bytes()]
