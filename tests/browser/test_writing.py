"""Writing prompts, approving calls and fixing errors."""

from harness import call, said, until
from jupyter_page import LOAD, expect


def test_a_prompt_cell_from_the_keyboard(lab, server, page):
    notebook = lab(["sales = [1, 2]"])
    notebook.run(0)
    notebook.cell(0).locator(".jp-InputPrompt").click()
    page.keyboard.press("g")
    until(lambda: notebook.sources() == [LOAD, "sales = [1, 2]", "%%gemini\n"])
    page.keyboard.type("Sum **all** of `@no` @", delay=20)

    def offered():
        """JupyterLab gives a kernel one second to complete, and this one is still loading."""
        page.wait_for_timeout(1500)
        if page.locator(".jp-Completer-item").filter(has_text="@deep-research-max").is_visible():
            return True
        page.keyboard.press("Backspace")
        page.keyboard.type("@")
        return False

    until(offered, 40)
    page.keyboard.type("sal", delay=50)
    expect(page.locator(".jp-Completer-item")).to_have_count(1)
    page.keyboard.press("Enter")
    expect(notebook.cell(2).locator(".ji-reference")).to_have_text(["@sales"])
    page.keyboard.type(" @", delay=50)
    expect(page.locator(".jp-Completer-item").first).to_be_visible()
    page.keyboard.type("sales", delay=50)
    expect(page.locator(".jp-Completer-item")).to_have_count(1)
    page.keyboard.press("Enter")
    assert notebook.sources()[2].endswith("@sales @sales\n")
    expect(notebook.cell(2).locator(".cm-lineWrapping")).to_have_count(1)
    expect(notebook.cell(2).locator(".cm-line span", has_text="all")).to_have_css("font-weight", "700")
    page.keyboard.press("Control+Enter")
    expect(notebook.output(2)).to_contain_text("Attached @sales")
    assert said(server.requests[-1]) == ["Sum **all** of `@no` @sales @sales"]
    notebook.edit(2, "a @ b")
    expect(notebook.cell(2).locator(".cm-lineWrapping")).to_have_count(0)


def test_approval_buttons_answer_the_kernels_question(lab, server, page):
    server.rules.append({"call": [call("run_python", code="import math\nran.append(1)")], "when": "go"})
    notebook = lab([LOAD + "\nran = []", *[f"%gemini -t run_python go {n}" for n in range(4)], "ran"])
    notebook.command("notebook:run-all-cells", wait=False)
    expect(notebook.cell(1).locator(".ji-question pre code span").first).to_have_text("import")
    notebook.press(1, "Deny")
    expect(notebook.cell(2).get_by_role("button", name="Allow")).to_be_visible()
    assert "The user denied this call" in str(server.requests[-1].history)
    notebook.cell(2).get_by_role("button", name="Allow").press("Enter")
    notebook.press(3, "Always")
    expect(notebook.output(5)).to_contain_text("[1, 1, 1]")


def test_explain_and_fix(lab, server):
    server.rules.append({"say": "It divides by zero.\n\n```python\n1 / 2\n```"})
    notebook = lab(["1 / 0"])
    notebook.run(0)
    notebook.press(0, "Explain and fix")
    expect(notebook.output(2)).to_contain_text("It divides by zero.")
    expect(notebook.cell(1).locator(".ji-diff .cm-changedLine")).to_have_text("1 / 2")
    notebook.press(1, "Apply the correction")
    assert notebook.sources() == [LOAD, "1 / 2", "%gemini --fix"]
    expect(notebook.cell(1).locator(".ji-question")).to_have_count(0)
    assert "ZeroDivisionError" in str(server.bodies[-1]) and "1 / 0" in str(server.bodies[-1])


def test_a_second_press_offers_the_corrected_cell_too(lab, server):
    server.rules.append({"say": "```python\n1 / 2\n```"})
    notebook = lab([LOAD, "1 / 0"])
    notebook.run(0, 1)
    for _ in range(2):
        notebook.press(1, "Explain and fix")
        notebook.press(1, "Dismiss")
    assert notebook.sources()[1] == "1 / 0"


def test_a_prompt_cell_from_the_palette_takes_typing(lab, page):
    notebook = lab([LOAD])
    notebook.select(0)
    notebook.command("apputils:activate-command-palette")
    page.keyboard.type("Insert Gemini Prompt")
    page.keyboard.press("Enter")
    expect(notebook.cell(1).locator(".cm-content")).to_be_focused()
    page.keyboard.type("max")
    assert notebook.sources() == [LOAD, "%%gemini\nmax"]
