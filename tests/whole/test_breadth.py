"""Unloading, other locales, and the command line."""

import re
import subprocess
import sys

import psutil
from harness import NOWHERE, TOKEN, agent_file, call, results, until, write

ORDER = {"version": 2, "notebook": "notebook.ipynb", "cells": [["a", "", []]]}
FOOTPRINT = """
def footprint():
    import comm, threading
    shell = get_ipython()
    manager = shell.input_transformer_manager
    hooks = [*shell.events.callbacks.values(), *shell.magics_manager.magics.values(), shell.magics_manager.registry,
             shell.configurables, shell.Completer.custom_matchers, manager.cleanup_transforms, manager.token_transformers,
             shell.kernel.control_handlers, comm.get_comm_manager().comms]
    threads = [thread.name for thread in threading.enumerate()]
    return [list(map(len, hooks)), sorted(threads)]
"""


def test_unloading_and_reloading_leave_nothing_behind(new_kernel, server, gate):
    server.rules.append({"when": "slow", "gate": gate})
    kernel = new_kernel()
    process = psutil.Process(kernel.manager.provisioner.pid)
    kernel.run("%gemini first\n%unload_ext jupyter_interactions\n" + FOOTPRINT)
    before, files = kernel.value("footprint()"), process.num_fds()
    for magic in ("load_ext", "reload_ext", "reload_ext"):
        kernel.run(f"%{magic} jupyter_interactions")
        kernel.run(
            "%gemini --fresh A\n%gemini -m scripted --alone --fresh B\n%gemini --alone -b slow\n%jobs",
            "a",
            jupyter_interactions=ORDER,
        )
    kernel.run("%unload_ext jupyter_interactions")
    assert kernel.value("footprint()") == before
    until(lambda: process.num_fds() <= files)
    assert not process.children()
    assert not kernel.widgets
    assert "not found" in kernel.attempt("%gemini A").text + kernel.attempt("%gemini A").error
    assert sum("slow" in str(body) for body in server.bodies) == 1


def test_an_ascii_locale(new_kernel, server, folder):
    write(folder, {"a.csv": "名前\n東京\n"} | agent_file("critic", body="批評する"))
    server.rules += [
        {
            "when": "edit",
            "call": [
                call("write_file", file_path="b.txt", content="é東"),
                call("grep_search", pattern="é東"),
            ],
        },
        {"say": "答え"},
    ]
    kernel = new_kernel(LC_ALL="C", PYTHONUTF8=0, PYTHONCOERCECLOCALE=0)
    assert kernel.value("__import__('locale').getpreferredencoding()").lower() != "utf-8"
    kernel.run("%chain record r.jsonl\n%gemini この@a.csvは?\n%agent @critic 見て\n%chain export c.md")
    assert "東京" in str(server.bodies[0]) and "批評する" in str(server.bodies[1])
    kernel.run("%agent -y edit")
    assert "b.txt" in str(results(server)[1]) and not results(server)[1][1]
    assert [
        text in (folder / name).read_text("utf-8")
        for name, text in (("r.jsonl", "答え"), ("c.md", "答え"), ("b.txt", "é東"))
    ] == [True] * 3


def doctor(folder, environment, *flags, **changes):
    command = [
        sys.executable,
        "-c",
        f"from jupyter_interactions.cli import main; raise SystemExit(main({['doctor', *flags]}))",
    ]
    done = subprocess.run(command, cwd=folder, env=environment | changes, capture_output=True, text=True)
    assert not done.stderr and TOKEN not in done.stdout
    lines = {
        name: f"{verdict} {text}" for verdict, name, text in re.findall(r"(\w+) +(\w+) +(.*)", done.stdout)
    }
    assert done.returncode == any(line.startswith("FAIL") for line in lines.values())
    return lines


def test_doctor(nb, folder, environment, server):
    nb.run("%gemini A")
    lines = doctor(folder, environment)
    assert list(lines) == ["versions", "key", "endpoint", "extension", "journal"]
    assert all(line.startswith("ok") for line in lines.values()), lines
    assert "1 request," in lines["journal"] and "enabled" in lines["extension"] and len(server.bodies) == 1
    assert (
        "FAIL The API key was refused" in doctor(folder, environment, GEMINI_API_KEY="wrong-key")["endpoint"]
    )
    assert "FAIL Cannot reach" in doctor(folder, environment, GOOGLE_GEMINI_BASE_URL=NOWHERE)["endpoint"]
    (journal := folder / ".jupyter_interactions/journal.sqlite").write_bytes(b"damaged" * 99)
    lines = doctor(folder, environment, GEMINI_API_KEY="")
    assert lines["key"].startswith("FAIL No Gemini API key") and lines["journal"].startswith("FAIL")
    assert journal.read_bytes() == b"damaged" * 99


def test_doctor_live_checks_the_service_and_leaves_nothing(folder, environment, server):
    def answer(request):
        words = re.findall(r"\bw[0-9a-f]{6}\b", str(request.history))
        if not words:
            return {"call": [{"name": "code_word"}]}
        return {"json": words[:1]}

    server.rules.append(answer)
    lines = doctor(folder, environment, "--live")
    assert all(
        lines[name].startswith("ok")
        for name in ("function", "chain", "delete", "resend", "schema", "cleanup")
    )
    assert len(server.requests) == 5 and not server.service.runs and not list(folder.glob(".jupyter*"))

    leak = f"Project 123456789012 at {server.url} in {folder} refused {environment['GEMINI_API_KEY']}."
    server.rules[:] = [{"fault": {"status": 403, "message": leak}}]
    lines = doctor(folder, environment, "--live")
    assert lines["function"].startswith("FAIL") and "chain" not in lines
    assert not re.search(rf"123456789012|127\.0\.0\.1|{folder}|dummy", str(lines))
