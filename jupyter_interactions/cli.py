"""The `jupyter-interactions` command."""

import argparse
import os
import shutil
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from . import server
from .api.endpoint import Endpoint
from .api.keys import find_key
from .doctor import examine
from .errors import InteractionsError, SetupError, missing_extra
from .settings import PREFIX, Interactions


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="jupyter-interactions", description="Gemini in a notebook.")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="open JupyterLab on the tour; other arguments go to JupyterLab")
    doctor = commands.add_parser("doctor", help="check the key, endpoint, versions, extension and journal")
    doctor.add_argument("--live", action="store_true", help="also send six small requests with your key")
    serve = commands.add_parser("serve", help="run the embedded Interactions server on loopback")
    serve.add_argument("--port", type=int, default=0, help="default: any free port")
    serve.add_argument("--script", nargs="?", const="", metavar="FILE", help="give scripted answers")
    serve.add_argument("--model", help="a GGUF file, a Hugging Face id, or the model's name at --url")
    serve.add_argument("--url", help="a chat-completions endpoint, such as http://localhost:11434/v1")
    arguments, rest = parser.parse_known_args(argv)
    if rest and arguments.command != "demo":
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    try:
        if arguments.command == "doctor":
            return 0 if examine(Path.cwd(), live=arguments.live) else 1
        if arguments.command == "demo":
            return _demo(rest)
        return _serve(arguments)
    except InteractionsError as error:
        print(error, file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _serve(arguments: argparse.Namespace) -> int:
    settings = Interactions()
    if arguments.script is not None:
        source = server.make_source("scripted", arguments.script)
    else:
        source = server.make_source(
            "local", arguments.model or settings.local_model, arguments.url or settings.local_url
        )
    with server.Server(source, port=arguments.port) as running, suppress(KeyboardInterrupt):
        print(f"Serving {source.label} answers until Ctrl-C. Set these where the SDK or the kernel runs:")
        print(f"GOOGLE_GEMINI_BASE_URL={running.url}\nGOOGLE_API_KEY={running.token}", flush=True)
        while not threading.Event().wait(1):
            pass
    return 0


def _lessons() -> Path:
    """The checkout's lessons; or, from a wheel, a copy in the current folder that overwrites nothing."""
    package = Path(__file__).parent
    if not (package / "notebooks").is_dir():
        return package.parent / "notebooks"
    if Path("notebooks/lessons.json").is_file():
        return Path("notebooks").resolve()
    copy = Path("jupyter-interactions-lessons").resolve()
    if not copy.exists():
        shutil.copytree(package / "notebooks", copy)
    return copy


def _demo(lab_arguments: list[str]) -> int:
    if find_spec("jupyterlab") is None:
        raise missing_extra("The demo", "lab")
    settings, folder = Interactions(), _lessons()
    variables: dict[str, str] = {}
    endpoint = Endpoint.choose(settings, settings.model)
    if endpoint.kind == "scripted":
        print("The tour runs on scripted answers.")
    elif endpoint.kind == "vertex" or (endpoint.kind == "gemini" and find_key(folder)):
        print("The tour runs on Gemini.")
    else:
        print(
            f"Until you enter a Gemini key, the tour runs on the local model {settings.local_model}.",
            flush=True,
        )
        try:
            model = settings.local_model
            if not settings.local_url:
                model = str(server.fetch_model(model).absolute())
            variables |= {PREFIX + "WITHOUT_KEY": "local", PREFIX + "LOCAL_MODEL": model}
        except SetupError as error:
            print(f"{error}\nThe tour runs on scripted answers instead.")
    command = [sys.executable, "-m", "jupyterlab", "tour.ipynb", *lab_arguments]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--allow-root")
    sys.stdout.flush()
    with subprocess.Popen(command, cwd=folder, env=os.environ | variables) as lab:
        while lab.poll() is None:
            with suppress(KeyboardInterrupt):  # JupyterLab gets it too, and asks before it stops
                lab.wait()
    return lab.returncode
