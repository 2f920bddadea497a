"""Names each row's request, and builds it. Its input is made again when it is sent, so that memory stays small."""

import time
from typing import Literal

from ..errors import InputError
from ..journal.exchange import Exchange, id_of
from ..journal.replay import Replay
from ..steps import Json, StepDict, digest, model_output, user_input
from ..turn.keys import Keys
from ..turn.spec import RequestSpec
from .packing import packed_blocks, packed_spec
from .template import Template

EntryKind = Literal["1", "packed", "done"]
"""The end of a row's key in the journal: it was asked alone, or with other rows, or an agent has finished it."""


class RowRequests:
    """The requests of one run over rows. A row is known by its hash, which identical rows share."""

    def __init__(
        self,
        replay: Replay,
        spec: RequestSpec,
        previous: Exchange | None,
        shared: list[Json],
        template: Template,
    ) -> None:
        self.spec = spec
        self.previous = previous
        self.shared = shared
        """The blocks that every request starts with."""
        self.template = template
        self.first_row: dict[str, int] = {}
        self.sample = 1
        """Which of a cell's identical runs this is."""
        self._keys = Keys(replay, spec)
        self._seeds = [
            digest(form.fingerprint, id_of(previous), form.blocks(shared), spec.who)
            for form in self._keys.forms
        ]

    @property
    def key(self) -> str:
        """Under this, a cell remembers which answers its rows had. It stays the same when rows are added."""
        hashes = [digest("rows", seed, self.template.text) for seed in self._seeds]
        return f"{self._keys.choose(hashes)}.{self.sample}"

    def request_hash(self, hash: str) -> str:
        """Of a row's request in this sample."""
        if self.sample == 1:
            return hash
        return f"{hash}-{self.sample}"

    def key_of(self, hash: str, kind: EntryKind = "1") -> str:
        return f"{self.request_hash(hash)}.{kind}"

    def name(self, row: int) -> tuple[str, list[Json]]:
        """A row's hash and blocks. Raises `InputError` if it cannot be sent."""
        blocks = self.template.blocks(row)
        hash = self._keys.choose(self._hashes(blocks))
        self.first_row.setdefault(hash, row)
        return hash, blocks

    def blocks_of(self, group: list[str]) -> list[list[Json]]:
        """Raises `InputError` if a row is no longer what its hash was made from."""
        rows = [self.template.blocks(self.first_row[hash]) for hash in group]
        if any(hash not in self._hashes(blocks) for hash, blocks in zip(group, rows, strict=True)):
            raise InputError("Not sent: this row or its file changed after the run began.")
        return rows

    def build(self, group: list[str], rows: list[list[Json]]) -> tuple[RequestSpec, list[StepDict]]:
        if len(group) == 1:
            return self.spec, [user_input(*self.shared, *rows[0])]
        return packed_spec(self.spec), [user_input(*self.shared, *packed_blocks(rows))]

    def entry(
        self, hash: str, kind: EntryKind, blocks: list[Json], text: str, source: Exchange, rows: int
    ) -> Exchange:
        """A row's own entry in the journal, with its share of an answer that came by another request."""
        entry = self.spec.draft(self.previous, [user_input(blocks[-1])], self.key_of(hash, kind))
        entry.steps, entry.created = [model_output(text)], time.time()
        entry.model, entry.source, entry.expires = source.model, source.source, source.expires
        entry.usage = source.usage // rows
        entry.cost, entry.seconds = source.cost and source.cost / rows, round(source.seconds / rows, 3)
        return entry.seal()

    def _hashes(self, blocks: list[Json]) -> list[str]:
        by_seed = {seed: digest(seed, blocks) for seed in set(self._seeds)}
        return [by_seed[seed] for seed in self._seeds]
