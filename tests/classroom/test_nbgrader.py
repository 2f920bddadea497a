"""The real nbgrader marks the answer that the student saw, as docs/classroom.md says."""

import json
import os
import shutil
import subprocess

import nbformat
import pytest
from harness import KERNEL_PYTHON, ROOT, clean_environment, write
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

pytestmark = pytest.mark.classroom

SETUP = "%load_ext jupyter_interactions\n%chain record answers.jsonl"
PROMPT = "%gemini -o city Name a capital in Africa."
CHECK = 'print("Marked:", city)\nassert city == "Accra"'
CONFIG = (ROOT / "classroom/nbgrader_config.py").read_text("utf-8")


def cell(source, id, *, grade=False, solution=False, **more):
    marks = {"grade": grade, "solution": solution, "locked": not solution, "task": False}
    return new_code_cell(
        source, metadata={"nbgrader": {"grade_id": id, "schema_version": 3, **marks, **more}}
    )


class Course:
    def __init__(self, tools, folder, home, environment):
        self.tools, self.folder, self.environment = tools, folder, environment
        self.source, self.desk = folder / "source/week1", home / "week1"
        self.no_key = clean_environment(
            home / "grader",
            PATH=f"{tools}/bin{os.pathsep}{os.environ['PATH']}",
            JUPYTER_PATH=home / "jupyter",
            GOOGLE_GEMINI_BASE_URL=environment["GOOGLE_GEMINI_BASE_URL"],
            JUPYTER_INTERACTIONS_OFFLINE="true",
        )
        kernel = {"argv": [KERNEL_PYTHON, "-m", "ipykernel_launcher", "-f", "{connection_file}"]}
        spec = kernel | {"display_name": "Course", "language": "python"}
        write(home, {"jupyter/kernels/course/kernel.json": json.dumps(spec), "grader/.keep": ""})

    def nbgrader(self, *arguments):
        command = [self.tools / "bin/nbgrader", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.no_key, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    def release(self, setup=SETUP, config=CONFIG, teacher_runs_it=False, clean_up=True):
        cells = [
            cell(setup, "setup"),
            cell(f"### BEGIN SOLUTION\n{PROMPT} Be brief.\n### END SOLUTION", "ask", solution=True),
            cell(CHECK, "check", grade=True, points=1),
        ]
        about = {"kernelspec": {"name": "course", "display_name": "Course", "language": "python"}}
        write(
            self.folder,
            {
                "nbgrader_config.py": config,
                "source/week1/task.ipynb": nbformat.writes(new_notebook(cells=cells, metadata=about)),
            },
        )
        if teacher_runs_it:
            assert self.run(self.source).startswith("Marked: Nairobi")
            if clean_up:
                (self.source / "answers.jsonl").unlink()
        self.nbgrader("generate_assignment", "week1")
        shutil.copytree(self.folder / "release/week1", self.desk)

    def run(self, place, prompt=None):
        """Runs the notebook with a key, and gives what its check printed."""
        notebook = nbformat.read(place / "task.ipynb", 4)
        notebook.cells[1].source = prompt or notebook.cells[1].source
        client = NotebookClient(notebook, kernel_name="python3", allow_errors=True)
        client.execute(cwd=str(place), env=self.environment | {"JPY_SESSION_NAME": str(place / "task.ipynb")})
        nbformat.write(notebook, place / "task.ipynb")
        return printed(notebook.cells[2])

    def grade(self):
        """Hands in the student's folder without its journal, and gives the marked cells and the score."""
        shutil.copytree(self.desk, self.folder / "submitted/ama/week1", ignore=shutil.ignore_patterns(".*"))
        self.nbgrader("autograde", "week1")
        self.nbgrader("export")
        header, row = (self.folder / "grades.csv").read_text("utf-8").splitlines()
        score = float(dict(zip(header.split(","), row.split(","), strict=True))["score"])
        return nbformat.read(self.folder / "autograded/ama/week1/task.ipynb", 4).cells, score


def printed(cell):
    return "".join(output.get("text") or output.get("evalue", "") for output in cell.outputs).strip()


@pytest.fixture
def course(tools, folder, home, environment, server):
    """The model never gives the same answer twice."""
    server.rules.append({"when": "Be brief", "say": "Nairobi"})
    server.rules += [{"times": 1, "say": city} for city in ("Accra", "Dakar")]
    return Course(tools, folder, home, environment)


def test_the_grader_marks_what_the_student_saw_with_no_key_and_no_request(course, server):
    course.release()
    assert course.run(course.desk, PROMPT) == "Marked: Accra"
    cells, score = course.grade()
    assert (printed(cells[2]), score, len(server.bodies)) == ("Marked: Accra", 1, 1)


def test_a_student_who_asked_again_is_marked_on_the_later_answer(course, server):
    course.release()
    course.run(course.desk, PROMPT)
    assert course.run(course.desk, PROMPT.replace("-o", "--fresh -o")) == "Marked: Dakar"
    assert course.run(course.desk, PROMPT) == "Marked: Dakar"
    cells, score = course.grade()
    assert (printed(cells[2]), score, len(server.bodies)) == ("Marked: Dakar", 0, 2)


def test_a_cell_handed_in_with_fresh_gets_no_answer(course, server):
    course.release()
    assert course.run(course.desk, PROMPT.replace("-o", "--fresh -o")) == "Marked: Accra"
    cells, score = course.grade()
    assert "--fresh asks for a new answer" in printed(cells[1])
    assert (score, len(server.bodies)) == (0, 1)


def test_with_no_recording_the_grader_has_no_answer(course, server):
    course.release(setup="%load_ext jupyter_interactions")
    assert course.run(course.desk, PROMPT) == "Marked: Accra"
    cells, score = course.grade()
    assert (cells[1].outputs[-1].ename, score, len(server.bodies)) == ("OfflineError", 0, 1)


def leaks(folder):
    return {path.name for path in folder.rglob("*") if path.is_file() and b"Nairobi" in path.read_bytes()}


def test_a_teacher_who_follows_the_steps_releases_no_answer(course):
    course.release(teacher_runs_it=True)
    assert leaks(course.desk) == set()
    assert course.run(course.desk, PROMPT) == "Marked: Accra"
    assert course.grade()[1] == 1


def test_otherwise_the_teachers_answers_go_out_and_replace_the_students(course):
    course.release(config="", teacher_runs_it=True, clean_up=False)
    assert leaks(course.desk) == {"answers.jsonl", "journal.sqlite"}
    assert course.run(course.desk, PROMPT) == "Marked: Accra"
    cells, score = course.grade()
    assert (cells[1].outputs[-1].ename, score) == ("OfflineError", 0)
