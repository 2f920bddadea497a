"""A run over rows, from the first request to the table."""

import time
from dataclasses import dataclass, replace
from typing import Any

from ..api.throttle import WIDEST, Throttle
from ..errors import AnswerError
from ..journal.exchange import Exchange
from ..journal.holdings import Held
from ..journal.ownership import ROWS, Owner
from ..options import Options
from ..turn.context import TurnContext
from ..turn.keys import KeyForm
from ..turn.loop import Outcome, Request
from ..turn.sending import StreamSender
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from .fields import ERROR
from .runner import RowRunner
from .table import Added, Rows

PREVIEW_ROWS = 8
LOCAL_WIDTH = 2


@dataclass(frozen=True)
class TableTask:
    """What `--map` runs."""

    runner: RowRunner
    rows: Rows
    options: Options
    table_hash: str
    as_of: float | None
    """When its cell first had these rows' answers."""

    @property
    def spec(self) -> RequestSpec:
        return self.runner.requests.spec

    def identity(self, form: KeyForm) -> object:
        return [{"rows": self.table_hash}]

    @property
    def is_slow(self) -> bool:
        return bool(self.runner.waiting)

    def first_request(self, previous: Exchange | None) -> Request | None:
        groups = self.runner.groups()
        if not groups:
            return None
        requests = self.runner.requests
        spec, input = requests.build(groups[0], requests.blocks_of(groups[0]))
        return self.runner.answerer.first_request(spec, previous, input)

    async def run(self, context: TurnContext, previous: Exchange | None, state: TurnState) -> Outcome:
        """Rows are short, so they are streamed even in a job."""
        width = LOCAL_WIDTH if self.spec.endpoint.kind == "local" else WIDEST
        throttle = Throttle(self.options.concurrency or width, self.options.rpm)
        replay = replace(context.replay, owner=Owner(context.replay.owner.notebook, ROWS), as_of=self.as_of)
        if self.is_slow:
            state.begin()
        await self.runner.run(
            replace(context, sender=StreamSender(), throttle=throttle, replay=replay), throttle
        )
        as_of = self.as_of
        if as_of is None or self.spec.fresh:
            as_of = time.time() + 0.001  # an answer's time is rounded to this
        context.samples.hold(self.runner.requests.key, Held(as_of=as_of))
        progress = self.runner.progress
        if progress.failed == self.rows.count > 0:
            commonest, _ = progress.errors.most_common(1)[0]
            raise AnswerError(f"Every row failed. {commonest}\nCorrect that, and run the cell again.")
        columns = self._columns()
        progress.preview = self._preview(columns)
        return Outcome(None, self.rows.table(columns))

    def _columns(self) -> list[Added]:
        """The answer's columns, and last that of the errors."""
        kinds = self.runner.fields.kinds
        blank = tuple(None for _ in kinds)
        cells: list[tuple[Any, ...]] = []
        errors: list[str | None] = []
        for hash in self.runner.hashes:
            result = self.runner.results[hash]
            if isinstance(result, str):
                cells.append(blank)
                errors.append(result)
            else:
                cells.append(result)
                errors.append(None)
        columns = [
            Added(name, kind, [row[n] for row in cells]) for n, (name, kind) in enumerate(kinds.items())
        ]
        return [*columns, Added(ERROR, str, errors)]

    def _preview(self, columns: list[Added]) -> list[list[Any]]:
        if not self.runner.progress.failed:
            columns = columns[:-1]
        preview: list[list[Any]] = [["Row", *(column.name for column in columns)]]
        for row in range(min(PREVIEW_ROWS, self.rows.count)):
            preview.append(
                [self.runner.requests.template.label(row), *(column.values[row] for column in columns)]
            )
        return preview
