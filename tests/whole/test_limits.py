"""Input past a stated limit is refused quickly, in a kernel that has no memory to read it into."""

import sys
import time

import pytest
from harness import call, results

CAP = """
import resource, psutil, polars
from jupyter_interactions import ask
ask('warm', quiet=True)
text, many = 'x' * 5_000_000, polars.DataFrame({'n': range(1_000_001)})
room = psutil.Process().memory_info().vms + 400_000_000
resource.setrlimit(resource.RLIMIT_AS, (room, room))
"""
CASES = {
    "%gemini @big.txt": "4 MB",
    "%gemini @big.pdf": "50 MB",
    "%gemini @big.ipynb": "50 MB",
    "%gemini @big.mp4": "2 GB",
    "%gemini @text": "4 MB",
    "%gemini {text}": "4 MB",
    "ask(text)": "4 MB",
    "ask(' '.join(f'@{n}.png' for n in 'abcdefgh'), expand=True)": "70 MB",
    "%gemini --map many {n}": "1,000,000",
    "%gemini --map range(10**12) {item}": "1,000,000",
    "%chain record big.jsonl": "500 MB",
    "%agent @big go": "1 MB",
}


@pytest.mark.skipif(sys.platform != "linux", reason="RLIMIT_AS is enforced only on Linux")
def test_each_limit(new_kernel, folder, server):
    (folder / ".gemini/agents").mkdir(parents=True)
    sizes = {f"big.{ending}": 3e9 for ending in ("txt", "pdf", "ipynb", "mp4", "jsonl")}
    for name, size in (
        sizes | {".gemini/agents/big.md": 3e9} | {f"{n}.png": 9.9e6 for n in "abcdefgh"}
    ).items():
        with (folder / name).open("wb") as file:
            file.truncate(int(size))
    kernel = new_kernel()
    kernel.run(CAP)
    for cell, limit in CASES.items():
        started = time.monotonic()
        assert limit in kernel.fails(cell), cell
        assert time.monotonic() - started < 10, cell
    assert len(server.bodies) == 1
    server.rules.append({"call": [call("read_file", file_path="big.txt")]})
    kernel.run("%agent read it")
    assert "MemoryError" not in str(results(server)) and len(str(results(server))) < 200_000
