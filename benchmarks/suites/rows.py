"""`--map`, beside chatlas."""

import time

from bench import SDK_ALONE, Bench, cpu_seconds, report, timed
from harness import Kernel

TABLE = "import pandas as pd\nrows = pd.DataFrame({{'text': [f'review {{n}} of {0}' for n in range({0})]}})"
PEAK = "__import__('resource').getrusage(0).ru_maxrss"


THROUGH_SDK = """
numbers = iter(range({}))
async def work():
    for n in numbers:
        await asyncio.sleep(0.003)
        await send(f'review {{n}} delay=0.5 deltas=1')
_ = await asyncio.gather(*(work() for _ in range(128)))"""


def _cpu_for_a_row(kernel: Kernel, code: str) -> float:
    """Milliseconds, from code that asks 1,000 rows."""
    before = cpu_seconds(kernel)
    timed(kernel, code)
    return cpu_seconds(kernel) - before


def run(bench: Bench) -> None:
    with bench.kernel("chatlas") as kernel:
        code = "_ = await chatlas.parallel_chat_text(chat, [f'review {n} delay=0.5 deltas=1' for n in range(500)])"
        theirs = timed(kernel, code)[0] / 1000
    with bench.kernel(warm=False) as kernel:
        kernel.run(SDK_ALONE)
        alone = timed(kernel, THROUGH_SDK.format(500))[0] / 1000
        sdk_cpu = _cpu_for_a_row(kernel, THROUGH_SDK.format(1000))
    with bench.kernel() as kernel:
        kernel.run(TABLE.format(500))
        for flags, factor in (("", 5), ("--pack 20", 15)):
            taken = timed(kernel, f"%gemini --map rows --fresh {flags} {{text}} delay=0.5 deltas=1")[0] / 1000
            report(
                f"500 rows at 0.5 s {flags}".strip(),
                taken,
                "s",
                theirs / factor,
                chatlas=theirs,
                the_SDK_alone=alone,
            )
        kernel.run(TABLE.format(1000))
        own_cpu = _cpu_for_a_row(kernel, "%gemini --map rows {text} delay=0.5 deltas=1")
        report("CPU for a row", own_cpu, "ms", sdk_cpu + 2, the_SDK_alone=sdk_cpu)
        kernel.run(TABLE.format(5000))
        before = kernel.process.memory_info().rss
        report(
            "5,000 rows at 0.5 s",
            timed(kernel, "%gemini --map rows {text} delay=0.5 deltas=1")[0] / 1000,
            "s",
        )
        report(
            "5,000 rows at 0.5 s: memory kept afterwards",
            (kernel.process.memory_info().rss - before) / 1e6,
            "MB",
        )

        for limit, count in ((600, 600), (2400, 1500)):
            before = bench.server(requests_per_minute=limit)["creates"]
            kernel.run(TABLE.format(count))
            taken = timed(kernel, "%gemini --map rows -o out {text} delay=0.5 deltas=1")[0] / 60_000
            sent = bench.server(requests_per_minute=0)["creates"] - before
            name = f"A limit of {limit:,} a minute"
            report(f"{name}: rate reached", count / taken / limit * 100, "%", least=90)
            report(f"{name}: refused", (sent - count) / sent * 100, "%", 5)
            report(f"{name}: rows lost", kernel.value("int(out.error.notna().sum())"), "", 0)

    for count in (10_000, 100_000):
        folder, cell = bench.folder(), "%gemini --map rows --pack 200 -o out {text} size=60 deltas=1"
        for replay in (False, True):
            with bench.kernel(folder=folder) as kernel:
                kernel.run(TABLE.format(count))
                time.sleep(1)
                before, sent = kernel.process.memory_info().rss, bench.server()["requests"]
                taken = timed(kernel, cell)[0] / 1000
                if replay:
                    assert bench.server()["requests"] == sent
                    report(f"Replay of {count:,} rows", taken, "s", count / 20_000)
                    report(
                        f"Replay of {count:,} rows: extra memory",
                        (kernel.value(PEAK) * 1024 - before) / 1e6,
                        "MB",
                        200,
                    )
