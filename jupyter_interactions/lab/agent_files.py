"""Lets the page edit an agent's or a skill's file. Jupyter's server does not serve hidden folders such as `.gemini`."""

from datetime import UTC, datetime

from ..agents.frontmatter import LARGEST_FILE
from ..errors import ToolError
from ..session.session import Session
from ..steps import Json
from ..text_files import TextFile, decode
from ..tools.writing import write_whole


def open_or_save(session: Session, name: str, text: str | None) -> Json:
    """The file's text and time, after saving `text` if that is given. Only the files that the panel lists are served."""
    catalogue, workspace = session.catalogue(), session.workspace()
    paths = [agent.path for agent in catalogue.agents.values()]
    paths += [skill.path for skill in catalogue.skills.values()]
    paths += [path for path, _ in catalogue.problems]
    path = next((path for path in paths if path and workspace.name(path) == name), None)
    try:
        if path is None or not path.is_file() or path.stat().st_size > LARGEST_FILE:
            return {"error": f"{name} is not an agent's or a skill's file that can be opened here."}
        file = decode(path.read_bytes())
        if file is None:
            return {"error": f"{name} is not text."}
        if text is not None:
            write_whole(path.resolve(), file.encode(file.with_line_ends(text)))
            file = TextFile(text)
        return {"text": file.text, "modified": datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()}
    except (OSError, UnicodeError, ToolError) as error:
        return {"error": f"{name} cannot be used: {error}"}
