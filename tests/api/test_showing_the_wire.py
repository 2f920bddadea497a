"""`Turn.wire`."""

from harness import TOKEN, call, in_rounds

SETUP = "from jupyter_interactions import ask\ndef size(name: str):\n    'Size.'\n    return 'seven'"
ASK = "turn = ask('How big?', tools=[size])"


def test_it_holds_what_the_server_got_and_gave_in_each_round(nb, server):
    server.rules += [{"times": 1, "fault": {"status": 503, "wait": 0}}, in_rounds(call("size", name="x"))]
    nb.run(f"{SETUP}\n{ASK}", "cell")
    assert nb.value("[call.status for call in turn.wire]") == [503, 200, 200]
    assert nb.value("[call.request for call in turn.wire]") == list(server.bodies)
    assert nb.value("turn.wire[0].reply['error']['code']") == "service_unavailable"
    assert nb.value("turn.wire[2].reply[0]['event_type']") == "interaction.created"
    shown = nb.run("turn.wire").text
    assert "Request 3 of 3" in shown and '"result": "seven"' in shown
    assert "x-goog-api-key: [API key hidden]" in shown and TOKEN not in shown

    nb.restart()
    nb.run(f"{SETUP}\n{ASK}", "cell")
    assert nb.value("turn.wire[1].request") | {"stream": True} == server.bodies[-1]
    assert "nothing was sent" in nb.run("turn.wire").text


def test_long_data_is_cut_and_a_job_shows_its_reading(nb, server):
    server.rules.append({"say": "word " * 20_000, "chunks": 500})
    (nb.folder / "notes.txt").write_text("line\n" * 20_000, "utf-8")
    nb.run(f"{SETUP}\nturn = ask('Read @notes.txt', expand=True, quiet=True, background=True).turn()")
    assert nb.value("[call.method for call in turn.wire[:2]]") == ["POST", "GET"]
    shown = nb.run("turn.wire").text
    assert "more characters)" in shown and " more)" in shown and len(shown) < 50_000
