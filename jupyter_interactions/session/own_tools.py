"""The tools that this package provides, as one turn gets them."""

from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from ..agents.catalogue import Catalogue
from ..agents.definitions import Subagent
from ..agents.direct import SubagentAnswerer
from ..agents.grants import ALL, NOTEBOOK
from ..agents.instructions import project_section
from ..agents.manual import get_internal_docs
from ..agents.skills import SkillTools
from ..agents.subagents import Subagents
from ..options import Options
from ..tools.cells import CellTools
from ..tools.functions import own_tool
from ..tools.kernel import KernelTools
from ..tools.questions import QuestionTools
from ..tools.reading import ReadingTools
from ..tools.shell import ShellTools
from ..tools.toolbox import Toolbox
from ..tools.web import WebTools
from ..tools.workspace import Workspace
from ..tools.writing import WritingTools
from ..turn.loop import Answerer
from ..turn.tool import OnReplay, Tool
from ..views.markdown import for_file
from .notebook import RunningNotebook
from .session import Session

_IN_ORDER = ("run_python", *NOTEBOOK, "write_file", "replace", "run_shell_command")
_ON_REPLAY: dict[str, OnReplay] = {
    "list_variables": "look-up",
    "list_directory": "look-up",
    "glob": "look-up",
    "grep_search": "look-up",
    "ask_user": "look-up",
    "inspect_variable": "read",
    "read_file": "read",
    "read_many_files": "read",
    "run_shell_command": "act",
    "read_notebook": "read",
    "run_python": "own rule",
    "add_cell": "own rule",
    "edit_cell": "own rule",
    "write_file": "own rule",
    "replace": "own rule",
    "google_web_search": "run again",  # each is a turn of its own, which replays
    "web_fetch": "run again",
}


class OwnTools:
    """Makes each tool, and whatever holds it, when it is first wanted."""

    def __init__(
        self,
        session: Session,
        options: Options,
        names: Mapping[str, Any],
        workspace: Workspace,
        catalogue: Callable[[], Catalogue],
    ) -> None:
        self.session = session
        self.options = options
        self.names = names
        self.workspace = workspace
        self._catalogue = catalogue

    @cached_property
    def subagents(self) -> Subagents:
        session = self.session
        project = cache(lambda: project_section(self.workspace, session.folder, self._catalogue()))
        return Subagents(self._catalogue(), self.by_name, session.mcp, session.approvals, project)

    @cached_property
    def notebook(self) -> RunningNotebook:
        return RunningNotebook(self.session)

    @cached_property
    def kernel_tools(self) -> KernelTools:
        session = self.session
        namespace: Any = self.names
        if session.shell:
            namespace = session.shell.user_ns
        elif isinstance(self.names, ChainMap):
            namespace = self.names.maps[-1]
        return KernelTools(session.shell, namespace, session.approvals, session.kept.code_runs)

    @cached_property
    def cell_tools(self) -> CellTools:
        """A job, a row or a variant has no place on the page for its cells."""
        page = self.notebook.page
        if self.options.background or self.options.is_variant or self.options.has("map"):
            page = None
        return CellTools(self.notebook.read, page, self.kernel_tools, self.session.approvals, for_file)

    @cached_property
    def by_name(self) -> dict[str, Callable[[], Tool]]:
        """Our tools by name, each made when it is wanted."""
        approvals, workspace = self.session.approvals, self.workspace
        holders = (
            self.kernel_tools,
            self.cell_tools,
            *(kind(workspace, approvals) for kind in (ReadingTools, WritingTools, ShellTools)),
            WebTools(approvals),
            QuestionTools(),
        )
        methods = {
            name: getattr(holder, name)
            for holder in holders
            for name in (*ALL, *NOTEBOOK)
            if hasattr(holder, name)
        }
        return {
            name: partial(own_tool, method, sequential=name in _IN_ORDER, on_replay=_ON_REPLAY[name])
            for name, method in methods.items()
        } | {
            "activate_skill": lambda: own_tool(
                SkillTools(workspace, self._catalogue()).activate_skill, sequential=True
            ),
            "get_internal_docs": lambda: own_tool(get_internal_docs, on_replay="look-up"),
        }

    def answerer(self, agent: Subagent, extra: Toolbox) -> Answerer:
        """For a prompt that is addressed to a subagent."""
        return SubagentAnswerer(self.subagents, agent, extra)

    def skill_reader(self) -> Tool:
        """Reads the files of the skills that the turn names, and nothing else."""
        reader = ReadingTools(replace(self.workspace, skills_only=True), self.session.approvals)
        return own_tool(reader.read_file, on_replay="read")
