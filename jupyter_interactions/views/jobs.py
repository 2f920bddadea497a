"""A job's card, and the table of jobs. Made on the kernel's thread; any thread may then redraw them."""

import time
from collections.abc import Callable

from ..journal.ownership import is_unnamed
from ..journal.pending import Pending
from ..steps import Json, clip
from ..turn.state import APPROVAL, TurnState
from . import markup, record
from .answer import Answer
from .messages import CANCEL_CLASS
from .output import Slot, close_widget, widget_bundle
from .turn_views import activity, live_html

MOST_ROWS = 100


def needs_approval(state: TurnState) -> bool:
    return any((member.waiting or ("",))[0] == APPROVAL for member in state.family())


def card_record(state: TurnState, about: Json) -> tuple[Json, Json]:
    """One output, since a card is one, and its metadata."""
    answer = Answer(state)
    head, body = record.head(state), answer.bundles()
    foot = record.foot(state, answer, with_error=True)
    return record.join(head, *body, foot), about | {"skip": [record.lines(head), record.lines(foot)]}


class Card:
    def __init__(self, id: str, state: TurnState, cancel: Callable[[], None]) -> None:
        from ipywidgets import HTML, Button, HBox

        self._id, self._state = id, state
        self._drawn = (state.version, time.monotonic())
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
        return self._state.version != self._drawn[0] or time.monotonic() - self._drawn[1] >= 1

    @property
    def turn(self) -> tuple[bool, float]:
        """Cards with news go before those whose clock has merely moved."""
        return self._state.version == self._drawn[0], self._drawn[1]

    def draw(self) -> None:
        self._drawn = (self._state.version, time.monotonic())
        self._text.value = self._html()

    def finish(self, about: Json) -> None:
        self._slot.put(*card_record(self._state, about))
        close_widget(self._widget)

    def _html(self) -> str:
        state = self._state
        lines = [f"It needs your approval. Run: %jobs wait {self._id}"] * needs_approval(state)
        tail = markup.div(
            markup.QUIET + ";font-style:italic", markup.escape(" ".join(state.text[-160:].split()))
        )
        warnings = "".join(f"<div>{markup.escape(line)}</div>" for line in lines + state.notices)
        return live_html(state, 5) + tail + markup.div(markup.WARNING + ";line-height:1.5", warnings)


def job_row(id: str, status: str, prompt: str, cell: str, state: TurnState) -> Json:
    paid, replayed = state.totals()
    doing = "needs approval" if needs_approval(state) else activity(state).lower()
    return {
        "id": id,
        "status": status,
        "doing": doing if status == "running" else "",
        "needs_approval": status == "running" and needs_approval(state),
        "prompt": clip(prompt, 80),
        "cell": cell,
        "who": record.who(state),
        "time": markup.duration(state.seconds),
        "tokens": paid.usage.total + replayed.usage.total,
    }


def orphan_row(pending: Pending) -> Json:
    origin = "another kernel" if is_unnamed(pending.notebook) else pending.notebook
    return {
        "id": pending.job,
        "status": "unfinished",
        "doing": "its id is unknown" if pending.sending else f"from {origin}",
        "needs_approval": False,
        "prompt": clip(pending.prompt, 80),
        "cell": pending.cell,
        "who": pending.settings.get("model") or pending.settings["agent"],
        "time": markup.duration(max(0, time.time() - pending.started)),
        "tokens": 0,
    }


def jobs_bundle(rows: list[Json]) -> Json:
    shown = sorted(rows, key=lambda row: row["status"] in ("running", "unfinished"))[-MOST_ROWS:]
    lines = [
        [row["id"], ": ".join(filter(None, [row["status"], row["doing"]])), row["prompt"], row["who"], row["time"],
         f"{row['tokens']:,}" if row["tokens"] else ""]
        for row in shown
    ]  # fmt: skip
    notes = {
        "No jobs. Start one with `%%gemini --background`.": not rows,
        f"{len(rows) - MOST_ROWS:,} more are not shown.": len(rows) > MOST_ROWS,
        "To take up an unfinished job, run its cell again, or `%jobs show ID`.": any(
            row["status"] == "unfinished" for row in rows
        ),
    }
    header = ["Id", "Status", "Prompt", "By", "Time", "Tokens"]
    return markup.table_bundle(header, lines, *(note for note, holds in notes.items() if holds))


class Table:
    def __init__(self, rows: list[Json]) -> None:
        from ipywidgets import HTML

        self._others = [row for row in rows if row["status"] == "unfinished"]
        self._widget, self._slot = HTML(), Slot()
        self._widget.add_class("jp-RenderedHTMLCommon")
        self.draw(rows[len(self._others) :])
        self._slot.put(widget_bundle(self._widget, jobs_bundle(rows)["text/plain"]))

    def draw(self, own: list[Json]) -> None:
        ids = {row["id"] for row in own}
        self._widget.value = jobs_bundle([row for row in self._others if row["id"] not in ids] + own)[
            "text/html"
        ]

    def finish(self, rows: list[Json]) -> None:
        self._slot.put(jobs_bundle(rows))
        close_widget(self._widget)
