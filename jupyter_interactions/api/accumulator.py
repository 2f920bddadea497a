"""Stream events to steps."""

import base64
import copy
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile
from typing import cast

from ..steps import MEDIA, Json, StepDict, parse_json, text_block
from . import failures

RUNNING = ("in_progress", "queued")
_INPUT = ("user_input", "system_input", "function_result")


MOST_RETURNS = 3
"""How often an answer goes back to one checkpoint."""


@dataclass
class _Checkpoint:
    """A place in a long answer from which the service can go on."""

    steps: list[StepDict]
    interaction_id: str | None
    token: str
    returns: int = 0


class StreamAccumulator:
    """One answer as it arrives, over any number of continuation hops and reconnections."""

    def __init__(self, input: Sequence[StepDict] = ()) -> None:
        """A job's steps may begin with an echo of all that was sent, which ends with this `input`."""
        self._results_sent = {step["call_id"] for step in input if "call_id" in step}
        self.steps: list[StepDict] = []
        self.interaction: Json = {}
        """The latest of `id`, `status`, `model`, `usage` and the like."""
        self.source = ""
        """What the embedded server says of itself: `scripted` or `local NAME`."""
        self.done = False
        self.last_event_id: str | None = None
        self._indexed: dict[int, Json] = {}
        self._arguments: dict[int, list[str]] = {}
        self._seen: set[str] = set()
        self._resumable = True
        self._continued: Json | None = None
        self._text: list[str] = []
        self._text_index = 0
        self._checkpoint: _Checkpoint | None = None

    @property
    def status(self) -> str:
        return str(self.interaction.get("status") or "in_progress")

    def apply(self, events: list[Json]) -> None:
        """Take a batch of events. Raises `ServiceError` for an error or an unreadable event."""
        try:
            try:
                for event in events:
                    self._apply(event)
            finally:
                self._flush()
        except (KeyError, TypeError, AttributeError, ValueError):
            self._resumable = False
            raise failures.cut("The service sent an event that cannot be read") from None

    def take(self, interaction: Json) -> None:
        """Take a whole interaction, as GET or an unstreamed create returns it."""
        self.interaction |= {k: v for k, v in interaction.items() if k not in ("steps", "input") and v}
        self.done = self.status not in RUNNING
        steps = interaction.get("steps") or []
        start = max((place for place, step in enumerate(steps) if self._was_sent(step)), default=0)
        answer = list(dropwhile(lambda step: step.get("type") in _INPUT, steps[start:]))
        if answer:
            self.steps[:] = answer
            self._resumable = False

    def next_hop(self) -> None:
        """Prepare for the continuation of this answer, whose indexes start again."""
        self._note_checkpoint()
        last = next((step for step in reversed(self.steps) if step["type"] != "thought"), None)
        self._continued = None
        if last and last["type"] == "model_output":
            self._continued = last
        self._indexed.clear()
        self._seen.clear()
        self.interaction, self.done = {}, False

    def return_to_checkpoint(self) -> bool:
        """After a dropped stream: end where the last token was given, as a hop does. False if there is no such place."""
        checkpoint = self._checkpoint
        if checkpoint is None or checkpoint.returns >= MOST_RETURNS:
            return False
        checkpoint.returns += 1
        self.steps[:] = copy.deepcopy(checkpoint.steps)
        self._arguments.clear()
        self.interaction |= {"id": checkpoint.interaction_id, "continuation_token": checkpoint.token}
        self.interaction["status"], self.done = "requires_continuation", True
        return True

    def _note_checkpoint(self) -> None:
        token = self.interaction.get("continuation_token")
        if token and not self._arguments and not (self._checkpoint and self._checkpoint.token == token):
            self._checkpoint = _Checkpoint(copy.deepcopy(self.steps), self.interaction.get("id"), token)

    def absorb(self, hop: "StreamAccumulator") -> None:
        """Take a continuation that was read on its own."""
        for index, step in enumerate(hop.steps):
            self._start(index, dict(step))
        self.take(hop.interaction)

    def reconnect(self) -> str | None:
        """The event id to resume after. With none, the stream is replayed, so the steps start again."""
        if self._resumable and self.last_event_id:
            return self.last_event_id
        for held in (self.steps, self._indexed, self._arguments, self._seen):
            held.clear()
        self._resumable, self.last_event_id = True, None
        return None

    def _apply(self, event: Json) -> None:
        kind = event.get("event_type")
        if kind == "error" or (kind is None and "error" in event):
            error = event.get("error")
            if not error or (isinstance(error, dict) and not (error.get("code") or error.get("message"))):
                return  # an empty one can come in a healthy stream
            raise failures.from_body(None, event)
        if event_id := event.get("event_id"):
            if event_id in self._seen:
                return
            self._seen.add(event_id)
            self.last_event_id = event_id
        if kind == "step.delta":
            if not event_id:
                self._resumable = False
            self._delta(event["index"], event["delta"])
            return
        self._flush()
        if kind == "step.start":
            self._start(event["index"], event["step"])
        elif kind == "step.stop":
            self._stop(event["index"])
        elif kind == "interaction.created":
            self.interaction |= event["interaction"]
        elif kind == "interaction.status_update":
            self.interaction |= {k: event[k] for k in ("status", "usage", "continuation_token") if k in event}
            self._note_checkpoint()
        elif kind == "interaction.completed":
            for index in list(self._arguments):
                self._stop(index)
            final = {"status": "completed"} | event["interaction"]
            if self.steps:  # those that were streamed stand
                final["steps"] = None
            self.take(final)
        elif kind == "malformed":
            raise ValueError(kind)

    def _start(self, index: int, step: Json) -> None:
        if index in self._indexed:  # sent again after a reconnection
            return
        if self._continued is not None and step.get("type") == "model_output":
            self._continued.setdefault("content", []).extend(step.get("content") or [text_block("")])
            self._indexed[index], self._continued = self._continued, None
            return
        fields = {name: value for name, value in step.items() if (name, value) != ("signature", "")}
        self._indexed[index] = {"type": "unknown"} | fields
        if self._was_sent(step):
            self.steps.clear()
        elif self.steps or step.get("type") not in _INPUT:
            self.steps.append(cast(StepDict, self._indexed[index]))

    def _was_sent(self, step: Json) -> bool:
        """If so, neither it nor any step before it is part of the answer."""
        kind = step.get("type")
        return kind == "user_input" or (
            kind == "function_result" and step.get("call_id") in self._results_sent
        )

    def _stop(self, index: int) -> None:
        text = "".join(self._arguments.pop(index, ())).strip()
        if text:
            self._indexed[index]["arguments"] = parse_json(text)

    def _delta(self, index: int, delta: Json) -> None:
        kind = delta.get("type") or None
        if kind is None and "text" in delta:
            kind = "text"
        if index != self._text_index or kind != "text" or delta.get("annotations"):
            self._flush()
        step = self._indexed[index]
        if kind == "text":
            self._text_index = index
            self._text.append(delta.get("text") or "")
            if delta.get("annotations"):
                self._delta(index, {"type": "text_annotation_delta", "annotations": delta["annotations"]})
        elif kind == "text_annotation_delta":
            blocks = [block for block in step.get("content", ()) if block.get("type") == "text"]
            if blocks:
                blocks[-1].setdefault("annotations", []).extend(delta.get("annotations") or ())
        elif kind == "thought_summary":
            if content := delta.get("content"):
                step.setdefault("summary", []).append({"type": "text"} | content)
        elif kind == "arguments_delta":
            self._arguments.setdefault(index, []).append(delta.get("arguments") or "")
        elif kind in ("thought_signature", step["type"]):
            step.update({k: v for k, v in delta.items() if k != "type" and (v or k != "signature")})
        elif kind in MEDIA or step["type"] == "model_output":
            _add_block(step.setdefault("content", []), delta)
        else:
            step.setdefault("deltas", []).append(delta)

    def _flush(self) -> None:
        """Append the batch's text in one go, since each append copies the whole text."""
        if self._text:
            pieces, self._text = self._text, []
            content = self._indexed[self._text_index].setdefault("content", [])
            if content and content[-1].get("type") == "text":
                content[-1]["text"] += "".join(pieces)
            else:
                content.append(text_block("".join(pieces)))


def _add_block(content: list[Json], block: Json) -> None:
    last = content[-1] if content else {}
    if block.get("type") == last.get("type") == "audio" and last.get("data") and block.get("data"):
        sound = base64.b64decode(last["data"]) + base64.b64decode(block["data"])  # speech comes in slices
        last["data"] = base64.b64encode(sound).decode()
    else:
        content.append({"type": "unknown"} | block)
