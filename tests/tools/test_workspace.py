import json
import os
import shutil
import sys

import psutil
import pytest
from harness import TOKEN, call, declared, results, until, write

NOTEBOOK = json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": ['needle = "図"']}]})
FILES = {
    ".gitignore": "\ufeff*.log\r\nbuild/\r\n!keep.log\r\n", ".geminiignore": "private.txt", "src/.gitignore": "local.py",
    "src/a.py": "one\r\nneedle\r\nthree\r\n", "src/local.py": "needle", "x.log": "needle", "keep.log": "Needle", "build/b.py": "needle",
    "private.txt": "needle", ".env": "needle", "src/.env.local": "needle", ".git/config": "needle", "n.ipynb": NOTEBOOK,
    "../outside.txt": "needle", "long.txt": "line\n" * 5000, "binary": b"needle\0",
}  # fmt: skip
PYTHON = f'"{sys.executable}" -c'


def use(nb, server, *calls, flags="", **more):
    server.rules[:] = [{"call": list(calls)}]
    run = nb.run(
        f"%agent --alone {flags} task {json.dumps(calls)!r}".replace("task", "--raw task", 1), **more
    )
    return results(server), run


def test_file_tools_stay_inside_and_honour_ignore_files(nb, server):
    write(nb.folder, FILES)
    (nb.folder / "link.txt").symlink_to(nb.folder.parent / "outside.txt")
    (nb.folder / "keys.txt").symlink_to(nb.folder / ".env")
    nb.run("%gemini make the journal")
    refused = [
        "../outside.txt",
        "link.txt",
        "keys.txt",
        ".env",
        "src/.env.local",
        ".git/config",
        ".jupyter_interactions/journal.sqlite",
        "x.log",
        "build/b.py",
        "private.txt",
        "src/local.py",
        "none",
        "a\0b",
    ]
    found, _ = use(
        nb,
        server,
        *(call("read_file", file_path=path) for path in refused),
        call("write_file", file_path="link.txt", content=""),
        flags="-y",
    )
    assert (
        all(failed and "needle" not in text for text, failed in found)
        and (nb.folder / "link.txt").read_text("utf-8") == "needle"
    )
    found, _ = use(
        nb, server, call("glob", pattern="**/*.{PY,log}", respect_git_ignore=False), call("list_directory", dir_path="src"),
        call("read_file", file_path="n.ipynb"), call("read_file", file_path="src/a.py", start_line=2, end_line=2),
        call("read_file", file_path="long.txt"), call("read_many_files", include=["src", "*.txt"], exclude=["long*"]),
    )  # fmt: skip
    texts = [text for text, _ in found]
    assert texts[:3] == ["keep.log\nsrc/a.py", ".gitignore\na.py", '# Cell 1 (code)\nneedle = "図"']
    assert texts[3].endswith("\nneedle") and "2000 of 5000" in texts[4] and texts[5].count("needle") == 1


@pytest.mark.parametrize("ripgrep", [True, False])
def test_grep_gives_the_same_with_and_without_ripgrep(nb, server, ripgrep):
    if ripgrep and not shutil.which("rg"):
        pytest.skip("ripgrep is not installed")
    write(nb.folder, FILES)
    (nb.folder / "link.txt").symlink_to(nb.folder.parent / "outside.txt")
    nb.restart(**({} if ripgrep else {"PATH": ""}))
    queries = [{"pattern": "needle"}, {"pattern": '"図"$'}, {"pattern": "(?<=ne)edle$", "case_sensitive": True, "context": 1, "dir_path": "src"},
               {"pattern": "line", "total_max_matches": 1}, {"pattern": "needle", "names_only": True, "include_pattern": "*.py"}, {"pattern": "--help"}, {"pattern": "("}]  # fmt: skip
    found, _ = use(nb, server, *(call("grep_search", **query) for query in queries))
    assert [text for text, _ in found[:-1]] == [
        'keep.log:1: Needle\nn.ipynb:2: needle = "図"\nsrc/a.py:2: needle',
        'n.ipynb:2: needle = "図"',
        "src/a.py-1: one\nsrc/a.py:2: needle\nsrc/a.py-3: three",
        "long.txt:1: line\nStopped after 1 matches; there may be more.",
        "src/a.py",
        "Nothing matches.",
    ]
    assert found[-1][1]


def test_writes_show_a_diff_keep_line_ends_and_are_not_made_twice(nb, server):
    write(nb.folder, {"a.py": "\ufeffone\r\ntwo\r\n"})
    (path := nb.folder / "a.py").chmod(0o750)
    edit = call(
        "replace", file_path="a.py", old_string="one\ntwo", new_string="one\ntwo\nthree", instruction="count"
    )
    assert (
        use(nb, server, edit, flags="--seed 1", replies=["n"])[0][0][1] and b"three" not in path.read_bytes()
    )
    _, run = use(nb, server, edit, replies=["y"])
    assert "+three" in str(run.messages) and (path.stat().st_mode & 0o777 == 0o750 or os.name == "nt")
    nb.restart(GEMINI_API_KEY=None)
    assert (
        "replayed" in use(nb, server, edit)[1].text
        and path.read_bytes() == "\ufeffone\r\ntwo\r\nthree\r\n".encode()
    )


def test_home_is_not_the_workspace_without_asking(nb, server, home):
    write(home, {"diary.txt": "dear"})
    nb.restart(JPY_SESSION_NAME=home / "n.ipynb")
    read = call("read_file", file_path="diary.txt")
    assert use(nb, server, read, flags="-y", stdin=False)[0][0][1]
    assert use(nb, server, read, replies=["y"])[0] == [("dear", False)]


def test_shell_commands_ask_are_bounded_and_have_no_key(nb, server):
    nb.restart(COPY=f"Bearer {TOKEN}", JUPYTER_INTERACTIONS_SHELL_TIMEOUT="2")
    lines = [
        "import os; print(dict(os.environ))",
        "print('x' * 9999999); exit(3)",
        "import time; time.sleep(60)",
    ]
    found, run = use(
        nb,
        server,
        *(call("run_shell_command", command=f'{PYTHON} "{line}"') for line in lines),
        replies=["a"],
    )
    assert "PATH" in found[0][0] and TOKEN not in found[0][0] and len(run.prompts) == 1
    assert (
        len(found[1][0]) < 31_000 and found[1][0].endswith("Exit code 3.") and "limit of 2 s" in found[2][0]
    )


def test_an_interrupt_kills_a_commands_children(nb, server):
    write(
        nb.folder,
        {
            "parent.py": "import subprocess, sys, pathlib\nchild = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(99)'])\npathlib.Path('pid').write_text(str(child.pid)); child.wait()"
        },
    )
    server.rules.append({"call": [call("run_shell_command", command=f'"{sys.executable}" parent.py')]})
    run = nb.start("%agent -y go")
    child = psutil.Process(
        int(until(lambda: (nb.folder / "pid").exists() and (nb.folder / "pid").read_text("utf-8")))
    )
    nb.interrupt()
    nb.finish(run)
    assert until(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


def test_the_web_is_read_through_google_and_questions_are_remembered(nb, server):
    question = call(
        "ask_user", questions=[{"question": "Which?", "options": [{"label": "red"}, {"label": "blue"}]}]
    )
    server.rules += [
        {
            "when": "^go",
            "call": [
                call("google_web_search", query="q"),
                call("web_fetch", prompt="read https://example.org"),
            ],
            "then": {"call": [question]},
        }
    ]
    nb.run("%agent go", replies=["y", "2"])
    assert sorted(map(declared, list(server.bodies)[1:3])) == [
        ["google_search"],
        ["url_context"],
    ] and results(server) == [("Which?\nblue", False)]
    nb.restart(GEMINI_API_KEY=None)
    assert "replayed" in nb.run("%agent go").text
