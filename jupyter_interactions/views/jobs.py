"""A job's card, and the table of jobs. Made on the kernel's thread; any thread may then redraw them."""

import time
from collections.abc import Callable

from ..journal.ownership import is_unnamed
from ..journal.pending import Pending
from ..steps import Json, clip
from ..turn.state import APPROVAL, TurnState
from . import markup, record
from .answer import Answer
from .comparison import body_of
from .messages import CANCEL_CLASS, JobRow, JobStatus, OutputMetadata
from .output import Slot, close_widget, widget_bundle
from .turn_views import activity, live_html

MOST_ROWS = 100


def needs_approval(state: TurnState) -> bool:
    for member in state.family():
        waiting = member.waiting
        if waiting and waiting[0] == APPROVAL:
            return True
    return False


def card_record(state: TurnState, about: OutputMetadata) -> tuple[Json, OutputMetadata]:
    """One output, since a card is one, and its metadata."""
    answer = Answer(state)
    head, body = record.head(state), body_of(state, answer)
    foot = record.foot(state, answer, with_error=True)
    return record.join(head, *body, foot), {
        **about,
        **record.metadata(state),
        "skip": [record.lines(head), record.lines(foot)],
    }


class Card:
    """The output of a running job: its latest steps and a Cancel button. The job's record replaces it at the end."""

    def __init__(self, id: str, state: TurnState, cancel: Callable[[], None]) -> None:
        from ipywidgets import HTML, Button, HBox

        self._id, self._state = id, state
        self._drawn_version = state.version
        self._drawn_at = time.monotonic()
        self._text = HTML(self._html(), layout={"flex": "1", "min_width": "0"})
        button = Button(
            description="Cancel", tooltip=f"Cancel the job {id}", layout={"width": "auto", "flex": "none"}
        )
        button.add_class(CANCEL_CLASS + id)
        button.on_click(lambda _: cancel())
        border = "1px solid rgba(128,128,128,0.35)"
        self._widget = HBox([self._text, button], layout={"border": border, "padding": "6px 8px"})
        self._slot = Slot()
        fallback = f"The job {id} was running. Run this cell again, or `%jobs show {id}`, for its answer."
        self._slot.put(widget_bundle(self._widget, fallback), {"job": id})

    @property
    def due(self) -> bool:
        return self._state.version != self._drawn_version or time.monotonic() - self._drawn_at >= 1

    @property
    def turn(self) -> tuple[bool, float]:
        """Cards with news go before those whose clock has merely moved."""
        return self._state.version == self._drawn_version, self._drawn_at

    def draw(self) -> None:
        self._drawn_version = self._state.version
        self._drawn_at = time.monotonic()
        self._text.value = self._html()

    def finish(self, about: OutputMetadata) -> None:
        self._slot.put(*card_record(self._state, about))
        close_widget(self._widget)

    def _html(self) -> str:
        state = self._state
        latest_text = " ".join(state.text[-160:].split())
        warnings = list(state.notices)
        if needs_approval(state):
            warnings.insert(0, f"It needs your approval. Run: %jobs wait {self._id}")
        return (
            live_html(state, 5)
            + markup.div(markup.QUIET + ";font-style:italic", markup.escape(latest_text))
            + markup.div(markup.WARNING + ";line-height:1.5", markup.line_divs(warnings))
        )


def job_row(id: str, status: JobStatus, prompt: str, cell: str | None, state: TurnState) -> JobRow:
    paid, replayed = state.totals()
    waits_for_approval = status == "running" and needs_approval(state)
    if waits_for_approval:
        doing = "needs approval"
    elif status == "running":
        doing = activity(state).lower()
    else:
        doing = ""
    return {
        "id": id,
        "status": status,
        "doing": doing,
        "needs_approval": waits_for_approval,
        "prompt": clip(prompt, 80),
        "cell": cell,
        "who": record.who(state),
        "time": markup.duration(state.seconds),
        "tokens": paid.usage.total + replayed.usage.total,
    }


def orphan_row(pending: Pending) -> JobRow:
    if pending.sending:
        doing = "its id is unknown"
    elif is_unnamed(pending.notebook):
        doing = "from another kernel"
    else:
        doing = f"from {pending.notebook}"
    return {
        "id": pending.job,
        "status": "unfinished",
        "doing": doing,
        "needs_approval": False,
        "prompt": clip(pending.prompt, 80),
        "cell": pending.cell,
        "who": pending.settings.get("model") or pending.settings["agent"],
        "time": markup.duration(max(0, time.time() - pending.started)),
        "tokens": 0,
    }


def jobs_bundle(rows: list[JobRow]) -> Json:
    ended_first = sorted(rows, key=lambda row: row["status"] in ("running", "unfinished"))
    lines = [_table_line(row) for row in ended_first[-MOST_ROWS:]]
    notes = []
    if not rows:
        notes.append("No jobs. Start one with `%%gemini --background`.")
    if len(rows) > MOST_ROWS:
        notes.append(f"{len(rows) - MOST_ROWS:,} more are not shown.")
    if any(row["status"] == "unfinished" for row in rows):
        notes.append("To take up an unfinished job, run its cell again, or `%jobs show ID`.")
    return markup.table_bundle(["Id", "Status", "Prompt", "By", "Time", "Tokens"], lines, *notes)


def _table_line(row: JobRow) -> list[str]:
    status = markup.join_nonempty(": ", [row["status"], row["doing"]])
    tokens = ""
    if row["tokens"]:
        tokens = f"{row['tokens']:,}"
    return [row["id"], status, row["prompt"], row["who"], row["time"], tokens]


class Table:
    """The output of `%jobs` while a job runs. A static table replaces it when the last one ends."""

    def __init__(self, rows: list[JobRow]) -> None:
        from ipywidgets import HTML

        self._others = [row for row in rows if row["status"] == "unfinished"]
        self._widget, self._slot = HTML(), Slot()
        self._widget.add_class("jp-RenderedHTMLCommon")
        self.draw(rows[len(self._others) :])
        fallback = jobs_bundle(rows)["text/plain"] + "\nRun `%jobs` again to see how they stand now."
        self._slot.put(widget_bundle(self._widget, fallback))

    def draw(self, own: list[JobRow]) -> None:
        own_ids = {row["id"] for row in own}
        others = [row for row in self._others if row["id"] not in own_ids]
        self._widget.value = jobs_bundle(others + own)["text/html"]

    def finish(self, rows: list[JobRow]) -> None:
        self._slot.put(jobs_bundle(rows))
        close_widget(self._widget)
