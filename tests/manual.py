"""The generated parts of the manual. `python tests/manual.py` writes them.

They are the reference's help and tables, and each `text output` block, which shows what the Python block before it gives.
A `text replayed` block shows what that cell gives a reader who has only the saved notebook.
"""

import inspect
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import nbformat
from harness import ROOT, TOKEN, Kernel, Run, call, clean_environment, write
from markdown_it import MarkdownIt
from markdown_it.token import Token

from jupyter_interactions.line import option_help, option_sections
from jupyter_interactions.magics.commands import InteractionMagics
from jupyter_interactions.server import Script, Server
from jupyter_interactions.settings import Interactions

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
PAGES_WITH_EXAMPLES = [page for page in PAGES if "```python" in page.read_text("utf-8")]

ANSWERS = [
    {"when": "Which region in .* is weakest", "say": "East, with 71 units."},
    {"when": "How far is it behind the best", "say": "It is 105 units behind West."},
    {"when": r"polite or rude\?.*(Fix it|Whatever|Send it)", "json": "rude"},
    {"when": r"polite or rude\?", "json": "polite"},
    {"when": "What is a p-value", "say": "It is the chance of data this extreme if there were no effect."},
    {"when": "example from medicine", "say": "If a drug did nothing, 3 trials in 100 would show a benefit this large."},
    {"when": "miss the goal", "say": "South misses it: 99 units are 83% of the goal."},
    {"when": "List the shortfalls", "json": [{"region": "South", "missing": 21}]},
    {"when": "50 bolts", "call": [call("stock", part="bolt")], "then": {"say": "No, there are only {result}."}},
    {"when": "Which files", "call": [call("list_directory", dir_path=".")], "then": {"say": "One file: draft.md."}},
    {"when": "history of the metre", "say": "France defined the metre in the 1790s, from the size of the Earth."},
    {"when": r"about delivery\?.*late", "json": {"about_delivery": True}},
    {"when": r"about delivery\?", "json": {"about_delivery": False}},
    {"when": "sky blue", "say": "Air scatters blue light most."},
    {"when": "list of pairs", "say": "def pairs(d):\n    return [(k, v) for k in d for v in d[k]]"},
    {"when": "Name a prime number", "say": "7"},
]  # fmt: skip
"""The script that answers the examples."""


def fences(page: Path) -> list[Token]:
    return [token for token in MarkdownIt().parse(page.read_text("utf-8")) if token.type == "fence"]


def run_examples(page: Path, kernel: Kernel) -> Iterator[tuple[Token, str]]:
    """Runs each Python block as a cell, and gives each output block with the text that belongs in it.

    A block whose info has `file=PATH` is written there first.
    """
    source, run = "", Run("")
    for number, fence in enumerate(fences(page)):
        if path := re.search(r"file=(\S+)", fence.info):
            write(kernel.folder, {path[1]: fence.content})
        elif fence.info == "python":
            source, run = fence.content, kernel.run(fence.content, f"cell{number}", stdin=False)
            assert "Sent as text" not in run.text and "Left out" not in run.text, run.text
        elif fence.info == "text output":
            yield fence, _as_block(run)
        elif fence.info == "text replayed":
            address = kernel.value("__import__('os').environ['GOOGLE_GEMINI_BASE_URL']")
            yield fence, _as_block(_run_by_a_reader(source, run, address))


def _as_block(run: Run) -> str:
    return "".join(line.rstrip() + "\n" for line in run.text.strip("\n").splitlines())


def _run_by_a_reader(source: str, run: Run, address: str) -> Run:
    """In a new folder and kernel, with no key. A scripted answer replays only at the address that gave it."""
    outputs = [
        nbformat.v4.new_output("display_data", item["data"], metadata=item["metadata"])
        for item in run.outputs
    ]
    cell = nbformat.v4.new_code_cell(source, id="saved", outputs=outputs, execution_count=1)
    with tempfile.TemporaryDirectory() as scratch:
        notebook = Path(scratch, "received.ipynb")
        nbformat.write(nbformat.v4.new_notebook(cells=[cell]), notebook)
        environment = clean_environment(scratch, JPY_SESSION_NAME=notebook, GOOGLE_GEMINI_BASE_URL=address)
        kernel = Kernel(Path(scratch), environment)
        try:
            kernel.run("%load_ext jupyter_interactions")
            return kernel.run(source, cell.id)
        finally:
            kernel.kill()


def comparable(output: str) -> str:
    """Without what differs between runs or moves with the table of prices, and an agent's count of tokens."""
    varying = r"\d+\.\d s\b|\d{4}-\d\d-\d\d \d\d:\d\d|<?\$[\d.]+|[\d,]+ in,"
    return " ".join(re.sub(varying, "…", output).split())


def write_outputs(page: Path) -> None:
    lines = page.read_text("utf-8").splitlines(keepends=True)
    with tempfile.TemporaryDirectory() as scratch, Server(Script(list(ANSWERS)), token=TOKEN) as server:
        folder = Path(scratch, "project")
        (folder / ".git").mkdir(parents=True)
        environment = clean_environment(
            Path(scratch, "home"),
            GEMINI_API_KEY=TOKEN,
            GOOGLE_GEMINI_BASE_URL=server.url,
            JPY_SESSION_NAME=folder / "notebook.ipynb",
        )
        kernel = Kernel(folder, environment)
        try:
            kernel.run("%load_ext jupyter_interactions")
            kernel.run("%gemini --alone Hello")  # so that no example's time includes loading the SDK
            outputs = list(run_examples(page, kernel))
        finally:
            kernel.kill()
    for fence, shown in reversed(outputs):
        if comparable(shown) != comparable(fence.content):
            start, end = fence.map
            lines[start + 1 : end - 1] = [shown]
    page.write_text("".join(lines), "utf-8")


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def magics() -> str:
    helps = {
        name: inspect.getdoc(getattr(InteractionMagics, name))
        for name in ("gemini", "agent", "chain", "jobs", "gemini_key")
    }
    return "\n\n".join(
        f"### `%{name}`\n\n```text\n{text.removesuffix(option_help())}\n```" for name, text in helps.items()
    )


def _option_table(rows: list[tuple[str, str]]) -> str:
    return table(["Option", "Meaning"], [[f"`{usage}`", about] for usage, about in rows])


def most_needed() -> str:
    return _option_table(next(iter(option_sections().values())))


def options() -> str:
    _, *tasks = option_sections().items()
    return "\n\n".join(f"### {heading}\n\n{_option_table(rows)}" for heading, rows in tasks)


def settings() -> str:
    traits = Interactions.class_own_traits(config=True)
    return table(
        ["Setting", "Default", "Meaning"],
        [[f"`{name}`", f"`{trait.default()!r}`", trait.help] for name, trait in traits.items()],
    )


def current(page: Path) -> str:
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{globals()[found[2]]()}\n{found[3]}",
        page.read_text("utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    for page in PAGES:
        if current(page) != page.read_text("utf-8"):
            page.write_text(current(page), "utf-8")
        if any(fence.info in ("text output", "text replayed") for fence in fences(page)):
            write_outputs(page)
