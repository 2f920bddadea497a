"""Loading, first answers, streaming and interrupts."""

import statistics
import time

from bench import ASK, LOAD, SDK_ALONE, Bench, cpu_seconds, median, report, timed, wire_bytes


def _start(bench: Bench, who: str, pause: float) -> tuple[float, float]:
    with bench.kernel(who, warm=False) as kernel:
        kernel.run("pass")
        load = timed(kernel, LOAD[who])[0]
        time.sleep(pause)
        return load, timed(kernel, ASK[who].format(prompt="first"))[0]


def _first_through_sdk(bench: Bench) -> float:
    with bench.kernel(warm=False) as kernel:
        kernel.run("pass")
        return timed(kernel, SDK_ALONE)[0]


def _measure(bench: Bench, who: str) -> dict[str, float]:
    eager = [_start(bench, who, 0) for _ in range(5)]
    paused = [_start(bench, who, 5) for _ in range(3)]
    with bench.kernel(who) as kernel:
        turn = median(15, lambda n: timed(kernel, ASK[who].format(prompt=f"turn {n} deltas=20"))[0])
    return {
        "load": statistics.median(load for load, _ in eager + paused),
        "eager": statistics.median(first for _, first in eager),
        "both": statistics.median(map(sum, eager)),
        "paused": statistics.median(first for _, first in paused),
        "turn": turn,
    }


def run(bench: Bench) -> None:
    ours, chatlas, jupyter_ai = (_measure(bench, who) for who in LOAD)
    first_alone = median(5, lambda _: _first_through_sdk(bench))
    with bench.kernel(warm=False) as kernel:
        kernel.run(SDK_ALONE)
        alone = median(45, lambda n: timed(kernel, f"_ = await send('turn {n} deltas=20')")[0])
    for name, title, most in (
        ("load", "Load", 50),
        ("eager", "First answer straight after loading", None),
        ("both", "Load and first answer together", chatlas["both"] / 1.25),
        ("paused", "First answer after a 5 s pause", 150),
    ):
        sdk = {"the_SDK_alone": first_alone} if name == "both" else {}
        report(title, ours[name], "ms", most, chatlas=chatlas[name], Jupyter_AI=jupyter_ai[name], **sdk)
    others = {"chatlas": chatlas["turn"], "Jupyter_AI": jupyter_ai["turn"], "the_SDK_alone": alone}
    report("A turn of 20 deltas", ours["turn"], "ms", 16, **others)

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
