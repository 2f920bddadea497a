"""An agent that edits what it has read must still replay. So its own later edits are no difference."""

from ..journal.exchange import Exchange
from ..steps import StepDict
from .context import TurnContext
from .keys import Keys, is_stored
from .spec import RequestSpec


def left_by_later_edit(context: TurnContext, name: str, fingerprint: str, since: Exchange, turn: str) -> bool:
    """Whether this notebook's agent brought a file or variable to that fingerprint, after the exchange that read it."""
    replay, cell = context.replay, context.cell
    if replay.left_at(fingerprint) > since.created:
        return True
    notebooks = {replay.owner.notebook, replay.journal.notebook_of(since.id)}
    for change in replay.calls.changes_to(name):
        if change.fingerprint != fingerprint or change.time < since.created:
            continue
        if change.turn == turn or (change.notebook in notebooks and not cell.is_below(change.cell)):
            return True
    return False


def input_before_edits(
    context: TurnContext, spec: RequestSpec, previous: Exchange | None, input: list[StepDict]
) -> list[StepDict]:
    """A turn's stored input, if it differs from this one only in attachments that the turn went on to edit."""
    replay = context.replay
    replay.calls.watch(*(name for name, _ in spec.attached.values()))
    turns = {change.turn for name, _ in spec.attached.values() for change in replay.calls.changes_to(name)}
    if spec.fresh or not turns or is_stored(replay, spec, previous, input):
        return input
    for stored in replay.journal.latest_with_keys(sorted(turns), spec.endpoint.identity):
        if not stored.key or not stored.key.startswith(
            Keys(replay, spec).request_hash(previous, stored.input)
        ):
            continue
        now, then = input[0]["content"], stored.input[0]["content"]
        changed = [block for block, old in zip(now, then, strict=False) if block != old]
        sources = [spec.attached.get(block.get("text", "").partition("\n")[0]) for block in changed]
        if len(now) == len(then) and all(
            source and left_by_later_edit(context, *source, stored, stored.key) for source in sources
        ):
            return stored.input
    return input
