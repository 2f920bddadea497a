"""Many isolated turns: those that are stored are read in bulk, and the rest are asked together."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ..api.throttle import Throttle
from ..background_loop import all_of
from ..errors import AnswerError, InputError, InteractionsError, ServiceError
from ..journal.replay import Replay
from ..logs import logger
from ..steps import Json, Usage, answer_text, clip, open_calls, readable, user_input, wants_json
from ..turn.context import TurnContext
from ..turn.costs import budget_price
from ..turn.estimates import Estimator, is_hard_to_estimate
from ..turn.loop import Answerer, Outcome, run_to_end
from ..turn.samples import Samples
from ..turn.spec import RequestSpec
from ..turn.state import Progress, TurnState
from .fields import Fields
from .packing import unpacked
from .requests import EntryKind, RowRequests

LIKELY_OUTPUT = 300
"""Tokens of thought and answer for a row, until some row has been answered."""
HOPELESS = 20
"""So many failures in a row show that the rest would fail too."""
MOST_NOTICES = 8

Cells = tuple[Any, ...]


@dataclass
class RowRunner:
    """Gets a result for every row. `survey`, `find_stored` and `estimate` are part of planning, and only read."""

    requests: RowRequests
    answerer: Answerer
    fields: Fields
    state: TurnState
    progress: Progress
    pack: int
    hashes: list[str] = field(default_factory=list)
    """For each row."""
    results: dict[str, Cells | str] = field(default_factory=dict)
    """By hash: cells, or an error."""
    waiting: dict[str, int] = field(default_factory=dict)
    """The first row of each request that has no result yet."""
    _copies: Counter[str] = field(default_factory=Counter)
    _stored: dict[str, str] = field(default_factory=dict)
    """The key of each row that has a stored answer, or the start of one."""
    _sizes: list[int] = field(default_factory=list)
    """The tokens of every tenth row."""
    _failures: int = 0

    @property
    def spec(self) -> RequestSpec:
        return self.requests.spec

    def survey(self, estimator: Estimator) -> None:
        for row in range(self.progress.total):
            try:
                hash, blocks = self.requests.name(row)
            except InputError as error:
                hash = f"row {row}"
                self._copies[hash] = 1
                self.waiting[hash] = row
                self._settle_and_show(hash, str(error).splitlines()[0])
            else:
                self._copies[hash] += 1
                self.waiting.setdefault(hash, row)
                if row % 10 == 0 or not self._sizes:
                    self._sizes.append(estimator.tokens(blocks))
            self.hashes.append(hash)

    def find_stored(self, replay: Replay) -> None:
        """Settle the rows whose answers are stored. One that called tools is left to the turn loop."""
        kinds = self._entry_kinds()
        if replay.as_of is not None and len(kinds) > 1:  # what the cell had comes first, of whichever kind
            self._take_stored(replay, kinds, replay.as_of)
        self._take_stored(replay, kinds, math.inf)

    def _take_stored(self, replay: Replay, kinds: list[EntryKind], until: float) -> None:
        for kind in kinds:
            hashes = {f"{self.requests.request_hash(hash)}.{kind}": hash for hash in self.waiting}
            for stored in replay.find(hashes, self.spec.endpoint.identity):
                assert stored.key
                hash, answer = hashes[stored.key], stored.answer
                if answer["created"] > until:
                    continue
                self._stored[hash] = stored.key
                if kind == "done" or answer["status"] != "completed" or open_calls(answer["steps"]):
                    continue
                if (cells := self._cells_in(answer_text(answer["steps"]))) is not None:
                    self._settle(hash, cells)
                    self.state.count_replay(answer)

    def estimate(self, estimator: Estimator) -> tuple[int, float]:
        """The rows that would be sent, and their likely cost: that of the answered ones, if there are any."""
        spec, known = self.spec, self.state.replayed
        count = len(self.waiting.keys() - self._stored.keys())
        if not count or spec.endpoint.embedded:
            return count, 0.0
        if known.requests and known.cost:
            return count, count * known.cost / known.requests
        shared = estimator.input_of(
            self.requests.previous, spec.settings, [user_input(*self.requests.shared)]
        ).input
        output = min(LIKELY_OUTPUT, spec.generation_config.get("max_output_tokens", LIKELY_OUTPUT))
        usage = Usage(input=shared // self.pack + sum(self._sizes) // len(self._sizes), output=output)
        return count, count * budget_price(spec.model, usage, spec.tier)

    def groups(self) -> list[list[str]]:
        """The waiting rows, as they go into requests."""
        hashes = list(self.waiting)
        return [hashes[start : start + self.pack] for start in range(0, len(hashes), self.pack)]

    async def run(self, context: TurnContext, throttle: Throttle) -> None:
        """An error that ends the run is raised once the requests that were sent have their answers."""
        context.ledger.replayed.merge(self.state.replayed)
        if context.replay.recording:
            await self._record_stored(context)
        groups = self.groups()
        logger.info("Rows: %d replayed, %d requests to make", self.state.replayed.requests, len(groups))
        self.progress.start()
        if groups and context.ledger.budget is not None and await self._cost_is_unknown(context, groups[0]):
            await self._ask(context, groups.pop(0))
        queue = iter(groups)

        async def work() -> None:
            for group in queue:
                await self._ask(context, group)

        workers = [asyncio.create_task(work()) for _ in range(min(throttle.concurrency, len(groups)))]
        try:
            await asyncio.gather(*workers)
        except InteractionsError:
            await throttle.close()
            raise
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    def _entry_kinds(self) -> list[EntryKind]:
        if self.spec.fresh:
            return []
        if not self.answerer.is_plain:
            return ["done"]
        if self.pack > 1:
            return ["1", "packed"]
        return ["1"]

    async def _blocks(self, context: TurnContext, group: list[str]) -> list[list[Json]]:
        build = partial(self.requests.blocks_of, group)
        return await context.call(build, runs_user_code=self.requests.template.runs_user_code)

    async def _record_stored(self, context: TurnContext) -> None:
        for hash, key in self._stored.items():
            with suppress(InputError):  # the row has changed since
                spec, input = self.requests.build([hash], await self._blocks(context, [hash]))
                draft = spec.draft(self.requests.previous, input, key)
                if context.replay.recall(draft):
                    context.replay.record([draft], spec.private)

    async def _cost_is_unknown(self, context: TurnContext, group: list[str]) -> bool:
        """Whether one request should go first, to learn what a document or video really costs."""
        if self.spec.endpoint.embedded:
            return False
        try:
            _, input = self.requests.build(group, await self._blocks(context, group))
        except InputError:
            return False
        return is_hard_to_estimate({}, input)

    async def _ask(self, context: TurnContext, group: list[str]) -> None:
        if len(group) > 1:
            await self._ask_together(context, group)
        await all_of(*(self._ask_alone(context, hash) for hash in group if hash in self.waiting))

    async def _ask_alone(self, context: TurnContext, hash: str) -> None:
        try:
            rows = await self._blocks(context, [hash])
            outcome, own = await self._turn(context, [hash], rows)
            if not answer_text(outcome.steps).strip():
                context.replay.retire(own.exchanges)
                raise AnswerError("The answer is empty.")
        except (ServiceError, AnswerError, InputError) as error:
            self._raise_if_hopeless(error)
            self._settle_and_show(hash, str(error).splitlines()[0])
            return
        assert outcome.tip
        if not self.answerer.is_plain:
            context.replay.keep(self.requests.entry(hash, "done", rows[0], "", outcome.tip, 1))
        self._failures = 0
        self._settle_and_show(hash, await self._parsing(context, partial(self.fields.cells, outcome.value)))

    async def _ask_together(self, context: TurnContext, group: list[str]) -> None:
        try:
            rows = await self._blocks(context, group)
            outcome, own = await self._turn(context, group, rows)
        except (ServiceError, AnswerError, InputError) as error:
            self._raise_if_hopeless(error)
            return
        assert outcome.tip
        answers = unpacked(outcome.value, as_json=wants_json(self.spec.settings))
        entries = []
        for id, (hash, blocks) in enumerate(zip(group, rows, strict=True), 1):
            text = answers.get(id, "")
            if (cells := await self._parsing(context, partial(self._cells_in, text))) is not None:
                self._settle_and_show(hash, cells)
                entries.append(self.requests.entry(hash, "packed", blocks, text, outcome.tip, len(group)))
        if entries:
            context.replay.keep(*entries)
            context.replay.record(entries, self.spec.private)
        else:
            context.replay.retire(own.exchanges)

    async def _turn(
        self, context: TurnContext, group: list[str], rows: list[list[Json]]
    ) -> tuple[Outcome, TurnState]:
        spec, input = self.requests.build(group, rows)
        if len(group) == 1 and self.answerer.is_plain:
            spec = replace(spec, first_hash=self.requests.request_hash(group[0]))
        sample = 1 if spec.first_hash else self.requests.sample
        context = replace(context, samples=Samples(sample))
        own = self.state.children[group[0]] = TurnState(spec.model)
        try:
            work = self.answerer.answer(context, spec, self.requests.previous, input, own)
            outcome = await run_to_end(context, own, work)
            if outcome.is_cut_short and len(group) == 1:
                raise AnswerError("The answer was cut short.")
            return outcome, own
        except AnswerError:  # the row's last request is made anew when the cell runs again
            for member in own.family():
                if member.status != "completed":
                    context.replay.retire(member.exchanges[-1:])
            raise
        finally:
            self._absorb(group[0])

    def _absorb(self, hash: str) -> None:
        """Add a row's finished turn to the whole, and let go of its steps."""
        whole = self.state
        own = whole.children.pop(hash)
        paid, replayed = own.totals()
        whole.paid.merge(paid)
        whole.replayed.merge(replayed)
        whole.model, whole.source = own.model or whole.model, own.source or whole.source
        for member in own.family():
            whole.replayed_from = max(whole.replayed_from, member.replayed_from)
            whole.not_repeated |= {f"{hash} {id}": done for id, done in member.not_repeated.items()}
            for notice in member.notices:
                if len(whole.notices) < MOST_NOTICES:
                    whole.note(notice)

    def _raise_if_hopeless(self, error: InteractionsError) -> None:
        """Raise an error that every row would meet."""
        self._failures += 1
        if not isinstance(error, ServiceError):
            return
        if error.stops_all or error.kind == "model":
            raise error
        nothing_works = self.progress.done == self.progress.failed and not self.state.replayed.requests
        if self._failures >= HOPELESS and (nothing_works or error.kind == "busy"):
            raise error

    async def _parsing(self, context: TurnContext, function: Callable[[], Any]) -> Any:
        return await context.call(
            function, runs_user_code=bool(self.spec.parser and self.spec.parser.runs_user_code)
        )

    def _cells_in(self, text: str) -> Cells | None:
        """None if the text is no answer."""
        if not text.strip():
            return None
        try:
            if self.spec.parser:
                return self.fields.cells(self.spec.parser.parse(text))
            return self.fields.cells(text)
        except ValueError:
            return None

    def _settle(self, hash: str, result: Cells | str) -> None:
        progress, copies = self.progress, self._copies[hash]
        self.results[hash] = result
        del self.waiting[hash]
        progress.done += copies
        if isinstance(result, str):
            progress.failed += copies
            progress.errors[clip(result, 160)] += copies

    def _settle_and_show(self, hash: str, result: Cells | str) -> None:
        label = self.requests.template.label(self.waiting[hash])
        self._settle(hash, result)
        if isinstance(result, str):
            self.progress.latest.append((label, clip(result, 100), True))
        else:
            self.progress.latest.append((label, clip(readable(list(result)), 100), False))
        self.state.changed()
