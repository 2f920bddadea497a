"""One interaction on the server: its events so far, and what follows them."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing
from datetime import UTC, datetime

from ..api.accumulator import StreamAccumulator
from ..steps import Json
from .source import Answer, Refusal


class Run:
    def __init__(
        self, body: Json, input: list[Json], parent: "Run | None", label: str, **fields: str
    ) -> None:
        self.body = body
        self.input = input
        self.parent = parent
        self.label = label
        self.id = "v1_" + secrets.token_urlsafe(24) if body.get("store", True) else ""
        self.events: list[Json] = []
        self.accumulator = StreamAccumulator()
        self.stream_free_at = 0.0
        self._created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        self._head: Json = {"id": self.id} if self.id else {}
        self._head |= (
            {"object": "interaction"} | {k: body[k] for k in ("model", "agent") if k in body} | fields
        )
        self._grown = asyncio.Event()

    def start(self, answer: Answer, *, event_ids: bool) -> None:
        self._emit("interaction.created", interaction=self._head | {"status": "in_progress"})
        self._emit(
            "interaction.status_update",
            status="in_progress",
            **({"interaction_id": self.id} if self.id else {}),
        )
        self.task = asyncio.create_task(self._produce(answer, event_ids))

    def cancel(self) -> None:
        if not self.accumulator.done:
            self.task.cancel()
            self.finish({"status": "cancelled"})

    def history(self) -> list[Json]:
        runs: list[Run] = [self]
        while runs[-1].parent:
            runs.append(runs[-1].parent)
        return [step for run in reversed(runs) for step in (*run.input, *run.accumulator.steps)]

    def stored(self, *, with_input: bool) -> Json:
        hidden = (
            "agent" in self.body and not self.accumulator.done
        )  # polling an agent shows no steps until the end
        steps = [*(self.input if with_input else ()), *(() if hidden else self.accumulator.steps)]
        return self.accumulator.interaction | self._times() | ({"steps": steps} if steps else {})

    async def follow(self, start: int = 0) -> AsyncIterator[list[Json]]:
        """Batches of events from number `start`, until the run ends."""
        while True:
            if start < len(self.events):
                batch, start = self.events[start:], len(self.events)
                yield batch
            elif self.accumulator.done:
                return
            else:
                await self._grown.wait()

    def hold_stream(self, gap: float) -> None:
        if gap and time.monotonic() < self.stream_free_at:
            raise Refusal(400, "Precondition check failed.")
        self.stream_free_at = float("inf")

    async def _produce(self, answer: Answer, event_ids: bool) -> None:
        index = -1
        end: Json = {"status": "completed"}
        try:
            async with aclosing(answer.pieces) as pieces:
                async for piece in pieces:
                    if "delta" in piece:
                        more = {"event_id": f"v1_{index}_{len(self.events)}"} if event_ids else {}
                        self._emit("step.delta", index=index, delta=piece["delta"], **more)
                        continue
                    if index >= 0:
                        self._emit("step.stop", index=index)
                    if "step" in piece:
                        index += 1
                        self._emit("step.start", index=index, step=piece["step"])
                    else:
                        end = piece["end"]
        except Exception as error:  # a source's fault must end the run, or its followers would wait for ever
            end = {
                "status": "failed",
                "errors": [{"code": "api_error", "message": str(error) or repr(error)}],
            }
        self.finish(end)

    def finish(self, end: Json) -> None:
        tier = {"service_tier": self.body.get("service_tier", "standard")}
        self._emit("interaction.completed", interaction=self._head | self._times() | tier | end)

    def _times(self) -> Json:
        return {"created": self._created, "updated": self._created}

    def _emit(self, kind: str, **fields: object) -> None:
        event: Json = fields | {"event_type": kind}
        self.events.append(event)
        if kind == "step.start":  # the fold adds to a step's lists, and the event must stay as it was sent
            event = event | {
                "step": {k: list(v) if isinstance(v, list) else v for k, v in event["step"].items()}
            }
        self.accumulator.apply([event])
        self._grown.set()
        self._grown.clear()
