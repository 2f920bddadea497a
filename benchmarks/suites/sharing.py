"""Answers that replay from a recording or from the notebook's file, and the wire. No peer has these."""

import shutil
import statistics

from bench import LOAD, Bench, cpu_seconds, report, timed
from harness import save


def _rows_cpu(bench: Bench, count: int) -> dict[str, float]:
    """Milliseconds, with the reading of the recording."""
    folder, cell = bench.folder(), f"%gemini --map range({count}) -o out {{item}} size=60 deltas=1"
    record = "%chain record answers.jsonl\n"
    with bench.kernel(folder=folder) as kernel:
        timed(kernel, record + cell)

    def replay(code: str) -> float:
        with bench.kernel(folder=folder) as kernel:
            kernel.run("%gemini --map range(2) warm {item}")
            before, sent = cpu_seconds(kernel), bench.server()["requests"]
            timed(kernel, code)
            assert bench.server()["requests"] == sent
            return (cpu_seconds(kernel) - before) * 1000

    journal = statistics.median(replay(cell) for _ in range(3))
    shutil.rmtree(folder / ".jupyter_interactions")
    return {"journal": journal, "recording": statistics.median(replay(record + cell) for _ in range(3))}


def _notebook(bench: Bench, count: int) -> None:
    folder, sources = bench.folder(), [f"%gemini turn {n} size=2000" for n in range(count)]

    def run_all() -> tuple[float, list[object]]:
        with bench.kernel(folder=folder, warm=False) as kernel:
            timings = [timed(kernel, code, stdin=False) for code in (LOAD["ours"], *sources)]
        return sum(taken for taken, _ in timings), [run for _, run in timings[1:]]

    runs = run_all()[1]
    from_journal = run_all()[0]
    save(path := folder / "study.ipynb", sources, runs)
    shutil.rmtree(folder / ".jupyter_interactions")
    sent = bench.server()["requests"]
    report(
        f"Run All of {count} answers from the notebook alone", run_all()[0], "ms", the_journal=from_journal
    )
    assert bench.server()["requests"] == sent
    whole = path.stat().st_size
    for output in (output for run in runs for output in run.outputs):
        output["metadata"]["jupyter_interactions"].pop("answers", None)
    save(path, sources, runs)
    report("What an answer of 2 KB adds to that file", (whole - path.stat().st_size) / count / 1000, "KB")


def run(bench: Bench) -> None:
    for count in (1000, 3000):
        cpu = _rows_cpu(bench, count)
        report(
            f"CPU to replay {count:,} rows from a recording",
            cpu["recording"],
            "ms",
            cpu["journal"] * 2,
            the_journal=cpu["journal"],
        )
    for count in (20, 200):
        _notebook(bench, count)
    with bench.kernel() as kernel:
        kernel.run("from jupyter_interactions import ask")
        for size in (2000, 1_000_000):
            kernel.run(f"turn = ask('size={size} deltas={size // 50}', alone=True, quiet=True)")
            report(
                f"Showing the wire of an answer of {size // 1000:,} KB", timed(kernel, "turn.wire")[0], "ms"
            )
