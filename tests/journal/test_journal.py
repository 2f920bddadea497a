import os
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from harness import ROOT

from jupyter_interactions.journal.database import Database
from jupyter_interactions.journal.exchanges import Journal

WRITER = """
import sys, jupyter_interactions as ji
ji.configure(offline=len(sys.argv) > 2)
for n in range(int(sys.argv[1])):
    print(n, ji.ask(f'turn {n} ' + 'padding ' * 400).replayed, flush=True)
"""


def path_of(folder):
    return folder / ".jupyter_interactions/journal.sqlite"


def test_it_is_private_ignored_by_git_and_holds_long_text_once(nb):
    for number in range(5):
        nb.run(f"%gemini --seed {number} " + "A" * 200_000)
    path = path_of(nb.folder)
    assert path.stat().st_size < 400_000 and (path.parent / ".gitignore").read_text("utf-8") == "*\n"
    assert os.name == "nt" or (path.parent.stat().st_mode & 0o777, path.stat().st_mode & 0o777) == (
        0o700,
        0o600,
    )


def test_any_json_survives_packing(tmp_path):
    journal, writes = Journal(Database(tmp_path)), []
    value = [{"$blob": "x"}, {"$literal": [1], "a": "\ud800é" * 2000}]
    text = journal.pack(value, writes)
    assert journal.database.write(*writes) and journal.unpack(text) == value


def test_kill_9_at_random_moments_loses_no_finished_turn(server, environment, folder):
    chance, finished = random.Random(3), 0
    for _ in range(12):
        command = [sys.executable, "-c", WRITER, "9999"]
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True
        ) as process:
            lines = [process.stdout.readline() for _ in range(finished + 2)]
            time.sleep(chance.uniform(0, 0.08))
            process.kill()
            lines += process.stdout.readlines()
        assert [line.split() for line in lines[:finished]] == [[str(n), "True"] for n in range(finished)]
        finished = sum(line.endswith("\n") for line in lines)
    with closing(sqlite3.connect(path_of(folder))) as journal:
        assert journal.execute("PRAGMA integrity_check").fetchone() == ("ok",) and finished >= 24


def test_four_kernels_share_a_folder(new_kernel, nb, server):
    code = "import jupyter_interactions as ji\nfor n in range(25): ji.ask(f'kernel {} turn {{n}}', new=not n, quiet=True)"
    kernels = [new_kernel() for _ in range(4)]
    runs = [kernel.start(code.format(number)) for number, kernel in enumerate(kernels)]
    assert [(kernel.finish(run).error, run.outputs) for kernel, run in zip(kernels, runs, strict=True)] == [
        ("", [])
    ] * 4
    for number in range(4):
        nb.run(code.format(number))
    assert len(server.bodies) == 100


def test_a_damaged_journal_is_kept(nb):
    nb.run("%gemini a")
    nb.restart()
    damaged = path_of(nb.folder).read_bytes()[:100] + b"\xff" * 50_000
    path_of(nb.folder).write_bytes(damaged)
    run = nb.run("%gemini a", "A")
    assert "A scripted answer" in run.text and "The journal was damaged" in run.text
    assert [path.read_bytes() for path in path_of(nb.folder).parent.glob("damaged-*")] == [damaged]
    assert "replayed" in nb.run("%gemini a", "A").text


def test_a_folder_that_cannot_be_written(nb, server):
    (nb.folder / "file").touch()
    nb.run("%config Interactions.journal_dir = 'file/journal'")
    run = nb.run("%gemini a", "A")
    assert "A scripted answer" in run.text and "The journal cannot be written" in run.text
    assert "replayed" in nb.run("%gemini a", "A").text
    assert nb.run("%gemini --no-store b") and len(server.bodies[-1]["input"]) == 4


@pytest.mark.skipif(os.name == "nt", reason="needs a limit on file size")
def test_a_full_disk_loses_nothing_once_there_is_room(new_kernel, server):
    kernel, long = new_kernel(), "%gemini " + "x" * 300_000
    kernel.run("%gemini a\nimport resource as r\nr.setrlimit(r.RLIMIT_FSIZE, (100_000, -1))")
    assert "The journal cannot be written" in kernel.run(long).text
    kernel.run("r.setrlimit(r.RLIMIT_FSIZE, (-1, -1))\n%gemini c")
    assert new_kernel().run(f"%gemini a\n{long}\n%gemini c").text.count("replayed") == len(server.bodies) == 3


def test_a_newer_journal_is_refused_untouched(nb, server):
    path_of(nb.folder).parent.mkdir()
    with closing(sqlite3.connect(path_of(nb.folder))) as journal:
        journal.execute("PRAGMA user_version = 99")
    before = path_of(nb.folder).read_bytes()
    assert "has format 99" in nb.fails("%gemini a")
    assert path_of(nb.folder).read_bytes() == before and not server.bodies


def test_a_locked_journal_is_an_error_and_nothing_is_paid_again(nb, server):
    nb.run("%gemini a", "A")
    nb.restart()
    nb.run("from jupyter_interactions.journal import database\ndatabase.LOCK_SECONDS = 0.05")
    nb.restart()
    with closing(sqlite3.connect(path_of(nb.folder))) as other:
        other.execute("BEGIN EXCLUSIVE")
        errors = [nb.fails(code, "A") for code in ("%gemini a", "%gemini --map [1] {item}", "%chain forget")]
    nb.run(
        "database = __import__('sys').modules['jupyter_interactions.journal.database']\ndatabase.LOCK_SECONDS = 20"
    )
    assert ["database is locked" in error for error in errors] == [True] * 3
    assert "replayed" in nb.run("%gemini a", "A").text
    assert len(server.bodies) == 1


def test_a_read_only_journal_of_format_1_is_read_and_left_as_it_is(tmp_path, monkeypatch):
    shutil.copy(ROOT / "tests/fixtures/every-turn-v1/journal.sqlite", tmp_path)
    connect = sqlite3.connect  # permissions do not bind root
    monkeypatch.setattr(
        sqlite3, "connect", lambda path, **more: connect(f"{path.as_uri()}?mode=ro", uri=True, **more)
    )
    database = Database(tmp_path)
    assert database.read("SELECT count(*) FROM calls")[0][0] > 15
    assert database.read("PRAGMA user_version") == [(1,)]
