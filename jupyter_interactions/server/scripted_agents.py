"""What a managed agent answers when no rule of the script matches. Each answer says that it is scripted."""

from ..api.models import is_deep_research
from ..steps import Json, clip, plural
from .answers import AnswerRequest

_CHART = (
    "iVBORw0KGgoAAAANSUhEUgAAAGAAAAAwAQAAAADGbUJiAAAAJ0lEQVR42mP8z4AATAwDyvnIKDCQLvjIKDCQYQCxfsBcALeetvYA"
    "AIMSBWeOKVbYAAAAAElFTkSuQmCC"
)
"""A PNG of four rising bars."""


def agent_reply(request: AnswerRequest) -> Json:
    task = clip(request.prompt, 200)
    if not is_deep_research(request.body["agent"]):
        return _sandbox_work(task, sorted(request.files))
    if (request.body.get("agent_config") or {}).get("collaborative_planning"):
        return {
            "say": f"A scripted plan for: {task}\n\n1. Find sources.\n2. Compare them.\n3. Write the report."
        }
    report = f"## A scripted report on: {task}\n\nNo research was done, and this source is only an example."
    citation = {"type": "url_citation", "url": "https://example.org/", "title": "Example"}
    return {
        "think": ["**Planning the research**", "**Reading sources**", "**Writing the report**"],
        "say": report,
        "annotations": [citation | {"start_index": 0, "end_index": len(report.encode())}],
        "after": [
            {"type": "model_output", "content": [{"type": "image", "mime_type": "image/png", "data": _CHART}]}
        ],
    }


def _sandbox_work(task: str, files: list[str]) -> Json:
    listing = "\n".join(f"/{name}" for name in files)
    note = {"path": "/workspace/notes.md"}
    return {
        "steps": [
            {
                "type": "code_execution_call",
                "id": "ls",
                "arguments": {"language": "bash", "code": "find /workspace"},
            },
            {"type": "code_execution_result", "call_id": "ls", "result": listing},
            {"type": "function_call", "id": "write", "name": "write_file", "arguments": note},
            {"type": "function_result", "call_id": "write", "name": "write_file", "result": "Written."},
        ],
        "files": {"workspace/notes.md": f"Scripted notes on: {task}\n"},
        "say": f"A scripted agent ran nothing. The sandbox held {plural(len(files), 'file')}; it added notes.md.",
    }
