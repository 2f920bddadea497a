"""Speech and transcription models, and `--set`."""

import pytest
from harness import said, write

SPEECH = "-m gemini-3.8-flash-tts"


def test_speech_takes_the_prompt_alone_and_bare(nb, server):
    nb.run(
        "%config Interactions.system = 'Be brief.'\n%config Interactions.think = 'low'\npoem = 'A heron\\nstands.'"
    )
    nb.run(f"%gemini Before\n%gemini {SPEECH} Say softly: @poem\n%gemini After")
    assert server.bodies[1] == {
        "model": "gemini-3.8-flash-tts",
        "response_format": {"type": "audio"},
        "generation_config": {"speech_config": [{"voice": "Kore"}]},
        "input": [
            {"type": "user_input", "content": [{"type": "text", "text": "Say softly: A heron\nstands."}]}
        ],
        "stream": True,
    }
    assert said(server.requests[2]) == ["Before", "After"]


def test_a_report_is_read_without_its_sources(nb, server):
    nb.run("report = %agent @deep-research Lithium?", stdin=False)
    nb.run(f"%gemini {SPEECH} @report")
    (block,) = server.bodies[-1]["input"][0]["content"]
    assert block["text"].strip() == nb.value("report.result()").strip()


def test_speech_does_not_lift_the_local_model_for_later_prompts(nb, server):
    nb.attempt("%gemini -m local Private", "a")
    nb.run(f"%gemini {SPEECH} Hello", "b")
    nb.attempt("%gemini Still private", "c")
    assert len(server.bodies) == 1


def test_transcription_gets_the_sound_alone_also_for_rows(nb, server):
    write(nb.folder, {"my talk.mp3": b"sound"})
    nb.run(
        '%gemini Before\n%gemini -m gemini-3.5-transcribe @"my talk.mp3"\n%gemini -m gemini-3.5-transcribe --map *.mp3 @item'
    )
    for body in list(server.bodies)[1:]:
        assert [block["type"] for block in body["input"][0]["content"]] == ["audio"]
        assert not body.keys() & {"generation_config", "previous_interaction_id"}
    assert "reads only text" in nb.fails(f'%gemini {SPEECH} @"my talk.mp3"')
    assert "no --system" in nb.fails(f"%gemini {SPEECH} -s Soft Hello")


def test_set_adds_fields_and_they_are_part_of_the_key(nb, server):
    for ratio in ("16:9", "1:1", "16:9"):
        nb.run(
            f'%gemini -m gemini-3.1-flash-image --set response_format.aspect_ratio={ratio} --set labels.by="a b" A heron',
            "a",
        )
    assert [body["response_format"] for body in server.bodies] == [
        {"aspect_ratio": r, "type": "image"} for r in ("16:9", "1:1")
    ]
    assert server.bodies[0]["labels"] == {"by": "a b"}
    nb.run(
        f"%gemini {SPEECH} --set generation_config.speech_config.voice=Puck --set generation_config.speech_config[1].voice=Kore Hi"
    )
    assert server.bodies[-1]["generation_config"]["speech_config"] == [{"voice": "Puck"}, {"voice": "Kore"}]
    nb.run(
        "from jupyter_interactions import map_rows\nmap_rows([1], '{item}', set={'generation_config.stop_sequences': ['.']})"
    )
    assert server.bodies[-1]["generation_config"]["stop_sequences"] == ["."]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(
            (f"{name}=1", "cannot change")
            for name in ("store", "stream", "background", "previousInteractionId", "input", "model")
        ),
        ("webhook_config.uris=x", "cannot change"),
        ('generation_config={"max_output_tokens":"x"}', "--max-tokens"),
        ("generation_config=5", "another kind"),
        ("generation_config.thinking_summaries.x=1", "cannot reach"),
        ("voice", "has no value"),
        ("=1", "needs a field's name"),
        ("labels.a=1 --set labels.a=2", "given twice"),
    ],
)
def test_what_set_refuses(nb, server, given, message):
    assert message in nb.fails(f"%gemini --set {given} Hi") and not server.bodies
