"""Write what has changed in an engine to the checkpoint's tables and the history's files, and read an engine back.

A checkpoint is a list of writes, so that commits can come between them. One write takes the place of the last
checkpoint. Those before it add what that one does not read, and those after it delete what nothing reads.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, count, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, json

from aucsketch.pairs import Pairs
from aucsketch.windows import PairLog
from aucwatch.codec import Damaged, decode, dump, encode, load, seal, unseal
from aucwatch.config.model import Settings
from aucwatch.history.history import History, Manifest
from aucwatch.history.table import PartRecord
from aucwatch.monitor.engine import Engine
from aucwatch.monitor.progress import Progress
from aucwatch.monitor.stream import Stream, StreamState
from aucwatch.monitor.version import Version
from aucwatch.priority import giving_way

_EVERY_NUMBER = (0, 2**63 - 1)
_PAIR_BYTES = 30
_PIECE_BYTES = 4000
"""Encoding a piece of a log takes as long as writing so much."""
_JOURNAL_WRITES, _ROWS_AT_ONCE = 8, 256
# Not `->>`, which the SQLite of Ubuntu 22.04 and RHEL 9 lacks.
_FIRST, _SECOND, _THIRD = (f"json_extract(item.value, '$[{place}]')" for place in range(3))
_PAIRS_IN_RANGE = f"first >= {_FIRST} AND first < {_SECOND} AND stream = {_THIRD}"
PORTION_BYTES = 2**20

T = TypeVar("T")


class Summary(Struct):
    """The small part of the state, written whole each time."""

    journal_end: int
    """The number of the first command that the checkpoint lacks."""
    settings: Settings
    progress: Progress
    history: Manifest
    last_serial: int
    versions: list[Version]
    streams: list[StreamState]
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
    then: Callable[[], object] = bool
    """For once it is committed."""


@dataclass
class Checkpoint:
    number: int
    summary: bytes
    dropped_pairs: list[tuple[int, int, int]]
    """Each is a range of numbers and a stream."""
    rewritten_pairs: list[tuple[int, int, Pairs]]
    new_pairs: list[tuple[int, int, Pairs]]
    signals: dict[str, bytes | None]


class HistoryChanges:
    def __init__(self, history: History) -> None:
        self._changed = [(part, part.described()) for part in history.parts() if part.changed]
        self._dropped, history.dropped = history.dropped, []

    def sync(self, _: object = None) -> None:
        """Any thread may call. The second time, there is only work if the first has failed."""
        for part, record in self._changed:
            record.checksums = part.save(record.size)

    def put(self, database: sqlite3.Connection) -> None:
        put(database, "parts", ((record.number, dump(record)) for _, record in self._changed))
        delete(database, "parts", "number = item.value", [part.record.number for part in self._dropped])

    def finish(self) -> None:
        for part, _ in self._changed:
            part.let_go()
        for part in self._dropped:
            part.unlink_when_unread()
        self._changed, self._dropped = [], []


def take(engine: Engine, journal_end: int, saved: Saved) -> Future[Checkpoint]:
    """The engine as it is now. The step thread does the work, so the writer need not wait. It updates `saved`."""
    engine.follow()
    progress: Progress = decode(encode(engine.progress), Progress)
    settings, manifest = engine.settings, engine.history.described()

    def on_step_thread() -> Checkpoint:
        catalog, progress.totals.unsegmented = engine.catalog, engine.totals.unsegmented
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
        versions, states = list(catalog.versions.values()), [stream.saved() for stream in streams.values()]
        summary = Summary(
            journal_end, settings, progress, manifest, next(catalog.serials), versions, states, saved.number
        )
        return Checkpoint(saved.number, dump(summary), dropped, rewritten, new, engine.signals.changes())

    return engine.steps.then(on_step_thread)


def writes(checkpoint: Checkpoint, history: HistoryChanges, journal: range) -> Iterator[Write]:
    yield Write(history.sync, 0)
    signals = [(name, checkpoint.number, value) for name, value in checkpoint.signals.items() if value is not None]
    yield from _in_portions(_put_signals, signals, lambda row: len(row[2]))
    yield from _in_portions(_put_pairs, checkpoint.new_pairs, lambda piece: _PIECE_BYTES + _PAIR_BYTES * len(piece[2]))

    def switch(database: sqlite3.Connection) -> None:
        put(database, "summary", [(1, checkpoint.summary)])
        delete(database, "pairs", _PAIRS_IN_RANGE, checkpoint.dropped_pairs)
        _put_pairs(checkpoint.rewritten_pairs, database)
        gone = [name for name, value in checkpoint.signals.items() if value is None]
        delete(database, "signals", "name = item.value", gone)
        history.put(database)

    yield Write(switch, PORTION_BYTES, history.finish)
    yield from _in_portions(_delete_older_signals, signals, lambda row: len(row[2]) // 4)
    yield from journal_deletions(journal)


def journal_deletions(journal: range) -> Iterator[Write]:
    for part in range(1, _JOURNAL_WRITES + 1):
        yield Write(
            partial(_delete_journal, journal.start + len(journal) * part // _JOURNAL_WRITES), PORTION_BYTES // 2
        )


def leftovers(database: sqlite3.Connection, saved: Saved) -> Write:
    """What deletes the rows of a checkpoint that a crash cut short. It must come before the next one."""
    streams = [serial for (serial,) in database.execute("SELECT DISTINCT stream FROM pairs")]
    ranges, number = [(saved.log_ends.get(serial, 0), _EVERY_NUMBER[1], serial) for serial in streams], saved.number

    def delete_rows(database: sqlite3.Connection) -> None:
        delete(database, "pairs", _PAIRS_IN_RANGE, ranges)
        latest = "SELECT max(checkpoint) FROM signals AS same WHERE name = signals.name AND checkpoint <= ?"
        database.execute(f"DELETE FROM signals WHERE checkpoint IS NOT ({latest})", (number,))

    return Write(delete_rows, 0)


def _in_portions(
    run: Callable[[list[T], sqlite3.Connection], None], items: list[T], size_of: Callable[[T], int]
) -> Iterator[Write]:
    start = size = 0
    for stop, item_size in enumerate(map(size_of, items), 1):
        size += item_size
        if size >= PORTION_BYTES or stop == len(items):
            yield Write(partial(run, items[start:stop]), size)
            start, size = stop, 0


def _put_signals(rows: list[tuple[str, int, bytes]], database: sqlite3.Connection) -> None:
    put(database, "signals", ((name, number, seal(value)) for name, number, value in rows))


def _put_pairs(pieces: list[tuple[int, int, Pairs]], database: sqlite3.Connection) -> None:
    put(database, "pairs", ((serial, first, dump(pairs)) for serial, first, pairs in pieces))


def _delete_older_signals(rows: list[tuple[str, int, bytes]], database: sqlite3.Connection) -> None:
    delete(database, "signals", f"name = {_FIRST} AND checkpoint < {_SECOND}", [row[:2] for row in rows])


def _delete_journal(end: int, database: sqlite3.Connection) -> None:
    database.execute("DELETE FROM journal WHERE number < ?", (end,))


def put(database: sqlite3.Connection, table: str, rows: Iterable[tuple[Any, ...]]) -> None:
    """Each takes the place of any row with its key.

    Many go in one statement: `sqlite3` lets go of Python's lock for each, and a busy thread may then keep it.
    """
    rows = iter(rows)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        database.execute(f"REPLACE INTO {table} VALUES {places}", list(chain.from_iterable(some)))


def delete(database: sqlite3.Connection, table: str, condition: str, items: Sequence[object]) -> None:
    """Delete the rows that meet the condition for any `item.value`."""
    if items:
        found = f"SELECT {table}.rowid FROM json_each(?) AS item CROSS JOIN {table} ON {condition}"
        database.execute(f"DELETE FROM {table} WHERE rowid IN ({found})", (json.encode(items).decode(),))


def stored_parts(database: sqlite3.Connection) -> dict[int, PartRecord]:
    return {number: load(value, PartRecord) for number, value in database.execute("SELECT number, value FROM parts")}


def read(database: sqlite3.Connection, folder: Path, saved: Saved) -> tuple[Engine, int]:
    """The engine as of the checkpoint, and the number of the first command after it. `folder` has the history."""
    stored = database.execute("SELECT value FROM summary").fetchone()
    if stored is None:
        return Engine(History(Settings(), folder)), 0
    summary: Summary = load(stored[0], Summary)
    saved.number, history = summary.number, History(summary.settings, folder)
    try:
        history.restore(summary.history, stored_parts(database))
    except KeyError:
        raise Damaged("a part of the history is not listed") from None
    rows = database.execute(
        "SELECT name, value FROM signals WHERE checkpoint <= ? ORDER BY name, checkpoint", (saved.number,)
    )
    engine = Engine(history, summary.progress, {name: unseal(value) for name, value in rows})
    engine.catalog.serials, engine.signals.context.now = count(summary.last_serial + 1), engine.now
    for version in summary.versions:
        engine.catalog.add_version(version)
    for state in summary.streams:
        pieces = database.execute(
            "SELECT first, value FROM pairs WHERE stream = ? AND first < ? ORDER BY first",
            (state.serial, state.log_end),
        )
        log = PairLog.restore(((first, load(value, Pairs)) for first, value in pieces), state.log_end)
        stream = Stream(state, summary.settings, log)
        # An earlier release let a multiclass model's time windows hold more.
        if any(
            len(w) != (n := state.sizes.get(name, -1)) and not n > len(w) == stream.most_pairs
            for name, w in stream.windows.items()
        ):
            raise Damaged(f"pairs of the model {state.key.model!r} are missing")
        engine.catalog.add_stream(stream)
        saved.log_ends[state.serial] = state.log_end
    return engine, summary.journal_end
