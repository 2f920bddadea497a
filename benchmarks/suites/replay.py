"""Restart & Run All, and long conversations."""

import sqlite3
import statistics
from contextlib import closing

from bench import ASK, LOAD, Bench, cpu_seconds, report, timed


def _run_all(bench: Bench, who: str, folder: object) -> float:
    with bench.kernel(who, folder, warm=False) as kernel:
        cells = [LOAD[who], *(ASK[who].format(prompt=f"turn {n} delay=1") for n in range(20))]
        return sum(timed(kernel, cell, cell=f"c{n}")[0] for n, cell in enumerate(cells))


def _resources(kernel: object) -> list[int]:
    kernel.run("pass")
    return [
        kernel.value("len(__import__('threading').enumerate())"),
        len(kernel.widgets),
        kernel.process.num_fds(),
    ]


def run(bench: Bench) -> None:
    folder = bench.folder()
    live, sent = _run_all(bench, "ours", folder), bench.server()["requests"]
    again = statistics.median(_run_all(bench, "ours", folder) for _ in range(3))
    report("Requests in Restart & Run All of 20 turns", bench.server()["requests"] - sent, "", 0)
    peers = {"chatlas": _run_all(bench, "chatlas", None), "Jupyter_AI": _run_all(bench, "jupyter-ai", None)}
    report(
        "Restart & Run All of 20 turns at 1 s each",
        again,
        "ms",
        min(peers.values()) / 100,
        our_first_run=live,
        **peers,
    )

    sizes = {}
    for who in ("ours", "chatlas"):
        with bench.kernel(who) as kernel:
            for n in range(1, 51):
                kernel.run(ASK[who].format(prompt=f"turn {n:02}"))
                sizes[who, n] = bench.server()["bytes"]
    report("Request at turn 50", sizes["ours", 50], "bytes", sizes["ours", 2], chatlas=sizes["chatlas", 50])

    folder = bench.folder()
    for state in ("live", "replayed"):
        with bench.kernel(folder=folder) as kernel:
            before = _resources(kernel)
            times, cpu = [], []
            for n in range(1000):
                times.append(timed(kernel, f"%gemini turn {n}", cell=f"c{n}")[0])
                cpu.append(cpu_seconds(kernel) * 1000)
            most = 45 if state == "live" else 15
            where = ", in a journal of 100,000" * (state == "replayed")
            report(f"A {state} turn, 11 to 60{where}", statistics.median(times[10:60]), "ms", most)
            report(f"A {state} turn, 951 to 1,000{where}", statistics.median(times[-50:]), "ms", most)
            early, late = (cpu[110] - cpu[10]) / 100, (cpu[999] - cpu[899]) / 100
            report(f"The kernel's CPU for a {state} turn, 901 to 1,000", late, "ms", turns_11_to_110=early)
            grown = max(after - then for after, then in zip(_resources(kernel), before, strict=True))
            report(f"Growth of threads, widgets or open files over 1,000 {state} turns", grown, "", 0)
        with closing(sqlite3.connect(folder / ".jupyter_interactions/journal.sqlite")) as journal, journal:
            copy = "hex(randomblob(16)), hex(randomblob(16)), rank, previous, owner, endpoint, remote, settings, input, answer"
            journal.execute(
                f"INSERT INTO exchanges SELECT {copy} FROM exchanges, (SELECT 1 FROM exchanges LIMIT 99) LIMIT 99000"
            )

    folder, cells = bench.folder(), [[f"{n:08x}", f"%gemini turn {n}", []] for n in range(1000)]
    order = {"jupyter_interactions": {"version": 2, "notebook": "long.ipynb", "cells": cells}}
    for state in ("live", "replayed"):
        with bench.kernel(folder=folder) as kernel:
            times = [timed(kernel, code, cell=id, **order)[0] for id, code, _ in cells]
        name = f"A {state} turn, 951 to 1,000, with the extension's order of 1,000 cells"
        early = statistics.median(times[10:60])
        report(
            name,
            statistics.median(times[-50:]),
            "ms",
            early * 1.15 if state == "live" else None,
            turns_11_to_60=early,
        )
