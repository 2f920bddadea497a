"""Exchanges in the journal. Long strings are stored once, as blobs."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from ..errors import StorageError
from ..masking import mask
from ..steps import Json
from .database import Database, Statement
from .exchange import Exchange, StoredAnswer
from .ownership import Owner

BLOB_LENGTH = 2048
LARGE = 100_000
_KEYS_IN_A_QUERY = 500
ANSWERS_AT = (
    "(endpoint = {} OR NOT (json_extract(answer, '$.source') LIKE 'local%' "
    "OR json_extract(answer, '$.source') LIKE 'scripted%'))"
)
"""`StoredAnswer.answers_at` as a condition, for an endpoint's parameter."""
_NEXT_RANK = "(SELECT coalesce(max(rank), 0) + 1 FROM exchanges WHERE key = ?2)"


class Journal:
    """A folder's stored exchanges. The classes for the other tables reach the file through it."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._encoded_large = lru_cache(4)(_encoded)
        """Every row of a table may hold the same file."""

    def pack(self, value: Any, writes: list[Statement]) -> str:
        """JSON in which `{"$blob": HASH}` stands for a long string. Adds the blobs to `writes`."""

        def shrink(item: Any) -> Any:
            if isinstance(item, str) and len(item) >= BLOB_LENGTH:
                return {"$blob": self._blob(item, writes)}
            if isinstance(item, list):
                return [shrink(part) for part in item]
            if not isinstance(item, dict):
                return item
            shrunk = {name: shrink(part) for name, part in item.items()}
            if "$blob" in item or "$literal" in item:
                return {"$literal": list(shrunk.items())}
            return shrunk

        return json.dumps(shrink(mask(value)), separators=(",", ":"))

    def unpack(self, text: str) -> Any:
        def restore(item: Json) -> Any:
            if "$literal" in item:
                return dict(item["$literal"])
            if "$blob" not in item:
                return item
            rows = self.database.read("SELECT data FROM blobs WHERE hash = ?", item["$blob"])
            if not rows:
                raise StorageError("A part of this conversation is missing from the journal.\nUse --fresh.")
            return json.loads(rows[0][0])

        if '{"$' in text:
            return json.loads(text, object_hook=restore)
        return json.loads(text)

    def add(self, exchanges: Sequence[Exchange], owner: Owner) -> bool:
        """Store them, each as the one that its key replays. False if the journal cannot be written now."""
        writes: list[Statement] = []
        for exchange in exchanges:
            self._insert(exchange, owner, exchange.key, writes)
            writes.append(("DELETE FROM pending WHERE key = ?", (exchange.key,)))
        return self.database.write(*writes)

    def add_as_history(self, exchange: Exchange, owner: Owner) -> None:
        """Store it so that later turns can continue it. It does not replay."""
        writes: list[Statement] = []
        self._insert(exchange, owner, None, writes)
        self.database.write(*writes)

    def add_strays(self, interactions: Mapping[str, str], owner: Owner) -> None:
        """Note what the server stores and no exchange names, each with its endpoint, for `%chain forget`."""
        sql = "INSERT OR IGNORE INTO strays VALUES (?, ?, ?)"
        if interactions:
            self.database.write(*[(sql, (id, endpoint, str(owner))) for id, endpoint in interactions.items()])

    def answers(
        self, keys: Sequence[str], endpoint: str | None, as_of: float | None = None
    ) -> Iterator[StoredAnswer]:
        """For each of the keys that has one: the latest. With `as_of`, the latest at that time, or else the first."""
        preference = "rank"
        if as_of is not None:
            created = "json_extract(answer, '$.created')"
            preference = f"CASE WHEN rank = 1 THEN 0 WHEN {created} <= {as_of:f} THEN rank ELSE -rank END"
        for start in range(0, len(keys), _KEYS_IN_A_QUERY):
            some = keys[start : start + _KEYS_IN_A_QUERY]
            marks = ",".join("?" for _ in some)
            sql = f"""SELECT key, id, endpoint, remote, answer, max({preference}) FROM exchanges
                WHERE {ANSWERS_AT.format("?")} AND key IN ({marks}) GROUP BY key"""
            for key, id, origin, interaction_id, answer, _ in self.database.read(sql, endpoint, *some):
                yield StoredAnswer(key, id, origin, interaction_id, self.unpack(answer))

    def answer(self, key: str, id: str) -> StoredAnswer | None:
        """One particular answer, if it still replays under that key."""
        sql = "SELECT endpoint, remote, answer FROM exchanges WHERE id = ? AND key = ?"
        for endpoint, interaction_id, answer in self.database.read(sql, id, key):
            return StoredAnswer(key, id, endpoint, interaction_id, self.unpack(answer))
        return None

    def interaction_id(self, id: str, endpoint: str | None) -> str | None:
        sql = "SELECT remote FROM exchanges WHERE id = ? AND endpoint = ? AND remote NOT NULL"
        for (interaction_id,) in self.database.read(sql, id, endpoint):
            return str(interaction_id)
        return None

    def notebook_of(self, id: str) -> str | None:
        """The notebook that first stored an exchange."""
        for (owner,) in self.database.read("SELECT owner FROM exchanges WHERE id = ?", id):
            return Owner.parse(owner).notebook
        return None

    def latest_with_keys(self, keys: Sequence[str], endpoint: str) -> list[Exchange]:
        """The exchanges that these keys replay, newest first, without their history."""
        found = []
        for stored in self.answers(keys, endpoint):
            for (input,) in self.database.read("SELECT input FROM exchanges WHERE id = ?", stored.id):
                found.append(Exchange(None, self.unpack(input)).take_answer(stored))
        return sorted(found, key=lambda exchange: -exchange.created)

    def load(self, id: str | None, known: dict[str, Exchange]) -> Exchange | None:
        """An exchange with all before it, which are added to `known`. Raises `LookupError` if one is gone."""
        sql = (
            "SELECT id, previous, key, endpoint, remote, settings, input, answer FROM exchanges WHERE id = ?"
        )
        rows = []
        while id is not None and id not in known:
            rows.append(self.database.read(sql, id)[0])
            id = rows[-1][1]
        exchange = None
        if id is not None:
            exchange = known[id]
        for id, _, key, endpoint, interaction_id, settings, input, answer in reversed(rows):
            exchange = Exchange(exchange, self.unpack(input), settings=self.unpack(settings))
            known[id] = exchange.take_answer(
                StoredAnswer(key or None, id, endpoint or None, interaction_id, self.unpack(answer))
            )
        return exchange

    def requests_after(self, previous: str | None) -> list[Exchange]:
        """The latest requests that continue an exchange, as drafts."""
        sql = (
            "SELECT endpoint, settings, input FROM exchanges WHERE previous IS ? AND key != '' "
            "ORDER BY rowid DESC LIMIT 200"
        )
        return [
            Exchange(None, self.unpack(input), endpoint, self.unpack(settings))
            for endpoint, settings, input in self.database.read(sql, previous)
        ]

    def prefer(self, ids: list[str]) -> None:
        """Make these the answers that their keys replay."""
        sql = "UPDATE exchanges SET rank = (SELECT max(rank) + 1 FROM exchanges e WHERE e.key = exchanges.key) WHERE id = ?"
        self.database.write(*[(sql, (id,)) for id in ids])

    def retire(self, ids: list[str]) -> None:
        """Keep these as history, and replay them no more."""
        self.database.write(*[("UPDATE exchanges SET key = '' WHERE id = ?", (id,)) for id in ids])

    def _insert(self, exchange: Exchange, owner: Owner, key: str | None, writes: list[Statement]) -> None:
        row = (
            exchange.id,
            key or "",
            exchange.previous_id,
            str(owner),
            exchange.endpoint or "",
            exchange.interaction_id,
            json.dumps({"$blob": _add_blob(*_encoded(mask(exchange.settings)), writes)}),
            self.pack(exchange.input, writes),
            self.pack(exchange.answer_json(), writes),
        )
        conflict = "REPLACE" if key else "IGNORE"
        sql = f"INSERT OR {conflict} INTO exchanges VALUES (?1, ?2, {_NEXT_RANK}, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
        writes.append((sql, row))

    def _blob(self, text: str, writes: list[Statement]) -> str:
        if len(text) < LARGE:
            return _add_blob(*_encoded(text), writes)
        return _add_blob(*self._encoded_large(text), writes)


def _encoded(value: Any) -> tuple[str, str]:
    """A blob's hash and data."""
    data = json.dumps(value)
    return hashlib.sha256(data.encode()).hexdigest(), data


def _add_blob(hash: str, data: str, writes: list[Statement]) -> str:
    writes.append(("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (hash, data)))
    return hash
