"""With the extension, the model sees what the page shows, and a cell keeps its answer."""

import copy
import json
from itertools import count

import pytest
from harness import said
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from jupyter_interactions.lab.protocol import NAME, VERSION

_ids = count(0x10000000)


class Cell:
    def __init__(self, code):
        self.id, self.code, self.turns, self.answer = f"{next(_ids):08x}", code, [], None


class Page:
    """A notebook as the extension reports it."""

    def __init__(self, nb, *codes, name="notebook.ipynb"):
        self.nb, self.name, self.cells = nb, name, list(map(Cell, codes))
        (nb.folder / name).write_text("{}")

    def _metadata(self, **more):
        cells = [[cell.id, cell.code, cell.turns] for cell in self.cells]
        return {NAME: {"version": VERSION, "notebook": self.name, "cells": cells, **more}}

    def run(self, index, code=None, fresh=False):
        cell = self.cells[index]
        cell.code, cell.turns = code or cell.code, []
        run = self.nb.run(cell.code, cell.id, **self._metadata(fresh=fresh))
        cell.turns = run.turns
        if "-o got" in cell.code:
            cell.answer = self.nb.value("got")
        return run

    def add(self, code, index=None):
        index = len(self.cells) if index is None else index
        self.cells.insert(index, Cell(code))
        return self.run(index)

    def run_all(self):
        self.nb.run("pass", "first", **self._metadata())
        for index in range(len(self.cells)):
            self.run(index)
        return [cell.answer for cell in self.cells]

    def restart(self):
        self.nb.restart(JPY_SESSION_NAME=self.nb.folder / self.name)

    def choose(self, index, turn, answer):
        cell = self.cells[index]
        self.nb.comms.clear()
        data = {"version": VERSION, "kind": "choose", "cell": cell.id, "turn": turn}
        self.nb.send("comm_msg", {"comm_id": NAME, "data": data})
        self.nb.until(lambda: any(message["data"]["kind"] == "chosen" for message in self.nb.comms))
        cell.turns, cell.answer = [turn], answer

    def duplicate(self, name):
        other = Page(self.nb, name=name)
        other.cells = copy.deepcopy(self.cells)
        return other


@pytest.fixture(autouse=True)
def _no_two_answers_alike(server):
    numbers = count()
    server.rules.append(lambda request: {"say": f"answer-{next(numbers)}"})


@pytest.fixture
def page(nb):
    page = Page(nb, *(f"%gemini -o got {prompt}" for prompt in "ABC"))
    page.run_all()
    return page


def answers_seen(request):
    return [step["content"][0]["text"] for step in request.history if step["type"] == "model_output"]


def test_a_prompt_below_an_edited_cell_sees_the_edit(page, server):
    page.run(1, "%gemini B2")
    page.add("%gemini D")
    assert said(server.requests[-1]) == ["A", "B2", "C", "D"]


def test_the_history_is_sent_once_and_then_chained_by_id(page, server):
    page.run(1, "%gemini B2")
    page.add("%gemini D")
    page.restart()
    page.add("%gemini E")
    assert len(server.bodies[-1]["input"]) == 1


def test_the_export_is_what_the_page_shows(page):
    del page.cells[1]
    page.add("%gemini X", 1)
    page.add("%chain export talk.json")
    turns = json.loads((page.nb.folder / "talk.json").read_bytes())["turns"]
    assert [turn["prompt"] for turn in turns] == ["A", "X", "C"]


def test_the_tree_has_the_page_in_its_margin_and_no_deleted_cell(page):
    page.run(1, "%gemini B2")
    del page.cells[0]
    lines = page.add("%chain").text.splitlines()[2:]
    assert [(line.split()[1], line.startswith("│")) for line in lines] == [
        ("B", True),
        ("B2", False),
        ("C", False),
    ]


def test_a_private_turn_put_above_keeps_the_whole_history_private(page, server):
    page.add("%gemini --no-store secret", 1)
    page.cells[1].code = "%gemini secret"  # edited, and not run
    page.add("%gemini D")
    assert (said(server.requests[-1]), server.bodies[-1]["store"]) == (["A", "secret", "B", "C", "D"], False)


def test_after_a_reload_from_disk_the_model_gets_the_saved_answer(page, server):
    saved = copy.deepcopy(page.cells)
    page.run(2, fresh=True)
    page.cells = saved
    page.add("%gemini D")
    assert answers_seen(server.requests[-1]) == [cell.answer for cell in saved[:3]]


@pytest.mark.parametrize("regenerates", ["copy", "original"])
def test_regenerating_in_one_notebook_leaves_its_duplicate_alone(page, server, regenerates):
    before, duplicate = [cell.answer for cell in page.cells], page.duplicate("copy.ipynb")
    changed, other = (duplicate, page) if regenerates == "copy" else (page, duplicate)
    changed.restart()
    changed.run(0, fresh=True)
    other.restart()
    assert (other.run_all(), len(server.requests)) == (before, 4)


def test_an_undo_cell_undoes_one_turn_however_often_it_runs(page, server):
    page.add("%chain undo")
    page.run(3)
    page.restart()
    page.run(3)
    page.add("%gemini D")
    assert said(server.requests[-1]) == ["A", "B", "D"]


def test_a_subagents_turn_can_be_continued_after_a_restart(page, server):
    page.add("%agent @generalist Look.")
    page.restart()
    page.add("%gemini D")
    assert said(server.requests[-1])[-2:] == ["@generalist Look.", "D"]


@pytest.mark.parametrize(("option", "value"), [("", "[1]"), ("-f json", [1]), ("-f code", "[1]")])
def test_the_version_arrows_bind_the_variable_after_a_restart(nb, server, option, value):
    server.rules.insert(0, {"say": "[1]", "times": 1})
    server.rules.insert(1, {"say": "[2]"})
    page = Page(nb, f"%gemini -o got {option} A")
    (first,) = page.run(0).turns
    page.run(0, fresh=True)
    page.restart()
    page.choose(0, first, None)
    assert nb.value("got") == value


def test_whatever_the_user_does_the_server_sees_the_answers_above(nb, server):
    names = count()
    place = st.integers(0, 50)

    class Notebook(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.page = Page(nb, name=f"{next(names)}.ipynb")
            self.page.restart()
            self.saved, self.versions, self.asked = [], {}, {}

        def run(self, index, fresh=False):
            cell, sent = self.page.cells[index], len(server.requests)
            had, request = cell.answer, (cell.code, [above.answer for above in self.page.cells[:index]])
            self.page.run(index, fresh=fresh)
            if len(server.requests) > sent:
                assert answers_seen(server.requests[-1]) == request[1]
            if not fresh and self.asked.get(had) == request:
                assert cell.answer == had
            self.asked.setdefault(cell.answer, request)
            assert self.asked[cell.answer] == request
            self.versions.setdefault(cell.id, []).append((cell.turns[0], cell.answer))

        @rule(at=place)
        def insert(self, at):
            index = at % (len(self.page.cells) + 1)
            self.page.cells.insert(index, Cell(f"%gemini -o got P{next(names)}"))
            self.run(index)

        @precondition(lambda self: self.page.cells)
        @rule(
            at=place,
            to=place,
            action=st.sampled_from(["run", "edit", "regenerate", "move", "delete", "choose"]),
        )
        def change(self, at, to, action):
            cells = self.page.cells
            index = at % len(cells)
            if action == "move":
                cells.insert(to % len(cells), cells.pop(index))
            elif action == "delete":
                del cells[index]
            elif action == "choose":
                versions = self.versions[cells[index].id]
                self.page.choose(index, *versions[to % len(versions)])
            else:
                if action == "edit":
                    cells[index].code += "e"
                self.run(index, fresh=action == "regenerate")

        @rule(action=st.sampled_from(["save", "reload", "restart", "duplicate"]))
        def whole_notebook(self, action):
            if action == "save":
                self.saved = copy.deepcopy(self.page.cells)
            elif action == "reload":
                self.page.cells = copy.deepcopy(self.saved)
            else:
                if action == "duplicate":
                    self.page = self.page.duplicate(f"{next(names)}.ipynb")
                self.page.restart()

    run_state_machine_as_test(Notebook, settings=settings(max_examples=12, stateful_step_count=30))


@pytest.mark.parametrize("magic", ["%gemini", "%agent @generalist"])
@pytest.mark.parametrize("schema", ["", "--schema list[int]"])
def test_the_variable_follows_the_arrows_after_restart_and_run_all(nb, server, magic, schema):
    numbers = count()
    server.rules.insert(0, lambda request: {"json": [next(numbers)]})
    page = Page(nb, f"{magic} {schema} -o got Count.")
    (first,) = page.run(0).turns
    value = nb.value("got")
    (second,) = page.run(0, fresh=True).turns
    page.restart()
    (latest,) = page.run_all()
    for turn, expected in ((first, value), (second, latest)):
        page.choose(0, turn, expected)
        assert nb.value("got") == expected
    assert value != latest
