"""What a plan runs: one prompt, or one prompt over many rows."""

from dataclasses import dataclass
from typing import Protocol

from ..journal.exchange import Exchange
from ..steps import StepDict
from .context import TurnContext
from .keys import KeyForm
from .loop import Answerer, Outcome, Request
from .spec import RequestSpec
from .state import TurnState


class Task(Protocol):
    """Work that is ready to run, in a cell or as a job."""

    @property
    def spec(self) -> RequestSpec: ...

    def identity(self, form: KeyForm) -> object:
        """With the spec and the parent, what tells one job from another. It is hashed as JSON."""

    @property
    def is_slow(self) -> bool:
        """Whether it is already known to need the service."""

    def first_request(self, previous: Exchange | None) -> Request | None:
        """What would be sent first, if anything."""

    async def run(self, context: TurnContext, previous: Exchange | None, state: TurnState) -> Outcome: ...


@dataclass(frozen=True)
class PromptTask:
    """One prompt, and who answers it."""

    spec: RequestSpec
    input: list[StepDict]
    answerer: Answerer

    def identity(self, form: KeyForm) -> object:
        return form.steps(self.input)

    @property
    def is_slow(self) -> bool:
        return False

    def first_request(self, previous: Exchange | None) -> Request:
        return self.answerer.first_request(self.spec, previous, self.input)

    async def run(self, context: TurnContext, previous: Exchange | None, state: TurnState) -> Outcome:
        return await self.answerer.answer(context, self.spec, previous, self.input, state)
