"""A notebook's saved outputs hold its answers, so it replays with no journal and no key."""

import json
import shutil
import sqlite3
import subprocess
import sys

import nbformat
import pytest
from harness import NOWHERE, Run, agent_file, call, in_rounds, said, save, write
from nbclient import NotebookClient

LOAD = "%load_ext jupyter_interactions"
STUDY = [
    "from dataclasses import dataclass\n@dataclass\nclass Count:\n    n: int\nhidden = 'secret-value'\n"
    "def size(name: str):\n    'Size.'\n    return 'secret-result'",
    "%gemini -o first Greet {hidden}",
    "%gemini --schema Count -o count Count them",
    "%gemini -t size -o sized Use the tool",
    "%%gemini --map ['a', 'b', 'c'] -o rows\nLabel {item}",
    "%gemini --background -o job In the background",
    "%gemini --repeat 2 -o pair Twice",
    "print(first, count, sized, [row['answer'] for row in rows], job.result(), pair)",
]


@pytest.fixture
def server(server):
    """It passes for a gateway to Gemini, and never gives the same answer twice."""
    server.service.source.label = ""
    server.rules += [
        lambda request: {"json": {"n": len(server.bodies)}} if "Count" in request.prompt else None,
        in_rounds(call("size", name="x"), when="Use the tool"),
        in_rounds(call("run_python", code="made = 1"), when="Run code"),
        lambda _: {"say": f"Answer {len(server.bodies)}."},
    ]
    return server


def run_all(nb, sources, ids=True, **more):
    return [nb.run(source, f"c{n}" if ids else None, **more) for n, source in enumerate(sources)]


def hand_over(nb, sources, **more):
    """The author runs and saves it. Then there is only that file, and no key."""
    runs = run_all(nb, sources, **more)
    save(nb.folder / "notebook.ipynb", sources, runs)
    receive(nb)
    return runs


def receive(nb, **variables):
    nb.run("%unload_ext jupyter_interactions")
    shutil.rmtree(nb.folder / ".jupyter_interactions", ignore_errors=True)
    nb.restart(**{"GEMINI_API_KEY": None, "GOOGLE_GEMINI_BASE_URL": NOWHERE} | variables)


def edit_lines(path, old, new):
    notebook = nbformat.read(path, 4)
    for output in (output for cell in notebook.cells for output in cell.outputs):
        if answers := output.get("metadata", {}).get("jupyter_interactions", {}).get("answers"):
            answers["lines"] = [line.replace(old, new) for line in answers["lines"]]
    nbformat.write(notebook, path)


@pytest.fixture
def elsewhere(tmp_path, nb, environment):
    """The study as it was saved after a live run, alone in another folder; and an environment with no key."""
    (other := tmp_path / "elsewhere").mkdir()
    runs = run_all(nb, STUDY)
    nb.until(lambda: runs[5].turns)
    save(other / "study.ipynb", [LOAD, *STUDY], [Run(""), *runs])
    bare = {
        name: value
        for name, value in environment.items()
        if name not in ("GEMINI_API_KEY", "JPY_SESSION_NAME")
    }
    return (
        other / "study.ipynb",
        bare | {"GOOGLE_GEMINI_BASE_URL": NOWHERE, "TZ": "Pacific/Auckland"},
        runs[-1].text,
    )


def test_nbclient_gives_the_same_values_and_the_result_can_be_handed_on(elsewhere):
    path, environment, printed = elsewhere
    assert "secret-" not in json.dumps(
        [output.get("metadata") for cell in nbformat.read(path, 4).cells for output in cell.outputs]
    )
    for _ in range(2):
        client = NotebookClient(nbformat.read(path, 4), resources={"metadata": {"path": path.parent}})
        nbformat.write(notebook := client.execute(env=environment), path)
        assert notebook.cells[-1].outputs[0].text == printed
        assert all("replayed from the notebook" in json.dumps(cell.outputs) for cell in notebook.cells[2:-1])
        shutil.rmtree(path.parent / ".jupyter_interactions")


def test_papermill_and_nbval_replay_it_in_another_time_zone(elsewhere):
    path, environment, printed = elsewhere

    def command(*words):
        return subprocess.run(
            [sys.executable, "-m", *words], cwd=path.parent, env=environment, capture_output=True, text=True
        )

    assert command("papermill", path.name, "out.ipynb").returncode == 0
    assert nbformat.read(path.with_name("out.ipynb"), 4).cells[-1].outputs[0].text == printed
    done = command("pytest", "-q", "--nbval", "--nbval-current-env", path.name)
    assert f"{len(STUDY) + 1} passed" in done.stdout, done.stdout[-3000:]


def test_an_answer_that_is_not_the_saved_one_is_not_shown_as_saved(nb):
    sources = ["%gemini Hello"]
    hand_over(nb, sources)
    edit_lines(nb.folder / "notebook.ipynb", "Answer 1.", "Another.")
    (run,) = run_all(nb, sources, ids=False, stdin=False)
    assert "Answer 1." not in json.dumps([message["content"] for message in run.messages])


def test_the_reader_carries_on_with_their_own_key(nb, server):
    sources = ["%gemini One", "%gemini Two"]
    hand_over(nb, sources)
    receive(
        nb, GEMINI_API_KEY=server.token, GOOGLE_GEMINI_BASE_URL=server.url.replace("127.0.0.1", "localhost")
    )
    run_all(nb, sources)
    assert len(server.bodies) == 2
    nb.run("%gemini Three", "c2")
    assert said(server.requests[-1]) == ["One", "Two", "Three"]


def test_a_miss_names_the_part_and_undoing_it_works_after_the_outputs_are_gone(nb):
    sources = ["data = [1]", "%gemini -o a Describe @data", "%gemini -o b More"]
    hand_over(nb, sources)
    save(nb.folder / "notebook.ipynb", sources)  # the autosave after Run All has cleared them
    nb.restart(GEMINI_API_KEY=None)
    nb.run("data = [2]", "c0")
    assert "the attachments (@data)" in (error := nb.fails(sources[1], "c1")) and "undo the change" in error
    nb.run(sources[0], "c0")
    assert "in the prompt" in nb.fails("%gemini -o a Explain @data", "c1")
    assert "the conversation before it" in nb.fails(sources[2], "c2")
    assert "no answer of this cell" in nb.fails("%gemini New", "c3")
    nb.restart(GEMINI_API_KEY=None)
    run_all(nb, sources)
    assert nb.value("a, b") == ("Answer 1.", "Answer 2.")


def test_a_miss_names_the_cell_that_it_followed(nb):
    hand_over(nb, ["x = 1", "%gemini One", "%gemini Two"])
    assert "followed the saved answer of cell 2" in nb.fails("%gemini Two", "c2")


@pytest.mark.parametrize("ids", [True, False])
def test_identical_cells_and_regenerated_rows_keep_their_own_answers(nb, ids):
    rows = "%%gemini --map ['a'] -o {}\nLabel {{item}}"
    sources = ["x = %gemini --alone Same", "y = %gemini --alone Same", rows.format("t"), rows.format("u")]
    runs = {n: nb.run(sources[n], f"c{n}") for n in (1, 0, 2)}
    runs[3] = nb.run(sources[3].replace("-o", "--fresh -o"), "c3")
    values = nb.value(wanted := "x, y, t[0]['answer'], u[0]['answer']")
    save(nb.folder / "notebook.ipynb", sources, [runs[n] for n in range(4)])
    receive(nb)
    run_all(nb, sources, ids=ids, stdin=ids)
    assert nb.value(wanted) == values and len(set(values)) == 4


def test_the_users_own_answer_is_never_replaced(nb):
    sources = ["%gemini -o a Hello"]
    save(nb.folder / "theirs", sources, run_all(nb, sources))
    shutil.rmtree(nb.folder / ".jupyter_interactions")
    nb.restart()
    nb.run(sources[0], "mine")
    (nb.folder / "theirs").rename(nb.folder / "theirs.ipynb")
    nb.restart(JPY_SESSION_NAME=nb.folder / "theirs.ipynb")
    run_all(nb, sources)
    assert nb.value("a") == "Answer 2."


def test_notebooks_that_disagree_are_named_and_each_gets_its_own(nb):
    sources = ["%gemini -o a Hello"]
    for name in ("ada", "bo"):
        save(nb.folder / name, sources, run_all(nb, ["%gemini --fresh -o a Hello"]))
    for name in ("ada", "bo"):
        (nb.folder / name).rename(nb.folder / f"{name}.ipynb")
    receive(nb, JPY_SESSION_NAME=None)
    error = nb.fails(sources[0], stdin=False)
    assert "ada.ipynb, bo.ipynb" in error and "JUPYTER_INTERACTIONS_NOTEBOOK" in error
    for name, answer in (("ada", "Answer 1."), ("bo", "Answer 2.")):
        nb.restart(GEMINI_API_KEY=None, JPY_SESSION_NAME=None, JUPYTER_INTERACTIONS_NOTEBOOK=f"{name}.ipynb")
        nb.run(sources[0], stdin=False)
        assert nb.value("a") == answer


def test_a_newer_file_of_the_same_name_gives_its_own_answer(nb):
    sources = ["%gemini -o a Hello"]
    save(nb.folder / "second", sources, run_all(nb, sources))
    save(nb.folder / "notebook.ipynb", sources, run_all(nb, ["%gemini --fresh -o a Hello"]))
    receive(nb)
    run_all(nb, sources)
    (nb.folder / "second").replace(nb.folder / "notebook.ipynb")
    run_all(nb, sources)
    assert nb.value("a") == "Answer 1."


@pytest.mark.parametrize("option", ["--no-store", "-q", "--no-store --map ['a'] {item}"])
def test_a_private_or_quiet_turn_is_not_carried(nb, option):
    run = nb.run(f"%gemini {option} Hello", "c0")
    assert "recording" not in json.dumps(run.outputs)


def test_yes_does_not_cover_a_call_from_the_notebook(nb):
    sources = ["%gemini --yes -t run_python -o a Run code"]
    hand_over(nb, sources)
    run = nb.run(sources[0], "c0", stdin=False)
    assert nb.value("a, 'made' in globals()") == ("Done.", False) and "skipped" in run.text
    nb.run(sources[0], "c0", replies=["y"])
    assert nb.value("made") == 1


def test_an_agents_answer_replays_without_the_authors_folder_but_not_for_the_author(nb, server):
    server.rules[:0] = [
        in_rounds(call("list_directory", dir_path="."), when="Look"),
        in_rounds(call("invoke_agent", agent_name="generalist", prompt="Help"), when="Delegate"),
    ]
    skill = {".gemini/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\nBe tidy."}
    write(nb.folder, {"GEMINI.md": "Be brief."} | agent_file("aide") | skill)
    sources = ["%agent -o a Look around", "%agent -o b Delegate", "%gemini -o c More"]
    save(nb.folder / "notebook.ipynb", sources, run_all(nb, sources))
    values, sent = nb.value("a, b, c"), len(server.bodies)
    (nb.folder / "GEMINI.md").unlink()
    shutil.rmtree(nb.folder / ".gemini")
    nb.restart(GEMINI_API_KEY=None)
    assert "system instruction" in nb.fails(sources[0], "c0")
    receive(nb)
    for _ in range(2):
        save(nb.folder / "notebook.ipynb", sources, run_all(nb, sources))
        assert nb.value("a, b, c") == values and len(server.bodies) == sent
        nb.restart(GEMINI_API_KEY=None)
    assert "system instruction" in nb.fails("%agent -s Other -o a Look around", "c0")


def test_a_value_that_does_not_fit_is_not_bound_and_damage_is_passed_over(nb):
    sources = [STUDY[0], STUDY[2]]
    hand_over(nb, sources)
    edit_lines(path := nb.folder / "notebook.ipynb", r"\"n\": 1", r"\"n\": \"many\"")
    nb.run(sources[0], "c0")
    nb.fails(sources[1], "c1")
    assert nb.value("'count' in globals()") is False
    for old, new in (('"steps": [', '"steps": [7, '), ('"key": "', '"key": 3, "k": "'), ("{", "[")):
        edit_lines(path, old, new)
        receive(nb)
        nb.run(sources[0], "c0")
        assert "No Gemini API key" in nb.fails(sources[1], "c1")


def test_it_adds_about_the_answers_size_and_a_large_table_says_how_to_share_it(nb, server):
    server.rules[:0] = [{"when": "Long", "say": "word " * 150_000, "chunks": 3}]
    outputs = nb.run("%gemini Long", "c0", stdin=False).outputs
    assert 750_000 < len(json.dumps([output["metadata"] for output in outputs])) < 760_000
    table = "%%gemini --map range(1000) --pack 100 --concurrency 4\nLabel {item}"
    server.rules[:0] = [{"json": [{"id": n, "answer": "x"} for n in range(1, 101)]}]
    run = nb.run(table, "c1")
    assert "%chain record" in run.text and len(json.dumps(run.outputs)) < 20_000
    nb.run("%chain record all.jsonl")
    assert "%chain record" not in nb.run(table, "c1").text


def test_forget_says_that_the_notebook_holds_it_and_the_journal_does_not_take_it_back(nb):
    hand_over(nb, ["%gemini Hello"])
    report = nb.run("%chain forget").text
    assert "1 request deleted" in report and "notebook's outputs hold their answers" in report
    nb.restart(GEMINI_API_KEY=None)
    assert b"Answer 1." not in (journal := nb.folder / ".jupyter_interactions/journal.sqlite").read_bytes()
    assert sqlite3.connect(journal).execute("SELECT count(*) FROM received").fetchone() == (0,)


def test_a_journal_that_a_cell_moves_leaves_no_copy_of_the_users_answers_behind(nb):
    sources = ['%config Interactions.journal_dir = "elsewhere"', "%gemini Hello"]
    save(nb.folder / "notebook.ipynb", sources, run_all(nb, sources))
    nb.restart()
    assert "from the notebook" not in run_all(nb, sources)[1].text
    assert not [
        path for path in nb.folder.glob(".jupyter_interactions/*") if b"Answer 1." in path.read_bytes()
    ]


def test_a_journal_that_a_cell_moves_takes_the_received_answers_along(nb):
    sources = ['%config Interactions.journal_dir = "elsewhere"', "%gemini -o a Hello"]
    save(nb.folder / "notebook.ipynb", sources, run_all(nb, sources))
    receive(nb)
    shutil.rmtree(nb.folder / "elsewhere")
    save(nb.folder / "notebook.ipynb", sources)
    run_all(nb, sources)
    assert nb.value("a") == "Answer 1."


def test_a_recording_from_a_gateway_replays_at_any_address_with_the_outputs_cleared(nb):
    sources = ["%chain record answers.jsonl", "%gemini -o a Hello"]
    run_all(nb, sources)
    for address in (None, NOWHERE):
        receive(nb, GOOGLE_GEMINI_BASE_URL=address, JUPYTER_INTERACTIONS_OFFLINE=True)
        run_all(nb, sources, ids=False, stdin=False)
        assert nb.value("a") == "Answer 1."
    receive(nb)
    nb.run(sources[0])
    assert 'the prompt (it was "Hello")' in nb.fails("%gemini Goodbye")
