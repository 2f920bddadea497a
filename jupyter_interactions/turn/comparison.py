"""One prompt, asked in several ways at once."""

from dataclasses import dataclass, replace

from ..api.throttle import WIDEST, Throttle
from ..background_loop import all_of
from ..journal.exchange import Exchange
from ..steps import digest
from .context import TurnContext
from .keys import KeyForm
from .loop import Outcome, Request, run_to_end
from .spec import RequestSpec
from .state import TurnState
from .task import Task


@dataclass(frozen=True)
class Comparison:
    """A task for each of the state's variants. Its value is the list of theirs."""

    tasks: list[Task]

    @property
    def spec(self) -> RequestSpec:
        return self.tasks[0].spec

    def identity(self, form: KeyForm) -> object:
        return [[digest(task.spec.settings), task.identity(form)] for task in self.tasks]

    @property
    def is_slow(self) -> bool:
        return False

    def first_request(self, previous: Exchange | None) -> Request | None:
        return self.tasks[0].first_request(previous)

    async def run(self, context: TurnContext, previous: Exchange | None, state: TurnState) -> Outcome:
        """If one fails, the others finish and are kept before its error is raised."""
        throttles = {task.spec.model: Throttle(WIDEST, None) for task in self.tasks}

        async def answer(task: Task, own: TurnState) -> Outcome:
            paced = replace(context, throttle=throttles[task.spec.model])
            return await run_to_end(paced, own, task.run(paced, previous, own))

        outcomes = await all_of(*map(answer, self.tasks, state.variants))
        state.model, state.source = state.answered_by()[0]
        return Outcome(None, [outcome.value for outcome in outcomes])
