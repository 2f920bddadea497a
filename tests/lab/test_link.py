"""The kernel's half of the extension's protocol, with no browser."""

import re

from harness import ROOT, said

from jupyter_interactions.lab import protocol
from jupyter_interactions.tools.cells import ORIGIN

NAME = protocol.NAME


def run(nb, cells, index, attempt=False, **order):
    rows = [[f"{number:08x}", code, []] for number, code in enumerate(cells)]
    order = {"version": protocol.VERSION, "notebook": "notebook.ipynb", "cells": rows} | order
    return (nb.fails if attempt else nb.run)(cells[index], rows[index][0], **{NAME: order})


def state(nb):
    return {k: v for message in nb.comms for k, v in message["data"].get("changes", {}).items()}


def test_both_halves_name_the_same_protocol():
    constants = dict(
        re.findall(
            r"export const (\w+) = '?(\w+)'?;", (ROOT / "labextension/src/protocol.ts").read_text("utf-8")
        )
    )
    assert constants == {name: str(getattr(protocol, name)) for name in ("VERSION", "NAME", "CONTROL")} | {
        "ORIGIN": ORIGIN
    }


def test_the_kernel_is_silent_until_a_page_speaks(nb):
    nb.run("%gemini A\nimport time; time.sleep(0.5)")
    assert nb.comms == []
    run(nb, ["%gemini B"], 0)
    assert nb.until(lambda: state(nb).get("turns"))[-1]["prompt"] == "B"


def test_another_version_or_a_cells_own_metadata_is_ignored(nb, server):
    run(nb, ["%gemini A"], 0, version=99)
    nb.run("%gemini B", "other", **{NAME: {"version": protocol.VERSION, "cells": [7]}})
    assert said(server.requests[-1]) == ["A", "B"]
    nb.comms.clear()
    nb.send("comm_msg", {"comm_id": NAME, "data": {"version": 99, "kind": "sync"}})
    nb.until(
        lambda: (
            {"version": protocol.VERSION, "loaded": True, "kind": "hello"}
            in [message["data"] for message in nb.comms]
        )
    )


def test_only_cells_that_would_join_the_chain_are_missed(nb):
    cells = [
        "%gemini --alone a",
        "%agent",
        "%agent @deep-research b",
        "%%gemini --map rows",
        "%gemini -b c",
        "%gemini d",
    ]
    assert "never ran" not in run(nb, cells, 5).text
    assert "1 prompt cell above never ran" in run(nb, ["%%agent", *cells[1:]], 5).text


def test_a_conversation_that_a_setting_kept_here_is_not_sent_away_by_a_new_kernel(nb, server, folder):
    cells = ["%config Interactions.model = 'scripted'", "%gemini secret", "%gemini more"]
    run(nb, cells, 0)
    run(nb, cells, 1)
    nb.restart()
    assert "ran on another endpoint" in run(nb, cells, 2, attempt=True) and not server.requests
    run(nb, [*cells[:2], "%gemini -m gemini-flash-latest more"], 2)
    assert said(server.requests[-1]) == ["secret", "more"]


def test_choosing_an_answer_binds_its_variable_and_a_missing_one_is_reported(nb, server):
    server.rules += [{"say": "first", "times": 1}, {"say": "second"}]
    (first,) = run(nb, ["%gemini -o x A"], 0).turns
    run(nb, ["%gemini -o x A"], 0, fresh=True)
    assert nb.value("x") == "second"
    for turn in (first, "gone"):
        nb.send(
            "comm_msg",
            {
                "comm_id": NAME,
                "data": {"version": protocol.VERSION, "kind": "choose", "cell": "00000000", "turn": turn},
            },
        )
    nb.until(lambda: "no longer holds" in str(nb.comms))
    assert nb.value("x") == "first"


def test_a_fault_in_one_part_of_the_report_stops_neither_the_rest_nor_the_next(nb):
    nb.run("from jupyter_interactions.views import chain\nrows, chain.tree_rows = chain.tree_rows, None")
    try:
        run(nb, ["%gemini A"], 0)
        nb.until(lambda: state(nb).get("spending"))
        assert "turns" not in state(nb)
    finally:
        nb.run("chain.tree_rows = rows")
    assert nb.until(lambda: state(nb).get("turns"))[-1]["prompt"] == "A"
