"""The files that every row's request holds."""

from ..errors import NoKeyError
from ..turn.context import TurnContext
from ..turn.uploads import SharedFiles
from .runner import RowRunner

SMALLEST_UPLOAD = 100_000
"""Characters of base64. A smaller file costs less to send again than to upload."""
FEWEST_REQUESTS = 4
MOST_IN_FLIGHT = 50_000_000
"""Characters of shared content in all the requests that are under way."""


async def upload_shared(context: TurnContext, runner: RowRunner) -> SharedFiles:
    """So that each crosses the network once."""
    spec = runner.spec
    blocks = [block for block in runner.requests.shared if len(block.get("data", "")) >= SMALLEST_UPLOAD]
    if not blocks or not spec.may_upload or spec.endpoint.embedded or context.settings.offline:
        return {}
    if runner.survey.unanswered < FEWEST_REQUESTS * runner.pack:
        return {}
    try:
        client = await context.client(spec.endpoint)
    except NoKeyError:  # the first row meets it too, and says why no stored answer fits
        return {}
    return await context.uploads.share(blocks, client, runner.results.state)


def most_at_once(context: TurnContext, runner: RowRunner) -> int:
    """Fewer requests start together if each holds much that is not uploaded."""
    size = 1
    for block in runner.requests.shared:
        if id(block) not in context.shared_files:
            size += len(block.get("data") or block.get("text") or "")
            size += 0 if runner.spec.may_upload else block.get("size", 0)
    return max(2, MOST_IN_FLIGHT // size)
