"""The log that goes into a bug report."""

import pytest
from harness import TOKEN

LISTEN = """
import io, logging
log, logger = io.StringIO(), logging.getLogger("jupyter_interactions")
logger.addHandler(handler := logging.StreamHandler(log))
logger.setLevel(logging.DEBUG)
"""


@pytest.fixture
def log(nb, server):
    server.rules += [
        {"when": "refused", "fault": {"status": 400, "message": f"Bad input: refused zebra, with {TOKEN}"}},
        {"fault": {"status": 503, "wait": 0.01}, "times": 1},
        {"say": "giraffe"},
    ]
    nb.run(LISTEN)
    nb.run("%gemini -s okapi zebra", "one")
    nb.run("%gemini -s okapi zebra", "one")
    nb.fails("%gemini refused zebra")
    nb.run("logger.removeHandler(handler); logger.setLevel(logging.NOTSET)")
    return nb.value("log.getvalue()")


def test_it_tells_of_requests_retries_replays_and_the_hidden_traceback(log):
    wanted = [
        "Not replayed",
        "Sending",
        "Retry 1 of",
        "Answered",
        "Replayed",
        "ServiceError",
        "turn/sending.py:",
    ]
    assert [text for text in wanted if text not in log] == []


def test_it_holds_no_key_prompt_or_answer(log):
    assert [text for text in (TOKEN, "zebra", "okapi", "giraffe") if text in log] == []
