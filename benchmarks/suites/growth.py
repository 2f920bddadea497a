"""Each case at its usual size and at ten times that. No peer has most of these."""

import io
import os
import time
from collections.abc import Callable

import pypdf
from bench import Bench, cpu_seconds, timed
from harness import Kernel

HEADER = ["Measure", "Usual size", "Ten times", "Ratio"]
IMPORTS = "import asyncio; from jupyter_interactions import ask, ask_async"


def _extra_memory(kernel: Kernel, code: str) -> tuple[float, float]:
    """Seconds, and the most megabytes that the kernel took beyond what it had."""
    before, peak, started = kernel.process.memory_info().rss, 0, time.perf_counter()
    run = kernel.start(code)
    while not run.idle:
        peak = max(peak, kernel.process.memory_info().rss - before)
        kernel.poll()
    assert not kernel.finish(run).error, run.error
    return time.perf_counter() - started, peak / 1e6


def gather(bench: Bench, kernel: Kernel, scale: int) -> dict[str, float]:
    before = cpu_seconds(kernel)
    timed(kernel, f"_ = await asyncio.gather(*(ask_async(f'{{n}} delay=0.5') for n in range({50 * scale})))")
    return {"`gather` of 50 `ask_async`: CPU, s": cpu_seconds(kernel) - before}


def shared_file(bench: Bench, kernel: Kernel, scale: int) -> dict[str, float]:
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    writer.add_blank_page(100, 100)
    writer.add_attachment("noise", os.urandom(500_000 * scale))
    writer.write(file)
    (kernel.folder / "shared.pdf").write_bytes(file.getvalue())
    before = bench.server()["received"]
    seconds, memory = _extra_memory(kernel, "%gemini --map range(128) Find {item} in @shared.pdf delay=0.5")
    name = "128 rows that share a PDF of 0.5 MB"
    sent = (bench.server()["received"] - before) / 1e6
    return {f"{name}: s": seconds, f"{name}: extra MB": memory, f"{name}: MB sent": sent}


def forget(bench: Bench, kernel: Kernel, scale: int) -> dict[str, float]:
    fill = f"""
import os, sqlite3
with sqlite3.connect('.jupyter_interactions/journal.sqlite') as journal:
    for _ in range({scale}):
        journal.execute('''WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 25000)
            INSERT INTO exchanges SELECT hex(randomblob(16)), hex(randomblob(16)), rank, previous,
            replace(owner, 'main', 'rows'), endpoint, hex(randomblob(16)), settings,
            json_set(input, '$[0].content[0].text', hex(randomblob(1000))), answer
            FROM n, (SELECT * FROM exchanges LIMIT 1)''')
journal.close()"""
    kernel.run(fill, timeout=600)
    kernel.run("%gemini -c gone Forget this")
    seconds, memory = _extra_memory(kernel, "%chain forget gone")
    name = "`%chain forget` of one turn in a journal of 0.1 GB"
    return {f"{name}: s": seconds, f"{name}: extra MB": memory}


def loop(bench: Bench, kernel: Kernel, scale: int) -> dict[str, float]:
    count = 350 * scale
    code = f"""
import psutil, time
marks = []
for n in range({count + 1}):
    if n in ({count - 100}, {count}):
        marks.append((psutil.Process().io_counters().write_chars, time.process_time()))
    ask(f'turn {{n}} deltas=1 size=40', alone=True, quiet=True)"""
    timed(kernel, code, cell="loop")
    (written, cpu), (written_later, cpu_later) = kernel.value("marks")
    name = "A loop of `ask()`, at call 350"
    return {
        f"{name}: KB written": (written_later - written) / 1e5,
        f"{name}: CPU, ms": (cpu_later - cpu) * 10,
    }


def table(bench: Bench, kernel: Kernel, scale: int) -> dict[str, float]:
    seconds, memory = _extra_memory(kernel, f"%gemini table=1 size={50_000 * scale} deltas={100 * scale}")
    name = "An answer that is a table of 50 KB"
    return {f"{name}: s": seconds, f"{name}: extra MB": memory}


def blank_lines(bench: Bench, kernel: Kernel, scale: int) -> dict[str, float]:
    kernel.run('text = """' + "\n" * (8000 * scale) + " " * (800 * scale) + '"""')
    return {"`@cells` over 8,000 blank lines: ms": timed(kernel, "%gemini Read @cells")[0]}


CASES: list[Callable[[Bench, Kernel, int], dict[str, float]]] = [
    gather,
    shared_file,
    forget,
    loop,
    table,
    blank_lines,
]


def run(bench: Bench) -> None:
    for case in CASES:
        sizes = []
        for scale in (1, 10):
            with bench.kernel() as kernel:
                kernel.run(IMPORTS)
                sizes.append(case(bench, kernel, scale))
        for name, usual in sizes[0].items():
            large = sizes[1][name]
            print(f"| {name} | {usual:,.2f} | {large:,.2f} | {large / max(usual, 0.01):.1f}× |", flush=True)
