"""A request that is ready to run."""

from dataclasses import dataclass

from ..conversation.delivery import request_body, routes
from ..conversation.loop import Performer, run_turn
from ..conversation.node import Node
from ..conversation.scope import Recipe, Scope
from ..conversation.transcript import Transcript
from ..masking import mask
from ..options import Options
from ..steps import Json
from .outfit import Performance
from .place import account


@dataclass
class Plan:
    options: Options
    node: Node
    recipe: Recipe
    input: list[Json]
    transcript: Transcript
    perform: Performance | None = None
    """Runs it in place of the plain turn loop, where that takes more than the recipe."""

    @property
    def is_job(self) -> bool:
        return self.options.background and not self.options.dry_run

    def request(self) -> Json:
        """The body that would be sent first."""
        recipe, before = self.recipe.opening(), self.node.before
        if self.perform and self.perform.agent:
            recipe, before = self.perform.agents_recipe(recipe, self.input), None
        route, _ = next(routes(recipe, recipe.draft(before, self.input, "")))
        return mask(request_body(recipe, route, background=self.options.background))

    async def run(self, scope: Scope) -> None:
        perform: Performer = self.perform or run_turn
        outcome = await perform(scope, self.recipe, self.node.before, self.input, self.transcript)
        account(self.node, self.transcript, outcome.tip)
