"""The recipe in classroom/, on the real LiteLLM and JupyterHub. Each limit in docs/classroom.md is shown here."""

import time

import httpx2
import pytest
from harness import TOKEN, call, said, until

pytestmark = pytest.mark.classroom

DEAR = {"usage": {"input": 0, "output": 100_000}}
PRICE = 0.375
"""Of a dear answer from Flash, in LiteLLM's table. A student has $1."""
USED_UP = "Your allowance is used up: $1.12 of $1.00.\nAsk whoever gave you the key to raise it."
HELLO = {"model": "gemini-flash-latest", "input": "hello"}
INTERACTIONS = "/v1beta/interactions"


@pytest.fixture
def send(proxy):
    """A request of a student who has printed their key, and uses it without the magics."""
    with httpx2.Client(base_url=proxy, trust_env=False, timeout=30) as http:
        yield lambda key, method, path, body=None: http.request(
            method, path, json=body, headers={"x-goog-api-key": key}
        )


def use_up(student, server, teacher):
    server.rules.append(DEAR)
    for number in range(3):
        student.run(f"%gemini question {number}", f"cell{number}")
    teacher.sees_spent(student.key, 3 * PRICE)


def test_each_student_keeps_one_key_and_one_allowance_through_restarts(
    hub, new_hub, new_kernel, server, teacher
):
    ama, kofi = hub.visit("ama"), hub.visit("kofi")
    assert ama["GEMINI_API_KEY"] != kofi["GEMINI_API_KEY"]
    assert not [name for name, value in ama.items() if value == TOKEN or "master-key" in value]

    def kernel_in(given):
        return new_kernel(**{name: given[name] for name in ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL")})

    first = kernel_in(ama)
    first.key = ama["GEMINI_API_KEY"]
    use_up(first, server, teacher)
    with new_hub() as restarted:
        later = restarted.visit("ama")
    assert later["GEMINI_API_KEY"] == ama["GEMINI_API_KEY"]
    assert USED_UP in kernel_in(later).fails("%gemini one more")
    assert len(server.bodies) == 3
    assert "my turn" in kernel_in(kofi).run("%gemini my turn").markdown


def test_at_the_cap_answers_replay_and_all_else_waits_for_the_teacher(student, server, teacher):
    use_up(student, server, teacher)
    student.return_with(student.key)
    assert "question 0" in student.run("%gemini question 0", "cell0").markdown
    assert USED_UP in student.fails("%gemini one more", "more")
    stored = len(server.service.runs)
    assert "Not deleted on the server: 3 (Your allowance is used up" in student.run("%chain forget").text
    assert len(server.service.runs) == stored and len(server.bodies) == 3

    teacher.post("/key/update", key=teacher.id_of(student.name), max_budget=2)
    assert "one more" in student.run("%gemini --new one more", "more").markdown
    student.run("%chain forget")
    assert len(server.service.runs) == stored - 3


def test_turns_tools_jobs_and_rows_pass_and_are_counted(student, server, teacher):
    teacher.post("/key/update", key=student.key, max_budget=5)
    server.rules += [
        {"when": "count", "call": [call("three")], "then": {"say": "It is {result}."} | DEAR} | DEAR,
        DEAR,
    ]
    student.run("%gemini first")
    student.run("%agent second")
    assert said(server.requests[-1])[0] == "first"
    student.run("def three() -> int:\n    'Three.'\n    return 3")
    assert "It is 3." in student.run("%gemini --new --tool three count").markdown
    student.run("%gemini --new --background -o job essay")
    assert "essay" in student.run("print(job.result())").text
    student.run("%gemini --new --map range(4) --schema int row {item}")
    assert len(server.bodies) == 9
    teacher.sees_spent(student.key, 9 * PRICE)


def test_cheap_rows_that_run_at_once_do_not_meet_the_cap(student, server):
    server.rules.append({"delay": 1})
    student.run("%gemini -m gemini-pro-latest --map range(40) row {item}")
    assert len(server.bodies) == 40


def test_the_cap_stops_a_map_after_the_rows_that_are_running(student, server, teacher):
    server.rules.append(DEAR | {"delay": 0.5})
    student.run("%config Interactions.budget = None")
    assert "Your allowance is used up" in student.fails("%gemini --map range(100) --concurrency 4 row {item}")
    assert 4 <= len(server.bodies) <= 12  # three would reach the cap
    teacher.sees_spent(student.key, len(server.bodies) * PRICE)


def test_a_job_cannot_be_read_once_it_has_used_up_the_allowance(new_key, send, server, teacher):
    server.rules.append(DEAR)
    key = new_key(max_budget=0.1)
    job = f"{INTERACTIONS}/{send(key, 'POST', INTERACTIONS, HELLO | {'background': True}).json()['id']}"
    teacher.sees_spent(key, PRICE)
    assert send(key, "GET", job).json()["error"]["type"] == "budget_exceeded"
    teacher.post("/key/update", key=key, max_budget=1)
    assert send(key, "GET", job).json()["status"] == "completed"


def test_a_job_is_counted_though_the_student_asks_for_a_stream(new_key, send, server, teacher):
    server.rules.append(DEAR | {"delay": 1})
    reply = send(key := new_key(), "POST", INTERACTIONS, HELLO | {"background": True, "stream": True})
    assert reply.json()["status"] == "in_progress"
    teacher.sees_spent(key, PRICE)


def test_cancel_and_forget_pass(student, server, gate):
    server.rules.append({"when": "essay", "gate": gate})
    before = set(server.service.runs)
    student.run("%gemini --background -o job essay")
    (id,) = until(lambda: set(server.service.runs) - before)
    student.run("job.cancel()")
    assert server.service.runs[id].accumulator.status == "cancelled"
    student.run("%gemini a secret")
    student.run("%chain forget")
    assert set(server.service.runs) == before


def test_a_turn_goes_on_when_the_service_has_lost_its_parent(student, server):
    student.run("%gemini first")
    server.service.runs.clear()
    student.run("%gemini second")
    assert said(server.requests[-1]) == ["first", "second"]


def test_an_interrupted_answer_and_a_cancelled_or_deleted_job_are_not_counted(
    student, send, server, teacher, gate
):
    server.rules += [
        DEAR | {"when": "held", "say": "one two three", "chunks": 3, "gate": gate, "gate_after": 2},
        DEAR,
    ]
    run = student.start("%gemini held")
    student.until(lambda: "one" in run.markdown)
    student.interrupt()
    assert student.finish(run).error_name == "Interrupted"
    for method, ending in (("POST", "/cancel"), ("DELETE", "")):
        job = send(student.key, "POST", INTERACTIONS, HELLO | {"input": "held", "background": True}).json()
        send(student.key, method, f"{INTERACTIONS}/{job['id']}{ending}").raise_for_status()
    gate.set()
    send(
        student.key, "POST", INTERACTIONS, HELLO | {"background": True}
    )  # counted after any of those would be
    until(lambda: teacher.info(student.key)["spend"], 60)
    assert teacher.info(student.key)["spend"] == pytest.approx(PRICE)


def test_a_student_who_has_anothers_id_can_read_continue_and_delete_it(new_key, send, server):
    id = send(new_key(), "POST", INTERACTIONS, HELLO | {"input": "my diary"}).json()["id"]
    other = new_key()
    assert "my diary" in send(other, "GET", f"{INTERACTIONS}/{id}").text
    send(other, "POST", INTERACTIONS, HELLO | {"previous_interaction_id": id}).raise_for_status()
    assert said(server.requests[-1]) == ["my diary", "hello"]
    send(other, "DELETE", f"{INTERACTIONS}/{id}").raise_for_status()
    assert id not in server.service.runs
    assert send(other, "GET", INTERACTIONS).status_code == 405  # there is no list of ids


@pytest.mark.parametrize(
    ("cell", "told"),
    [
        ("%agent @deep-research -o job lithium\njob.result()", "does not pass on: agent"),
        ("%agent @antigravity -o job fit a line\njob.result()", "does not pass on: agent"),
        ("%gemini --tier flex hello", "does not pass on: service_tier"),
        ("%gemini --map range(3) --tier batch -o job row {item}\njob.result()", "404"),
        ("%gemini -m gemini-4-neon hello", "does not offer the model gemini-4-neon"),
    ],
)
def test_what_does_not_pass_is_an_error(student, server, cell, told):
    assert told in student.fails(cell)
    assert not server.bodies and not server.service.batches


def test_a_large_file_cannot_be_uploaded_but_passes_under_no_store(student, server):
    (student.folder / "talk.mp3").write_bytes(b"ID3" + bytes(11_000_000))
    assert "404" in student.fails("%gemini Sum up @talk.mp3")
    assert not server.bodies and not server.service.files
    student.run("%gemini --new --no-store Sum up @talk.mp3")
    assert len(str(server.bodies[0]["input"])) > 11_000_000


@pytest.mark.parametrize(
    "more", [{"no-log": True}, {"extra_body": {"model": "gemini-4-neon"}}, {"custom_llm_provider": "none"}]
)
def test_fields_that_would_escape_the_count_are_refused(new_key, send, server, more):
    reply = send(new_key(), "POST", INTERACTIONS, HELLO | more)
    assert f"does not pass on: {next(iter(more))}" in reply.text and not server.bodies


def test_a_students_key_opens_no_other_route(new_key, send, server, teacher):
    key = new_key()
    for path, body in {
        "/key/update": {"key": key, "max_budget": 100},
        "/key/generate": {},
        "/v1/chat/completions": {"model": "gemini-flash-latest", "messages": []},
        "/v1beta/agents": {"name": "mine"},
    }.items():
        assert send(key, "POST", path, body).status_code == 403, path
    assert teacher.info(key)["max_budget"] == 1


def test_a_wrong_blocked_or_expired_key_is_named(student, new_key, teacher):
    expired = new_key(duration="1s")
    teacher.post("/key/block", key=student.key)
    time.sleep(1.1)
    faults = {
        student.key: "is blocked",
        expired: "has expired",
        "sk-mistyped-key": "is not known",
        TOKEN: "is not one of its own",
    }
    for key, fault in faults.items():
        student.return_with(key)
        assert f"The gateway refused your key, which {fault}" in student.fails("%gemini hello")


def test_the_services_errors_keep_their_meaning_and_are_not_retried_by_the_proxy(student, server):
    server.rules.append({"fault": {"status": 429, "message": "requests per day"}})
    assert "The day's quota is spent (429): requests per day\n" in student.fails("%gemini hello")
    assert len(server.bodies) == 1
