"""Runs the named suites, or all, and prints a Markdown table for each."""

import compileall
import importlib
import sys
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

if __name__ == "__main__":
    from bench import Bench

    compileall.compile_dir(
        HERE.parent / "jupyter_interactions", quiet=1
    )  # as an install does, for us and for the peers

    for name in sys.argv[1:] or sorted(path.stem for path in (HERE / "suites").glob("*.py")):
        with closing(Bench()) as bench:
            suite = importlib.import_module(f"suites.{name}")
            header = getattr(suite, "HEADER", ["Measure", "Ours", "Target", "Beside it"])
            print(
                f"\n### {name}\n\n{suite.__doc__}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|",
                flush=True,
            )
            suite.run(bench)
