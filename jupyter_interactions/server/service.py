"""The service's state and rules, apart from HTTP."""

import asyncio
import time
from collections import deque
from typing import Any

from ..steps import Json
from . import rules
from .quirks import Quirks
from .run import Run
from .sandboxes import Workshop
from .source import Refusal, Request, Source


class Service:
    def __init__(self, source: Source, quirks: Quirks, *, remember: int = 0) -> None:
        self.source = source
        self.quirks = quirks
        self.runs: dict[str, Run] = {}
        self.files: dict[str, bytes] = {}
        self.workshop = Workshop()
        self.bodies: deque[Json] = deque(maxlen=remember)
        """The latest bodies of create, refused ones too."""
        self.requests: deque[Request] = deque(maxlen=remember)
        """The latest requests that reached the source."""
        self._allowance = (0.0, float("-inf"))

    async def create(self, body: Any, size: int) -> tuple[Run, Json]:
        """Start a run. Returns it with the fault that its stream should show."""
        self.bodies.append(body)
        rules.check_request(body)
        self._limit_rate()
        steps = rules.input_steps(body.get("input"))
        parent = self._parent(body)
        before = parent.history() if parent else []
        if self.quirks.reject_signatures and any(step.get("signature") for step in steps):
            raise Refusal(400, "Corrupted thought signature.")
        rules.check_history(before, steps, signed=self.source.signs)
        for block in (block for step in (*before, *steps) for block in step.get("content") or ()):
            _, uploaded, id = block.get("uri", "").partition("/v1beta/files/")
            if uploaded and id not in self.files:
                raise Refusal(403, "You do not have permission to access the File or it may not exist.")
        if (
            parent
            and "environment" in body
            and "environment" in parent.body
            and body.get("tools") != parent.body.get("tools")
        ):
            raise Refusal(400)
        sandbox = self.workshop.enter(body)
        request = Request(body, [*before, *steps], size, sandbox.files if sandbox else {})
        self.requests.append(request)
        answer = await self.source.answer(request)
        run = Run(
            body, steps, parent, self.source.label, **({"environment_id": sandbox.id} if sandbox else {})
        )
        run.start(answer, event_ids=bool(body.get("background")) and self.quirks.event_ids and not sandbox)
        if run.id:
            self.runs[run.id] = run
        return run, answer.fault

    def find(self, id: str) -> Run:
        if id not in self.runs:
            raise Refusal(404)
        return self.runs[id]

    def cancel(self, id: str) -> Run:
        run = self.find(id)
        if self.quirks.refuse_cancel or run.accumulator.done or not run.body.get("background"):
            raise Refusal(400, "Only a running background interaction can be cancelled.")
        if self.quirks.cancel_lag:
            asyncio.get_running_loop().call_later(self.quirks.cancel_lag, run.cancel)
        else:
            run.cancel()
        return run

    def delete(self, id: str) -> None:
        if self.quirks.delete_status:
            raise Refusal(self.quirks.delete_status, "The interaction cannot be deleted now.")
        del self.runs[self.find(id).id]

    def _parent(self, body: Json) -> Run | None:
        if "previous_interaction_id" not in body:
            return None
        parent = self.runs.get(body["previous_interaction_id"])
        if parent is None:
            raise Refusal(self.quirks.gone_status)
        if parent.accumulator.status in ("in_progress", "cancelled", "failed"):
            raise Refusal(400)
        return parent

    def _limit_rate(self) -> None:
        if rate := self.quirks.requests_per_minute / 60:
            left, then = self._allowance
            now = time.monotonic()
            left = min(max(rate, 1.0), left + (now - then) * rate)
            self._allowance = (left - (left >= 1), now)
            if left < 1:
                raise Refusal(429, "Resource has been exhausted (e.g. check quota).")
