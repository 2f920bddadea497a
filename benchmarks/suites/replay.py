"""Restart & Run All, and long conversations."""

import sqlite3
import statistics
from contextlib import closing
from functools import partial

from bench import ASK, LOAD, Bench, cpu_seconds, in_turns, report, timed
from harness import Kernel


def _run_all(bench: Bench, who: str, folder: object) -> float:
    with bench.kernel(who, folder, warm=False) as kernel:
        cells = [LOAD[who], *(ASK[who].format(prompt=f"turn {n} delay=1") for n in range(20))]
        return sum(timed(kernel, cell, cell=f"c{n}")[0] for n, cell in enumerate(cells))


def _empty_cells(bench: Bench) -> float:
    with bench.kernel(warm=False) as kernel:
        return sum(timed(kernel, "pass", cell=f"c{n}")[0] for n in range(21))


def _with_the_extension(bench: Bench) -> None:
    """Two kernels run the same notebook of 1,000 cells: one is near its top, and the other near its end."""
    cells = [[f"{n:08x}", f"%gemini turn {n}", []] for n in range(1000)]
    order = {"jupyter_interactions": {"version": 2, "notebook": "long.ipynb", "cells": cells}}

    def turn(kernel: Kernel, first: int, number: int) -> float:
        id, code, _ = cells[first + number]
        return timed(kernel, code, cell=id, **order)[0]

    folders = bench.folder(), bench.folder()
    for state in ("live", "replayed"):
        with bench.kernel(folder=folders[0]) as top, bench.kernel(folder=folders[1]) as end:
            for kernel, count in ((end, 900), (top, 10)):
                for number in range(count):
                    turn(kernel, 0, number)
            early, late = in_turns(100, partial(turn, top, 10), partial(turn, end, 900))
        name = f"A {state} turn, 901 to 1,000, with the extension's order of 1,000 cells"
        report(name, late, "ms", early * 1.15 if state == "live" else None, turns_11_to_110=early)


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
    again, empty = in_turns(5, lambda _: _run_all(bench, "ours", folder), lambda _: _empty_cells(bench))
    report("Requests in Restart & Run All of 20 turns", bench.server()["requests"] - sent, "", 0)
    peers = {"chatlas": _run_all(bench, "chatlas", None), "Jupyter_AI": _run_all(bench, "jupyter-ai", None)}
    report(
        "Restart & Run All of 20 turns at 1 s each",
        again,
        "ms",
        min(peers.values()) / 100,
        our_first_run=live,
        **peers,
        as_many_empty_cells=empty,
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

    _with_the_extension(bench)
