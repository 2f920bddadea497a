"""Comparisons, scores and batches. No peer has these, except for the score's figures."""

import time

from bench import Bench, report, timed

LABELS = """
import numpy as np, pandas as pd, polars as pl
from sklearn.metrics import cohen_kappa_score
from jupyter_interactions import score
draw = np.random.default_rng(0)
names = np.array(["polite", "rude", "neutral", "unclear"])
gold, answer = names[draw.choice(4, {0})], names[draw.choice(4, {0})]
data = {{"mine": [label.title() if n % 3 else None for n, label in enumerate(gold.tolist())], "answer": answer.tolist()}}
tables = {{"pandas": pd.DataFrame(data), "polars": pl.DataFrame(data)}}
"""
TABLE = "import pandas as pd\nrows = pd.DataFrame({{'text': [f'review {{n}} ' + 'word ' * 40 for n in range({0})]}})"
STOP_AT_UPLOAD = """
import asyncio, resource, time
from jupyter_interactions.jobs.batch import Batch
async def note_time(self, path):
    global ready
    ready = time.time(), resource.getrusage(0).ru_maxrss * 1024
    self.pending.rows = ""
Batch.send, Batch.finish = note_time, lambda self: asyncio.sleep(0)
"""


def run(bench: Bench) -> None:
    with bench.kernel() as kernel:
        for count in (1000, 1_000_000):
            kernel.run(LABELS.format(count))
            theirs = timed(kernel, "_ = cohen_kappa_score(gold, answer)")[0] / 1000
            for library in ("pandas", "polars"):
                taken = timed(kernel, f"_ = score(tables['{library}'], 'mine')")[0] / 1000
                report(
                    f"Scoring {count:,} rows, {library}", taken, "s", 2, **{"scikit-learn, κ alone": theirs}
                )

    with bench.kernel() as kernel:
        prompt = "--fresh {text} delay=0.5 deltas=1"
        kernel.run(TABLE.format(2000))
        one = timed(kernel, f"%gemini --map rows {prompt}")[0] / 1000
        for flags in ("-m gemini-flash-latest -m gemini-flash-lite-latest --repeat 2", "-s a -s b -s c -s d"):
            four = timed(kernel, f"%gemini --map rows --limit 500 {flags} {prompt}")[0] / 1000
            report(f"Four variants of 500 rows, `{flags}`", four, "s", one, **{"2,000 rows of one": one})

    for count in (1000, 100_000):
        with bench.kernel() as kernel:
            kernel.run(TABLE.format(count) + "\n%config Interactions.budget = None\n" + STOP_AT_UPLOAD)
            before, started = kernel.process.memory_info().rss, time.time()
            kernel.run("%gemini --map rows --tier batch -o job {text}\njob.wait()", timeout=300)
            ready, peak = kernel.value("ready")
            report(f"Preparing a batch of {count:,} rows, up to the last upload", ready - started, "s", 10)
            report(f"Preparing a batch of {count:,} rows: extra memory", (peak - before) / 1e6, "MB", 300)
