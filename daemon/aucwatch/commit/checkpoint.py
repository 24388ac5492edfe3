"""Write what has changed in an engine to the checkpoint tables, and read an engine back from them.

A checkpoint is a list of writes, so that commits can come between them. One write takes the place of the last
checkpoint. Those before it add rows which that one does not read, and those after it delete rows that nothing reads.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct

from aucsketch.pairs import Pairs
from aucsketch.windows import PairLog
from aucwatch.codec import Damaged, dump, load, seal, unseal
from aucwatch.commit.rows import delete, put
from aucwatch.config.model import Settings
from aucwatch.history.ledger import CHUNK, IdChunk, LedgerChanges
from aucwatch.history.pages import PAGE, ReadPages
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.stream import Stream, StreamState
from aucwatch.monitor.totals import Totals
from aucwatch.monitor.version import Version
from aucwatch.priority import giving_way

_EVERY_NUMBER = (0, 2**63 - 1)
_StoredChunk = tuple[IdChunk, bytes]
_PAIR_BYTES, _ENTRY_BYTES = 30, 80
_PIECE_BYTES = 4000
"""Encoding a piece of a log takes as long as writing so much."""
_JOURNAL_WRITES = 8
# Not `->>`, which the SQLite of Ubuntu 22.04 and RHEL 9 lacks.
_FIRST, _SECOND, _THIRD = (f"json_extract(item.value, '$[{place}]')" for place in range(3))
_PAGES_IN_RANGE = f"number >= {_FIRST} AND number < {_SECOND}"
_PAIRS_IN_RANGE = f"first >= {_FIRST} AND first < {_SECOND} AND stream = {_THIRD}"
PORTION_BYTES = 2**20

T = TypeVar("T")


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
    number: int = 0


@dataclass
class Saved:
    """Of the last checkpoint that was taken."""

    number: int = 0
    log_ends: dict[int, int] = field(default_factory=dict)
    """By the serial number of the stream."""


class Write(NamedTuple):
    run: Callable[[sqlite3.Connection], object]
    size: int
    """Roughly, in bytes."""
    pages: Sequence[tuple[int, bytes]] = ()
    """Of the ledger, which need not stay in memory once this is committed."""


@dataclass
class Checkpoint:
    number: int
    summary: bytes
    dropped_pairs: list[tuple[int, int, int]]
    """Each is a range of numbers and a stream."""
    rewritten_pairs: list[tuple[int, int, Pairs]]
    new_pairs: list[tuple[int, int, Pairs]]
    signals: dict[str, bytes | None]
    chunks: list[tuple[int, bytes]]


def take(engine: Engine, journal_end: int, ledger: LedgerChanges, saved: Saved) -> Future[Checkpoint]:
    """The engine as it is now. The step thread does the work, so the writer need not wait. It updates `saved`."""
    totals, now, chunks = deepcopy(engine.totals), engine.now, len(engine.ledger.chunks)

    def on_step_thread() -> Checkpoint:
        catalog, totals.unsegmented = engine.catalog, engine.totals.unsegmented
        streams = {stream.state.serial: stream for stream in catalog.streams.values()}
        dropped = [(*_EVERY_NUMBER, serial) for serial in saved.log_ends.keys() - streams.keys()]
        rewritten: list[tuple[int, int, Pairs]] = []
        new: list[tuple[int, int, Pairs]] = []
        for serial, stream in giving_way(streams.items()):
            ranges, pieces = stream.log.take_changes(end := saved.log_ends.get(serial, 0))
            dropped += [(start, min(stop, end), serial) for start, stop in ranges]
            for first, pairs in pieces:
                (rewritten if first < end else new).append((serial, first, pairs))
        saved.number += 1
        saved.log_ends = {serial: stream.log.end for serial, stream in streams.items()}
        summary = Summary(
            journal_end=journal_end,
            settings=engine.settings,
            totals=totals,
            now=now,
            last_serial=catalog.last_serial,
            versions=list(catalog.versions.values()),
            streams=[stream.saved() for stream in streams.values()],
            chunks=chunks,
            number=saved.number,
        )
        states = []
        while ledger.chunks:  # Each is freed as it is encoded, since a batch of labels can change them all.
            chunk = ledger.chunks.pop()
            states.append((chunk[0].slot, dump(chunk, _StoredChunk)))
        states.reverse()
        return Checkpoint(
            saved.number, dump(summary, Summary), dropped, rewritten, new, engine.signals.changes(), states
        )

    return engine.steps.then(on_step_thread)


def writes(checkpoint: Checkpoint | None, ledger: LedgerChanges, journal: range) -> Iterator[Write]:
    """A store that keeps nothing has no checkpoint, and needs only the pages of the ledger."""
    # A stored page is only ever added to, unless its slot has passed to a new chunk.
    reused = sorted(ledger.hashes.keys() & ledger.dropped_slots)
    pages = ledger.pages
    late = [(page, pages.pop(page)) for slot in reused for page in range(*_pages_of(slot)) if page in pages]
    for some, size in _portions(list(pages.items()), lambda page: len(page[1])):
        yield Write(partial(_put_sealed, "id_pages", some), size, some)
    pages.clear()  # Only its write may hold a page, so that it is freed once stored.
    number, changed = (checkpoint.number, checkpoint.signals) if checkpoint else (0, {})
    signals = [(name, number, value) for name, value in changed.items() if value is not None]
    yield from _in_portions(partial(_put_sealed, "signals"), signals, lambda row: len(row[2]))
    pairs = checkpoint.new_pairs if checkpoint else []
    yield from _in_portions(_put_pairs, pairs, lambda piece: _PIECE_BYTES + _PAIR_BYTES * len(piece[2]))

    def switch(database: sqlite3.Connection) -> None:
        _delete_pages(reused, database)
        _put_sealed("id_pages", late, database)
        if checkpoint:
            _put_rest(checkpoint, ledger, database)

    yield Write(switch, PORTION_BYTES, late)
    yield from _page_deletions(sorted(set(ledger.dropped_slots) - set(reused)))
    yield from _in_portions(_delete_older_signals, signals, lambda row: len(row[2]) // 4)
    for part in range(1, _JOURNAL_WRITES + 1):
        yield Write(
            partial(_delete_journal, journal.start + len(journal) * part // _JOURNAL_WRITES), PORTION_BYTES // 2
        )


def leftovers(database: sqlite3.Connection, slots: Iterable[int], saved: Saved) -> list[Write]:
    """What deletes the rows of a checkpoint that a crash cut short. It must come before the next one."""
    (last,) = database.execute("SELECT ifnull(max(number), -1) FROM id_pages").fetchone()
    unused = sorted(set(range(last // (CHUNK // PAGE) + 1)) - set(slots))
    streams = [serial for (serial,) in database.execute("SELECT DISTINCT stream FROM pairs")]
    ranges, number = [(saved.log_ends.get(serial, 0), _EVERY_NUMBER[1], serial) for serial in streams], saved.number

    def delete_rows(database: sqlite3.Connection) -> None:
        delete(database, "pairs", _PAIRS_IN_RANGE, ranges)
        latest = "SELECT max(checkpoint) FROM signals AS same WHERE name = signals.name AND checkpoint <= ?"
        database.execute(f"DELETE FROM signals WHERE checkpoint IS NOT ({latest})", (number,))

    return [Write(delete_rows, 0), *_page_deletions(unused)]


def _in_portions(
    run: Callable[[list[T], sqlite3.Connection], None], items: list[T], size_of: Callable[[T], int]
) -> Iterator[Write]:
    return (Write(partial(run, some), size) for some, size in _portions(items, size_of))


def _portions(items: list[T], size_of: Callable[[T], int]) -> Iterator[tuple[list[T], int]]:
    start = size = 0
    for stop, item_size in enumerate(map(size_of, items), 1):
        size += item_size
        if size >= PORTION_BYTES or stop == len(items):
            yield items[start:stop], size
            start, size = stop, 0


def _put_rest(checkpoint: Checkpoint, ledger: LedgerChanges, database: sqlite3.Connection) -> None:
    put(database, "summary", [(1, checkpoint.summary)])
    delete(database, "pairs", _PAIRS_IN_RANGE, checkpoint.dropped_pairs)
    _put_pairs(checkpoint.rewritten_pairs, database)
    delete(
        database, "signals", "name = item.value", [name for name, value in checkpoint.signals.items() if value is None]
    )
    for table in ("id_chunks", "id_hashes"):
        delete(database, table, "slot = item.value", ledger.dropped_slots)
    put(database, "id_chunks", checkpoint.chunks)
    _put_sealed("id_hashes", ledger.hashes.items(), database)


def _put_sealed(table: str, rows: Iterable[tuple[Any, ...]], database: sqlite3.Connection) -> None:
    put(database, table, (row[:-1] + (seal(row[-1]),) for row in rows))  # noqa: RUF005


def _put_pairs(pieces: list[tuple[int, int, Pairs]], database: sqlite3.Connection) -> None:
    put(database, "pairs", ((serial, first, dump(pairs, Pairs)) for serial, first, pairs in pieces))


def _pages_of(slot: int) -> tuple[int, int]:
    return slot * CHUNK // PAGE, (slot + 1) * CHUNK // PAGE


def _page_deletions(slots: list[int]) -> Iterator[Write]:
    return _in_portions(_delete_pages, slots, lambda _: CHUNK * _ENTRY_BYTES // 4)


def _delete_older_signals(rows: list[tuple[str, int, bytes]], database: sqlite3.Connection) -> None:
    delete(database, "signals", f"name = {_FIRST} AND checkpoint < {_SECOND}", [row[:2] for row in rows])


def _delete_pages(slots: list[int], database: sqlite3.Connection) -> None:
    delete(database, "id_pages", _PAGES_IN_RANGE, list(map(_pages_of, slots)))


def _delete_journal(end: int, database: sqlite3.Connection) -> None:
    database.execute("DELETE FROM journal WHERE number < ?", (end,))


def read(database: sqlite3.Connection, read_pages: ReadPages, saved: Saved) -> tuple[Engine, int]:
    """The engine as of the checkpoint, and the number of the first command after it."""
    stored = database.execute("SELECT value FROM summary").fetchone()
    if stored is None:
        return Engine(Settings(), read_pages), 0
    summary: Summary = load(stored[0], Summary)
    saved.number = summary.number
    rows = database.execute(
        "SELECT name, value FROM signals WHERE checkpoint <= ? ORDER BY name, checkpoint", (saved.number,)
    )
    signals = {name: unseal(value) for name, value in rows}
    engine = Engine(summary.settings, read_pages, signals)
    engine.totals, engine.now, engine.catalog.last_serial = summary.totals, summary.now, summary.last_serial
    engine.signals.context.now = summary.now
    for version in summary.versions:
        engine.catalog.add_version(version)
    for state in summary.streams:
        pieces = database.execute(
            "SELECT first, value FROM pairs WHERE stream = ? AND first < ? ORDER BY first",
            (state.serial, state.log_end),
        )
        log = PairLog.restore(((first, load(value, Pairs)) for first, value in pieces), state.log_end)
        stream = Stream(state, summary.settings, log)
        if state.sizes != {name: len(window) for name, window in stream.windows.items()}:
            raise Damaged(f"pairs of the model {state.key.model!r} are missing")
        engine.catalog.add_stream(stream)
        saved.log_ends[state.serial] = state.log_end

    both = "FROM id_chunks JOIN id_hashes USING (slot)"
    if database.execute(f"SELECT count(*) {both}").fetchone()[0] != summary.chunks:
        raise Damaged("held ids are missing")
    chunks = database.execute(f"SELECT id_chunks.value, id_hashes.value {both} ORDER BY slot")
    engine.ledger.restore(((load(c, _StoredChunk), unseal(hashes)) for c, hashes in chunks), summary.chunks)
    return engine, summary.journal_end
