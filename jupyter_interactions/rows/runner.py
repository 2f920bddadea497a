"""Many isolated turns: those that are stored are read in bulk, and the rest are asked together."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

from ..api.throttle import Throttle
from ..background_loop import all_of
from ..errors import AnswerError, InputError, InteractionsError, OfflineError, ServiceError
from ..journal.exchange import Exchange
from ..journal.replay import Replay
from ..logs import logger
from ..steps import Json, StepDict, Usage, answer_text, clip, open_calls, readable, user_input, wants_json
from ..turn.context import TurnContext
from ..turn.costs import Spend, budget_price
from ..turn.estimates import Estimator, is_hard_to_estimate
from ..turn.loop import Answerer, Outcome, run_to_end
from ..turn.progress import Progress, Tally
from ..turn.samples import Samples
from ..turn.sending import NoSender
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from .fields import Fields
from .packing import unpacked
from .requests import EntryKind, RowRequests
from .template import BlankRow

LIKELY_OUTPUT = {"minimal": 40, "low": 150, None: 300, "medium": 600, "high": 1500, "xhigh": 3000}
"""A guess at a row's tokens of thought and answer at each thinking level, until some row has been answered."""
HOPELESS = 20
"""So many failures in a row show that the rest would fail too."""
MOST_NOTICES = 8
RECORDED_AT_ONCE = 32

Cells = tuple[Any, ...]


@dataclass
class RowRunner:
    """Gets a result for every row of one variant. `survey`, `find_stored` and `estimate` are part of planning, and only read."""

    requests: RowRequests
    answerer: Answerer
    fields: Fields
    state: TurnState
    progress: Progress
    tally: Tally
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
    _replayed: Spend = field(default_factory=Spend)
    """The answers that were read in bulk."""

    @property
    def pack(self) -> int:
        return self.tally.pack

    @property
    def spec(self) -> RequestSpec:
        return self.requests.spec

    def survey(self, estimator: Estimator) -> None:
        for row in range(self.requests.template.count):
            try:
                hash, blocks = self.requests.name(row)
            except InputError as error:
                hash = f"row {row}"
                self._copies[hash] = 1
                self.waiting[hash] = row
                self._settle_unsendable(hash, error)
            else:
                self._copies[hash] += 1
                self.waiting.setdefault(hash, row)
                if row % 10 == 0 or not self._sizes:
                    self._sizes.append(estimator.tokens(blocks))
            self.hashes.append(hash)

    def key_of(self, hash: str, kind: EntryKind = "1") -> str:
        return f"{self.requests.request_hash(hash)}.{kind}"

    def find_stored(self, replay: Replay, in_batches: Container[str]) -> int:
        """Settle the rows whose answers are stored, and count them. One that called tools is left to the turn loop.

        A row whose key is `in_batches` waits for that answer.
        """
        wanted = [hash for hash in self.waiting if self.key_of(hash) not in in_batches]
        kinds = self._entry_kinds()
        if replay.as_of is not None and len(kinds) > 1:  # what the cell had comes first, of whichever kind
            self._take_stored(replay, wanted, kinds, replay.as_of)
        self._take_stored(replay, wanted, kinds, math.inf)
        return self._replayed.requests

    def _take_stored(self, replay: Replay, wanted: list[str], kinds: list[EntryKind], until: float) -> None:
        for kind in kinds:
            hashes = {self.key_of(hash, kind): hash for hash in wanted if hash in self.waiting}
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
                    self.state.count_replay(answer, stored.origin)
                    self._replayed.add(Usage(**answer["usage"]), answer["cost"])
                    self.tally.note_answer(
                        answer["model"], answer["source"], answer["created"], self._copies[hash]
                    )

    def estimate(self, estimator: Estimator, in_batches: Container[str]) -> tuple[int, float]:
        """The rows that would be sent, and their likely cost. Answered rows say how long an answer is."""
        spec, known = self.spec, self._replayed
        count = sum(hash not in self._stored and self.key_of(hash) not in in_batches for hash in self.waiting)
        if not count or spec.endpoint.embedded:
            return count, 0.0
        if known.requests and known.usage.total:
            return count, count * budget_price(spec.model, known.usage // known.requests, spec.tier)
        config = spec.generation_config
        output = min(LIKELY_OUTPUT[config.get("thinking_level")], config.get("max_output_tokens", math.inf))
        return count, count * budget_price(
            spec.model, Usage(input=self.input_tokens(estimator), output=output), spec.tier
        )

    def input_tokens(self, estimator: Estimator) -> int:
        """Of a typical row."""
        requests = self.requests
        shared = estimator.input_of(
            requests.previous, self.spec.settings, [user_input(*requests.shared)]
        ).input
        return shared // self.pack + sum(self._sizes) // max(1, len(self._sizes))

    def column(self, name: str) -> list[Any]:
        """One field of every row's answer, once the run has ended."""
        place = list(self.fields.kinds).index(name)
        results = map(self.results.__getitem__, self.hashes)
        return [None if isinstance(result, str) else result[place] for result in results]

    def errors(self) -> list[str | None]:
        results = map(self.results.__getitem__, self.hashes)
        return [result if isinstance(result, str) else None for result in results]

    @property
    def unanswered(self) -> int:
        """The waiting rows that have no stored answer, nor the start of one."""
        return sum(hash not in self._stored for hash in self.waiting)

    def groups(self) -> list[list[str]]:
        """The waiting rows, as they go into requests."""
        hashes = list(self.waiting)
        return [hashes[start : start + self.pack] for start in range(0, len(hashes), self.pack)]

    async def count_stored(self, context: TurnContext) -> None:
        """The run begins: count the answers that planning found, and record them."""
        context.ledger.replayed.merge(self._replayed)
        self.tally.spend.merge(self._replayed)
        await self.record(context, self._stored)

    async def ask_waiting(self, context: TurnContext, throttle: Throttle, most_at_once: int) -> None:
        """An error that ends the run is raised once the requests that were sent have their answers."""
        groups = self.groups()
        logger.info("Rows: %d replayed, %d requests to make", self._replayed.requests, len(groups))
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
        for hash in [hash for hash in self._stored if hash in self.waiting]:
            with suppress(OfflineError):
                await self._ask_alone(replace(context, sender=NoSender()), hash)

    async def take_answer(self, context: TurnContext, hash: str, answer: Exchange, problem: str) -> None:
        """Settle a row with what came for it in a batch."""
        spend = Spend()
        spend.add(answer.usage, answer.cost)
        self.tally.spend.merge(spend)
        cells = None
        if not problem:
            cells = await self._parsing(context, partial(self._cells_in, answer_text(answer.steps)))
        if cells is None:
            self._settle_and_show(hash, problem or "The answer does not fit the schema.")
        else:
            self._settle_answered(hash, cells, answer)

    async def input_of(self, context: TurnContext, hash: str) -> list[StepDict]:
        """Raises `InputError` if the row has changed since the run began."""
        return self.requests.build([hash], await self._blocks(context, [hash]))[1]

    def fail(self, hash: str, problem: str) -> None:
        self._settle_and_show(hash, problem)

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
        self._settle_answered(
            hash, await self._parsing(context, partial(self.fields.cells, outcome.value)), outcome.tip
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
            if (cells := await self._parsing(context, partial(self._cells_in, text))) is not None:
                self._settle_answered(hash, cells, outcome.tip)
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
        own = self.state.children[self.key_of(group[0])] = TurnState(spec.model)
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
            self._absorb(self.key_of(group[0]))

    def _absorb(self, key: str) -> None:
        """Add a row's finished turn to the whole, and let go of its steps."""
        whole = self.state
        own = whole.children.pop(key)
        paid, replayed = own.totals()
        whole.has_notebooks_answer |= own.has_notebooks_answer
        whole.paid.merge(paid)
        whole.replayed.merge(replayed)
        self.tally.spend.merge(paid + replayed)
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
        if self._failures >= HOPELESS and (not self.tally.asked or error.kind == "busy"):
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
            self.tally.failed += copies
            progress.errors[clip(result, 160)] += copies

    def _settle_unsendable(self, hash: str, error: InputError) -> None:
        if not isinstance(error, BlankRow):
            self._settle_and_show(hash, str(error).splitlines()[0])
            return
        self._settle(hash, tuple(None for _ in self.fields.kinds))
        self.progress.skipped += 1
        self.tally.skipped += 1

    def _settle_answered(self, hash: str, cells: Cells, answer: Exchange) -> None:
        self.tally.note_answer(answer.model, answer.source, answer.created, self._copies[hash])
        self._settle_and_show(hash, cells)

    def _settle_and_show(self, hash: str, result: Cells | str) -> None:
        label = self.requests.template.label(self.waiting[hash])
        self._settle(hash, result)
        if isinstance(result, str):
            self.progress.latest.append((label, clip(result, 100), True))
        else:
            self.progress.latest.append((label, clip(readable(list(result)), 100), False))
        self.state.changed()
