"""Comparisons and runs over rows, on the page."""

from jupyter_page import LOAD, expect


def test_the_button_retries_failed_rows_and_all_rows_need_a_confirmation(lab, server, page):
    server.rules.append({"when": "n2", "fault": {"status": 400, "message": "No."}, "times": 1})
    notebook = lab([LOAD, "%gemini --map range(5) -o out n{item}"])
    notebook.run(0, 1)
    notebook.press(1, "Retry 1 row")
    expect(notebook.output(1)).to_contain_text("5 of 5 rows answered")
    assert len(server.requests) == 6
    notebook.press(1, "Ask all rows again…")
    expect(page.locator(".jp-Dialog")).to_contain_text("Asking 5 rows again costs about")
    page.get_by_role("button", name="Cancel").click()
    notebook.run(1)
    assert len(server.requests) == 6
    notebook.press(1, "Ask all rows again…")
    page.get_by_role("button", name="Ask again", exact=True).click()
    expect(notebook.output(1)).not_to_contain_text("replayed")
    expect(notebook.output(1)).to_contain_text("5 of 5 rows answered")
    assert len(server.requests) == 11


def test_answers_stand_side_by_side_and_none_breaks_out_of_its_column(lab, server):
    server.rules += [{"system": "a", "say": "**One** </td></table>\n\n```\nnever closed"}, {"say": "- Two"}]
    notebook = lab([LOAD, "%gemini -s a -s b Go"])
    notebook.run(0, 1)
    columns = notebook.output(1).locator("td")
    expect(columns).to_have_count(2)
    expect(columns.nth(0).locator("strong")).to_have_text("One")
    expect(columns.nth(1).locator("li")).to_have_text("Two")
    assert columns.nth(0).bounding_box()["y"] == columns.nth(1).bounding_box()["y"]
