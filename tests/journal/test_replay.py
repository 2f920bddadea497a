import json
import secrets
import shutil

import pytest
from harness import NOWHERE, ROOT, TOKEN, said

FIXTURES = ROOT / "tests/fixtures"
TWO_TURNS = "%gemini -o a first\n%gemini -o b second"


@pytest.fixture(autouse=True)
def _no_two_answers_alike(server):
    server.rules.append(lambda request: {"think": "Hm.", "say": secrets.token_hex(6)})


def test_a_restart_replays_with_no_key_or_sdk(nb, new_kernel, server):
    code = "import jupyter_interactions as ji, sys\n%gemini -o a first\nt = ji.ask('second')"
    nb.run(code)
    kernel = new_kernel(GEMINI_API_KEY=None)
    run = kernel.run(code)
    facts = "a, t.value, [dict(s) for s in t.steps], t.id"
    assert kernel.value(facts) == nb.value(facts) and len(server.bodies) == 2
    assert run.text.count("replayed from 20") == 2 and "scripted answer" in run.text
    assert kernel.value("t.replayed, 'google.genai' in sys.modules") == (True, False)


def test_fresh_replaces_the_answer_and_its_descendants(nb, server):
    nb.run(TWO_TURNS, "A")
    old = nb.value("a, b")
    nb.run("%gemini --fresh -o a first", "A")
    new = nb.value("a")
    nb.restart()
    nb.run(TWO_TURNS)
    assert nb.value("a") == new != old[0] and nb.value("b") != old[1] and len(server.bodies) == 4


@pytest.mark.parametrize(
    "change", ["-m gemini-pro-latest", "-s x", "--think low", "--seed 1", "--max-tokens 99", "--no-store"]
)
def test_settings_are_in_the_key(nb, server, change):
    for flags in ("", change, "", change):
        nb.run(f"%gemini --alone {flags} hi", f"cell {flags}")
    assert len(server.bodies) == 2


def test_the_endpoint_is_in_the_key(nb):
    nb.run("%gemini hi")
    nb.restart(GOOGLE_GEMINI_BASE_URL=NOWHERE)
    assert "Cannot reach" in nb.fails("%gemini hi")


def test_a_loop_gets_distinct_samples_and_the_same_after_a_restart(nb, server):
    code = "xs = []\nfor _ in range(4):\n    x = %gemini --alone pick one\n    xs.append(x)"
    nb.run(code)
    samples = nb.value("xs")
    nb.restart()
    nb.run(code)
    assert nb.value("xs") == samples and len(set(samples)) == len(server.bodies) == 4


def test_failed_turns_are_not_replayed(nb, server):
    server.rules.insert(0, {"times": 1, "fault": {"kind": "cut"}})
    nb.fails("%gemini hi", "A")
    assert "replayed" not in nb.run("%gemini hi", "A").text and len(server.bodies) == 2


def test_a_student_replays_a_recording_and_carries_on(nb, server):
    nb.run("%chain record lesson.jsonl\n" + TWO_TURNS)
    answers, path = nb.value("a, b"), nb.folder / "lesson.jsonl"
    text = path.read_text("utf-8")
    assert json.loads(text.splitlines()[1])["request"]["prompt"] == "first"
    assert not any(secret in text for secret in (TOKEN, str(nb.folder), "127.0.0.1", *server.service.runs))
    nb.restart(GEMINI_API_KEY=None)
    shutil.rmtree(nb.folder / ".jupyter_interactions")
    nb.run("%chain record lesson.jsonl\n" + TWO_TURNS)
    assert nb.value("a, b") == answers and path.read_text("utf-8") == text and len(server.bodies) == 2
    nb.run(f"%env GEMINI_API_KEY={TOKEN}\n%gemini mine")
    assert said(server.requests[-1]) == ["first", "second", "mine"] and len(server.bodies) == 3


@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.rstrip(),
        lambda data: data + b"\n\n",
        lambda data: data + data,
        lambda data: data + data.splitlines()[1][:50],
    ],
)
def test_a_recording_as_people_save_it(nb, server, save):
    nb.run("%chain record lesson.jsonl\n" + TWO_TURNS)
    path = nb.folder / "lesson.jsonl"
    path.write_bytes(save(path.read_bytes()))
    for _ in range(2):
        nb.restart()
        shutil.rmtree(nb.folder / ".jupyter_interactions")
        nb.run(f"%chain record lesson.jsonl\n{TWO_TURNS}\n%gemini third")
    assert len(server.bodies) == 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format": "jupyter-interactions recording", "version": 3}\n', "has format 3"),
        (
            '{"format": "jupyter-interactions recording", "version": 1}\n<<<<<<< HEAD\n',
            "line 2 is a merge conflict",
        ),
        ('{"my": "data"}\n', "not a recording"),
    ],
)
def test_a_file_that_is_no_usable_recording_is_left_alone(nb, text, message):
    (nb.folder / "x.jsonl").write_text(text, "utf-8")
    assert message in nb.fails("%chain record x.jsonl")
    nb.run("%gemini hi")
    assert (nb.folder / "x.jsonl").read_text("utf-8") == text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("frist", 'the prompt (it was "first")'),
        ("-m gemini-pro-latest first", "the model"),
        ("-s x first", "the system instruction"),
        ("second", "in the "),
        ("--fresh first", "--fresh"),
    ],
)
def test_offline_names_what_differs(nb, server, line, message):
    nb.run("%chain record lesson.jsonl\n" + TWO_TURNS)
    nb.restart(JUPYTER_INTERACTIONS_OFFLINE="true")
    assert message in nb.fails(f"%chain record lesson.jsonl\n%gemini {line}") and len(server.bodies) == 2


V1 = "%gemini -s Terse -o a Version one?\n%gemini -o b " + "And a long prompt. " * 200


@pytest.mark.parametrize(
    "first", ["%config Interactions.journal_dir = '.'", "%chain record recording-v1.jsonl"]
)
def test_format_1_still_replays(nb, first):
    shutil.copy(FIXTURES / "recording-v1.jsonl", nb.folder)
    shutil.copy(FIXTURES / "journal-v1.sqlite", nb.folder / "journal.sqlite")
    nb.run(f"%config Interactions.model = 'scripted'\n%config Interactions.offline = True\n{first}\n{V1}")
    assert nb.value("a") == "A scripted answer to: Version one?"


def test_a_format_1_conversation_resumes(nb, server):
    shutil.copy(FIXTURES / "journal-v1.sqlite", nb.folder / "journal.sqlite")
    nb.run("%config Interactions.journal_dir = '.'\n%chain resume\n%gemini -m gemini-flash-latest more")
    assert said(server.requests[-1]) == ["Version one?", ("And a long prompt. " * 200).strip(), "more"]
