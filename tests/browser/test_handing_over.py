"""A notebook's file alone, opened by someone else."""

import shutil

from harness import call, in_rounds, until
from jupyter_page import LOAD, expect


def test_run_all_replays_the_chosen_answers_even_if_it_is_saved_without_them_first(lab, server, folder):
    server.rules.append(lambda _: {"say": f"Answer {len(server.bodies)}."})
    wait = "import os, time\nwhile os.path.exists('wait'): time.sleep(0.05)"
    author = lab([wait, LOAD, "%gemini -o a One", "%gemini -o b Two", "print(a, b)"])
    author.run(1, 2, 3)
    author.press(3, "Regenerate")
    expect(author.output(3)).to_contain_text("Answer 3.")
    author.press(3, "Show Previous Answer")
    expect(author.output(3)).to_contain_text("Answer 2.")
    author.save()
    (folder / "other").mkdir()
    (folder / "other/wait").touch()
    shutil.copy(author.path, folder / "other/received.ipynb")

    reader = lab(name="other/received.ipynb")
    reader.command("notebook:run-all-cells", wait=False)
    expect(reader.output(3)).not_to_contain_text("Answer")
    until((folder / "other/.jupyter_interactions/journal.sqlite").exists)
    assert not any(cell.outputs for cell in reader.save().cells)
    (folder / "other/wait").unlink()
    expect(reader.output(4)).to_have_text("Answer 1. Answer 2.")
    expect(reader.output(3)).to_contain_text("replayed from the notebook")
    assert len(server.bodies) == 3


def test_an_agents_cells_run_once_in_another_folder(lab, server, folder):
    server.rules.append(in_rounds(call("add_cell", source="runs.append(1)")))
    author = lab([LOAD, "runs = []", "%agent -y Add a cell for @above", "print(runs)"])
    author.run_all()
    author.restart()
    author.run_all()
    author.save()
    (folder / "other").mkdir()
    shutil.copy(author.path, folder / "other/received.ipynb")
    reader = lab(name="other/received.ipynb")
    reader.run_all()
    expect(reader.output(2)).to_contain_text("replayed from the notebook")
    expect(reader.output(4)).to_have_text("[1]")
    assert len(reader.sources()) == 5 and len(server.bodies) == 2


def test_the_requests_button_shows_the_second_request_as_text(lab, server):
    server.rules.append(in_rounds(call("size", name="x")))
    tool = "def size(name: str):\n    'Size.'\n    return '<b>seven</b>'"
    notebook = lab([LOAD, tool, "%gemini -t size How big?"])
    notebook.run_all()
    notebook.press(2, "Requests")
    dialog = notebook.page.get_by_role("dialog")
    expect(dialog).to_contain_text("Request 2 of 2")
    expect(dialog).to_contain_text('"result": "<b>seven</b>"')
