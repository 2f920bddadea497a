"""A file that every row holds crosses the network once."""

import json
import random

import pytest

ROWS = "%gemini {} --map range(6) -o out Find {{item}} in @shared.png"


@pytest.fixture
def picture(nb):
    (nb.folder / "shared.png").write_bytes(data := b"\x89PNG" + random.Random(0).randbytes(200_000))
    return data


def inline(server):
    return [len(json.dumps(body)) > 200_000 for body in server.bodies]


def test_it_is_uploaded_once_and_its_rows_replay(nb, server, picture):
    nb.run(ROWS.format(""), "rows")
    assert list(server.service.files.values()) == [picture] and inline(server) == [False] * 6
    nb.restart(GEMINI_API_KEY=None)
    nb.run(ROWS.format(""), "rows")
    assert len(server.bodies) == 6


def test_an_answer_that_was_asked_inline_is_the_same_answer(nb, server, picture):
    nb.run(ROWS.format("--limit 2"), "pilot")
    nb.run(ROWS.format(""), "rows")
    assert inline(server) == [True] * 2 + [False] * 4


def test_an_upload_that_is_gone_is_made_again(nb, server, picture):
    nb.run(ROWS.format(""), "rows")
    server.service.files.clear()
    nb.run(ROWS.format("--fresh"), "rows")
    assert not any(nb.value("[row['error'] for row in out]")) and list(server.service.files.values()) == [
        picture
    ]


def test_a_private_run_uploads_nothing(nb, server, picture):
    nb.run(ROWS.format("--no-store"))
    assert not server.service.files and inline(server) == [True] * 6


def test_where_the_server_takes_no_upload_it_goes_with_each_row(nb, server, picture):
    server.app.router.routes[:] = [route for route in server.app.routes if "upload" not in route.path]
    nb.run(ROWS.format(""))
    assert inline(server) == [True] * 6
