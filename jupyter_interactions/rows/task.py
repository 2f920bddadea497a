"""A run over rows, from the first request to the table."""

import time
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from ..api.throttle import WIDEST, Throttle
from ..background_loop import all_of
from ..errors import AnswerError
from ..journal.exchange import Exchange
from ..journal.holdings import Held
from ..journal.ownership import ROWS, Owner
from ..options import RUN, VARIABLE, Options
from ..turn.context import TurnContext
from ..turn.keys import KeyForm
from ..turn.loop import Outcome, Request
from ..turn.sending import StreamSender
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from .batching import ask_in_batches
from .fields import ERROR
from .gold import Gold
from .runner import RowRunner
from .shared_files import most_at_once, upload_shared
from .table import Added, Rows

PREVIEW_ROWS = 8
LOCAL_WIDTH = 2


@dataclass(frozen=True)
class Part:
    """One variant's run over the rows."""

    runner: RowRunner
    table_hash: str
    as_of: float | None
    """When its cell first had these rows' answers."""
    likely_cost: float


@dataclass(frozen=True)
class TableTask:
    """What `--map` runs."""

    parts: list[Part]
    rows: Rows
    options: Options
    golds: list[Gold]

    @property
    def spec(self) -> RequestSpec:
        return self.parts[0].runner.spec

    def identity(self, form: KeyForm) -> object:
        identity: list[object] = [{"rows": part.table_hash} for part in self.parts]
        if self.options.tier == "batch":
            identity.append("batch")
        return identity + [repr(gold) for gold in self.golds]

    @property
    def is_slow(self) -> bool:
        return any(part.runner.results.waiting for part in self.parts)

    def first_request(self, previous: Exchange | None) -> Request | None:
        for part in self.parts:
            runner = part.runner
            if groups := runner.results.groups():
                spec, input = runner.requests.build(groups[0], runner.requests.blocks_of(groups[0]))
                return runner.answerer.first_request(spec, previous, input)
        return None

    async def run(self, context: TurnContext, previous: Exchange | None, state: TurnState) -> Outcome:
        progress = self.parts[0].runner.results.progress
        if self.is_slow:
            state.begin()
        progress.start()
        await self._ask(context)
        if progress.failed == progress.total - progress.skipped > 0:
            commonest, _ = progress.errors.most_common(1)[0]
            raise AnswerError(f"Every row failed. {commonest}\nCorrect that, and run the cell again.")
        columns = self._columns()
        progress.preview = self._preview(columns)
        progress.scored = [gold.score([part.runner for part in self.parts]) for gold in self.golds]
        if not self.options.compares:
            return Outcome(None, self.rows.table(columns))
        return Outcome(
            None, self.rows.at(list(range(self.rows.count)) * len(self.parts)).table(columns, VARIABLE)
        )

    async def _ask(self, context: TurnContext) -> None:
        """Each model has one throttle, since the service limits each apart."""
        throttles: dict[str, Throttle] = {}
        for part in self.parts:
            width = LOCAL_WIDTH if part.runner.spec.endpoint.kind == "local" else WIDEST
            throttles[part.runner.spec.model] = Throttle(self.options.concurrency or width, self.options.rpm)
        await all_of(
            *(self._ask_part(context, part, throttles[part.runner.spec.model]) for part in self.parts)
        )

    async def _ask_part(self, context: TurnContext, part: Part, throttle: Throttle) -> None:
        """Rows are short, so they are streamed even in a job."""
        runner, as_of = part.runner, part.as_of
        owner = Owner(context.replay.owner.notebook, ROWS)
        context = replace(context, replay=replace(context.replay, owner=owner, as_of=as_of))
        await runner.count_stored(context)
        context = replace(context, shared_files=await upload_shared(context, runner))
        if self.options.tier == "batch":
            if runner.spec.fresh:  # a later kernel may collect them, and the cell then takes the latest
                context.samples.hold(runner.requests.key, Held())
            await ask_in_batches(context, runner, part.likely_cost)
        else:
            context = replace(context, sender=StreamSender(), throttle=throttle)
            await runner.ask_waiting(context, throttle, most_at_once(context, runner))
        if as_of is None or runner.spec.fresh:
            as_of = time.time() + 0.001  # an answer's time is rounded to this
        context.samples.hold(runner.requests.key, Held(as_of=as_of))

    def _columns(self) -> list[Added]:
        """Those of what varies, then the answer's, and last that of the errors."""
        runners = [part.runner for part in self.parts]
        columns = []
        for name in runners[0].results.tally.variant:
            values = chain.from_iterable(
                [runner.results.tally.variant[name]] * self.rows.count for runner in runners
            )
            columns.append(Added(name, int if name == RUN else str, list(values)))
        for name, kind in runners[0].results.fields.kinds.items():
            columns.append(
                Added(name, kind, [value for runner in runners for value in runner.results.column(name)])
            )
        return [
            *columns,
            Added(ERROR, str, [error for runner in runners for error in runner.results.errors()]),
        ]

    def _preview(self, columns: list[Added]) -> list[list[Any]]:
        """Failed rows first. A row's variants stand together."""
        count, errors = self.rows.count, columns[-1].values
        failed = list(islice((place for place, error in enumerate(errors) if error), PREVIEW_ROWS))
        places = (part * count + row for row in range(count) for part in range(len(self.parts)))
        others = (place for place in places if not errors[place])
        if not failed:
            columns = columns[:-1]
        preview: list[list[Any]] = [["Row", *(column.name for column in columns)]]
        for place in islice(chain(failed, others), PREVIEW_ROWS):
            label = self.parts[place // count].runner.requests.template.label(place % count)
            preview.append([label, *(column.values[place] for column in columns)])
        return preview
