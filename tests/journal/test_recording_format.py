"""Properties of a recording's file."""

from contextlib import suppress

import pytest
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st

from jupyter_interactions import StorageError
from jupyter_interactions.journal.exchange import Exchange
from jupyter_interactions.journal.lines import outline
from jupyter_interactions.journal.recording import Recording
from jupyter_interactions.steps import answer_text, model_output, text_block, user_input

TEXTS = st.lists(
    st.text() | st.sampled_from(["\u2028", "\r\n", "\x85", '{"request": ']), min_size=1, max_size=4
)


def record(path, texts, start=0):
    exchanges = [
        Exchange(None, [user_input(text_block(text))], key=str(number), steps=[model_output(text)]).seal()
        for number, text in enumerate(texts, start)
    ]
    lines = [
        {"request": outline(item), "answer": item.answer_json(), "key": item.key, "id": item.id}
        for item in exchanges
    ]
    Recording(path).add(lines)


def answers(path):
    return [answer_text(entry["answer"]["steps"]) for entry in Recording(path).by_key.values()]


@given(TEXTS, st.booleans())
def test_any_text_comes_back_also_from_windows(tmp_path_factory, texts, windows):
    record(path := tmp_path_factory.mktemp("r") / "r.jsonl", texts)
    if windows:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert answers(path) == texts


@given(TEXTS, st.data())
def test_a_file_cut_at_any_byte_keeps_its_whole_lines_and_takes_more(tmp_path_factory, texts, data):
    record(path := tmp_path_factory.mktemp("r") / "r.jsonl", texts)
    content = path.read_bytes()
    end = data.draw(st.integers(content.index(b"\n"), len(content)))
    path.write_bytes(content[:end])
    record(path, ["later"], start=9)
    assert answers(path) == [*texts[: content[: end + 1].count(b"\n") - 1], "later"]


@given(TEXTS, st.binary(min_size=1, max_size=8), st.data())
def test_damage_loads_or_is_refused_and_the_file_is_untouched(tmp_path_factory, texts, junk, data):
    record(path := tmp_path_factory.mktemp("r") / "r.jsonl", texts)
    content = path.read_bytes()
    at = data.draw(st.integers(0, len(content)))
    path.write_bytes(damaged := content[:at] + junk + content[at + len(junk) :])
    with suppress(StorageError):
        assert len(answers(path)) <= len(texts)
    assert path.read_bytes() == damaged


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda line: line[:40] + line[90:], "line 2 is not an answer"),
        (lambda line: line.replace(b'"status": "', b'"status": '), "line 2 is not an answer"),
        (lambda line: line.replace(b'}, "key"', b', "key"'), "line 2 is not an answer"),
        (lambda line: line.replace(b'"text": "', b'"text": "\xe9'), "line 2 is not UTF-8"),
    ],
)
def test_a_damaged_line_in_the_middle_is_refused(tmp_path, damage, message):
    lines = (ROOT / "tests/fixtures/recording-v1.jsonl").read_bytes().split(b"\n")
    lines[1] = damage(lines[1])
    (tmp_path / "r.jsonl").write_bytes(b"\n".join(lines))
    with pytest.raises(StorageError, match=message):
        Recording(tmp_path / "r.jsonl")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "not a recording's header"),
        (b"<<<<<<< HEAD\n", "line 1 is a merge"),
        ("{}".encode("utf-16"), "UTF-16"),
    ],
)
def test_a_refusal_names_the_real_cause(tmp_path, content, message):
    (tmp_path / "r.jsonl").write_bytes(content)
    with pytest.raises(StorageError, match=message):
        Recording(tmp_path / "r.jsonl")
