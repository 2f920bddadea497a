"""The tool through which `cli_help` reads this product's manual."""

from pathlib import Path

from ..errors import ToolError
from ..turn.tool import Call

_PLACES = ("base_url", "local_url", "journal_dir", "script", "local_model")
"""Settings that may hold a password or a path of this machine."""


async def get_internal_docs(call: Call, path: str = "") -> str:
    """Read a page of the manual of Jupyter Interactions. With no path: its pages, and the current settings."""
    package = Path(__file__).parents[1]
    folder = package / "docs"
    if not folder.is_dir():  # a checkout, and not a wheel
        folder = package.parent / "docs"
    pages = {page.name: page for page in sorted(folder.glob("*.md"))}
    if path:
        name = Path(path).stem + ".md"
        if name not in pages:
            raise ToolError(f"There is no page {path}. The pages: {', '.join(pages)}.")
        return pages[name].read_text("utf-8")
    settings = call.context.settings
    titles = [f"{name}: {_title(page)}" for name, page in pages.items()]
    values = []
    for name, value in sorted(settings.trait_values(config=True).items()):
        if name in _PLACES and value != settings.trait_defaults(name):
            values.append(f"{name} = (set by the user)")
        else:
            values.append(f"{name} = {value!r}")
    return "\n".join(["Pages:", *titles, "", "Current settings:", *values])


def _title(page: Path) -> str:
    first_line = page.read_text("utf-8").partition("\n")[0]
    return first_line.strip("# ")
