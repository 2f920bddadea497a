import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_interactions import ServiceError
from jupyter_interactions.api.accumulator import StreamAccumulator
from jupyter_interactions.api.failures import from_body
from jupyter_interactions.api.sse import EventReader
from jupyter_interactions.steps import answer_text


def start(index, **step):
    return {"event_type": "step.start", "index": index, "step": step}


def delta(index, **fields):
    return {"event_type": "step.delta", "index": index, "delta": fields}


@given(st.lists(st.text(), max_size=8), st.sampled_from(["\n", "\r\n"]), st.data())
def test_any_chunking_gives_the_same_text(texts, newline, data):
    events = [start(0, type="model_output"), *(delta(0, type="text", text=text) for text in texts)]
    frames = [f": ping\nevent: x\ndata: {json.dumps(event, ensure_ascii=False)}\n\n" for event in events]
    wire = ("".join(frames) + "event: done\ndata: [DONE]\n\n").replace("\n", newline).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(wire)))))
    reader, accumulator = EventReader(), StreamAccumulator()
    for begin, end in zip([0, *cuts], [*cuts, len(wire)], strict=True):
        accumulator.apply(reader.feed(wire[begin:end]))
    assert reader.close() == [] and answer_text(accumulator.steps) == "".join(texts)


JSON = st.recursive(
    st.none() | st.integers(0, 1) | st.sampled_from(["text", "thought", "{"]),
    lambda s: st.lists(s, max_size=2),
)


@given(
    st.lists(
        st.fixed_dictionaries(
            {"event_type": st.sampled_from(["step.start", "step.delta", "step.stop", "new"])},
            optional={
                "index": JSON,
                "step": JSON | st.just({"type": "model_output"}),
                "delta": st.dictionaries(st.sampled_from(["type", "text", "content", "arguments"]), JSON),
            },
        )
    )
)
def test_nonsense_raises_only_our_error(events):
    try:
        StreamAccumulator().apply(events)
    except ServiceError as error:
        assert error.kind == "cut"


def test_placeholders_unknown_kinds_and_slices_of_sound():
    accumulator = StreamAccumulator()
    accumulator.apply(
        [
            start(0, type="thought"),
            delta(0, type="thought_signature", signature="real"),
            delta(0, type="thought_signature", signature=""),
            start(1, type="hologram", size=1),
            delta(1, type="hologram", size=2),
            delta(1, type="sparkle", n=3),
            start(2, type="model_output"),
            delta(2, type="audio", data="AQ=="),
            delta(2, type="audio", data="Ag=="),
        ]
    )
    assert accumulator.steps == [
        {"type": "thought", "signature": "real"},
        {"type": "hologram", "size": 2, "deltas": [{"type": "sparkle", "n": 3}]},
        {"type": "model_output", "content": [{"type": "audio", "data": "AQI="}]},
    ]


@pytest.mark.parametrize(
    ("status", "body", "kind", "wait"),
    [
        (401, None, "key", None),
        (502, "<html>Bad gateway</html>", "failed", None),
        (429, {"error": {"details": [{"retryDelay": "7s"}]}}, "busy", 7),
        (None, [{"error": {"code": 503, "message": "overloaded"}}], "busy", None),
        (404, {"error": {"message": "Requested entity was not found."}}, "missing", None),
    ],
)
def test_error_shapes(status, body, kind, wait):
    error = from_body(status, body)
    assert (error.kind, error.wait) == (kind, wait)
