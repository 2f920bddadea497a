"""The tables of our SQLite files, and the steps that bring an older file up to date."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Format:
    """One kind of SQLite file."""

    file: str
    steps: tuple[str, ...]
    """Step N takes a file from version N to N + 1. `{schema}` is `main`, or `temp` if the file is read-only."""
    durable: bool = True
    """Whether a write waits for the disk, so that it survives a power cut and not only a killed kernel."""

    @property
    def version(self) -> int:
        return len(self.steps)


_JOURNAL_1 = """
CREATE TABLE exchanges (
    id TEXT PRIMARY KEY, key TEXT NOT NULL, rank INTEGER NOT NULL, previous TEXT, owner TEXT NOT NULL,
    endpoint TEXT NOT NULL, remote TEXT, settings TEXT NOT NULL, input TEXT NOT NULL, answer TEXT NOT NULL);
CREATE INDEX exchanges_by_key ON exchanges (key, rank);
CREATE TABLE blobs (hash TEXT PRIMARY KEY, data TEXT NOT NULL);
CREATE TABLE turns (
    id TEXT NOT NULL, notebook TEXT NOT NULL, cell TEXT NOT NULL, chain TEXT NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (id, notebook));
CREATE INDEX turns_by_cell ON turns (cell);
CREATE TABLE cells (
    cell TEXT NOT NULL, notebook TEXT NOT NULL, used REAL NOT NULL, data TEXT NOT NULL,
    PRIMARY KEY (cell, notebook));
CREATE TABLE strays (remote TEXT PRIMARY KEY, endpoint TEXT NOT NULL, owner TEXT NOT NULL);
CREATE TABLE pending (key TEXT PRIMARY KEY, owner TEXT NOT NULL, data TEXT NOT NULL);
CREATE TABLE uploads (
    hash TEXT NOT NULL, account TEXT NOT NULL, uri TEXT NOT NULL, expires REAL NOT NULL,
    PRIMARY KEY (hash, account))
"""

# Version 1 held a call's result only in the request that carried it back. Of the cells that shared an answer there,
# the first keeps it.
_JOURNAL_2 = """
CREATE TABLE {schema}.calls (
    exchange TEXT NOT NULL, position INTEGER NOT NULL, time REAL NOT NULL, act TEXT, result TEXT,
    saw TEXT NOT NULL, PRIMARY KEY (exchange, position));
CREATE INDEX {schema}.calls_by_act ON calls (act) WHERE act IS NOT NULL;
CREATE TABLE {schema}.changes (
    name TEXT NOT NULL, fingerprint TEXT NOT NULL, exchange TEXT NOT NULL, turn TEXT NOT NULL,
    notebook TEXT NOT NULL, cell TEXT NOT NULL, time REAL NOT NULL);
CREATE INDEX {schema}.changes_by_name ON changes (name);
CREATE INDEX {schema}.changes_by_exchange ON changes (exchange);
CREATE TABLE {schema}.privacy (notebook TEXT PRIMARY KEY, used REAL NOT NULL, data TEXT NOT NULL);
CREATE TABLE {schema}.holdings (
    cell TEXT NOT NULL, notebook TEXT NOT NULL, key TEXT NOT NULL, exchange TEXT, as_of REAL,
    PRIMARY KEY (cell, notebook, key));
CREATE INDEX {schema}.holdings_by_key ON holdings (key);
INSERT OR IGNORE INTO holdings SELECT cell, notebook, key, id, NULL FROM (
    SELECT c.cell, c.notebook, e.key, e.id, min(c.used)
    FROM cells c, json_each(c.data, '$.turns') held, turns t, json_each(t.data, '$.exchanges') item, exchanges e
    WHERE t.id = held.value AND e.id = item.value AND e.key != '' AND c.cell NOT LIKE '#%'
    GROUP BY c.notebook, e.key);
INSERT OR REPLACE INTO calls
    SELECT e.previous, step.key, json_extract(e.answer, '$.created'), NULL, step.value, '{{}}'
    FROM exchanges e, json_each(e.input) step
    WHERE e.previous IS NOT NULL AND json_extract(step.value, '$.type') = 'function_result' ORDER BY e.rowid
"""

# Keys leave out the address and the tier from here on. `earlier_billings` finds what is stored already.
_JOURNAL_3 = """
CREATE TABLE {schema}.received (
    id TEXT NOT NULL, owner TEXT NOT NULL, cell TEXT NOT NULL, key TEXT NOT NULL, line TEXT NOT NULL,
    PRIMARY KEY (id, owner, cell));
CREATE TABLE {schema}.later_turns (
    cell TEXT NOT NULL, notebook TEXT NOT NULL, place INTEGER NOT NULL, turn TEXT NOT NULL,
    PRIMARY KEY (cell, notebook, place)) WITHOUT ROWID;
CREATE TABLE {schema}.forgotten (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE {schema}.earlier_billings (endpoint TEXT NOT NULL, tier TEXT);
INSERT INTO earlier_billings
    SELECT used.endpoint, json_extract(blobs.data, '$.service_tier')
    FROM (SELECT DISTINCT endpoint, settings FROM exchanges WHERE key != '') used
    JOIN blobs ON blobs.hash = json_extract(used.settings, '$."$blob"')
    UNION SELECT json_extract(data, '$.endpoint'), json_extract(data, '$.settings.service_tier') FROM pending
"""

_SENT_1 = """
CREATE TABLE sent (
    remote TEXT PRIMARY KEY, endpoint TEXT NOT NULL, folder TEXT NOT NULL, notebook TEXT NOT NULL,
    chain TEXT NOT NULL, cell TEXT NOT NULL)
"""

JOURNAL = Format("journal.sqlite", (_JOURNAL_1, _JOURNAL_2, _JOURNAL_3))
SENT = Format("sent.sqlite", (_SENT_1,), durable=False)
