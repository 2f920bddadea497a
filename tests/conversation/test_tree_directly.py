"""The tree on its own, with no kernel and no server."""

from dataclasses import replace

import pytest

from jupyter_interactions.conversation.cells import CellInfo, RunningCell
from jupyter_interactions.conversation.node import Node, tip_of
from jupyter_interactions.conversation.store import NodeStore
from jupyter_interactions.conversation.tree import MAIN, Tree
from jupyter_interactions.journal.database import Database
from jupyter_interactions.journal.exchange import Exchange
from jupyter_interactions.journal.exchanges import Journal
from jupyter_interactions.journal.ownership import Owner
from jupyter_interactions.steps import model_output, text_block, text_in, user_input


class Notebook:
    def __init__(self, folder):
        self.journal = Journal(Database(folder))
        self.restart()

    def restart(self):
        self.tree = Tree(NodeStore(self.journal, "notebook.ipynb"))

    def keep(self, exchange):
        self.journal.add([exchange], Owner("notebook.ipynb", MAIN))

    def run(self, cell, prompt, above=None, deleted=(), chain=MAIN):
        """Gives the prompts of the history that the model would see."""
        self.tree.begin(RunningCell(cell, above and page(above)), deleted)
        self.tree.enter(chain)
        parent = self.tree.parent(chain)
        tip = Exchange(tip_of(parent), [user_input(text_block(prompt))], steps=[model_output("OK")]).seal()
        self.keep(tip)
        self.tree.add(Node(cell, chain, "turn", parent, tip, prompt))
        return [text_in(exchange.input[0]["content"]) for exchange in tip.lineage()]

    def stale(self, cells=None):
        return {node.prompt for node in self.tree.stale(cells and page(cells))}


def page(cells):
    return [CellInfo(cell, prompts=True) for cell in cells]


@pytest.fixture
def notebook(tmp_path):
    notebook = Notebook(tmp_path)
    for cell in "ABC":
        notebook.run(cell, cell.lower())
    yield notebook
    notebook.journal.database.close()


def test_a_new_cell_continues_the_last(notebook):
    assert notebook.run("D", "d") == ["a", "b", "c", "d"]


def test_a_cell_that_runs_again_keeps_its_place(notebook):
    assert notebook.run("B", "b2") == ["a", "b2"]


def test_an_edit_makes_the_turns_below_stale(notebook):
    notebook.run("A", "a2")
    assert notebook.stale() == {"b", "c"}


def test_undoing_an_edit_makes_them_current_again(notebook):
    notebook.run("B", "b2")
    notebook.run("B", "b")
    assert notebook.stale() == set()


def test_a_stale_cell_that_runs_again_sees_the_edit(notebook):
    notebook.run("B", "b2")
    assert notebook.run("C", "c") == ["a", "b2", "c"]


def test_a_deleted_cell_drops_out_of_the_middle(notebook):
    assert notebook.run("D", "d", deleted=["B"]) == ["a", "c", "d"]


def test_the_page_decides_the_order(notebook):
    assert notebook.run("D", "d", above="A") == ["a", "d"]


def test_moving_a_cell_makes_both_stale(notebook):
    assert notebook.stale("ACB") == {"b", "c"}


def test_another_chain_is_passed_over(notebook):
    notebook.run("D", "aside", chain="other")
    assert notebook.run("E", "e") == ["a", "b", "c", "e"]


def test_runs_with_no_id_each_count_as_a_new_cell(notebook):
    notebook.run(1, "x")
    assert notebook.run(2, "x") == ["a", "b", "c", "x", "x"]


def test_after_a_restart_the_cells_above_come_from_the_journal(notebook):
    notebook.restart()
    assert notebook.run("C", "c2", above="AB") == ["a", "b", "c2"]


def test_undo_takes_back_the_last_turn(notebook):
    notebook.tree.undo(MAIN)
    assert notebook.tree.head(MAIN).prompt == "b"


def test_a_snapshot_does_not_see_later_changes(notebook):
    snapshot = notebook.tree.snapshot(page("ABC"))
    notebook.run("A", "a2")
    assert snapshot.stale(page("ABC")) == set()


@pytest.fixture
def job(notebook):
    notebook.tree.begin(RunningCell("J"))
    running = Node("J", MAIN, "job", notebook.tree.head(MAIN), prompt="job")
    notebook.tree.add_running_job(running)
    return running


def test_a_finished_job_takes_the_place_of_the_running_one(notebook, job):
    finished = replace(job, tip=job.before).sealed()
    notebook.tree.end_job(job, finished)
    assert notebook.tree.runs["J"] == [finished]


def test_a_failed_job_leaves_its_cell(notebook, job):
    notebook.tree.end_job(job, None)
    assert notebook.tree.runs["J"] == []


def test_a_job_does_not_move_the_chain(notebook, job):
    assert notebook.run("D", "d") == ["a", "b", "c", "d"]


def test_a_job_whose_cell_has_run_again_does_not_return_to_it(notebook, job):
    notebook.run("J", "other")
    finished = replace(job, tip=job.before).sealed()
    notebook.tree.store.save_job(finished)
    notebook.tree.end_job(job, finished)
    notebook.restart()
    assert [node.prompt for node in notebook.tree.turns_of(page("J")[0])] == ["other"]
