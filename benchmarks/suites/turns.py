"""Loading, first answers, streaming and interrupts."""

import statistics
import time
from contextlib import ExitStack
from functools import partial

from bench import ASK, LOAD, SDK_ALONE, Bench, cpu_seconds, in_turns, report, timed, wire_bytes
from harness import Kernel


def _start(bench: Bench, who: str, pause: float) -> dict[str, float]:
    """The time to load, that of the first answer, and both together."""
    with bench.kernel(who, warm=False) as kernel:
        kernel.run("pass")
        load = timed(kernel, LOAD[who])[0]
        time.sleep(pause)
        first = timed(kernel, ASK[who].format(prompt="first"))[0]
        return {"load": load, "first": first, "both": load + first}


def _first_through_sdk(bench: Bench) -> float:
    with bench.kernel(warm=False) as kernel:
        kernel.run("pass")
        return timed(kernel, SDK_ALONE)[0]


def _first_answers(bench: Bench) -> None:
    starts = {(who, pause): [] for pause in (0, 5) for who in LOAD}
    alone = []
    for number in range(9):
        for (who, pause), found in starts.items():
            if not pause or number % 3 == 0:
                found.append(_start(bench, who, pause))
        alone.append(_first_through_sdk(bench))

    def medians(pause: float, part: str) -> list[float]:
        return [statistics.median(start[part] for start in starts[who, pause]) for who in LOAD]

    both = medians(0, "both")
    sdk = {"the_SDK_alone": statistics.median(alone)}
    for title, (ours, chatlas, jupyter_ai), most, more in (
        ("Load", medians(0, "load"), 50, {}),
        ("First answer straight after loading", medians(0, "first"), None, {}),
        ("Load and first answer together", both, both[1] / 1.25, sdk),
        ("First answer after a 5 s pause", medians(5, "first"), 150, {}),
    ):
        report(title, ours, "ms", most, chatlas=chatlas, Jupyter_AI=jupyter_ai, **more)


def _short_turn(bench: Bench) -> None:
    def turn(kernel: Kernel, code: str, number: int) -> float:
        return timed(kernel, code.format(prompt=f"turn {number} deltas=20"))[0]

    with ExitStack() as kernels:
        turns = [partial(turn, kernels.enter_context(bench.kernel(who)), ASK[who]) for who in LOAD]
        bare = kernels.enter_context(bench.kernel(warm=False))
        bare.run(SDK_ALONE)
        turns += [partial(turn, bare, code) for code in ("_ = await send({prompt!r})", "pass")]
        ours, chatlas, jupyter_ai, alone, empty = in_turns(25, *turns)
    others = {"chatlas": chatlas, "Jupyter_AI": jupyter_ai, "the_SDK_alone": alone, "an_empty_cell": empty}
    report("A turn of 20 deltas", ours, "ms", 16, **others)


def run(bench: Bench) -> None:
    _first_answers(bench)
    _short_turn(bench)
    with bench.kernel() as kernel:
        started, slow = time.perf_counter(), kernel.start("%gemini slow delay=0.3 pace=1")
        kernel.until(lambda: "The" in slow.text)
        report(
            "First delta shown, beyond the model's 0.3 s", (time.perf_counter() - started) * 1000 - 300, "ms"
        )
        started = time.perf_counter()
        kernel.interrupt()
        kernel.until(lambda: slow.idle)
        report("Interrupt", (time.perf_counter() - started) * 1000, "ms", 500)
        for size, pace, label in (
            (100_000, 0, "at once"),
            (100_000, 0.001, "paced"),
            (1_000_000, 0, "at once"),
        ):
            before = cpu_seconds(kernel)
            _, run = timed(kernel, f"%gemini --alone -o text size={size} deltas={size // 20} pace={pace}")
            name, scale = f"{size // 1000:,} KB in {size // 20:,} deltas, {label}", size / 100_000
            report(f"{name}: CPU", cpu_seconds(kernel) - before, "s", 0.5 * scale)
            report(f"{name}: sent to the page", wire_bytes(run) / 1e6, "MB", scale)
            report(f"{name}: outputs", len(run.outputs), "", 50)
            assert kernel.value("len(text)") == size and run.text.count("grows") == kernel.value(
                "text.count('grows')"
            )
