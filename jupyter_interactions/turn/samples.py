"""Which answer a request gets, where the same request is made more than once.

A request's key is its hash and the number of its sample: `HASH.1`, `HASH.2`. Identical requests get different samples,
and a cell gets the same ones when it runs again.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from ..journal.holdings import Held, Holdings

SAMPLES_APART = 1000
"""Identical jobs, and identical runs over rows, number their own requests this far apart."""
_IS_SAMPLE = re.compile(r"[0-9a-f]{32}\.[0-9]{1,9}")


class Samples:
    """Numbers identical requests in the order in which they are made."""

    def __init__(self, sample: int = 1, cell: "Samples | None" = None) -> None:
        """For the requests inside a job or a row: `sample` is the whole's number, and `cell` remembers the answers."""
        self._start = (sample - 1) * SAMPLES_APART
        self._cell = cell
        self._used: dict[str, set[str]] = defaultdict(set)
        self._used_up_to: dict[str, int] = {}
        """For each request, the number up to which all its samples are used."""

    def next_key(self, request_hash: str, *, may_share: bool = False) -> str:
        """With `may_share`, it may be a sample that another cell holds."""
        key = self._choose(request_hash, may_share)
        self._used[request_hash].add(key)
        return key

    def give_back(self, key: str) -> None:
        """After a failure, so that a retry in this cell is the one that replays."""
        request_hash = key.rpartition(".")[0]
        self._used[request_hash].discard(key)
        self._used_up_to.pop(request_hash, None)

    def had_key(self, key: str) -> bool:
        return self._cell is not None and self._cell.had_key(key)

    def had(self, key: str) -> Held:
        """What the cell had under this key before this run."""
        if self._cell is None:
            return Held()
        return self._cell.had(key)

    def hold(self, key: str, held: Held) -> None:
        """Note that the cell now has this."""
        if self._cell:
            self._cell.hold(key, held)

    def end(self, *, succeeded: bool) -> None:
        """The cell has ended."""

    def _choose(self, request_hash: str, may_share: bool) -> str:
        return next(self._unused_keys(request_hash))

    def _unused_keys(self, request_hash: str) -> Iterator[str]:
        last = self._used_up_to.get(request_hash, self._start)
        while f"{request_hash}.{last + 1}" in self._used[request_hash]:
            last += 1
        self._used_up_to[request_hash] = last
        keys = (f"{request_hash}.{number}" for number in itertools.count(last + 1))
        return (key for key in keys if key not in self._used[request_hash])


class CellSamples(Samples):
    """For one run of a cell: the samples that it had; else those that it shows, or the first, that no other cell holds."""

    def __init__(
        self,
        cell: str | None,
        holdings: Callable[[], Holdings],
        is_same_cell: Callable[[str, str], bool],
        is_present: Callable[[str], bool],
        held_without_id: set[str],
        shown: Callable[[], dict[str, str]],
    ) -> None:
        """`is_present` says whether another cell still has its answers. `held_without_id` lasts for the kernel.

        `shown` gives the keys and ids of the exchanges in the cell's saved output.
        """
        super().__init__()
        self._id = cell
        self._holdings = holdings
        self._is_same_cell = is_same_cell
        self._is_present = is_present
        self._held_without_id = held_without_id
        self._read_shown = shown
        self._shown: dict[str, str] = {}
        self._shown_keys: dict[str, list[str]] = defaultdict(list)
        self._had: dict[str, Held] | None = None
        self._own_keys: dict[str, list[str]] = defaultdict(list)
        self._held_now: set[str] = set()

    def had_key(self, key: str) -> bool:
        return key in self._load()

    def had(self, key: str) -> Held:
        return self._load().get(key) or Held(self._shown.get(key))

    def hold(self, key: str, held: Held) -> None:
        self._held_now.add(key)
        if self._id:
            self._holdings().hold(self._id, key, held)
        else:
            self._held_without_id.add(key)

    def end(self, *, succeeded: bool) -> None:
        """A run that failed gives up nothing that the cell had. One with no id frees all, for the next attempt."""
        if self._id is None and not succeeded:
            self._held_without_id -= self._held_now
        if self._id and succeeded and self._had and (unused := self._had.keys() - self._held_now):
            self._holdings().release(self._id, unused)

    def _load(self) -> dict[str, Held]:
        if self._had is None:
            had = {}
            if self._id:
                had = self._holdings().of_cell(self._id, self._is_same_cell)
            for key in sorted(had, key=sample_number):
                self._own_keys[key.rpartition(".")[0]].append(key)
            self._shown = self._read_shown()
            for key in sorted(filter(_IS_SAMPLE.fullmatch, self._shown), key=sample_number):
                self._shown_keys[key.rpartition(".")[0]].append(key)
            self._had = had
        return self._had

    def _choose(self, request_hash: str, may_share: bool) -> str:
        self._load()
        for key in self._own_keys.get(request_hash, ()):
            if key not in self._used[request_hash]:
                return key
        shown = [key for key in self._shown_keys.get(request_hash, ()) if key not in self._used[request_hash]]
        unused = itertools.chain(shown, self._unused_keys(request_hash))
        if may_share:
            return next(unused)
        holders = self._holdings().holders(request_hash)
        taken = {key for key, cell in holders if cell != self._id and self._is_present(cell)}
        return next(key for key in unused if key not in taken and key not in self._held_without_id)


def sample_number(key: str) -> int:
    return int(key.rpartition(".")[2])
