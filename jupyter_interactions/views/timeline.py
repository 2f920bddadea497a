"""Steps as rows: a call and its result share one."""

import json
from dataclasses import dataclass
from typing import Any

from ..steps import Json, clip, plural, text_in
from ..turn.state import TurnState
from . import markup, media
from .markdown import to_html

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
_MARKS = {"running": "◌", "done": "✓", "error": "✕", "note": "·"}
_COLOURS = {"running": "#4c8dd6", "done": "#3a9d5d", "error": "#d9534f", "note": "inherit"}
_BOOKKEEPING = ("type", "id", "call_id", "signature", "is_error", "name", "server_name")
STATIC_ROWS = 60


@dataclass
class Row:
    step: Json
    result: Json | None = None
    child: TurnState | None = None
    running: bool = False
    done_at: float | None = None
    """When a replayed call acted."""

    @property
    def kind(self) -> str:
        return str(self.step.get("type"))

    @property
    def state(self) -> str:
        if self.running:
            return "running"
        if (self.result or self.step).get("is_error") or (self.child and self.child.status != "completed"):
            return "error"
        return "done" if self.result else "note"

    @property
    def name(self) -> str:
        if self.kind == "function_call":
            name = str(self.step.get("name")).removeprefix("default_api:")
            return f"@{self._arguments().get('agent_name')}" if name == "invoke_agent" else name
        if self.kind == "mcp_server_tool_call":
            return f"{self.step.get('server_name')}: {self.step.get('name')}"
        return (
            _NAMES.get(self.kind)
            or _VERBS.get(self.kind.removesuffix("_call"))
            or self.kind.replace("_", " ")
        )

    @property
    def gist(self) -> str:
        if self.kind in _NAMES:
            text = text_in(
                self.step["summary"][-1:] if self.step.get("summary") else self.step.get("content")
            )
            return clip(text.strip().partition("\n")[0].strip("*# "), 100)
        arguments = {k: v for k, v in self._arguments().items() if k not in ("language", "agent_name")}
        if len(arguments) == 1:
            (only,) = arguments.values()
            return clip(", ".join(map(str, only)) if isinstance(only, list) else str(only), 100)
        return clip(
            ", ".join(f"{k}={clip(json.dumps(v, ensure_ascii=False), 40)}" for k, v in arguments.items()), 100
        )

    @property
    def aside(self) -> str:
        """When it was done, or a subagent's tokens."""
        if self.done_at:
            return f"done on {markup.moment(self.done_at)}, not repeated"
        if self.child is None:
            return ""
        paid, replayed = self.child.totals()
        total = paid.usage.total + replayed.usage.total
        notes = [self.child.model, plural(total, "token") if total else ""]
        if self.child.ended and self.child.exchanges:
            notes.append(f"{self.child.kept_out:,} kept out of the conversation")
        notes += ["cut short"] if self.child.status == "incomplete" else []
        return " · ".join(filter(None, notes))

    def text(self) -> str:
        return markup.plain(
            " ".join(
                filter(None, [_MARKS[self.state], self.name, self.gist, self.aside and f"({self.aside})"])
            )
        )

    def title(self) -> str:
        mark = f'<span style="color:{_COLOURS[self.state]}">{_MARKS[self.state]}</span> ' * (
            self.state != "note"
        )
        aside = f" <em>{markup.escape(self.aside)}</em>" if self.aside else ""
        return f"{mark}<strong>{markup.escape(self.name)}</strong> {markup.escape(self.gist)}{aside}"

    def detail(self) -> str:
        if self.kind == "thought":
            return _content(self.step.get("summary"), prose=True)
        if self.kind in _NAMES:
            return _content(self.step.get("content"), prose=self.kind == "model_output")
        rest = {k: v for k, v in self.step.items() if k not in (*_BOOKKEEPING, "arguments")}
        given = {k: v for k, v in self._arguments().items() if k not in ("language", "agent_name")} | rest
        lines = [
            text_in(v) if len(given) == 1 and isinstance(v, str) else f"{k}: {text_in(v)}"
            for k, v in given.items()
        ]
        html = markup.pre("\n".join(lines))
        html += static_rows(rows_of(self.child)) if self.child else ""
        result = (self.result or {}).get("result")
        if self.kind == "google_search_call" and isinstance(result, list):
            result = [item for item in result if "search_suggestions" not in item] or None
        return html + _content(result, prose=self.child is not None)

    def _arguments(self) -> Json:
        arguments = self.step.get("arguments")
        return arguments if isinstance(arguments, dict) else {}


def _content(content: Any, *, prose: bool) -> str:
    def write(text: str) -> str:
        if not prose:
            return markup.pre(text)
        return to_html(text if len(text) <= 6000 else text[:6000] + " …")

    if isinstance(content, list) and all(isinstance(block, dict) and "type" in block for block in content):
        return "".join(write(str(b["text"])) if "text" in b else media.to_html(b) for b in content)
    return write(text_in(content))


def rows_of(state: TurnState) -> list[Row]:
    """Every step but the answer itself, and thoughts that hold only a signature."""
    rows: list[Row] = []
    calls: dict[str, Row] = {}
    running = state.ended is None
    for steps in list(state.rounds):
        for step in list(steps):
            kind = str(step.get("type"))
            if kind.endswith("_result"):
                waiting = (
                    rows[-1]
                    if rows and rows[-1].kind == kind[:-7] + "_call" and not rows[-1].result
                    else None
                )
                if row := calls.get(str(step.get("call_id")), waiting):
                    row.result, row.running = step, False
                    continue
            if (kind == "thought" and not step.get("summary")) or (
                kind == "model_output" and steps is state.answer
            ):
                continue
            is_call = kind.endswith("_call")
            id = str(step.get("id"))
            rows.append(
                Row(
                    step,
                    None,
                    state.children.get(id),
                    running and is_call,
                    state.not_repeated.get(id),
                )
            )
            if is_call:
                calls[id] = rows[-1]
    return rows


def static_rows(rows: list[Row]) -> str:
    """Each row folds open. A long list keeps its start and its end."""

    def write(row: Row) -> str:
        detail = row.detail()
        return (
            markup.folded(row.title(), markup.div(markup.RULE, detail))
            if detail
            else f"<div>{row.title()}</div>"
        )

    if len(rows) <= STATIC_ROWS:
        return "".join(map(write, rows))
    gap = f"<div>… {plural(len(rows) - STATIC_ROWS, 'more step')} …</div>"
    return static_rows(rows[:15]) + gap + static_rows(rows[15 - STATIC_ROWS :])


def live_rows(state: TurnState, most: int = 8) -> str:
    """The latest rows, one line each: an update would close whatever the reader had opened."""
    rows = rows_of(state)
    html = f"<div>… {plural(len(rows) - most, 'earlier step')}</div>" if len(rows) > most else ""
    for row in rows[-most:]:
        html += markup.div(markup.ONE_LINE, row.title())
        if row.child and row.running:
            waiting = markup.escape(row.child.waiting[0]) if row.child.waiting else ""
            html += markup.div(markup.RULE, live_rows(row.child, 3) + waiting)
    return html
