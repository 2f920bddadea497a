"""The service's state and behaviour, apart from HTTP."""

from collections import deque
from typing import Any

from ..steps import Json
from . import rules
from .answers import AnswerRequest, AnswerSource
from .batches import Batch
from .refusals import NO_ACCESS_TO_FILE, Refusal
from .run import Run
from .sandboxes import Sandboxes
from .streaming import StreamFault

NOT_STREAMABLE = "This interaction does not support streaming."
NOT_CANCELLABLE = "Only a running background interaction can be cancelled."


class UnknownParent(Refusal):
    """The `previous_interaction_id` names no stored interaction."""


class Service:
    """Holds the interactions, files, batches and sandboxes, and starts a run for each request that it accepts."""

    def __init__(self, source: AnswerSource, *, remember: int = 0) -> None:
        self.source = source
        self.runs: dict[str, Run] = {}
        self.files: dict[str, bytes] = {}
        self.sandboxes = Sandboxes()
        self.batches: dict[str, Batch] = {}
        self.most_batches = 100
        """That may run at once."""
        self.bodies: deque[Json] = deque(maxlen=remember)
        """The latest bodies of create, refused ones too."""
        self.requests: deque[AnswerRequest] = deque(maxlen=remember)
        """The latest requests that reached the source."""

    async def create(self, body: Any, size: int) -> tuple[Run, StreamFault | None]:
        """Start a run. Returns it with the fault that a script wants in its stream."""
        self.bodies.append(body)
        rules.check_request(body)
        steps = rules.input_steps(body.get("input"))
        parent = self.find_parent(body)
        before = []
        if parent:
            before = parent.history()
        rules.check_history(before, steps, signed=self.source.signs)
        request = AnswerRequest(body, [*before, *steps], size)
        self._check_files(request.history)
        if parent and _changes_sandbox_tools(body, parent.body):
            raise Refusal(400)

        sandbox_id = None
        if sandbox := self.sandboxes.for_request(body):
            sandbox_id = sandbox.id
            request.files = sandbox.files
        self.requests.append(request)
        answer = await self.source.answer(request)
        run = Run(body, steps, parent, self.source.label, sandbox_id)
        run.start(answer)
        if run.id:
            self.runs[run.id] = run
        return run, answer.fault

    def find(self, id: str) -> Run:
        if id not in self.runs:
            raise Refusal(404)
        return self.runs[id]

    def find_streamable(self, id: str) -> Run:
        run = self.find(id)
        if not run.is_background:
            raise Refusal(400, NOT_STREAMABLE)
        return run

    def find_cancellable(self, id: str) -> Run:
        run = self.find(id)
        if run.accumulator.done or not run.is_background:
            raise Refusal(400, NOT_CANCELLABLE)
        return run

    def find_parent(self, body: Json) -> Run | None:
        if "previous_interaction_id" not in body:
            return None
        parent = self.runs.get(body["previous_interaction_id"])
        if parent is None:
            raise UnknownParent(400)
        if parent.accumulator.status in ("in_progress", "cancelled", "failed"):
            raise Refusal(400)
        return parent

    def delete(self, id: str) -> None:
        self.find(id)
        del self.runs[id]

    def _check_files(self, history: list[Json]) -> None:
        for step in history:
            for block in step.get("content") or ():
                _, is_uploaded, id = block.get("uri", "").partition("/v1beta/files/")
                if is_uploaded and id not in self.files:
                    raise Refusal(403, NO_ACCESS_TO_FILE)


def _changes_sandbox_tools(body: Json, parent_body: Json) -> bool:
    both_in_sandbox = "environment" in body and "environment" in parent_body
    return both_in_sandbox and body.get("tools") != parent_body.get("tools")
