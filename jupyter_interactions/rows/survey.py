"""Plans one variant's rows: names them, finds those that are stored, and estimates the rest. It only reads."""

import math
from collections.abc import Container
from dataclasses import dataclass, field

from ..errors import InputError
from ..journal.replay import Replay
from ..steps import Usage, answer_text, open_calls, user_input
from ..turn.costs import Spend, budget_price
from ..turn.estimates import Estimator
from .requests import EntryKind
from .results import RowResults

LIKELY_OUTPUT = {"minimal": 40, "low": 150, None: 300, "medium": 600, "high": 1500, "xhigh": 3000}
"""A guess at a row's tokens of thought and answer at each thinking level, until some row has been answered."""


@dataclass
class RowSurvey:
    """What is known of the rows before any is asked."""

    results: RowResults
    is_plain: bool
    """Whether a row's first request is known beforehand, as `Answerer.is_plain` says."""
    stored: dict[str, str] = field(default_factory=dict)
    """The key of each row that has a stored answer, or the start of one."""
    replayed: Spend = field(default_factory=Spend)
    """The answers that were read in bulk."""
    _sizes: list[int] = field(default_factory=list)
    """The tokens of every tenth row."""

    def name_rows(self, estimator: Estimator) -> None:
        for row in range(self.results.requests.template.count):
            try:
                hash, blocks = self.results.requests.name(row)
            except InputError as error:
                self.results.add_row(hash := f"row {row}")
                self.results.settle_unsendable(hash, error)
            else:
                self.results.add_row(hash)
                if row % 10 == 0 or not self._sizes:
                    self._sizes.append(estimator.tokens(blocks))

    def find_stored(self, replay: Replay, in_batches: Container[str]) -> int:
        """Settle the rows whose answers are stored, and count them. One that called tools is left to the turn loop.

        A row whose key is `in_batches` waits for that answer.
        """
        wanted = [
            hash for hash in self.results.waiting if self.results.requests.key_of(hash) not in in_batches
        ]
        kinds = self._entry_kinds()
        if replay.as_of is not None and len(kinds) > 1:  # what the cell had comes first, of whichever kind
            self._take_stored(replay, wanted, kinds, replay.as_of)
        self._take_stored(replay, wanted, kinds, math.inf)
        return self.replayed.requests

    def _take_stored(self, replay: Replay, wanted: list[str], kinds: list[EntryKind], until: float) -> None:
        for kind in kinds:
            hashes = {
                self.results.requests.key_of(hash, kind): hash
                for hash in wanted
                if hash in self.results.waiting
            }
            for stored in replay.find(hashes, self.results.requests.spec.endpoint.identity):
                assert stored.key
                hash, answer = hashes[stored.key], stored.answer
                if answer["created"] > until:
                    continue
                self.stored[hash] = stored.key
                if kind == "done" or answer["status"] != "completed" or open_calls(answer["steps"]):
                    continue
                if (cells := self.results.cells_in(answer_text(answer["steps"]))) is not None:
                    self.results.settle(hash, cells)
                    self.results.state.count_replay(answer, stored.origin)
                    self.replayed.add(Usage(**answer["usage"]), answer["cost"])
                    self.results.tally.note_answer(
                        answer["model"], answer["source"], answer["created"], self.results.copies[hash]
                    )

    def estimate(self, estimator: Estimator, in_batches: Container[str]) -> tuple[int, float]:
        """The rows that would be sent, and their likely cost. Answered rows say how long an answer is."""
        spec, known = self.results.requests.spec, self.replayed
        count = sum(
            hash not in self.stored and self.results.requests.key_of(hash) not in in_batches
            for hash in self.results.waiting
        )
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
        requests = self.results.requests
        shared = estimator.input_of(
            requests.previous, self.results.requests.spec.settings, [user_input(*requests.shared)]
        ).input
        return shared // self.results.tally.pack + sum(self._sizes) // max(1, len(self._sizes))

    @property
    def unanswered(self) -> int:
        """The waiting rows that have no stored answer, nor the start of one."""
        return sum(hash not in self.stored for hash in self.results.waiting)

    def _entry_kinds(self) -> list[EntryKind]:
        if self.results.requests.spec.fresh:
            return []
        if not self.is_plain:
            return ["done"]
        if self.results.tally.pack > 1:
            return ["1", "packed"]
        return ["1"]
