"""Many isolated turns: those that the journal holds are read in bulk, and the rest are asked together."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..api.throttle import Throttle
from ..errors import AnswerError, InputError, InteractionsError, ServiceError
from ..journal.exchange import Exchange, answer_of
from ..steps import Json, Usage, answer_text, clip, digest, model_output, open_calls, user_input
from ..threads import all_of
from ..turn.context import Ordinals, RequestSpec, TurnContext
from ..turn.costs import Spend, budget_price
from ..turn.estimates import Estimator, is_hard_to_estimate
from ..turn.loop import Outcome, Performer, run_turn
from ..turn.state import Progress, TurnState
from .packing import packed_blocks, packed_spec, unpacked

LIKELY_OUTPUT = 300
"""Tokens of thought and answer for a row, until some row has been answered."""
HOPELESS = 20
"""So many failures in a row show that the rest would fail too."""


@dataclass
class RowRunner:
    spec: RequestSpec
    previous: Exchange | None
    shared: list[Json]
    """The blocks that every request starts with."""
    blocks: Callable[[int], list[Json]]
    label: Callable[[int], str]
    cells: Callable[[Any], tuple[Any, ...]]
    state: TurnState
    progress: Progress
    pack: int = 1
    perform: Performer | None = None
    hashes: list[str] = field(default_factory=list)
    """For each row. Identical rows share one."""
    results: dict[str, tuple[Any, ...] | str] = field(default_factory=dict)
    """Cells, or an error."""
    waiting: dict[str, int] = field(default_factory=dict)
    """The first row of each request that has no result yet."""
    _copies: Counter[str] = field(default_factory=Counter)
    _begun: set[str] = field(default_factory=set)
    _sizes: list[int] = field(default_factory=list)
    """The tokens of every tenth row."""
    _seed: str = ""
    _prompts: dict[str, Json] = field(default_factory=dict)
    """The prompts of the rows that are being asked and will need an entry of their own."""
    _failures: int = 0

    def survey(self, estimator: Estimator) -> None:
        """Name each row's request. Its input is made again when it is sent, so that memory stays small."""
        self._seed = seed = digest(
            self.spec.fingerprint, self.previous and self.previous.id, self.shared, self.spec.who
        )
        for row in range(self.progress.total):
            try:
                hash = digest(seed, blocks := self.blocks(row))
            except InputError as error:
                self._copies[hash := f"row {row}"] = 1
                self._settle(hash, row, str(error).splitlines()[0])
            else:
                self._copies[hash] += 1
                self.waiting.setdefault(hash, row)
                if row % 10 == 0 or not self._sizes:
                    self._sizes.append(estimator.tokens(blocks))
            self.hashes.append(hash)

    def recall(self, context: TurnContext) -> None:
        kinds = ["done"] if self.perform else ["1", "packed"] if self.pack > 1 else ["1"]
        counts, cost, found = [0, 0, 0, 0], 0.0, Spend()
        for kind in () if self.spec.fresh else kinds:
            for hash, answer in self._stored(context, kind):
                self._begun.add(hash)
                if kind == "done" or answer["status"] != "completed" or open_calls(answer["steps"]):
                    continue  # its tools run again, in the turn loop
                if self._take(hash, answer_text(answer["steps"]), quiet=True):
                    counts = [a + b for a, b in zip(counts, answer["usage"].values(), strict=True)]
                    found.requests, cost = found.requests + 1, cost + (answer["cost"] or 0)
                    found.unpriced += answer["cost"] is None
                    self.state.replayed_from = max(self.state.replayed_from, answer["created"])
                    self.state.model, self.state.source = answer["model"], answer["source"]
        found.usage, found.dollars = Usage(*counts), cost
        self.state.replayed.merge(found)
        context.ledger.replayed.merge(found)

    def estimate(self, estimator: Estimator) -> tuple[int, float]:
        """The rows that would be sent, and their likely cost: that of the answered ones, if there are any."""
        count, known = len(self.waiting.keys() - self._begun), self.state.replayed
        if not count or self.spec.endpoint.embedded:
            return count, 0.0
        if known.requests and known.cost:
            return count, count * known.cost / known.requests
        context = estimator.input_of(self.previous, self.spec.settings, self.shared).input
        output = min(
            LIKELY_OUTPUT,
            self.spec.settings.get("generation_config", {}).get("max_output_tokens", LIKELY_OUTPUT),
        )
        usage = Usage(input=context // self.pack + sum(self._sizes) // len(self._sizes), output=output)
        tier = self.spec.settings.get("service_tier")
        return count, count * budget_price(self.spec.model, usage, tier)

    def groups(self) -> list[list[str]]:
        hashes = list(self.waiting)
        return [hashes[start : start + self.pack] for start in range(0, len(hashes), self.pack)]

    def request(self, group: list[str]) -> tuple[RequestSpec, list[Json]]:
        """Raises `InputError` if a row is no longer what its hash was made from."""
        rows = [self.blocks(self.waiting[hash]) for hash in group]
        if [digest(self._seed, blocks) for blocks in rows] != group:
            raise InputError("Not sent: this row or its file changed after the run began.")
        if self.perform or len(group) > 1:
            self._prompts |= {hash: blocks[-1] for hash, blocks in zip(group, rows, strict=True)}
        if len(rows) == 1:
            return self.spec, [user_input(*self.shared, *rows[0])]
        return packed_spec(self.spec), [user_input(*self.shared, *packed_blocks(rows))]

    async def run(self, context: TurnContext, throttle: Throttle) -> None:
        """An error that ends the run is raised once the requests that were sent have their answers."""
        groups = self.groups()
        self.progress.start()
        if groups and context.ledger.budget is not None and self._cost_is_unknown(groups[0]):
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

    def _cost_is_unknown(self, group: list[str]) -> bool:
        """Whether one request should go first, to learn what a document or video really costs."""
        with suppress(InputError):
            return not self.spec.endpoint.embedded and is_hard_to_estimate({}, self.request(group)[1])
        return False

    async def _ask(self, context: TurnContext, group: list[str]) -> None:
        if len(group) > 1:
            await self._ask_together(context, group)
        await all_of(*(self._ask_alone(context, hash) for hash in group if hash in self.waiting))

    async def _ask_alone(self, context: TurnContext, hash: str) -> None:
        try:
            outcome, own = await self._turn(context, [hash])
            if own.status == "incomplete":
                raise AnswerError("The answer was cut short.")
            if not answer_text(outcome.tip.steps).strip():
                context.replay.retire(own.exchanges)
                raise AnswerError("The answer is empty.")
        except (ServiceError, AnswerError, InputError) as error:
            self._check_hope(error)
            self._settle(hash, self.waiting[hash], str(error).splitlines()[0])
            return
        if self.perform:
            context.replay.keep(self._note(hash, "done", "", outcome.tip, 1))
        self._failures = 0
        self._settle(hash, self.waiting[hash], self.cells(outcome.value))

    async def _ask_together(self, context: TurnContext, group: list[str]) -> None:
        try:
            outcome, own = await self._turn(context, group)
        except (ServiceError, AnswerError, InputError) as error:
            self._check_hope(error)
            return
        answers = unpacked(outcome.value, as_json="response_format" in self.spec.settings)
        notes = []
        for id, hash in enumerate(group, 1):
            note = self._note(hash, "packed", answers.get(id, ""), outcome.tip, len(group))
            notes += [note] * self._take(hash, answers.get(id, ""))
        context.replay.keep(*notes) if notes else context.replay.retire(own.exchanges)
        context.replay.record(notes, self.spec.private)

    async def _turn(self, context: TurnContext, group: list[str]) -> tuple[Outcome, TurnState]:
        whole, own = self.state, TurnState(self.spec.model)
        spec, input = self.request(group)
        context = replace(context, ordinals=Ordinals())
        whole.children[group[0]] = own
        try:
            if self.perform:
                return await self.perform(context, spec, self.previous, input, own), own
            return await run_turn(
                context, spec, self.previous, input, own, group[0] if len(group) == 1 else None
            ), own
        finally:
            paid, replayed = whole.children.pop(group[0]).totals()
            whole.paid.merge(paid)
            whole.replayed.merge(replayed)
            whole.replayed_from = max(whole.replayed_from, *(member.replayed_from for member in own.family()))
            for member in own.family():
                whole.not_repeated |= {f"{group[0]} {id}": done for id, done in member.not_repeated.items()}
            whole.model, whole.source = own.model or whole.model, own.source or whole.source
            for notice in (
                notice for member in own.family() for notice in member.notices if len(whole.notices) < 8
            ):
                whole.note(notice)

    def _check_hope(self, error: InteractionsError) -> None:
        """Raise an error that every row would meet."""
        self._failures += 1
        if not isinstance(error, ServiceError):
            return
        nothing_works = self.progress.done == self.progress.failed and not self.state.replayed.requests
        if (
            error.stops_all
            or error.kind == "model"
            or (self._failures >= HOPELESS and (nothing_works or error.kind == "busy"))
        ):
            raise error

    def _stored(self, context: TurnContext, kind: str) -> Iterator[tuple[str, Json]]:
        replay = context.replay
        if replay.recording is None:
            for key, _, _, answer in replay.stored([f"{hash}.{kind}" for hash in self.waiting]):
                yield key.partition(".")[0], answer
            return
        for hash in list(self.waiting):
            if replay.recall(
                draft := self.spec.draft(self.previous, self.request([hash])[1], f"{hash}.{kind}")
            ):
                replay.record([draft], self.spec.private)
                yield hash, answer_of(draft)

    def _note(self, hash: str, kind: str, text: str, source: Exchange, share: int) -> Exchange:
        """A row's own entry in the journal, for an answer that came by another request."""
        note = self.spec.draft(self.previous, [user_input(self._prompts[hash])], f"{hash}.{kind}")
        note.steps, note.model, note.source, note.created = (
            [model_output(text)],
            source.model,
            source.source,
            time.time(),
        )
        usage = source.usage
        note.usage = Usage(
            usage.input // share, usage.cached // share, usage.thought // share, usage.output // share
        )
        note.cost, note.expires = source.cost and source.cost / share, source.expires
        return note.seal()

    def _take(self, hash: str, text: str, *, quiet: bool = False) -> bool:
        with suppress(ValueError):
            if text.strip():
                cells = self.cells(self.spec.parse(text) if self.spec.parse else text)
                self._settle(hash, self.waiting[hash], cells, quiet=quiet)
                return True
        return False

    def _settle(self, hash: str, row: int, result: tuple[Any, ...] | str, *, quiet: bool = False) -> None:
        progress, copies = self.progress, self._copies[hash]
        self.results[hash] = result
        self.waiting.pop(hash, None)
        self._prompts.pop(hash, None)
        progress.done += copies
        if isinstance(result, str):
            progress.failed += copies
            progress.errors[clip(result, 160)] += copies
        if not quiet:
            shown = result if isinstance(result, str) else ", ".join(map(str, result))
            progress.latest.append((self.label(row), clip(shown, 100), isinstance(result, str)))
            self.state.changed()
