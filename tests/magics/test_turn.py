import subprocess
import sys

import pytest
from harness import TOKEN, WIDGET, said


def test_turns_chain_by_id_and_resend_their_settings(nb, server):
    server.rules.append({"when": "capital", "say": "Paris."})
    first = nb.run(
        '%%gemini -s "Don\'t ramble." --think low --tier flex --max-tokens 50 --seed -7\nThe capital?'
    )
    nb.run("%config Interactions.seed = 3")
    nb.run("%gemini -m gemini-pro-latest And its river?")
    one, two = server.bodies
    assert "Paris." in first.markdown and "scripted answer, not Gemini" in first.text
    assert one["model"] == "gemini-flash-latest" and one["service_tier"] == "flex" and "tools" not in one
    config = {"thinking_level": "low", "max_output_tokens": 50, "seed": -7, "thinking_summaries": "auto"}
    assert one["generation_config"] == config
    assert two["previous_interaction_id"] == next(iter(server.service.runs)) and len(two["input"]) == 1
    assert (two["model"], two["system_instruction"]) == ("gemini-pro-latest", "Don't ramble.")
    assert two["generation_config"]["seed"] == 3


def test_new_and_alone(nb, server):
    for line in ("-s Terse a", "--alone b", "c", "--new d", "e"):
        nb.run(f"%gemini {line}")
    assert [said(request) for request in server.requests] == [["a"], ["b"], ["a", "c"], ["d"], ["d", "e"]]
    assert ["system_instruction" in body for body in server.bodies] == [True, False, True, False, False]


@pytest.mark.parametrize(
    ("cell", "prompt"),
    [
        ("%gemini why is it so?", "why is it so?"),
        ("x = %gemini why??", "why??"),
        ("for _ in [1]:\n    y = %gemini isn't it (so?", "isn't it (so?"),
        ("%gemini it's $HOME and --foo \\", "it's $HOME and --foo \\"),
        ("%gemini -- --foo means what?", "--foo means what?"),
        ("%gemini -5 degrees", "-5 degrees"),
        ("%%gemini\n>>> 1 + 1\n2\n... and?", ">>> 1 + 1\n2\n... and?"),
        ("%%gemini\n    indented\nIn [1]: x", "    indented\nIn [1]: x"),
        ("%%gemini　日本の首都は？", "日本の首都は？"),
        ("%gemini　-q　こんにちは　世界", "こんにちは　世界"),
        ("%%gemini no body?", "no body?"),
        ("# a comment\n%%gemini first\nsecond", "first\nsecond"),
        ("%%time\n%gemini timed?", "timed?"),
    ],
)
def test_the_prompt_arrives_as_typed(nb, server, cell, prompt):
    nb.run(cell)
    assert [request.prompt for request in server.requests] == [prompt]


def test_a_magic_inside_a_string_is_left_alone(nb, server):
    nb.run("text = '''\n%gemini not me?\n'''\nother = 'a = %gemini b'")
    assert nb.value("text, other") == ("\n%gemini not me?\n", "a = %gemini b") and not server.bodies


def test_values_are_bound_and_never_echoed(nb, server):
    server.rules.append({"say": "Yes."})
    runs = [nb.run("%gemini a"), nb.run("x = %gemini b"), nb.run("%%gemini -o y\nc")]
    runs.append(
        nb.run("%unload_ext jupyter_interactions") and nb.run("%load_ext jupyter_interactions\n%gemini d")
    )
    assert [run.text.count("Yes.") for run in runs] == [1, 1, 1, 1]
    assert nb.run("%gemini -qo z e").outputs == []
    assert nb.value("x, y, z") == ("Yes.",) * 3


def test_ask_and_ask_async(nb, server):
    server.rules.append({"think": "Hm.", "say": "Fine.", "usage": {"input": 9, "output": 2, "thought": 4}})
    nb.run("import asyncio, jupyter_interactions as ji\nt = ji.ask('a', max_tokens=9)")
    nb.run("u, v = await asyncio.gather(ji.ask_async('b'), ji.ask_async('c', alone=True))")
    facts = nb.value(
        "t.text, t.value, [s.type for s in t.steps], t.usage.total, t.interaction_id, u.text, v.text"
    )
    assert facts == (
        "Fine.",
        "Fine.",
        ["thought", "model_output"],
        15,
        next(iter(server.service.runs)),
        "Fine.",
        "Fine.",
    )
    assert sorted(map(said, server.requests)) == [["a"], ["a", "b"], ["c"]]
    assert "Did you mean max_tokens" in nb.fails("ji.ask('a', max_token=1)")


def test_ask_in_a_plain_script(server, environment, folder):
    code = "import jupyter_interactions as ji; ji.ask('a'); print(ji.ask('b'))"
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, cwd=folder, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("A scripted answer to: b\n", "")
    assert said(server.requests[-1]) == ["a", "b"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--modle x hi", "Did you mean --model"),
        ("--think hard hi", "minimal, low"),
        ("--seed many hi", "whole number"),
        ("-m", "needs a value"),
        ("-s 'open hi", "never closed"),
        ("-o 1x hi", "variable's name"),
        ("--new --alone hi", "cannot be combined"),
        ("-q", "prompt is empty"),
    ],
)
def test_bad_lines_are_refused_before_sending(nb, server, line, message):
    assert message in nb.fails(f"%gemini {line}")
    assert not server.bodies


def test_help_lists_every_option(nb):
    page = nb.run("%gemini?").reply["payload"][0]["data"]["text/plain"]
    assert "--max-tokens N" in page and "flex, standard, priority" in page


@pytest.mark.parametrize("flags", ["", "--no-store"])
def test_continuation_is_followed(nb, server, flags):
    server.rules.append({"when": "count", "say": "one two three four five six", "hops": 3})
    run = nb.run(f"%gemini {flags} -o x count")
    assert nb.value("x") == "one two three four five six" and "one two three four five six" in run.markdown
    assert [body.get("continuation_token") for body in server.bodies] == [None, "1", "2"]
    assert ("input" in server.bodies[1]) == bool(flags)


def test_incomplete_is_shown_as_cut_short(nb, server):
    server.rules.append({"say": "word " * 100})
    assert "Cut short" in nb.run("%gemini --max-tokens 5 go").text


def test_the_timeline_is_live_and_then_static(nb, server, gate):
    server.rules.append(
        {
            "think": "**Weighing it**\n\nLong thought.",
            "say": "First. " + "More. " * 9,
            "chunks": 6,
            "gate": gate,
            "gate_after": 3,
        }
    )
    run = nb.start("%gemini go")
    nb.until(lambda: "Weighing it" in nb.widget_text() and "First." in run.markdown)
    assert run.data(WIDGET)
    assert not run.idle
    gate.set()
    nb.finish(run)
    assert not run.data(WIDGET)
    assert not nb.widgets
    assert "<details>" in run.markdown
    assert "Long thought." in run.markdown
    assert len(run.turns) == 1


def test_headless_gets_one_final_output(nb, server):
    run = nb.run("%gemini go", stdin=False)
    kinds = [message["msg_type"] for message in run.messages]
    assert kinds == ["status", "execute_input", "display_data", "status"]
    assert run.text.startswith("A scripted answer to: go\n")


def test_a_long_answer_is_whole_and_in_few_outputs(nb, server):
    text = "\n\n".join(f"Paragraph {n} has " + "words " * 30 + "end." for n in range(500))
    server.rules.append({"say": text, "chunks": 2000, "pace": 0.0005})
    run = nb.run("%gemini -o x go")
    assert nb.value("x") == text and text in run.markdown and 3 < len(run.outputs) < 40


def test_the_key_comes_from_dotenv_and_nothing_else_does(nb, server):
    (nb.folder / ".env").write_bytes(
        f'\ufeffexport GEMINI_API_KEY="{TOKEN}"\r\nGOOGLE_GEMINI_BASE_URL=http://127.0.0.1:9\r\n'.encode()
    )
    nb.restart(GEMINI_API_KEY=None)
    assert "A scripted answer" in nb.run("%gemini hi").text
    assert nb.value("__import__('os').environ.get('GEMINI_API_KEY')") is None


def test_the_key_comes_from_colab_secrets(new_kernel, folder):
    kernel = new_kernel(GEMINI_API_KEY=None)
    kernel.run(f"""
import sys, types
colab = sys.modules['google.colab'] = types.ModuleType('google.colab')
colab.userdata = sys.modules['google.colab.userdata'] = types.SimpleNamespace(get={{'GEMINI_API_KEY': {TOKEN!r}}}.__getitem__)
""")
    assert "A scripted answer" in kernel.run("%gemini hi").text


def test_vertex_follows_the_sdk_variables(nb, server):
    nb.restart(
        GOOGLE_GENAI_USE_VERTEXAI="true",
        GOOGLE_VERTEX_BASE_URL=server.url,
        GOOGLE_GEMINI_BASE_URL="http://127.0.0.1:9",
    )
    assert "A scripted answer" in nb.run("%gemini hi").text


def test_loading_imports_neither_sdk_nor_widgets(new_kernel):
    kernel = new_kernel(GEMINI_API_KEY=None)
    run = kernel.run(
        "import sys\nprint([m for m in ('google.genai', 'pydantic', 'starlette', 'jupyter_interactions.turn') if m in sys.modules])"
    )
    assert run.text.strip() == "[]"


def test_a_bad_setting_names_its_variable(nb):
    nb.run("%unload_ext jupyter_interactions\n%env JUPYTER_INTERACTIONS_BUDGET=lots")
    assert "JUPYTER_INTERACTIONS_BUDGET is 'lots'" in nb.fails("%load_ext jupyter_interactions")
