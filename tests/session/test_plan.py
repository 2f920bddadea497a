"""Making a plan changes nothing."""

SNAPSHOT = """
from jupyter_interactions.magics import current_session
from jupyter_interactions.options import Options
from jupyter_interactions.session.placing import place
from jupyter_interactions.session.plan import make_plan

def everything(session):
    files = {path: path.read_bytes() for path in session.folder.rglob("*") if path.is_file()}
    turns = {cell: list(nodes) for cell, nodes in session.tree.runs.items()}
    return files, turns, session.ledger.replayed.requests, dict(session.uploads.paths), set(session.active_skills)

def changes_something(prompt, **given):
    session, options = current_session(), Options.of(given)
    placements = [place(session, variant, {}, None) for variant in options.variants(prompt)]
    before = everything(session)
    make_plan(session, placements, options, {})
    return everything(session) != before
"""


def test_stored_rows_are_neither_counted_nor_recorded(nb):
    nb.run("%gemini --map [1,2] Double {item}\n%chain record answers.jsonl")
    nb.run(SNAPSHOT)
    assert not nb.value("changes_something('Double {item}', map=[1, 2])")


def test_a_skill_and_a_large_file_wait_for_the_run(nb, folder):
    (folder / ".gemini/skills/tidy").mkdir(parents=True)
    (folder / ".gemini/skills/tidy/SKILL.md").write_text(
        "---\nname: tidy\ndescription: Tidies.\n---\nBe tidy."
    )
    (folder / "large.pdf").write_bytes(b"%PDF-1.4\n" + bytes(21_000_000))
    nb.run(SNAPSHOT)
    assert not nb.value("changes_something('Read @large.pdf', skills='tidy')")
