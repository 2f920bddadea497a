"""Asks for the rows that have no stored answer, as many isolated turns."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

from ..api.throttle import Throttle
from ..background_loop import all_of
from ..errors import AnswerError, InputError, InteractionsError, OfflineError, ServiceError
from ..journal.exchange import Exchange
from ..logs import logger
from ..steps import Json, StepDict, answer_text, wants_json
from ..turn.context import TurnContext
from ..turn.costs import Spend
from ..turn.estimates import is_hard_to_estimate
from ..turn.loop import Answerer, Outcome, run_to_end
from ..turn.samples import Samples
from ..turn.sending import NoSender
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from .packing import unpacked
from .requests import RowRequests
from .results import RowResults
from .survey import RowSurvey

HOPELESS = 20
"""So many failures in a row show that the rest would fail too."""
MOST_NOTICES = 8
RECORDED_AT_ONCE = 32


@dataclass
class RowRunner:
    """Gets a result for every row of one variant."""

    answerer: Answerer
    results: RowResults
    survey: RowSurvey
    _failures: int = 0

    @property
    def requests(self) -> RowRequests:
        return self.results.requests

    @property
    def pack(self) -> int:
        return self.results.tally.pack

    @property
    def spec(self) -> RequestSpec:
        return self.requests.spec

    async def count_stored(self, context: TurnContext) -> None:
        """The run begins: count the answers that planning found, and record them."""
        context.ledger.replayed.merge(self.survey.replayed)
        self.results.tally.spend.merge(self.survey.replayed)
        await self.record(context, self.survey.stored)

    async def ask_waiting(self, context: TurnContext, throttle: Throttle, most_at_once: int) -> None:
        """An error that ends the run is raised once the requests that were sent have their answers."""
        groups = self.results.groups()
        logger.info("Rows: %d replayed, %d requests to make", self.survey.replayed.requests, len(groups))
        if groups and context.ledger.budget is not None and await self._cost_is_unknown(context, groups[0]):
            await self._ask(context, groups.pop(0))
        queue = iter(groups)

        async def work() -> None:
            for group in queue:
                await self._ask(context, group)

        workers = [
            asyncio.create_task(work()) for _ in range(min(throttle.concurrency, most_at_once, len(groups)))
        ]
        try:
            await asyncio.gather(*workers)
        except InteractionsError as error:
            await throttle.close(error)
            raise (throttle.closed_by or error) from None
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.gather(*workers, return_exceptions=True)

    async def replay_begun(self, context: TurnContext) -> None:
        """Settle the rows whose stored answer takes more than one request, as after a repair. Nothing is sent."""
        for hash in [hash for hash in self.survey.stored if hash in self.results.waiting]:
            with suppress(OfflineError):
                await self._ask_alone(replace(context, sender=NoSender()), hash)

    async def take_answer(self, context: TurnContext, hash: str, answer: Exchange, problem: str) -> None:
        """Settle a row with what came for it in a batch."""
        spend = Spend()
        spend.add(answer.usage, answer.cost)
        self.results.tally.spend.merge(spend)
        cells = None
        if not problem:
            cells = await self._parsing(context, partial(self.results.cells_in, answer_text(answer.steps)))
        if cells is None:
            self.results.settle_and_show(hash, problem or "The answer does not fit the schema.")
        else:
            self.results.settle_answered(hash, cells, answer)

    async def input_of(self, context: TurnContext, hash: str) -> list[StepDict]:
        """Raises `InputError` if the row has changed since the run began."""
        return self.requests.build([hash], await self._blocks(context, [hash]))[1]

    async def _blocks(self, context: TurnContext, group: list[str]) -> list[list[Json]]:
        build = partial(self.requests.blocks_of, group)
        return await context.call(build, runs_user_code=self.requests.template.runs_user_code)

    async def record(self, context: TurnContext, keys: dict[str, str]) -> None:
        """Add stored answers to the output and the recording. `keys` are by the rows' hashes."""
        hashes = {key: hash for hash, key in keys.items()}
        answers = iter(context.replay.still_to_record(hashes, self.spec.endpoint.identity))
        while some := list(islice(answers, RECORDED_AT_ONCE)):
            exchanges = []
            for stored in some:
                with suppress(InputError):  # the row has changed since
                    input = await self.input_of(context, hashes[str(stored.key)])
                    exchanges.append(self.spec.draft(self.requests.previous, input, None).take_answer(stored))
            context.replay.record(exchanges, self.spec.private)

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
        await all_of(*(self._ask_alone(context, hash) for hash in group if hash in self.results.waiting))

    async def _ask_alone(self, context: TurnContext, hash: str) -> None:
        try:
            rows = await self._blocks(context, [hash])
            outcome, own = await self._turn(context, [hash], rows)
            if not answer_text(outcome.steps).strip():
                context.replay.retire(own.exchanges)
                raise AnswerError("The answer is empty.")
        except (ServiceError, AnswerError, InputError) as error:
            self._raise_if_hopeless(error)
            self.results.settle_and_show(hash, str(error).splitlines()[0])
            return
        assert outcome.tip
        if not self.answerer.is_plain:
            context.replay.keep(self.requests.entry(hash, "done", rows[0], "", outcome.tip, 1))
        self._failures = 0
        self.results.settle_answered(
            hash, await self._parsing(context, partial(self.results.fields.cells, outcome.value)), outcome.tip
        )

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
            if (cells := await self._parsing(context, partial(self.results.cells_in, text))) is not None:
                self.results.settle_answered(hash, cells, outcome.tip)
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
        own = self.results.state.children[self.requests.key_of(group[0])] = TurnState(spec.model)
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
            self._absorb(self.requests.key_of(group[0]))

    def _absorb(self, key: str) -> None:
        """Add a row's finished turn to the whole, and let go of its steps."""
        whole = self.results.state
        own = whole.children.pop(key)
        paid, replayed = own.totals()
        whole.has_notebooks_answer |= own.has_notebooks_answer
        whole.paid.merge(paid)
        whole.replayed.merge(replayed)
        self.results.tally.spend.merge(paid + replayed)
        whole.model, whole.source = own.model or whole.model, own.source or whole.source
        for member in own.family():
            whole.replayed_from = max(whole.replayed_from, member.replayed_from)
            whole.not_repeated |= {f"{key} {id}": done for id, done in member.not_repeated.items()}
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
        if self._failures >= HOPELESS and (not self.results.tally.asked or error.kind == "busy"):
            raise error

    async def _parsing(self, context: TurnContext, function: Callable[[], Any]) -> Any:
        return await context.call(
            function, runs_user_code=bool(self.spec.parser and self.spec.parser.runs_user_code)
        )
