"""Subagents, their files and their tools."""

import json
import shutil
import subprocess
import time

from bench import Bench, median, report, timed
from harness import agent_file, call, write


def _order(*calls: dict[str, object]) -> str:
    return f"calls={json.dumps(calls)}"


def run(bench: Bench) -> None:
    with bench.kernel() as kernel:
        kernel.run("%agent warm")
        for count in (8, 80):
            calls = [
                call("invoke_agent", agent_name="generalist", prompt=f"part {n} of {count} delay=2")
                for n in range(count)
            ]
            taken = timed(kernel, f"%agent --alone --raw {_order(*calls)}")[0]
            report(f"{count} subagents of 2 s each", taken / 1000, "s", 2.6 if count == 8 else None)

        def turn(label: str) -> float:
            kernel.run(f"%agent --alone {label}")
            return median(21, lambda n: timed(kernel, f"%agent --alone {label} {n}")[0])

        without = turn("none")
        report("A turn of the main agent", without, "ms")
        for count in (200, 2000):
            for n in range(count):
                write(kernel.folder, agent_file(f"agent{n}", "tools: [read_file]", body="Be careful. " * 300))
            report(f"{count:,} agent files add to a turn", turn(str(count)) - without, "ms", count / 10)

    with bench.kernel() as kernel:
        write(
            kernel.folder,
            {f"notes/{n}.txt": f"Observation {n} holds in every trial.\n" * 300 for n in range(10)},
        )
        reads = _order(*(call("read_file", file_path=f"notes/{n}.txt") for n in range(10)))
        kernel.run("from jupyter_interactions import ask")
        tokens = []
        for prompt in (reads, _order(call("invoke_agent", agent_name="codebase_investigator", prompt=reads))):
            kernel.run(f"ask({prompt!r}, agent='main', new=True, raw=True); turn = ask('and then?')")
            tokens.append(kernel.value("turn.usage.input"))
        report(
            "The main chain after delegating the reading of 10 files",
            tokens[1],
            "tokens",
            without_delegation=tokens[0],
        )

        files = {f"tree/{n // 250}/{n}.py": f"def f{n}(x):\n    return x * {n}\n" * 30 for n in range(50_000)}
        write(kernel.folder, files | {".gitignore": "*.log\n"})

        def grep(n: int) -> float:
            return timed(
                kernel, f"%agent --alone --raw {_order(call('grep_search', pattern=f'f4242{n}.x'))}"
            )[0]

        def ripgrep(n: int) -> float:
            started = time.perf_counter()
            subprocess.run(
                ["rg", "-i", f"f4242{n}.x", "."], cwd=kernel.folder, capture_output=True, check=True
            )
            return (time.perf_counter() - started) * 1000

        if shutil.which("rg"):
            theirs = median(5, ripgrep)
            report("A turn that greps 50,000 files", median(5, grep), "ms", 3 * theirs, ripgrep_alone=theirs)
        kernel.run("import os; os.environ['PATH'] = ''")
        report("The same where ripgrep is not installed", median(3, lambda n: grep(n + 5)), "ms")
