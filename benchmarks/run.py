"""Runs the named suites, or all, and prints a Markdown table."""

import importlib
import sys
from contextlib import closing
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

if __name__ == "__main__":
    from bench import Bench

    print("| Measure | Ours | Target | Beside it |\n|---|---|---|---|")
    for name in sys.argv[1:] or sorted(path.stem for path in (HERE / "suites").glob("*.py")):
        with closing(Bench()) as bench:
            importlib.import_module(f"suites.{name}").run(bench)
