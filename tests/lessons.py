"""Runs the lessons in a copy of their folder. `python tests/lessons.py` saves new scripted outputs in them."""

import shutil
import tempfile
from pathlib import Path

import nbformat
from harness import ROOT, clean_environment
from nbclient import NotebookClient

LESSONS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def copy_to(place):
    left_out = shutil.ignore_patterns(
        ".jupyter_interactions", ".ipynb_checkpoints", ".env", "my-lesson.jsonl", "methods.md"
    )
    return shutil.copytree(ROOT / "notebooks", place / "lessons", ignore=left_out)


def execute(path, environment):
    client = NotebookClient(
        nbformat.read(path, 4), record_timing=False, resources={"metadata": {"path": path.parent}}
    )
    notebook = client.execute(env=environment)
    notebook.metadata.language_info = {"name": "python"}
    return notebook


def without_carried_answers(notebook):
    """So that a student's first run is a real one, with its streaming and its questions."""
    for cell in notebook.cells:
        for output in cell.get("outputs", ()):
            output.get("metadata", {}).get("jupyter_interactions", {}).pop("answers", None)
    return notebook


if __name__ == "__main__":
    for lesson in LESSONS:
        with tempfile.TemporaryDirectory() as scratch:
            executed = execute(copy_to(Path(scratch)) / lesson.name, clean_environment(scratch))
            nbformat.write(without_carried_answers(executed), lesson)
