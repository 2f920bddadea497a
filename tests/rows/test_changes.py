"""Rows are as they were when the run began, or that row fails."""

from harness import write


def test_a_background_run_after_cd_and_edits(nb, server, gate):
    write(nb.folder, {f"{place}{name}.txt": f"{place}{name}" for name in "abc" for place in ("", "other/")})
    server.rules.append(
        lambda request: {"say": request.history[0]["content"][0]["text"].split("\n")[1], "gate": gate}
    )
    nb.run("rows = [{'file': f'{name}.txt', 'tags': {'n': 1}} for name in 'abc']")
    code = "%gemini -b --concurrency 1 --map rows -o job Read @file for {item}"
    nb.run(code + "\n%cd other\nrows[1]['file'] = 'changed'\nopen('../c.txt', 'w').write('edited')", "A")
    gate.set()
    table = nb.value("[(row['file'], row['answer'], row['error']) for row in job.result()]")
    assert table[:2] == [("a.txt", "a", None), ("b.txt", "b", None)]
    assert table[2] == ("c.txt", None, "Not sent: this row or its file changed after the run began.")
    nb.run("%cd ..\nrows[1]['file'] = 'b.txt'\nopen('c.txt', 'w').write('c')\n" + code, "A")
    assert nb.value("[row['answer'] for row in job.result()]") == ["a", "b", "c"]


def test_a_waiting_jobs_file_that_changed_is_not_sent(nb, server, gate):
    write(nb.folder, {"data.txt": "then"})
    server.rules.append({"when": "slow", "gate": gate})
    nb.run("%gemini -b -o first slow\n%agent -b --after first @antigravity -o job Use @data.txt")
    write(nb.folder, {"data.txt": "now"})
    gate.set()
    assert "data.txt changed" in nb.fails("job.result()")


def test_a_file_whose_name_starts_with_a_tilde_is_a_row_like_any_other(nb, server):
    (nb.folder / "~$draft.txt").write_text("Words")
    nb.run("%gemini --map ['~$draft.txt'] Read @item")
    assert "Words" in str(server.bodies[-1])
