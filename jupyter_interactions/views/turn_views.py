"""How a turn is shown: live in a notebook, once when nobody watches, or as text in a terminal."""

import math
import sys
import time
from functools import cache
from typing import Any

from ..steps import Json, StepDict, output_blocks
from ..turn.state import TurnState
from . import markup, media, record
from .answer import Answer
from .comparison import body_of
from .markdown import neutralise
from .messages import OutputMetadata
from .output import Slot, close_widget, widget_bundle
from .progress import outcome_bundle, progress_html, progress_line
from .saved_records import SavedRecord, answer_in
from .timeline import live_rows, rows_of

INTERVAL = 0.25
"""Seconds between redraws. More often, and the browser cannot keep up with the formulas."""
FIRST_DRAW = 0.08
"""Seconds before the live view appears. An answer that is whole by then shows as its record alone."""
FIRST_REQUEST = 0.3
"""Seconds that it waits after the SDK has loaded, since that takes long over its first request."""
ON_ITS_WAY = "This answer was still on its way. Run the cell again to get it."
BYTES_PER_SECOND = 20_000
"""A tail that cannot be cut, such as one long fence, is redrawn less often."""


@cache
def preload() -> None:
    """Pay for the first widget and the first parse ahead of time."""
    import ipywidgets  # noqa: F401

    neutralise("*a* $b$")


def activity(state: TurnState) -> str:
    """What is happening now, with a countdown if it is a wait."""
    if waiting := state.waiting:
        reason, until = waiting
        if not until:
            return reason
        return f"{reason} in {max(0, math.ceil(until - time.monotonic()))} s"
    if not state.answer:
        return "Working"
    kind = state.answer[-1].get("type")
    return {"thought": "Thinking", "model_output": "Writing", None: "Working"}.get(kind, "Using tools")


def live_html(state: TurnState, most: int = 8) -> str:
    parts = [record.who(state), _clock(state.seconds)]
    paid, _ = state.totals()
    if paid.requests:
        parts.append(record.tokens(paid))
    parts.append(state.label)
    status = f'<span style="color:#4c8dd6">●</span> <strong>{markup.escape(activity(state))}</strong> · '
    status += markup.escape(markup.join_nonempty(" · ", parts))
    return markup.div(markup.QUIET, f'<div role="status">{status}</div>{_live_body(state, most)}')


def _live_body(state: TurnState, most: int) -> str:
    if progress := state.progress:
        return progress_html(state, progress)
    if state.variants:
        lines = [f"{own.heading}: {own.status if own.ended else activity(own)}" for own in state.variants]
        return markup.div(markup.RULE, markup.line_divs(lines))
    return markup.div(markup.RULE, live_rows(state, most))


def _clock(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    return markup.duration(seconds)


class View:
    """Shows nothing: for `--quiet`, and outside IPython."""

    def __init__(self, state: TurnState) -> None:
        self.state = state

    def tick(self, urgent: bool = False) -> None:
        """Called on the kernel's thread after each change, and a few times a second.

        It is urgent when the thread is about to run the user's code, and so cannot draw for a while.
        """

    def finish(self, about: OutputMetadata) -> None:
        if (progress := self.state.progress) and progress.failed:
            print(outcome_bundle(self.state, progress)["text/plain"].partition("\n")[0], file=sys.stderr)
        for notice in self.state.notices:  # quiet hides the answer, not a denied call or a full disk
            print(markup.plain(notice), file=sys.stderr)


class FinalView(View):
    """Only the record, since nobody is there to see it grow."""

    def __init__(self, state: TurnState, saved: list[SavedRecord] | None = None) -> None:
        """`saved` are the records that the cell's saved outputs show. The one that is used is taken out."""
        super().__init__(state)
        self.answer = Answer(state)
        self._saved = saved or []
        self._slots: list[Slot] = []

    def finish(self, about: OutputMetadata) -> None:
        if not record.worth_showing(self.state):
            return
        outputs = self.outputs(about, 1)
        words = self._saved and answer_in(outputs)
        if same := next((saved for saved in self._saved if answer_in(saved) == words), None):
            self._saved.remove(same)
            self._fill(same, first=0)
            if len(same) > len(outputs):
                outputs = self.outputs(about, len(same))
        self._fill(outputs, first=0)

    def outputs(self, about: OutputMetadata, slots: int) -> list[tuple[Json, OutputMetadata]]:
        """The record, in `slots` outputs if it can be. `skip` counts the lines of text around the answer."""
        head, body = record.head(self.state), body_of(self.state, self.answer)
        foot = record.foot(self.state, self.answer)
        groups = _group(head, body, foot, slots)
        outputs = []
        for group in groups:
            own: OutputMetadata = {}
            head_lines = foot_lines = 0
            if group is groups[0]:
                head_lines = record.lines(head)
            if group is groups[-1]:
                foot_lines = record.lines(foot)
                own.update(about | record.metadata(self.state))
            own["skip"] = [head_lines, foot_lines]
            if len(group) == 1:
                outputs.append((group[0], own))
            else:
                outputs.append((record.join(*group), own))
        return outputs

    def _fill(self, outputs: list[tuple[Json, OutputMetadata]], first: int) -> None:
        """Puts the outputs in the slots from `first` on, and empties the slots that are left over."""
        while len(self._slots) < first + len(outputs):
            self._slots.append(Slot())
        for number, slot in enumerate(self._slots[first:]):
            if number < len(outputs):
                slot.put(*outputs[number])
            else:
                slot.put({}, {})


def _group(head: Json, body: list[Json], foot: Json, slots: int) -> list[list[Json]]:
    """The parts of each output. The head and the foot join the text beside them, unless a slot is free for them."""
    groups = [[bundle] for bundle in body]
    if head and len(groups) >= slots and "text/markdown" in body[0]:
        groups[0].insert(0, head)
    elif head:
        groups.insert(0, [head])
    elif len(groups) > 1 and len(groups) + 1 == slots:
        groups.insert(0, [{}])  # leaves the segments of a long answer where they are
    if len(groups) >= slots and "text/markdown" in groups[-1][-1]:
        groups[-1].append(foot)
    else:
        groups.append([foot])
    return groups


class LiveView(FinalView):
    """A timeline widget above the streaming answer. Both give way to the record."""

    def __init__(self, state: TurnState) -> None:
        super().__init__(state)
        self._widget: Any = None
        self._first_due = time.monotonic() + FIRST_DRAW
        self._due = 0.0
        self._timeline_due = 0.0
        self._drawn = -1

    def tick(self, urgent: bool = False) -> None:
        state, now = self.state, time.monotonic()
        if not state.live or state.ended:
            return
        if self._widget is None and not urgent:
            if state.is_connecting and not state.waiting:
                self._first_due = now + FIRST_REQUEST
                self._fill(
                    [
                        (
                            {
                                "text/markdown": markup.div(markup.QUIET, "Connecting"),
                                "text/plain": ON_ITS_WAY,
                            },
                            {},
                        )
                    ],
                    first=0,
                )
            if now < self._first_due:
                return
        if self._widget is None:
            from ipywidgets import HTML

            preload()
            self._widget = HTML(live_html(state))
            self._fill([(widget_bundle(self._widget, ON_ITS_WAY), {})], first=0)
        elif urgent or now >= self._timeline_due:
            self._widget.value = live_html(state)
            self._timeline_due = now + INTERVAL / 2
        if (urgent or now >= self._due) and self._drawn != state.version:
            self._drawn = state.version
            bundles = self.answer.bundles()
            self._fill([(bundle, {"skip": [0, 0]}) for bundle in bundles], first=1)
            if bundles:  # until then there is no pause, so the first delta shows at once
                self._due = now + max(INTERVAL, len(bundles[-1]["text/plain"]) / BYTES_PER_SECOND)

    def finish(self, about: OutputMetadata) -> None:
        outputs = []
        if record.worth_showing(self.state):
            outputs = self.outputs(about, max(1, len(self._slots)))
        self._fill(outputs, first=0)
        if self._widget is not None:
            close_widget(self._widget)


class TerminalView(View):
    """Text that is only ever added to: each step once it has ended, and the answer as it streams."""

    def __init__(self, state: TurnState) -> None:
        super().__init__(state)
        self._rows = 0
        self._answer: list[StepDict] | None = None
        self._written = 0
        self._waiting: object = None
        self._line_open = False
        self._due = time.monotonic() + 2
        if state.attachments:
            self._line(record.head(state)["text/plain"])

    def tick(self, urgent: bool = False) -> None:
        state = self.state
        if state.progress and time.monotonic() > self._due:
            self._due = time.monotonic() + 2
            self._line(progress_line(state, state.progress))
        answer, text = state.answer, state.text
        rows = rows_of(state)
        for row in rows[self._rows :]:
            growing = not state.ended and bool(answer) and row.step is answer[-1]
            if row.running or growing:
                break
            self._rows += 1
            if row.kind != "model_output" or not state.live:
                self._line(row.text())
        if state.waiting and state.waiting != self._waiting:
            self._waiting = state.waiting
            self._line(markup.plain(activity(state)))
        if answer is not self._answer:
            self._answer, self._written = answer, 0
        if len(text) > self._written:
            print(markup.plain(text[self._written :]), end="", flush=True)
            self._written, self._line_open = len(text), not text.endswith("\n")

    def finish(self, about: OutputMetadata) -> None:
        if not record.worth_showing(self.state):
            return
        self.tick()
        for block in output_blocks(self.state.answer):
            if block.get("type") != "text":
                self._line(media.describe(block))
        answer = Answer(self.state)
        bundles = body_of(self.state, answer)  # also finds the sources, which the foot lists
        if self.state.progress or self.state.variants:
            for bundle in bundles:
                self._line(bundle["text/plain"])
        self._line(record.foot(self.state, answer)["text/plain"])

    def _line(self, text: str) -> None:
        if sys.stdout.isatty():
            text = f"\x1b[2m{text}\x1b[0m"  # dim
        if self._line_open:
            text = "\n" + text
        print(text, flush=True)
        self._line_open = False
