"""The agent's cells, in JupyterLab. No peer reads or writes cells from a magic."""

import base64
import io
import json
import random

from bench import Bench, median, report
from harness import TOKEN, call, in_rounds
from jupyter_page import LOAD, Notebook, browser, jupyter
from nbformat.v4 import new_code_cell, new_output
from PIL import Image

from jupyter_interactions.server import Script, Server

WATCH = "panel.model.cells.changed.connect(() => requestAnimationFrame(() => (window.added = Date.now())))"
CODE = "import time\nprint('done')\nfinished = time.time()"
TIMED = "import time\nstarted = time.time()\n%gemini --fresh --alone -q {}\nprint(time.time() - started)"


def _large_notebook() -> list[object]:
    """1,000 cells and 50 MB: a plot of 60 KB in every other cell, and 40 KB of text in the rest."""
    noise = random.Random(0).randbytes(150 * 100 * 3)
    Image.frombytes("RGB", (150, 100), noise).save(buffer := io.BytesIO(), "png")
    plot = new_output("display_data", {"image/png": base64.b64encode(buffer.getvalue()).decode()})
    text = new_output("stream", text=("a line of a log " * 25 + "\n") * 100)
    return [new_code_cell(f"step_{n} = {n}", outputs=[(plot, text)[n % 2]]) for n in range(1000)]


def run(bench: Bench) -> None:
    rules = [
        in_rounds(call("add_cell", source=CODE), when="Add"),
        in_rounds(call("read_notebook"), when="Read"),
    ]
    folder = bench.folder()
    with Server(Script(rules), token=TOKEN, remember=10) as server, browser() as chromium:
        variables = bench.environment() | {"GOOGLE_GEMINI_BASE_URL": server.url}
        with jupyter(folder, variables, windowing="full") as url:
            page = chromium.new_page()
            page.set_default_timeout(300_000)

            def printed(notebook: Notebook, index: int, source: str) -> float:
                notebook.edit(index, source)
                notebook.run(index)
                return float(
                    notebook.js(f"return panel.content.widgets[{index}].model.outputs.toJSON().at(-1).text")
                )

            small = Notebook(page, url, folder, [LOAD, "", ""])
            small.run(0)
            small.js(WATCH)

            def added(number: int) -> float:
                small.edit(2, f"%agent -y Add {number}")
                small.run(2)
                return page.evaluate("window.added") - printed(small, 1, "print(finished)") * 1000

            report("From an added cell's code finishing to its showing", median(7, added), "ms", 200)
            small.save()

            large = Notebook(page, url, folder, [LOAD, *_large_notebook(), ""])
            large.run(0)
            page.wait_for_timeout(10_000)
            for name, prompt in (("@notebook", "See @notebook"), ("read_notebook", "-t read_notebook Read")):
                seconds = median(3, lambda _, prompt=prompt: printed(large, 1001, TIMED.format(prompt)))
                report(f"A turn with {name}, on 1,000 cells and 50 MB of outputs", seconds, "s", 1)
                report("Its largest request", len(json.dumps(server.service.bodies[-1])) / 1000, "KB", 2000)
            printed(large, 1001, TIMED.format("--agent main Hello"))
            report(
                "Cells in a turn that names none", str(server.service.bodies[-1]).count("step_"), "cells", 0
            )
