"""What the linters cannot check: cycles between files, the public types, and the files that the docs name."""

import re
import subprocess
import sys
from graphlib import TopologicalSorter

import grimp
from harness import ROOT

from jupyter_interactions.keywords import Keywords
from jupyter_interactions.options import TABLE

USERS_CODE = """
from typing import assert_type
from jupyter_interactions import Job, Turn, ask, ask_async

assert_type(ask("Hello", [1, 2], max_tokens=5).text, str)
assert_type(ask("Hello", agent="main"), Turn)
assert_type(ask("Hello", background=True), Job)
assert_type(ask("Hello", agent="perhaps-managed"), Turn | Job)
ask("Hello", max_tokens="five")  # type: ignore[call-overload]
ask("Hello", maxtokens=5)  # type: ignore[call-overload]

async def later() -> str:
    return (await ask_async("Hello", no_store=True)).text
"""


def test_no_files_import_each_other_even_for_types():
    graph = grimp.build_graph("jupyter_interactions", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_an_editor_knows_every_option():
    assert {*Keywords.__annotations__, "background", "agent"} == {*TABLE, "tool", "skill"}


def test_a_users_code_passes_a_type_checker(tmp_path):
    (tmp_path / "use.py").write_text(USERS_CODE, "utf-8")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(tmp_path / "use.py")]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([\w/]+(?:\.py|\.ts|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    places = (ROOT, ROOT / "jupyter_interactions")
    assert [name for name in named if not any((place / name).exists() for place in places)] == []
