"""Against the real service: `pytest -m live -n0`. Each test settles a line of docs/assumptions.md.

They cost a few cents. Those of managed agents cost dollars, and also need LIVE_AGENTS=1.
"""

import asyncio
import io
import os
import secrets
import time

import pytest

from jupyter_interactions import ask, configure, map_rows
from jupyter_interactions.api.accumulator import StreamAccumulator
from jupyter_interactions.api.endpoint import Endpoint
from jupyter_interactions.api.failures import is_about_history
from jupyter_interactions.api.keys import find_key
from jupyter_interactions.errors import ServiceError
from jupyter_interactions.jobs.downloads import list_files
from jupyter_interactions.magics import current_session
from jupyter_interactions.steps import answer_text
from jupyter_interactions.turn.costs import QUERY_FEE

pytestmark = [pytest.mark.live, pytest.mark.timeout(4000)]
costly = pytest.mark.skipif(not os.environ.get("LIVE_AGENTS"), reason="costs dollars; set LIVE_AGENTS=1")
RECALL = "What was the code word? Reply with it alone."


@pytest.fixture(autouse=True)
def own_journal(tmp_path):
    if not find_key(current_session().folder):
        pytest.skip("needs GEMINI_API_KEY")
    configure(journal_dir=str(tmp_path), budget=30)


@pytest.fixture
def word():
    return "w" + secrets.token_hex(3)


def with_client(action):
    session = current_session()
    client = session.connections.client_for(Endpoint.choose(session.settings, "gemini"))
    return session.run(lambda _: action(client))


def tell(word, **options):
    return ask(f"The code word is {word}. Reply OK.", new=True, **options)


def lookup_turn(word, **options):
    def code_word() -> str:
        """The code word."""
        return word

    turn = ask("Call code_word, and reply with its result.", new=True, tools=[code_word], **options)
    assert word in turn.text
    return turn


def test_a_chain_remembers_and_reports_usage(word):
    tell(word)
    turn = ask(RECALL)
    assert word in turn.text and turn.usage.input and turn.cost and turn.interaction_id


def test_a_deleted_parent_is_rebuilt_with_its_signatures(word):
    turn = lookup_turn(word)
    with_client(lambda client: client.delete(turn.interaction_id))
    assert word in ask(RECALL).text


def test_a_private_turn_continues_a_stored_one(word):
    lookup_turn(word)
    turn = ask(RECALL, no_store=True)
    assert word in turn.text and turn.interaction_id is None


def test_another_model_accepts_the_history(word):
    lookup_turn(word)
    assert word in ask(RECALL, model="gemini-flash-lite-latest", no_store=True).text


def test_search_beside_a_function(word):
    def unused() -> str:
        """Never needed."""
        return word

    turn = ask(
        "Search the web: what is today's top science news?", alone=True, tools=["google_search", unused]
    )
    assert "google_search_call" in [step.type for step in turn.steps]


def test_schemas_and_packed_rows():
    assert ask("The first three primes.", alone=True, schema=list[int]).value == [2, 3, 5]
    assert [row["answer"] for row in map_rows([2, 3], "Double {item}.", schema=int, pack=2)] == [4, 6]


def test_a_large_file_goes_through_the_files_api(tmp_path):
    from PIL import Image

    Image.frombytes("RGB", (2000, 2000), os.urandom(12_000_000)).save(path := tmp_path / "noise.png")
    assert ask("What does this show?", path, alone=True).usage.input > 200


def test_a_look_up_of_nothing_is_refused_as_doctor_expects():
    with pytest.raises(ServiceError) as refusal:
        with_client(lambda client: client.get("doctor", StreamAccumulator(), lambda: None, 30, stream=False))
    assert refusal.value.kind in ("missing", "invalid")


def test_a_background_stream_resumes_without_doubling():
    async def cut_and_resume(client):
        accumulator = StreamAccumulator()
        body = {"model": "gemini-flash-latest", "input": "Count from 1 to 400, in words.", "background": True}
        await client.create(body, accumulator, lambda: None, 60)
        id, begun = accumulator.interaction["id"], asyncio.Event()
        first = asyncio.create_task(
            client.get(
                id, accumulator, lambda: answer_text(accumulator.steps) and begun.set(), 300, stream=True
            )
        )
        await begun.wait()
        first.cancel()
        await asyncio.sleep(6)
        await client.get(id, accumulator, lambda: None, 300, stream=True)
        await asyncio.sleep(2)
        await client.get(id, stored := StreamAccumulator(), lambda: None, 60, stream=False)
        return answer_text(accumulator.steps), answer_text(stored.steps)

    streamed, stored = with_client(cut_and_resume)
    assert streamed == stored != ""


def test_a_job_calls_a_function(word):
    def code_word() -> str:
        """The code word."""
        return word

    assert (
        word
        in ask(
            "Call code_word, and reply with its result.", alone=True, background=True, tools=[code_word]
        ).result()
    )


def test_a_job_can_be_cancelled():
    job = ask("Write 5,000 words on rivers.", alone=True, background=True)
    job.cancel()
    assert job.status == "cancelled"


def test_an_office_file_is_read(tmp_path, word):
    import openpyxl

    book = openpyxl.Workbook()
    book.active["A1"] = f"The code word is {word}."
    book.save(tmp_path / "word.xlsx")
    assert word in ask(RECALL, tmp_path / "word.xlsx", alone=True).text


def test_speech_is_made_and_transcribed(tmp_path):
    (sound,) = ask("The heron stands in the marsh.", model="gemini-3.8-flash-tts").media
    sound.save(tmp_path / "heron.wav")
    assert (
        "heron" in ask("Transcribe it.", tmp_path / "heron.wav", model="gemini-3.5-transcribe").text.lower()
    )


def test_an_image_takes_its_aspect_ratio():
    from PIL import Image

    fields = {"response_format.aspect_ratio": "16:9"}
    turn = ask("A heron.", model="gemini-3.1-flash-image", alone=True, set=fields)
    width, height = Image.open(io.BytesIO(turn.images[0].data)).size
    assert width / height == pytest.approx(16 / 9, 0.05) and turn.cost


def test_a_refusal_that_is_not_about_the_history_is_known_as_such(word):
    tell(word)
    with pytest.raises(ServiceError, match="thinking level") as refusal:
        ask(RECALL, model="gemini-3.8-flash", think="minimal")
    assert not is_about_history(refusal.value, by_id=True)


def test_a_request_past_the_context_is_known_as_such():
    with pytest.raises(ServiceError) as refusal:
        ask("Count these.", "7 " * 1_200_000, alone=True)
    assert refusal.value.kind == "too long"


def test_flash_lite_refuses_the_background():
    with pytest.raises(ServiceError, match="does not run in the background"):
        ask("Hello.", model="gemini-flash-lite-latest", alone=True, background=True).result()


def test_maps_queries_are_counted():
    turn = ask("Name a café beside the Louvre.", alone=True, tools="google_maps")
    assert turn.cost >= QUERY_FEE


@costly
def test_an_agent_continues_a_models_turn_and_is_priced(word):
    tell(word)
    turn = ask(RECALL, agent="antigravity", network="none").turn()
    assert word in turn.text and turn.cost


@costly
def test_a_sandbox_takes_files_and_keeps_them(word):
    first = ask(
        "Copy the file of @word to /workspace/copy.txt.",
        expand=True,
        agent="antigravity",
        network="none",
        new=True,
    )
    files = current_session().run(lambda context: list_files(context, first))
    assert any(path.endswith("copy.txt") for path in files)
    assert (
        word
        in ask("Reply with the content of /workspace/copy.txt.", agent="antigravity", after=first).result()
    )


@costly
def test_a_sandbox_job_can_be_cancelled():
    job = ask("Run `sleep 200`, then reply OK.", agent="antigravity", new=True)
    time.sleep(10)
    job.cancel()
    assert job.status == "cancelled"


@costly
def test_deep_research_plans_reports_and_is_continued_by_a_model():
    plan = ask(
        "In 200 words: who first measured the speed of light?", agent="deep-research", plan=True, new=True
    )
    report = ask("Go ahead.", agent="deep-research", after=plan).turn()
    assert report.usage.total and "url_citation" in str(report.steps)
    assert "mer" in ask("Give only the surname.", after=report).text


@pytest.mark.timeout(90_000)
def test_a_batch_answers_by_key():
    job = map_rows([2, 3, 4], "What is {item} squared?", schema=int, think="low", tier="batch")
    assert [row["answer"] for row in job.result()] == [4, 9, 16] and job.turn().usage.output
