"""Write what has changed in an engine to the checkpoint tables, and read an engine back from them."""

import sqlite3
from dataclasses import dataclass

from msgspec import Struct

from aucsketch.pairs import Pairs
from aucsketch.windows import PairLog
from aucwatch.config.model import Settings
from aucwatch.engine.engine import Engine
from aucwatch.engine.totals import Totals
from aucwatch.join.ledger import CHUNK, IdChunk, LedgerChanges
from aucwatch.join.pages import PAGE, ReadPages
from aucwatch.schema.codec import Damaged, dump, load, seal, unseal
from aucwatch.streams.stream import Stream, StreamState
from aucwatch.streams.version import Version

_EVERY_NUMBER = (0, 2**63 - 1)
_StoredChunk = tuple[IdChunk, bytes]


class Summary(Struct):
    """The small part of the state, written whole each time."""

    journal_end: int
    """The number of the first command that the checkpoint lacks."""
    settings: Settings
    totals: Totals
    now: float
    last_serial: int
    versions: list[Version]
    streams: list[StreamState]
    chunks: int


@dataclass
class Checkpoint:
    """Taken while the engine is held still, and written afterwards, so that readers do not wait for the disk."""

    journal_end: int
    summary: bytes
    dropped_pairs: list[tuple[int, int, int]]
    pairs: list[tuple[int, int, Pairs]]
    signals: dict[str, bytes | None]
    ledger: LedgerChanges


def take(engine: Engine, journal_end: int, saved_ends: dict[int, int]) -> Checkpoint:
    """`saved_ends` says how far each stream's log is stored, by serial number; it is brought up to date."""
    with engine.caught_up():
        catalog = engine.catalog
        streams = {stream.state.serial: stream for stream in catalog.streams.values()}
        dropped = [(serial, *_EVERY_NUMBER) for serial in saved_ends.keys() - streams.keys()]
        pairs = []
        for serial, stream in streams.items():
            ranges, pieces = stream.log.take_changes(saved_ends.get(serial, 0))
            dropped += [(serial, *numbers) for numbers in ranges]
            pairs += [(serial, *piece) for piece in pieces]
        saved_ends.clear()
        saved_ends.update({serial: stream.log.end for serial, stream in streams.items()})
        summary = Summary(
            journal_end=journal_end,
            settings=engine.settings,
            totals=engine.totals,
            now=engine.now,
            last_serial=catalog.last_serial,
            versions=list(catalog.versions.values()),
            streams=[stream.saved() for stream in streams.values()],
            chunks=len(engine.ledger.chunks),
        )
        packed, signals = dump(summary, Summary), engine.signals.changes()
    return Checkpoint(journal_end, packed, dropped, pairs, signals, engine.ledger.changes())


def write(database: sqlite3.Connection, checkpoint: Checkpoint) -> None:
    """All but the pages of the ledger, which a store without a checkpoint needs too."""
    many, ledger = database.executemany, checkpoint.ledger
    database.execute("REPLACE INTO summary VALUES (1, ?)", (checkpoint.summary,))
    many("DELETE FROM pairs WHERE stream = ? AND first >= ? AND first < ?", checkpoint.dropped_pairs)
    many(
        "INSERT INTO pairs VALUES (?, ?, ?)",
        ((serial, at, dump(pairs, Pairs)) for serial, at, pairs in checkpoint.pairs),
    )
    signals = checkpoint.signals.items()
    many("DELETE FROM signals WHERE name = ?", [(name,) for name, value in signals if value is None])
    many("REPLACE INTO signals VALUES (?, ?)", ((name, seal(value)) for name, value in signals if value is not None))
    for table in ("id_chunks", "id_hashes"):
        many(f"DELETE FROM {table} WHERE slot = ?", [(slot,) for slot in ledger.dropped_slots])
    many(
        "REPLACE INTO id_chunks VALUES (?, ?)", ((chunk[0].slot, dump(chunk, _StoredChunk)) for chunk in ledger.chunks)
    )
    many("REPLACE INTO id_hashes VALUES (?, ?)", ((slot, seal(hashes)) for slot, hashes in ledger.hashes.items()))


def write_pages(database: sqlite3.Connection, ledger: LedgerChanges) -> None:
    per_chunk = CHUNK // PAGE
    database.executemany(
        "DELETE FROM id_pages WHERE number >= ? AND number < ?",
        [(slot * per_chunk, (slot + 1) * per_chunk) for slot in ledger.dropped_slots],
    )
    database.executemany("REPLACE INTO id_pages VALUES (?, ?)", ((n, seal(page)) for n, page in ledger.pages.items()))


def read(database: sqlite3.Connection, read_pages: ReadPages, saved_ends: dict[int, int]) -> tuple[Engine, int]:
    """The engine as of the checkpoint, and the number of the first command after it."""
    stored = database.execute("SELECT value FROM summary").fetchone()
    if stored is None:
        return Engine(Settings(), read_pages), 0
    summary: Summary = load(stored[0], Summary)
    signals = {name: unseal(value) for name, value in database.execute("SELECT name, value FROM signals")}
    engine = Engine(summary.settings, read_pages, signals)
    engine.totals, engine.now, engine.catalog.last_serial = summary.totals, summary.now, summary.last_serial
    engine.signals.context.now = summary.now
    for version in summary.versions:
        engine.catalog.add_version(version)
    for state in summary.streams:
        pieces = database.execute("SELECT first, value FROM pairs WHERE stream = ? ORDER BY first", (state.serial,))
        log = PairLog.restore(((first, load(value, Pairs)) for first, value in pieces), state.log_end)
        stream = Stream(state, summary.settings, log)
        if state.sizes != {name: len(window) for name, window in stream.windows.items()}:
            raise Damaged(f"pairs of the model {state.key.model!r} are missing")
        engine.catalog.add_stream(stream)
        saved_ends[state.serial] = state.log_end

    both = "FROM id_chunks JOIN id_hashes USING (slot)"
    if database.execute(f"SELECT count(*) {both}").fetchone()[0] != summary.chunks:
        raise Damaged("held ids are missing")
    chunks = database.execute(f"SELECT id_chunks.value, id_hashes.value {both} ORDER BY slot")
    engine.ledger.restore(((load(c, _StoredChunk), unseal(hashes)) for c, hashes in chunks), summary.chunks)
    return engine, summary.journal_end
