"""A request that is ready to run."""

from dataclasses import dataclass

from ..conversation.node import Node
from ..masking import mask
from ..options import Options
from ..steps import Json
from ..turn.context import RequestSpec, TurnContext
from ..turn.loop import Performer, run_turn
from ..turn.request import request_body, routes
from ..turn.state import TurnState
from .outfit import Performance
from .placing import account


@dataclass
class Plan:
    options: Options
    node: Node
    spec: RequestSpec
    input: list[Json]
    state: TurnState
    perform: Performance | None = None
    """Runs it in place of the plain turn loop, where that takes more than the recipe."""

    @property
    def is_job(self) -> bool:
        return self.options.background and not self.options.dry_run

    def request(self) -> Json:
        """The body that would be sent first."""
        spec, before = self.spec.opening(), self.node.before
        if self.perform and self.perform.agent:
            spec, before = self.perform.agents_recipe(spec, self.input), None
        route, _ = next(routes(spec, spec.draft(before, self.input, "")))
        return mask(request_body(spec, route, background=self.options.background))

    async def run(self, context: TurnContext) -> None:
        perform: Performer = self.perform or run_turn
        outcome = await perform(context, self.spec, self.node.before, self.input, self.state)
        account(self.node, self.state, outcome.tip)
