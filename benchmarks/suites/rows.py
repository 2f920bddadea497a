"""`--map`, beside chatlas."""

import time
from functools import partial

from bench import SDK_ALONE, Bench, cpu_seconds, in_turns, report, timed
from harness import Kernel

TABLE = "import pandas as pd\nrows = pd.DataFrame({{'text': [f'review {{n}} of {0}' for n in range({0})]}})"
ASK_ROWS = "%gemini --map rows --fresh {} {{text}} delay=0.5 deltas=1"
PEAK = "__import__('resource').getrusage(0).ru_maxrss"


THROUGH_SDK = """
numbers = iter(range({}))
async def work():
    for n in numbers:
        await asyncio.sleep(0.003)
        await send(f'review {{n}} delay=0.5 deltas=1')
_ = await asyncio.gather(*(work() for _ in range(128)))"""


def _seconds(kernel: Kernel, code: str, _: int) -> float:
    return timed(kernel, code)[0] / 1000


def _cpu_for_a_row(kernel: Kernel, code: str, _: int) -> float:
    """Milliseconds, from code that asks 250 rows."""
    before = cpu_seconds(kernel)
    timed(kernel, code)
    return (cpu_seconds(kernel) - before) * 1000 / 250


def _beside_others(bench: Bench) -> None:
    with bench.kernel("chatlas") as kernel:
        code = "_ = await chatlas.parallel_chat_text(chat, [f'review {n} delay=0.5 deltas=1' for n in range(500)])"
        theirs = timed(kernel, code)[0] / 1000
    with bench.kernel() as kernel, bench.kernel(warm=False) as bare:
        bare.run(SDK_ALONE)
        kernel.run(TABLE.format(500))
        single, packed, alone = in_turns(
            5,
            partial(_seconds, kernel, ASK_ROWS.format("")),
            partial(_seconds, kernel, ASK_ROWS.format("--pack 20")),
            partial(_seconds, bare, THROUGH_SDK.format(500)),
        )
        others = {"chatlas": theirs, "the_SDK_alone": alone}
        report("500 rows at 0.5 s", single, "s", theirs / 5, **others)
        report("500 rows at 0.5 s --pack 20", packed, "s", theirs / 15, **others)
        kernel.run(TABLE.format(250))
        own_cpu, sdk_cpu = in_turns(
            15,
            partial(_cpu_for_a_row, kernel, ASK_ROWS.format("")),
            partial(_cpu_for_a_row, bare, THROUGH_SDK.format(250)),
        )
        report("CPU for a row", own_cpu, "ms", sdk_cpu + 2, the_SDK_alone=sdk_cpu)


def run(bench: Bench) -> None:
    _beside_others(bench)
    with bench.kernel() as kernel:
        kernel.run(TABLE.format(500))
        timed(kernel, ASK_ROWS.format(""))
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
