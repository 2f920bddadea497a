"""Exchanges in the journal. Long strings are stored once, as blobs."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import StorageError
from ..masking import mask
from ..steps import Json
from .database import Database, Statement
from .exchange import Exchange, answer_of, take_answer
from .ownership import Owner

BLOB_LENGTH = 2048
_NEXT_RANK = "(SELECT coalesce(max(rank), 0) + 1 FROM exchanges WHERE key = ?2)"


class Journal:
    def __init__(self, database: Database) -> None:
        self.database = database

    def pack(self, value: Any, writes: list[Statement]) -> str:
        """JSON in which `{"$blob": HASH}` stands for a long string. Adds the blobs to `writes`."""

        def shrink(item: Any) -> Any:
            if isinstance(item, str) and len(item) >= BLOB_LENGTH:
                return {"$blob": _blob(json.dumps(item), writes)}
            if isinstance(item, dict):
                shrunk = {name: shrink(part) for name, part in item.items()}
                return {"$literal": list(shrunk.items())} if "$blob" in item or "$literal" in item else shrunk
            return [shrink(part) for part in item] if isinstance(item, list) else item

        return json.dumps(shrink(mask(value)), separators=(",", ":"))

    def unpack(self, text: str) -> Any:
        def restore(item: Json) -> Any:
            if "$blob" in item:
                rows = self.database.read("SELECT data FROM blobs WHERE hash = ?", item["$blob"])
                if not rows:
                    raise StorageError(
                        "A part of this conversation is missing from the journal.\nUse --fresh."
                    )
                return json.loads(rows[0][0])
            return dict(item["$literal"]) if "$literal" in item else item

        return json.loads(text, object_hook=restore) if '{"$' in text else json.loads(text)

    def add(self, exchange: Exchange, owner: Owner, *, replayable: bool = True) -> list[Statement]:
        """The statements that store an exchange; if replayable, as the one that its key replays."""
        writes: list[Statement] = []
        settings = json.dumps({"$blob": _blob(json.dumps(mask(exchange.settings)), writes)})
        row = (
            exchange.id,
            exchange.key if replayable else "",
            exchange.previous and exchange.previous.id,
            str(owner),
            exchange.endpoint,
            exchange.remote,
            settings,
            self.pack(exchange.input, writes),
            self.pack(answer_of(exchange), writes),
        )
        verb = "REPLACE" if replayable else "IGNORE"
        sql = f"INSERT OR {verb} INTO exchanges VALUES (?1, ?2, {_NEXT_RANK}, ?3, ?4, ?5, ?6, ?7, ?8, ?9)"
        return [*writes, (sql, row)]

    def answers(self, keys: Sequence[str]) -> Iterator[tuple[str, str, str | None, Json]]:
        """Key, id, server's id and answer, for each of the keys that has one."""
        for start in range(0, len(keys), 500):
            batch = keys[start : start + 500]
            marks = ",".join("?" * len(batch))
            sql = f"SELECT key, id, remote, answer, max(rank) FROM exchanges WHERE key IN ({marks}) GROUP BY key"
            for key, id, remote, answer, _ in self.database.read(sql, *batch):
                yield key, id, remote, self.unpack(answer)

    def remote(self, id: str) -> str | None:
        rows = self.database.read("SELECT remote FROM exchanges WHERE id = ?", id)
        return rows[0][0] if rows else None

    def notebook_of(self, id: str) -> str | None:
        """The notebook that first stored an exchange."""
        rows = self.database.read("SELECT owner FROM exchanges WHERE id = ?", id)
        return Owner.parse(rows[0][0]).notebook if rows else None

    def latest_with_keys(self, keys: Sequence[str]) -> list[Exchange]:
        """The exchanges that these keys replay, newest first, without their history."""
        found = []
        for key, id, _, answer in self.answers(keys):
            ((input,),) = self.database.read("SELECT input FROM exchanges WHERE id = ?", id)
            found.append(Exchange(None, self.unpack(input), key=key, id=id, created=answer["created"]))
        return sorted(found, key=lambda exchange: -exchange.created)

    def load(self, id: str | None, known: dict[str, Exchange]) -> Exchange | None:
        """An exchange with all before it, which are added to `known`. Raises `LookupError` if one is gone."""
        rows = []
        while id is not None and id not in known:
            sql = "SELECT id, previous, key, endpoint, remote, settings, input, answer FROM exchanges WHERE id = ?"
            rows.append(self.database.read(sql, id)[0])
            id = rows[-1][1]
        exchange = known[id] if id else None
        for id, _, key, endpoint, remote, settings, input, answer in reversed(rows):
            exchange = Exchange(
                exchange, self.unpack(input), endpoint, self.unpack(settings), key, id, remote=remote
            )
            take_answer(exchange, self.unpack(answer))
            known[exchange.id] = exchange
        return exchange

    def requests_after(self, previous: str | None) -> list[Json]:
        """The latest requests that continue an exchange."""
        sql = (
            "SELECT endpoint, settings, input FROM exchanges WHERE previous IS ? AND key != '' "
            "ORDER BY rowid DESC LIMIT 200"
        )
        return [
            {"endpoint": endpoint, "settings": self.unpack(settings), "input": self.unpack(input)}
            for endpoint, settings, input in self.database.read(sql, previous)
        ]

    def prefer(self, ids: list[str]) -> None:
        """Make these the answers that their keys replay."""
        sql = "UPDATE exchanges SET rank = (SELECT max(rank) + 1 FROM exchanges e WHERE e.key = exchanges.key) WHERE id = ?"
        self.database.write(*[(sql, (id,)) for id in ids])

    def retire(self, ids: list[str]) -> None:
        self.database.write(*[("UPDATE exchanges SET key = '' WHERE id = ?", (id,)) for id in ids])


def _blob(data: str, writes: list[Statement]) -> str:
    hash = hashlib.sha256(data.encode()).hexdigest()
    writes.append(("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (hash, data)))
    return hash
