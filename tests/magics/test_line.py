"""Properties of the magic's line."""

import re
from contextlib import suppress

from hypothesis import assume, given
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from jupyter_interactions.errors import InputError
from jupyter_interactions.line import FLAGS, parse_line
from jupyter_interactions.magics.transform import PromptLine, prompt_cell
from jupyter_interactions.options import TABLE, Group, Options

PIECES = st.sampled_from([*FLAGS, *" \u3000\t=\"'“”「」[](){}\\-?$%#", "low", "12", "word", "語", ">>> "])
LINES = st.lists(PIECES | st.text(max_size=3), max_size=12).map("".join)
PROSE = LINES.map(lambda text: " ".join(("a" + text).splitlines()).strip())


@given(LINES)
def test_any_line_parses_or_is_refused_by_name(line):
    with suppress(InputError):
        options, prompt = parse_line(line)
        assert line.rstrip().endswith(prompt)
        Options(**options)


@given(st.integers(1, 10**9), st.text(max_size=20), PROSE)
def test_options_and_prompt_come_back_as_typed(number, system, prompt):
    assume("\\" not in system)
    quoted = '"' + system.replace('"', '\\"') + '"'
    assert parse_line(f"--max-tokens={number} -qs {quoted} {prompt}") == (
        {"max_tokens": number, "quiet": True, "system": system},
        prompt,
    )


@given(PROSE, st.lists(PROSE | st.just(">>> 1"), min_size=1, max_size=3))
def test_ipython_hands_over_what_was_typed(line, body):
    assume("\0" not in line + "".join(body))
    manager, calls = TransformerManager(), []
    manager.cleanup_transforms.insert(0, prompt_cell)
    manager.token_transformers.insert(0, PromptLine)

    class Shell:
        run_line_magic = run_cell_magic = staticmethod(lambda *arguments: calls.append(arguments))

    for cell in (f"%gemini {line}", f"x = %agent {line}", f"%%gemini {line}\n" + "\n".join(body)):
        exec(manager.transform_cell(cell), {"get_ipython": Shell})
    assert calls == [("gemini", line), ("agent", line), ("gemini", line, "\n".join(body) + "\n")]


def test_the_help_gives_five_options_first_and_then_each_under_its_task(nb) -> None:
    page = nb.run("%gemini?").reply["payload"][0]["data"]["text/plain"]
    sections = [
        (heading, re.findall(r"^  (?:-\w, )?(--[\w-]+)", rows, re.MULTILINE))
        for heading, rows in re.findall(r"^(\w.*):\n((?:  -.*\n)+)", page, re.MULTILINE)
    ]
    assert sections[0][1] == ["--model", "--out", "--schema", "--map", "--fresh"]
    tasks = dict(sections[1:])
    assert list(tasks) == [group.value for group in Group]
    listed = [flag for flags in tasks.values() for flag in flags]
    assert sorted(listed) == sorted(option.flags[-1] for option in TABLE.values())
    assert {"--map", "--gold", "--pack"} <= set(tasks["Ask about each row of a table"])
