"""What a student meets before they have a key, and how they enter one."""

import json
import stat

import pytest
from harness import TOKEN, write

SCRIPT = {"script.json": json.dumps([{"when": "^Known$", "say": "From the script."}])}
WITH_SCRIPT = '%config Interactions.script = "script.json"'


@pytest.fixture
def student(nb, server):
    server.service.source.label = ""
    write(nb.folder, SCRIPT)
    nb.restart(GEMINI_API_KEY=None)
    return nb


def test_a_key_is_typed_unseen_and_saved_for_the_user_alone(student, server, home):
    assert "%gemini_key" in student.fails("%gemini Hello")
    run = student.start("%gemini_key")
    assert student.client.get_stdin_msg(timeout=20)["content"]["password"]
    student.client.input(f' GEMINI_API_KEY="{TOKEN}" ')
    assert "saved" in student.finish(run).text and TOKEN not in json.dumps(run.outputs)
    (file,) = [
        path for path in home.parent.rglob("*") if path.is_file() and TOKEN.encode() in path.read_bytes()
    ]
    assert file.is_relative_to(home) and stat.S_IMODE(file.stat().st_mode) == 0o600
    student.restart(GEMINI_API_KEY=None)
    assert "already" in student.run("%gemini_key").text
    student.run("%gemini Hello")
    assert len(server.bodies) == 1
    student.run("%gemini_key forget")
    assert not file.exists()


def test_entering_a_key_never_stops_a_run_or_repeats_what_was_typed(student):
    assert "Nobody is there" in student.run("%gemini_key", stdin=False).text
    assert "Nothing was saved" in student.run("%gemini_key", replies=[""]).text
    assert "pasted-into-the-cell" not in student.fails("%gemini_key pasted-into-the-cell")
    assert "Copy it again" in student.fails("%gemini_key", replies=["two words"])
    student.restart()
    assert "the one from GEMINI_API_KEY is used" in student.run("%gemini_key new", replies=["other"]).text


def test_the_script_answers_only_what_it_knows_and_only_until_there_is_a_key(student, server):
    student.run(WITH_SCRIPT)
    assert "scripted answer, not Gemini" in student.run("%gemini -o a Known", "one").text
    error = student.fails("%gemini Known, but changed", "two")
    assert "no answer for that" in error and "%gemini_key" in error
    student.run("%gemini_key", replies=[TOKEN])
    student.run("%gemini -o a Known", "one")
    assert student.value("a") != "From the script." and len(server.bodies) == 1


def test_a_teachers_recording_wins_over_the_script_and_stays_as_it_is(student, server):
    server.rules.append({"say": "From Gemini."})
    student.restart(JUPYTER_INTERACTIONS_JOURNAL_DIR="teacher")
    student.run("%chain record lesson.jsonl\n%gemini Known")
    recorded = (student.folder / "lesson.jsonl").read_bytes()
    student.restart(GEMINI_API_KEY=None)
    student.run(f"{WITH_SCRIPT}\n%chain record lesson.jsonl\n%gemini -o a Known")
    assert student.value("a") == "From Gemini."
    student.fails("%gemini Something else")
    student.run("%gemini --new --fresh Known")
    assert (student.folder / "lesson.jsonl").read_bytes() == recorded
