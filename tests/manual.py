"""The generated parts of the manual. `python tests/manual.py` writes them."""

import inspect
import re

from harness import ROOT

from jupyter_interactions.line import option_rows
from jupyter_interactions.magics.commands import InteractionMagics
from jupyter_interactions.settings import Interactions

PAGE = ROOT / "docs/reference.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def magics():
    helps = {
        name: inspect.getdoc(getattr(InteractionMagics, name))
        for name in ("gemini", "agent", "chain", "jobs", "gemini_key")
    }
    return "\n\n".join(
        f"### `%{name}`\n\n```text\n{text.partition('Options:')[0].strip()}\n```"
        for name, text in helps.items()
    )


def options():
    return table(["Option", "Meaning"], [[f"`{flags}`", text] for flags, text in option_rows()])


def settings():
    traits = Interactions.class_own_traits(config=True)
    return table(
        ["Setting", "Default", "Meaning"],
        [[f"`{name}`", f"`{trait.default()!r}`", trait.help] for name, trait in traits.items()],
    )


def current():
    return re.sub(
        r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)",
        lambda found: f"{found[1]}{globals()[found[2]]()}\n{found[3]}",
        PAGE.read_text("utf-8"),
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    PAGE.write_text(current(), "utf-8")
