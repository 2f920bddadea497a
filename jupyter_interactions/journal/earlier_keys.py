"""Finds the requests that journals 1 and 2 and recording 1 hold, whose keys were made in another way."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ..api.endpoint import service_of
from ..steps import Json
from .exchanges import ANSWERS_AT, Journal

if TYPE_CHECKING:
    from .recording import Recording


class Billing(NamedTuple):
    """Where a request went and at which tier. The earlier keys covered both."""

    endpoint: str
    tier: str | None


class EarlierKeys:
    """Says which of a request's possible hashes is stored. `turn/keys.py` makes them."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._billings: dict[Path, list[Billing]] = {}
        self._current: dict[str, str] = {}
        """For each earlier hash that has been chosen, today's."""

    def billings(self, recording: "Recording | None", service: str) -> list[Billing]:
        """Those under which this service has answers with earlier keys. For most journals there are none."""
        database = self._journal.database
        if database.path not in self._billings:
            rows = database.read("SELECT endpoint, tier FROM earlier_billings")
            self._billings[database.path] = [Billing(*row) for row in rows]
        found = dict.fromkeys(self._billings[database.path])
        if recording:
            found |= dict.fromkeys(Billing(*pair) for pair in recording.earlier_billings)
        return [billing for billing in found if service_of(billing.endpoint) == service]

    def choose(
        self, hashes: list[str], current: str, recording: "Recording | None", endpoint: str, settings: Json
    ) -> str:
        """The first that a recording of version 1 holds; else the first that the journal holds; else today's."""
        stored = []
        if recording:
            stored = [hash for hash in hashes if recording.has_earlier_request(hash, endpoint)]
        stored = stored or [hash for hash in hashes if self._is_journalled(hash, endpoint, settings)]
        if not stored:
            return current
        self._current[stored[0]] = current
        return stored[0]

    def as_current(self, key: str) -> str:
        """The key as it is made today, for a new recording."""
        hash, sample = key[:32], key[32:]
        return self._current.get(hash, hash) + sample

    def _is_journalled(self, hash: str, endpoint: str, settings: Json) -> bool:
        """An earlier key ignored the order of a schema's fields, so that is compared here."""
        read, in_range = self._journal.database.read, "key > ?1 AND key < ?1 || '/'"
        stored = read(
            f"SELECT settings, {ANSWERS_AT.format('?2')} FROM exchanges WHERE {in_range}", hash, endpoint
        )
        if stored:
            order = field_order(settings)
            return any(
                usable and (not order or field_order(self._journal.unpack(theirs)) == order)
                for theirs, usable in stored
            )
        sql = f"SELECT 1 FROM pending WHERE {in_range} UNION ALL SELECT 1 FROM holdings WHERE {in_range} LIMIT 1"
        return bool(read(sql, hash))


def field_order(settings: Json) -> list[list[str]]:
    """The names of the fields of each record in a request's schema. A model answers them in that order."""
    orders = []
    parts: list[Any] = [settings.get("response_format")]
    for part in parts:
        if isinstance(part, list):
            parts += part
        elif isinstance(part, dict):
            if isinstance(part.get("properties"), dict) and len(part["properties"]) > 1:
                orders.append(list(part["properties"]))
            parts += [part[name] for name in sorted(part)]
    return orders
