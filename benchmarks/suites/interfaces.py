"""Each feature through each interface, at its usual size and at ten times that. The server answers at once."""

import json
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import pexpect
from bench import Bench, median, timed
from harness import agent_file, call, write
from jupyter_page import LOAD, Notebook, browser, jupyter

SET_UP = """import pandas as pd, numpy as np; from jupyter_interactions import ask
tables = {n: pd.DataFrame({'when': pd.date_range('2001', periods=n * 9000, freq='min'), 'site': ['Åre', '東京', None] * (n * 3000), 'x': np.arange(n * 9000) / 7}) for n in (1, 10)}
rows = {n: [f'row {k}' for k in range(n * 20)] for n in (1, 10)}
labelled = {n: pd.DataFrame({'text': rows[n], 'mine': ['The', 'other'] * (n * 10)}) for n in (1, 10)}
sheets = {n: {f'sheet {k}': tables[1].head(300) for k in range(n * 2)} for n in (1, 10)}
look = lambda key: str(key) * 200"""  # noqa: E501
NUMBERS = count()
HEADER = ["Milliseconds: usual / ten times", "Cell magic", "Line magic", "Python", "Terminal", "Browser"]


def _calls(name: str, many: int, **arguments: object) -> str:
    return "calls=" + json.dumps([call(name, **arguments)] * many)


FEATURES: dict[str, Callable[[int], tuple[str, dict[str, object], str]]] = {
    "An answer of 2 KB": lambda n: ("", {}, f"size={n * 2000} deltas={n * 40}"),
    "A table of 9,000 rows": lambda n: ("", {}, f"@tables[{n}]"),
    "A text file of 100 KB": lambda n: ("", {}, f"@notes{n}.txt"),
    "A round of 3 tool calls": lambda n: ("-t look", {"tools": ["look"]}, _calls("look", n * 3, key=1)),
    "2 subagents": lambda n: (
        "--agent main",
        {"agent": "main"},
        _calls("invoke_agent", n * 2, agent_name="aide", prompt="go"),
    ),
    "A job of 20 steps, to its start": lambda n: ("-b", {"background": True}, f"steps={n * 20}"),
    "20 rows": lambda n: (f"--map rows[{n}]", {"map": f"rows[{n}]"}, "{item} deltas=1"),
    "20 rows with a score": lambda n: (
        f"--map labelled[{n}] --gold mine",
        {"map": f"labelled[{n}]", "gold": "mine"},
        "{text} deltas=1 size=3",
    ),
    "A comparison of 2 answers": lambda n: (f"--repeat {n * 2}", {"repeat": n * 2}, "compare"),
    "A dict of 2 tables": lambda n: ("", {}, f"@sheets[{n}]"),
    "A selection from 9,000 rows": lambda n: ("", {}, f"@tables[{n}][['site','x']]"),
    "A batch of 20 rows, to its start": lambda n: (
        f"--map rows[{n}] --tier batch",
        {"map": f"rows[{n}]", "tier": "batch"},
        "{item} deltas=1",
    ),
}
FORMS: dict[str, Callable[[str, dict[str, object], str], str]] = {
    "cell": lambda flags, _, prompt: f"%%gemini --alone {flags}\n{prompt}",
    "line": lambda flags, _, prompt: f"%gemini --alone {flags} {prompt}",
    "python": lambda _, options, prompt: f"_ = ask({prompt!r}, alone=True, expand=True, **{options!r})",
}


@contextmanager
def _terminal(bench: Bench, folder: object) -> Iterator[Callable[[str], float]]:
    arguments = ["-m", "IPython", "--simple-prompt", "--no-banner", "--HistoryManager.enabled=False"]
    child = pexpect.spawn(
        sys.executable, arguments, cwd=folder, env=bench.environment(), timeout=120, echo=False
    )
    child.delaybeforesend = None

    def run(line: str) -> float:
        started = time.perf_counter()
        child.sendline(line)
        child.expect(r"In \[\d+\]: ")
        assert not re.search(rb"Error\b", child.before), child.before
        return (time.perf_counter() - started) * 1000

    child.expect(r"In \[\d+\]: ")
    try:
        yield run
    finally:
        child.close(force=True)


@contextmanager
def _page(bench: Bench, folder: object) -> Iterator[Callable[[str], float]]:
    with browser() as chromium, jupyter(folder, bench.environment()) as url:
        notebook = Notebook(chromium.new_page(), url, folder, [""])

        def run(code: str) -> float:
            notebook.edit(0, code)
            drawn = "await new Promise(done => requestIdleCallback(done))"
            command = "await app.commands.execute('notebook:run-cell')"
            taken = notebook.js(
                f"const start = performance.now(); {command}; {drawn}; return performance.now() - start"
            )
            assert not notebook.output(0).locator("[data-mime-type='application/vnd.jupyter.error']").count()
            return taken

        yield run


def _column(run: Callable[[str], float], form: str) -> list[str]:
    def measure(feature: Callable[[int], tuple[str, dict[str, object], str]], size: int) -> float:
        flags, options, prompt = feature(size)
        return median(
            3,
            lambda _: run(
                FORMS[form](f"--fresh {flags}", options | {"fresh": True}, f"{next(NUMBERS)} {prompt}")
            ),
        )

    for line in (LOAD, *SET_UP.splitlines(), "%gemini --alone --fresh warm @tables[1]"):
        run(line)
    time.sleep(1)
    return [f"{measure(feature, 1):,.0f} / {measure(feature, 10):,.0f}" for feature in FEATURES.values()]


def run(bench: Bench) -> None:
    folder, columns = bench.folder(), []
    write(
        folder,
        agent_file("aide") | {f"notes{n}.txt": "Ein naïver Satz, 日本語も。\n" * (n * 2900) for n in (1, 10)},
    )
    for form in FORMS:
        with bench.kernel(folder=folder) as kernel:
            columns.append(_column(lambda code: timed(kernel, code)[0], form))
    for place, form in ((_terminal, "line"), (_page, "cell")):
        with place(bench, folder) as runner:
            columns.append(_column(runner, form))
    for name, *cells in zip(FEATURES, *columns, strict=True):
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
