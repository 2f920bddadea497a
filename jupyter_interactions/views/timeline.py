"""Steps as rows: a call and its result share one."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from ..steps import Json, StepDict, clip, plural, text_in
from ..turn.state import TurnState
from . import markup, media
from .markdown import to_html

RowState = Literal["running", "done", "error", "note"]

_VERBS = {
    "google_search": "Searched",
    "url_context": "Read",
    "code_execution": "Ran code",
    "file_search": "Searched files",
    "google_maps": "Searched maps",
    "tool_search": "Looked for tools",
    "processing": "Processed media",
    "retrieval": "Retrieved",
}
_NAMES = {"thought": "Thought", "model_output": "Said", "user_input": "User", "system_input": "System"}
_MARKS: dict[RowState, str] = {"running": "◌", "done": "✓", "error": "✕", "note": "·"}
_COLOURS: dict[RowState, str] = {"running": "#4c8dd6", "done": "#3a9d5d", "error": "#d9534f"}
_BOOKKEEPING = ("type", "id", "call_id", "signature", "is_error", "name", "server_name")
_CELL_ID = re.compile(r"(?:(?<=\))|(?<=\d)) \[id [\w-]+\]")
"""What follows a cell's place in a tool's result. Only the model needs it."""
STATIC_ROWS = 60
FIRST_ROWS = 15
"""Of a list that is too long to show whole, the rows that come from its start."""
LONGEST_PROSE = 6000


@dataclass
class Row:
    """One line of the timeline: a step, with its result if it is a call, and the subagent that it started if any."""

    step: StepDict
    result: StepDict | None = None
    child: TurnState | None = None
    running: bool = False
    done_at: float | None = None
    """When a replayed call acted."""
    allowed: str = ""
    """Who allowed or denied it."""

    @property
    def kind(self) -> str:
        return str(self.step.get("type"))

    @property
    def state(self) -> RowState:
        if self.running:
            return "running"
        if (self.result or self.step).get("is_error"):
            return "error"
        if self.child and self.child.status != "completed":
            return "error"
        if self.result:
            return "done"
        return "note"

    @property
    def name(self) -> str:
        if self.kind == "function_call":
            name = str(self.step.get("name")).removeprefix("default_api:")
            if name == "invoke_agent":
                return f"@{self._arguments().get('agent_name')}"
            return name
        if self.kind == "mcp_server_tool_call":
            return f"{self.step.get('server_name')}: {self.step.get('name')}"
        if self.kind in _NAMES:
            return _NAMES[self.kind]
        return _VERBS.get(self.kind.removesuffix("_call")) or self.kind.replace("_", " ")

    @property
    def gist(self) -> str:
        if self.kind in _NAMES:
            return clip(self._first_line(), 100)
        return clip(_arguments_line(self._shown_arguments()), 100)

    @property
    def aside(self) -> str:
        """When it was done, who allowed it, or a subagent's tokens."""
        if self.done_at:
            return f"done on {markup.moment(self.done_at)}, not repeated"
        if self.child is None:
            return self.allowed
        notes = [self.allowed, self.child.model]
        paid, replayed = self.child.totals()
        if total := paid.usage.total + replayed.usage.total:
            notes.append(plural(total, "token"))
        if self.child.ended and self.child.exchanges:
            notes.append(f"{self.child.kept_out:,} kept out of the conversation")
        if self.child.status == "incomplete":
            notes.append("cut short")
        return markup.join_nonempty(" · ", notes)

    def text(self) -> str:
        parts = [_MARKS[self.state], self.name, self.gist]
        if aside := self.aside:
            parts.append(f"({aside})")
        return markup.plain(markup.join_nonempty(" ", parts))

    def title(self) -> str:
        html = f"<strong>{markup.escape(self.name)}</strong> {markup.escape(self.gist)}"
        state = self.state
        if state != "note":
            html = f'<span style="color:{_COLOURS[state]}">{_MARKS[state]}</span> {html}'
        if aside := self.aside:
            html += f" <em>{markup.escape(aside)}</em>"
        return html

    def detail(self) -> str:
        if self.kind == "thought":
            return _content(self.step.get("summary"), prose=True)
        if self.kind in _NAMES:
            return _content(self.step.get("content"), prose=self.kind == "model_output")
        html = markup.pre(self._given())
        if self.child:
            html += static_rows(rows_of(self.child))
        result = self.result and self.result.get("result")
        if self.kind == "google_search_call" and isinstance(result, list):
            result = [item for item in result if "search_suggestions" not in item] or None
        return html + _content(result, prose=self.child is not None)

    def _first_line(self) -> str:
        """Of the step's text, or of a thought's latest summary."""
        content = self.step.get("content")
        if summaries := self.step.get("summary"):
            content = summaries[-1:]
        return text_in(content).strip().partition("\n")[0].strip("*# ")

    def _given(self) -> str:
        """The call's arguments and the step's other fields, one to a line. A lone string needs no name."""
        given = self._shown_arguments()
        for name, value in self.step.items():
            if name != "arguments" and name not in _BOOKKEEPING:
                given[name] = value
        values = list(given.values())
        if len(values) == 1 and isinstance(values[0], str):
            return text_in(values[0])
        return "\n".join(f"{name}: {text_in(value)}" for name, value in given.items())

    def _arguments(self) -> Json:
        arguments = self.step.get("arguments")
        if isinstance(arguments, dict):
            return arguments
        return {}

    def _shown_arguments(self) -> Json:
        hidden = ("language", "agent_name", "cell_id", "cell_ids", "cell_type")
        return {name: value for name, value in self._arguments().items() if name not in hidden}


def _arguments_line(arguments: Json) -> str:
    if len(arguments) == 1:
        (only,) = arguments.values()
        if isinstance(only, list):
            return ", ".join(map(str, only))
        return str(only)
    pairs = []
    for name, value in arguments.items():
        pairs.append(f"{name}={clip(json.dumps(value, ensure_ascii=False), 40)}")
    return ", ".join(pairs)


def _content(content: Any, *, prose: bool) -> str:
    if not _is_blocks(content):
        return _text_html(text_in(content), prose=prose)
    html = ""
    for block in content:
        if "text" in block:
            html += _text_html(str(block["text"]), prose=prose)
        else:
            html += media.to_html(block)
    return html


def _is_blocks(content: Any) -> bool:
    return isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content)


def _text_html(text: str, *, prose: bool) -> str:
    if not prose:
        return markup.pre(_CELL_ID.sub("", text))
    if len(text) > LONGEST_PROSE:
        text = text[:LONGEST_PROSE] + " …"
    return to_html(text)


def rows_of(state: TurnState) -> list[Row]:
    """Every step but the answer itself, and thoughts that hold only a signature."""
    rows: list[Row] = []
    calls: dict[str, Row] = {}
    running = state.ended is None
    for steps in list(state.rounds):
        for step in list(steps):
            kind = str(step.get("type"))
            if kind.endswith("_result") and (call := _call_answered_by(step, calls, rows)):
                call.result = step
                call.running = False
                continue
            if kind == "thought" and not step.get("summary"):
                continue
            if kind == "model_output" and steps is state.answer:
                continue
            id = str(step.get("id"))
            row = Row(step, child=state.children.get(id), done_at=state.not_repeated.get(id))
            row.allowed = state.allowed.get(id, "")
            rows.append(row)
            if kind.endswith("_call"):
                row.running = running
                calls[id] = row
    return rows


def _call_answered_by(result: StepDict, calls: dict[str, Row], rows: list[Row]) -> Row | None:
    """The call with the result's id, or else the last row, if that is an unanswered call of the same tool."""
    if call := calls.get(str(result.get("call_id"))):
        return call
    call_kind = result["type"].removesuffix("_result") + "_call"
    if rows and rows[-1].kind == call_kind and not rows[-1].result:
        return rows[-1]
    return None


def static_rows(rows: list[Row]) -> str:
    """Each row folds open. A long list keeps its start and its end."""
    if len(rows) <= STATIC_ROWS:
        return "".join(_static_row(row) for row in rows)
    gap = f"<div>… {plural(len(rows) - STATIC_ROWS, 'more step')} …</div>"
    last_rows = STATIC_ROWS - FIRST_ROWS
    return static_rows(rows[:FIRST_ROWS]) + gap + static_rows(rows[-last_rows:])


def _static_row(row: Row) -> str:
    if detail := row.detail():
        return markup.folded(row.title(), markup.div(markup.RULE, detail))
    return f"<div>{row.title()}</div>"


def live_rows(state: TurnState, most: int = 8) -> str:
    """The latest rows, one line each: an update would close whatever the reader had opened."""
    rows = rows_of(state)
    html = ""
    if len(rows) > most:
        html += f"<div>… {plural(len(rows) - most, 'earlier step')}</div>"
    for row in rows[-most:]:
        html += markup.div(markup.ONE_LINE, row.title())
        if row.child and row.running:
            html += _live_subagent(row.child)
    return html


def _live_subagent(state: TurnState) -> str:
    html = live_rows(state, 3)
    if waiting := state.waiting:
        reason, _ = waiting
        html += markup.escape(reason)
    return markup.div(markup.RULE, html)
