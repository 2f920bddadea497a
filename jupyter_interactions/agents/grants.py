"""Which tools an agent's file grants. A name that is not understood grants nothing."""

import re
from dataclasses import dataclass
from typing import Any

from ..tools.mcp import McpServer

READING = ("read_file", "read_many_files", "list_directory", "glob", "grep_search")
KERNEL = ("list_variables", "inspect_variable", "run_python")
WEB = ("google_web_search", "web_fetch")
ALL = (*KERNEL, *READING, "write_file", "replace", "run_shell_command", *WEB, "ask_user", "activate_skill")
NOTEBOOK = ("read_notebook", "add_cell", "edit_cell")
"""The main agent has these, and a subagent only if its file names them."""
OPT_IN = ("get_internal_docs", *NOTEBOOK)
_ALIASES = {
    "search_file_content": "grep_search", "read": "read_file", "notebookread": "read_file", "write": "write_file",
    "edit": "replace", "multiedit": "replace", "bash": "run_shell_command", "grep": "grep_search",
    "ls": "list_directory", "webfetch": "web_fetch", "websearch": "google_web_search", "askuserquestion": "ask_user",
    "skill": "activate_skill",
    "shelltool": "run_shell_command", "readfiletool": "read_file", "readmanyfilestool": "read_many_files",
    "writefiletool": "write_file", "edittool": "replace", "lstool": "list_directory", "globtool": "glob",
    "greptool": "grep_search", "ripgreptool": "grep_search", "webfetchtool": "web_fetch",
    "websearchtool": "google_web_search", "askusertool": "ask_user", "activateskilltool": "activate_skill",
}  # fmt: skip
# One name in a line of them, with any brackets after it, as in `Bash(git add, git commit)`.
_NAME_IN_TEXT = re.compile(r"[^\s,(]+(?:\s*\(.*?\)(?=[\s,]|$)|\(.*)?")


def tool_names(given: Any) -> tuple[str, ...]:
    """From a list, or from text with commas. Raises `ValueError` if what was meant is not clear."""
    if isinstance(given, str) and given.strip().lower() not in ("", "null", "~"):
        given = _NAME_IN_TEXT.findall(given)
    if not isinstance(given, list) or not all(isinstance(name, str) for name in given):
        raise ValueError("`tools` must list names. Write `tools: []` for none, or leave it out for all")
    return tuple(dict.fromkeys(_ours(name.strip()) for name in given))


def _ours(name: str) -> str:
    if name.startswith("mcp__"):
        server, _, tool = name[5:].partition("__")
        return f"mcp_{server}_{tool or '*'}"
    if name.lower() in ALL:
        return name.lower()
    return _ALIASES.get(name.lower(), name)


@dataclass(frozen=True)
class Grant:
    """The tools that an agent may use, and those that it is denied. `*` stands for all but the opt-in ones."""

    names: tuple[str, ...] = ("*",)
    denied: tuple[str, ...] = ()

    @property
    def own(self) -> list[str]:
        """Our tools that it allows. To deny some uses of a tool, as `Bash(rm)` does, denies them all."""
        denied = {_ours(name.partition("(")[0].strip()) for name in self.denied}
        if "*" in denied:
            return []
        allowed = set(self.names)
        if "*" in allowed:
            allowed.update(ALL)
        return [name for name in (*ALL, *OPT_IN) if name in allowed and name not in denied]

    @property
    def unknown(self) -> list[str]:
        return [
            name for name in self.names if name not in ("*", *ALL, *OPT_IN) and not name.startswith("mcp_")
        ]

    def reaches(self, server: McpServer) -> bool:
        return any(name in ("*", "mcp_*") or name.startswith(server.prefix) for name in self.names)

    def allows(self, server: McpServer, tool: str) -> bool:
        return bool(_spellings(server, tool) & set(self.names)) and not self.denies(server, tool)

    def denies(self, server: McpServer, tool: str) -> bool:
        return bool(_spellings(server, tool) & set(self.denied))

    def __str__(self) -> str:
        if self.names == ("*",) and not self.denied:
            return "all"
        return ", ".join([*self.own, *(name for name in self.names if name.startswith("mcp_"))]) or "none"


def _spellings(server: McpServer, tool: str) -> set[str]:
    return {"*", "mcp_*", f"{server.prefix}*", tool}
