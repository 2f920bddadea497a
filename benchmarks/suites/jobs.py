"""Many jobs at once, and one with many steps."""

import time

from bench import Bench, cpu_seconds, median, report, timed, wire_bytes

THREADS = "len(__import__('threading').enumerate())"


def run(bench: Bench) -> None:
    with bench.kernel() as kernel:
        alone = median(40, lambda _: timed(kernel, "1")[0])
        threads = kernel.value(THREADS)
        order = {
            "version": 2,
            "notebook": "jobs.ipynb",
            "cells": [["a", "", []]],
        }  # so the side panel is fed too
        loop = "for n in range(100):\n    %gemini -b job {n} delay=600"
        taken, _ = timed(kernel, loop, cell="a", jupyter_interactions=order)
        report("Starting a job", taken / 100, "ms")
        report("Threads that 100 jobs add to the turn loop's one", kernel.value(THREADS) - threads, "", 0)
        before, started = cpu_seconds(kernel), time.monotonic()
        kernel.until(lambda: time.monotonic() - started > 10)
        report("CPU of 100 quiet jobs", (cpu_seconds(kernel) - before) * 10, "% of a core", 10)
        slowed = median(40, lambda _: timed(kernel, "1")[0]) - alone
        report("A trivial cell beside 100 jobs is slower by", max(slowed, 0), "ms", 10)

        started, card = time.perf_counter(), kernel.run("%gemini -b short delay=2")
        kernel.until(lambda: "grows" in card.text)
        report("A finished job shows after", (time.perf_counter() - started - 2) * 1000, "ms", 1000)

    with bench.kernel() as kernel:
        for steps in (2_000, 20_000):
            card = kernel.run(f"%gemini -b many steps={steps} pace={4 / steps}")
            worst = 0.0
            while "grows" not in card.text:
                worst = max(worst, timed(kernel, "1")[0])
            report(f"A job of {steps:,} steps: slowest trivial cell meanwhile", worst, "ms")
            report(f"A job of {steps:,} steps: its record", len(card.markdown) / 1000, "KB", 100)
            report(f"A job of {steps:,} steps: sent for its cell", wire_bytes(card) / 1000, "KB")
