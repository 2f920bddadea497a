"""One interaction on the server: its events so far, and what follows them."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import aclosing
from copy import copy
from datetime import UTC, datetime
from typing import Literal

from ..api.accumulator import StreamAccumulator
from ..steps import Json
from .answers import Answer

EventKind = Literal[
    "interaction.created",
    "interaction.status_update",
    "step.start",
    "step.delta",
    "step.stop",
    "interaction.completed",
]


class Run:
    """One interaction. A task turns its answer's pieces into events, which any number of streams follow."""

    def __init__(
        self, body: Json, input: list[Json], parent: "Run | None", label: str, sandbox_id: str | None
    ) -> None:
        self.body = body
        self.input = input
        self.parent = parent
        self.label = label
        self.is_background = bool(body.get("background"))
        self.id: str | None = None
        """None for an interaction that is not stored."""
        if body.get("store", True):
            self.id = "v1_" + secrets.token_urlsafe(24)
        self.events: list[Json] = []
        self.accumulator = StreamAccumulator()
        self._sandbox_id = sandbox_id
        self._created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._grown = asyncio.Event()

    def start(self, answer: Answer) -> None:
        self._emit("interaction.created", interaction=self._identity() | {"status": "in_progress"})
        update = {"status": "in_progress"}
        if self.id:
            update["interaction_id"] = self.id
        self._emit("interaction.status_update", **update)
        self.task = asyncio.create_task(self._produce(answer))

    def cancel(self) -> None:
        if not self.accumulator.done:
            self.task.cancel()
            self._finish({"status": "cancelled"})

    def history(self) -> list[Json]:
        runs: list[Run] = [self]
        while runs[-1].parent:
            runs.append(runs[-1].parent)
        return [dict(step) for run in reversed(runs) for step in (*run.input, *run.accumulator.steps)]

    def described(self, *, with_input: bool) -> Json:
        """The whole interaction, as a response that is not streamed gives it."""
        steps: list[Json] = []
        if with_input:
            steps += self.input
        if self.accumulator.done or "agent" not in self.body:  # an agent shows no steps until the end
            steps += map(dict, self.accumulator.steps)
        interaction = self.accumulator.interaction | self._times()
        if steps:
            interaction["steps"] = steps
        return interaction

    async def follow(self, last_event_id: str | None = None) -> AsyncIterator[list[Json]]:
        """Batches of the events after that one, or of all if it is unknown, until the run ends."""
        start = self._position_after(last_event_id)
        while True:
            if start < len(self.events):
                batch = self.events[start:]
                start = len(self.events)
                yield batch
            elif self.accumulator.done:
                return
            else:
                await self._grown.wait()

    def _position_after(self, event_id: str | None) -> int:
        if event_id:
            for position, event in enumerate(self.events):
                if event.get("event_id") == event_id:
                    return position + 1
        return 0

    async def _produce(self, answer: Answer) -> None:
        index = -1
        end: Json = {"status": "completed"}
        try:
            async with aclosing(answer.pieces) as pieces:
                async for piece in pieces:
                    if "delta" in piece:
                        self._emit_delta(index, piece["delta"])
                        continue
                    if index >= 0:
                        self._emit("step.stop", index=index)
                    if "step" in piece:
                        index += 1
                        self._emit("step.start", index=index, step=piece["step"])
                    else:
                        end = piece["end"]
        except Exception as error:  # a source's error must end the run, or its followers would wait for ever
            end = {
                "status": "failed",
                "errors": [{"code": "api_error", "message": str(error) or repr(error)}],
            }
        self._finish(end)

    def _finish(self, end: Json) -> None:
        tier = {"service_tier": self.body.get("service_tier", "standard")}
        self._emit("interaction.completed", interaction=self._identity() | self._times() | tier | end)

    def _identity(self) -> Json:
        """The fields that the first and the last event both give."""
        fields: Json = {}
        if self.id:
            fields["id"] = self.id
        fields["object"] = "interaction"
        for name in ("model", "agent"):
            if name in self.body:
                fields[name] = self.body[name]
        if self._sandbox_id:
            fields["environment_id"] = self._sandbox_id
        return fields

    def _times(self) -> Json:
        return {"created": self._created, "updated": self._created}

    def _emit_delta(self, index: int, delta: Json) -> None:
        """Only a background run outside a sandbox has event ids, and so can be resumed part-way."""
        if self.is_background and self._sandbox_id is None:
            self._emit("step.delta", index=index, delta=delta, event_id=f"v1_{index}_{len(self.events)}")
        else:
            self._emit("step.delta", index=index, delta=delta)

    def _emit(self, kind: EventKind, **fields: object) -> None:
        event: Json = fields | {"event_type": kind}
        self.events.append(event)
        if kind == "step.start":
            # The accumulator adds to a step's lists, and the event must stay as it was sent.
            event = event | {"step": {name: copy(value) for name, value in event["step"].items()}}
        self.accumulator.apply([event])
        self._grown.set()
        self._grown.clear()
