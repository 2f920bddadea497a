"""JupyterLab without our extension."""

import json
import re

from harness import WIDGET, said
from jupyter_page import LOAD, expect

HOSTILE = """From $5 to $10, where $x^2$ grows.

<img src="x" onerror="window.ran = 1"> ![leak](http://127.0.0.1:9/leak.png) [click](javascript:window.ran=1)
$a `$` <img src=x onerror="window.ran = 1"> `

> ```sh
> echo $A
> ```
> ```html
> $B <img src=x onerror="window.ran = 1">
> ```

```python
print("<b>", "$1 $2")
```"""


def test_a_conversation_streams_is_safe_and_survives_reopening(plain_lab, server, page):
    server.rules.append(
        {"when": "first", "think": "**Weighing it**", "say": HOSTILE, "chunks": 12, "pace": 0.25}
    )
    notebook = plain_lab([LOAD, "%%gemini\nfirst", "%gemini second?"])
    notebook.run(0)
    notebook.run(1, wait=False)
    expect(notebook.output(1).locator(".widget-html")).to_contain_text("Weighing it")
    notebook.run(2)
    notebook.edit(2, "%gemini edited?")
    notebook.run(2)
    assert list(map(said, server.requests)) == [["first"], ["first", "second?"], ["first", "edited?"]]

    def check(output):
        expect(output).to_contain_text("From $5 to $10, where")
        expect(output.locator("mjx-container").first).to_be_visible()
        expect(output.locator("pre code").last).to_have_text('print("<b>", "$1 $2")')
        expect(output.locator("summary").first).to_have_text("1 step: Thought")
        assert output.locator("p").first.locator("mjx-container").count() == 1
        assert output.locator("img, .widget-html, a[href^=javascript]").count() == 0 and not page.evaluate(
            "window.ran"
        )

    check(notebook.output(1))
    saved = notebook.save()
    assert WIDGET not in json.dumps(saved)
    (notebook.path.parent / "untrusted.ipynb").write_text(
        json.dumps(saved | {"metadata": saved.metadata | {"x": 1}}), "utf-8"
    )
    check(plain_lab(name="untrusted.ipynb").output(1))


def test_two_cards_update_while_a_third_cell_runs(plain_lab, server):
    server.rules += [
        {"when": name, "think": [f"**{name} {n}**" for n in range(count)], "pace": 0.5}
        for name, count in (("short", 8), ("long", 600))
    ]
    wait = "import os, time\nwhile not os.path.exists('stop'): time.sleep(0.1)"
    notebook = plain_lab([LOAD, "%gemini -b short", "%agent @deep-research long", wait])
    notebook.run(0, 1, 2)
    notebook.run(3, wait=False)
    expect(notebook.output(1).locator("summary").first).to_contain_text("8 steps")
    expect(notebook.output(2)).to_contain_text(re.compile(r"long 1\d"))
    assert (
        notebook.output(3).inner_text() == ""
        and "*" in notebook.cell(3).locator(".jp-InputPrompt").inner_text()
    )
    (notebook.path.parent / "stop").touch()
    notebook.output(2).get_by_role("button", name="Cancel").click()
    expect(notebook.output(2)).to_contain_text("Cancelled")
    assert WIDGET not in json.dumps(notebook.save())
