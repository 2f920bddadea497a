"""`--no-store` and `-m local` belong to the cell that says so."""

import json
import time

import nbformat
import pytest
from harness import call, write
from protocols import serving
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from jupyter_interactions.lab.protocol import NAME, VERSION

B = "%gemini Summarise @notes"


def chat_server(_):
    async def complete(request):
        chunk = {"choices": [{"delta": {"content": "Local."}, "finish_reason": "stop"}]}
        return Response(f"data: {json.dumps(chunk)}\n\n", media_type="text/event-stream")

    return Starlette(routes=[Route("/v1/chat/completions", complete, methods=["POST"])])


@pytest.fixture(scope="module")
def local_url():
    with serving(chat_server) as url:
        yield url


class Page:
    """A notebook whose cells are run by name, with or without what the extension tells the kernel."""

    def __init__(self, nb, server, local_url, extension):
        self.nb, self.server, self.local_url, self.extension = nb, server, local_url, extension
        self.cells, self.variables = {}, {}
        self.restart()

    def restart(self):
        self.nb.restart(JUPYTER_INTERACTIONS_LOCAL_URL=self.local_url, **self.variables)
        self.nb.run("notes = 'SECRET'\nfrom jupyter_interactions import ask, map_rows")

    def run(self, name, source=None, **more):
        self.cells[name] = source or self.cells[name]
        if self.extension:
            rows = [[self.id(other), text, []] for other, text in self.cells.items()]
            more[NAME] = {"version": VERSION, "notebook": "notebook.ipynb", "cells": rows}
        return self.nb.attempt(self.cells[name], self.id(name), **more)

    def id(self, name):
        return name.encode().hex().ljust(8, "0")

    def is_private(self, name, source=None, **more):
        """Whether the cell, asked anew, is answered with nothing stored by the service."""
        stored = len(self.server.service.runs)
        self.nb.run(f"notes = 'SECRET {time.time()}'")
        run = self.run(name, source, **more)
        assert not run.error, run.error
        is_private = len(self.server.service.runs) == stored
        assert is_private == ("not stored by the service" in run.text or "local model" in run.text)
        return is_private


@pytest.fixture(params=[False, True], ids=["plain", "extension"])
def page(request, nb, server, local_url):
    return Page(nb, server, local_url, request.param)


@pytest.fixture
def lab(nb, server, local_url):
    return Page(nb, server, local_url, True)


@pytest.fixture
def plain(nb, server, local_url):
    return Page(nb, server, local_url, False)


@pytest.mark.parametrize("option", ["--no-store", "-m local"])
def test_it_holds_through_failures_undo_reload_and_restart(page, option):
    page.run("A", f"%gemini {option} Hello")
    assert page.is_private("B", B)
    for typo in (
        f"%gemini {option} {{nmae}}",
        f"%gemini --thnik low {option} Hi",
        f"%gemnii {option} Hi",
        "%gemini --no-stroe Hi",
    ):
        assert page.run("A", typo).reply["status"] == "error"
        assert page.is_private("B"), typo
    page.run("A", f"%gemini {option} Hello")
    page.run("undo", "%chain undo")
    assert page.is_private("B")
    page.nb.run("%reload_ext jupyter_interactions")
    assert page.is_private("B")
    page.restart()
    assert page.is_private("B")
    page.restart()
    assert page.is_private("new cell", B)


@pytest.mark.parametrize(
    "first",
    [
        "%%gemini -m local\nHi",
        "%agent @generalist --no-store Hi",
        "x = ask('Hi', no_store=True)",
        "1 / 0\n%gemini --no-store Hi",
    ],
)
def test_a_cell_that_has_never_run(lab, first):
    lab.cells["A"] = first
    assert lab.is_private("B", B)


def test_a_cell_that_failed_in_a_kernel_that_is_gone(plain):
    assert plain.run("A", "1 / 0\n%gemini --no-store Hi").error
    plain.restart()
    assert plain.is_private("B", B)


def save(page, **cells):
    made = [nbformat.v4.new_code_cell(source, id=page.id(name)) for name, source in cells.items()]
    nbformat.write(nbformat.v4.new_notebook(cells=made), page.nb.folder / "notebook.ipynb")


def test_without_the_extension_the_saved_file_tells_of_cells(plain):
    save(plain, top=B, A="%gemini --no-store Hi", B=B)
    assert plain.is_private("B", B)
    plain.restart()
    assert not plain.is_private("top", B)
    save(plain, top=B, B=B)
    assert not plain.is_private("B")


def test_a_moved_cell_keeps_it(lab):
    for name, source in {"A": "%gemini --no-store Hi", "B": B, "N": "%gemini --new Public"}.items():
        lab.run(name, source)
    for order in ("BAN", "ANB"):
        lab.cells = {name: lab.cells[name] for name in order}
        assert lab.is_private("B"), order
        lab.restart()
        assert lab.is_private("B"), order


def test_a_new_conversation_put_above_a_cell_lifts_it(lab):
    lab.run("A", "%gemini --no-store Hi")
    lab.run("B", B)
    lab.cells = {"A": lab.cells["A"], "N": "%chain new", "B": B}
    lab.run("N")
    assert not lab.is_private("B")


def test_cells_above_stay_public_and_replay(page):
    cells = {"top": "%gemini Top", "alone": "%gemini --alone Aside", "A": "%gemini --no-store Hi", "B": B}
    for _ in range(2):
        for name, source in cells.items():
            page.run(name, source)
        page.restart()
    assert [body.get("store") for body in page.server.bodies] == [None, None, False, False]


@pytest.mark.parametrize("option", ["--no-store", "-m local"])
def test_what_lifts_it(page, option):
    page.run("A", f"%gemini {option} Hi")
    page.run("B", B)
    assert not page.is_private("side", "%gemini -c side Summarise @notes")
    assert page.is_private("remote", "%gemini -m gemini-pro-latest --alone On @notes") == (
        option == "--no-store"
    )
    page.run("A", "%gemini Hi")
    assert not page.is_private("B")
    page.run("A", f"%gemini {option} Hi")
    page.run("B")
    del page.cells["A"]
    assert not page.is_private("B", deletedCells=[page.id("A")])
    page.run("C", f"%gemini {option} Hi")
    assert not page.is_private("D", "%gemini --new On @notes")
    assert not page.is_private("E", B)


@pytest.mark.parametrize("option", ["--no-store", "-m local"])
def test_alone_and_map_inherit_it_and_do_not_pass_on_their_own(page, option):
    page.run("own", f"%gemini {option} --alone Hi\n%gemini {option} --map [1] Row {{item}}")
    assert not page.is_private("public", B)
    page.run("A", f"%gemini {option} Hi")
    assert page.is_private("alone", "%gemini --alone On @notes")
    assert page.is_private("map", "%gemini --map [notes] On {item}")


def test_a_job_needs_alone(page):
    page.run("A", "%gemini --no-store Hi")
    assert "Add --alone" in page.run("job", "%gemini -b Essay").error
    assert not page.run("job", "%gemini -b --alone Essay", stdin=False).error
    assert page.is_private("B", B)


def test_a_copy_and_a_notebook_with_no_name_keep_it(plain):
    plain.run("A", "%gemini --no-store Hi")
    plain.run("B", B)
    for name in (plain.nb.folder / "copy.ipynb", None, None):
        plain.variables = {"JPY_SESSION_NAME": name}
        plain.restart()
        assert plain.is_private("B")


def test_with_no_cell_ids_it_lasts_for_the_kernel(nb, server):
    nb.fails("%gemini --no-store {typo}")
    nb.run("%reload_ext jupyter_interactions")
    nb.run("%gemini B")
    assert server.bodies[-1]["store"] is False


def test_a_mistyped_local_is_not_sent(nb, server):
    assert "Did you mean local?" in nb.fails("%gemini -m locl SECRET")
    assert not server.bodies


def test_the_kernels_history_leaves_out_private_cells(new_kernel, server):
    kernel = new_kernel()
    kernel.run("from jupyter_interactions import ask\nPUBLIC = 1")
    kernel.run("bound = ask('SECRET one', no_store=True).text", "A")
    kernel.run("ask('SECRET two')", "B")
    kernel.run("%gemini SECRET three", "C")
    kernel.attempt("ask('SECRET four' + typo)", "D")
    assert "is private" in kernel.fails("%gemini --new --fix", "E")
    kernel.run("%gemini --new See @cells, @In, @In[3], @_i5 and {In[4]}", "E")
    assert "PUBLIC" in str(server.bodies[-1])
    assert "SECRET" not in str(server.bodies[-1])
    kernel.run("%gemini --no-store --fix", "F")
    assert "SECRET four" in str(server.bodies[-1])


def test_a_notebooks_file_is_read_without_its_private_cells(plain, server):
    plain.run("A", "%gemini --no-store Hi")
    plain.run("moved", "%gemini SECRET moved")
    answer = nbformat.v4.new_output("stream", text="SECRET answer")
    sources = [
        "%gemini PUBLIC",
        "%%gemini -m local\nSECRET",
        "%gemini SECRET too",
        "%chain",
        "%gemini --new PUBLIC too",
    ]
    cells = [nbformat.v4.new_code_cell("%gemini SECRET moved", id=plain.id("moved"))]
    cells += [
        nbformat.v4.new_code_cell(source, outputs=[] if "PUBLIC" in source else [answer])
        for source in sources
    ]
    write(plain.nb.folder, {"n.ipynb": nbformat.writes(nbformat.v4.new_notebook(cells=cells))})
    reads = [
        call("read_file", file_path="n.ipynb"),
        call("read_many_files", include=["*.ipynb"]),
        call("grep_search", pattern="SECR.T"),
    ]
    server.rules.append({"call": reads})
    plain.restart()
    assert not plain.run("reader", "%agent --new Read @n.ipynb").error
    sent = str(server.requests[-1].history)
    assert sent.count("PUBLIC too") == 3
    assert "SECRET" not in sent


def test_reloading_keeps_the_settings_the_spending_and_the_recording(nb, server):
    server.rules.append({"usage": {"input": 1_000_000}})
    nb.run("import jupyter_interactions as ji\nji.configure(model='gemini-3.5-flash-lite', budget=0.2)")
    nb.run("%chain record r.jsonl\n%gemini a")
    nb.run("%reload_ext jupyter_interactions")
    assert "spent about $0.30 of its $0.20 budget" in nb.fails("%gemini b")
    nb.run("ji.configure(budget=5)\n%gemini b\nji.configure(offline=True)")
    assert server.bodies[-1]["model"] == "gemini-3.5-flash-lite"
    assert (nb.folder / "r.jsonl").read_text("utf-8").count("\n") == 3
    nb.run("%unload_ext jupyter_interactions")
    nb.run("%load_ext jupyter_interactions")
    assert "Offline" in nb.fails("%gemini c")
