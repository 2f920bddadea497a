"""An agent that edits what it has read must still replay. So its own later edits are no difference."""

from ..steps import Json
from .exchange import Exchange
from .scope import Recipe, Scope


def left_by_later_edit(scope: Scope, name: str, state: str, since: Exchange, turn: str) -> bool:
    """Whether this notebook's agent brought a file or variable to that state, after the exchange that read it."""
    memory, cell = scope.memory, scope.cell
    if memory.recording and memory.recording.left.get(state, 0) > since.created:
        return True
    notebooks = {memory.owner.notebook, memory.journal.notebook_of(since.id)}
    for change in memory.calls.changes_to(name):
        if change.state != state or change.time < since.created:
            continue
        if change.turn == turn or (change.notebook in notebooks and change.cell not in cell.above):
            return True
    return False


def input_before_edits(
    scope: Scope, recipe: Recipe, previous: Exchange | None, input: list[Json]
) -> list[Json]:
    """A turn's stored input, if it differs from this one only in attachments that the turn went on to edit."""
    memory = scope.memory
    memory.calls.watch(*(name for name, _ in recipe.attached.values()))
    turns = {change.turn for name, _ in recipe.attached.values() for change in memory.calls.changes_to(name)}
    if recipe.fresh or not turns or memory.holds(recipe, input, previous):
        return input
    for stored in memory.journal.latest_with_keys(sorted(turns)):
        if not stored.key.startswith(recipe.request_hash(previous, stored.input)):
            continue
        now, then = input[0]["content"], stored.input[0]["content"]
        changed = [block for block, old in zip(now, then, strict=False) if block != old]
        sources = [recipe.attached.get(block.get("text", "").partition("\n")[0]) for block in changed]
        if len(now) == len(then) and all(
            source and left_by_later_edit(scope, *source, stored, stored.key) for source in sources
        ):
            return stored.input
    return input
