"""Large tables, long prompts and completion."""

import time

from bench import Bench, report, timed

TABLES = {
    "10 million rows": "{'a': rng.random(N), 'b': rng.integers(0, 9, N), 'c': rng.random(N), 't': np.arange(N).astype('M8[ms]')}",
    "2,000 columns": "{f'column {n}': rng.random(5000) for n in range(2000)}",
    "20,000 columns": "{f'column {n}': rng.random(500) for n in range(20000)}",
}
PROSE = (
    "The rate {x} of @x grows as $a_{n}$, see `f({y})` and \\frac{a}{b}. "
    + "Plain words follow it here. " * 8
)


def run(bench: Bench) -> None:
    with bench.kernel() as kernel:
        kernel.run(
            "import numpy as np, pandas as pd, polars as pl, pyarrow as pa\nrng, N, x = np.random.default_rng(0), 10**7, 1"
        )
        for title, columns in TABLES.items():
            for library in ("pd.DataFrame", "pl.DataFrame", "pa.table"):
                kernel.run(f"table = {library}({columns})")
                before, peak, started = kernel.process.memory_info().rss, 0, time.perf_counter()
                asking = kernel.start("%gemini --alone --fresh Describe @table")
                while not asking.idle:
                    peak = max(peak, kernel.process.memory_info().rss - before)
                    kernel.poll()
                name = f"Attach {title}, {library}"
                report(name, (time.perf_counter() - started) * 1000, "ms", 1000)
                assert not kernel.finish(asking).error, asking.error
                if title == "10 million rows":
                    report(f"{name}: extra memory, of 320 MB", peak / 1e6, "MB", 80)
                assert bench.server()["bytes"] < 50_000
        for size in (1, 3):
            kernel.run(
                f"import jupyter_interactions as ji\nprompt = {PROSE!r} * ({size} * 10**6 // {len(PROSE)})"
            )
            report(
                f"Expand a {size} MB prompt",
                timed(kernel, "_ = ji.ask(prompt, expand=True, dry_run=True, quiet=True)")[0],
                "ms",
                100 * size,
            )
        kernel.complete("%%gemini\n@")
        started = time.perf_counter()
        kernel.complete("%%gemini\nsee @ta")
        report("Complete a reference", (time.perf_counter() - started) * 1000, "ms")
