"""The requests that are yet to be passed on, in order, in SQLite. Any thread may call."""

import fcntl
import math
import os
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from aucwatch.errors import Failure, WritesRefused
from aucwatch.web.envelope import MOST_REQUESTS, Spooled

FILE_NAME = "spool.db"
KEY_SECONDS = 86_400.0
MOST_KEYS = 200_000
RETRY_SECONDS = 10.0
"""Senders who were turned away have come back within this time."""
SCRUB_SECONDS = 10.0
"""How long a delivered request stays in the bytes of the log."""

_FORMAT = 1
_PIECES = 2**20
"""A body's pieces are numbered from this many times its request's number."""
_ROW_BYTES = 100
_SETUP = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA checkpoint_fullfsync = ON;
PRAGMA secure_delete = ON;
PRAGMA cache_size = -1000;
PRAGMA journal_size_limit = 8000000;
CREATE TABLE IF NOT EXISTS requests (number INTEGER PRIMARY KEY, run, time, size, events, request);
CREATE TABLE IF NOT EXISTS pieces (number INTEGER PRIMARY KEY, data);
CREATE TABLE IF NOT EXISTS keys (number INTEGER PRIMARY KEY, digest UNIQUE, request, time);
CREATE INDEX IF NOT EXISTS keys_by_request ON keys (request);
CREATE TABLE IF NOT EXISTS runs (run PRIMARY KEY);
"""


class Arrival(NamedTuple):
    request: bytes
    """An `envelope.Request`, as JSON."""
    key: bytes | None
    pieces: Iterable[bytes]
    size: int
    events: int


class Backlog(NamedTuple):
    events: int = 0
    room: int = 0
    """Bytes, as they count towards the bound."""
    oldest: float | None = None


def _room(size: int, request: bytes | msgspec.Raw) -> int:
    return size + len(request) + _ROW_BYTES


def _make_private(folder: Path) -> None:
    """SQLite gives a new log the mode of its database. An older spool may have come with one."""
    (folder / FILE_NAME).touch(0o600)
    for file in folder.glob(f"{FILE_NAME}*"):
        if file.stat().st_mode & 0o077:
            file.chmod(0o600)


class Spool:
    def __init__(self, folder: Path, most_bytes: int, now: Callable[[], float] = time.time) -> None:
        self._folder, self.most_bytes, self._now = folder, most_bytes, now
        self.run = secrets.token_hex(16)
        self.refusal: str | None = None
        """Why the last request found no room."""
        self._lock = threading.Lock()
        self._scrub_at = -math.inf
        self._sent = self._erased = 0
        """The numbers up to which requests are delivered, and deleted. Even deleting takes room on the disk."""
        self._unapplied: set[int] = set()
        """The requests whose keys are yet to be deleted."""
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._claim = os.open(folder, os.O_RDONLY)
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            self._connect()
            self._load()
        except BlockingIOError:
            raise Failure(f"another aucwatch is using {folder}; give each its own state_dir") from None
        except (OSError, sqlite3.Error) as error:
            raise Failure(f"cannot use the spool in {folder}: {getattr(error, 'strerror', error)}") from None

    def _connect(self) -> None:
        """It needs no room for a spool that exists, since only delivering that may free a full disk."""
        _make_private(self._folder)
        database = self._database = sqlite3.connect(self._folder / FILE_NAME, check_same_thread=False)
        database.execute("PRAGMA locking_mode = EXCLUSIVE")  # So that the log's index is in no file.
        if (found := database.execute("PRAGMA user_version").fetchone()[0]) > _FORMAT:
            raise sqlite3.DatabaseError("it is from a newer aucwatch, which must deliver it")
        new = f"PRAGMA auto_vacuum = INCREMENTAL; {_SETUP} PRAGMA user_version = {_FORMAT};"
        database.executescript(_SETUP if found else new)
        os.fsync(self._claim)

    def _load(self) -> None:
        database = self._database
        self.earlier_runs: list[str] = [run for (run,) in database.execute("SELECT run FROM runs")]
        with suppress(sqlite3.OperationalError), database:
            self._note_run()
        events, room, oldest, last = database.execute(
            f"SELECT total(events), total(size + length(request) + {_ROW_BYTES}), min(time), max(number) FROM requests"
        ).fetchone()
        self.backlog = Backlog(int(events), int(room), oldest)
        self._last: int = max(last or 0, database.execute("SELECT max(request) FROM keys").fetchone()[0] or 0)
        # Senders may still have events from before `_held_at`, as after a restart, until `_held_until`.
        self._held_at, self._held_until = 0.0, self._now() + RETRY_SECONDS if self.earlier_runs else -math.inf

    def _note_run(self) -> None:
        self._database.execute("INSERT OR IGNORE INTO runs VALUES (?)", (self.run,))

    def _start_afresh(self) -> None:
        """Deleting the files takes no room. The keys go with them, but the daemon knows those too."""
        self._database.close()
        for name in FILE_NAME, f"{FILE_NAME}-wal":  # SQLite ignores a log that has lost its database.
            (self._folder / name).unlink(missing_ok=True)
        self._connect()
        with self._database:
            self._note_run()
        self._erased, self._unapplied, self.refusal = self._sent, set(), None

    def close(self) -> None:
        with self._lock:
            self._database.close()
            os.close(self._claim)

    def append(self, arrivals: Sequence[Arrival]) -> list[bool | WritesRefused]:
        """Sync them in one commit. For each: True, False if its key is known, or why there is no room for it."""
        outcomes: list[bool | WritesRefused] = []
        with self._lock:
            # The time is read under the lock, so that `next_batch` never claims to be past a request it cannot see.
            now, (events, room, oldest) = self._now(), self.backlog
            with self._transaction() as database:
                self._note_run()
                for each in arrivals:
                    needed = _room(each.size, each.request)
                    if each.key and self._knows(each.key, now):
                        outcomes.append(False)
                    elif room + needed > self.most_bytes:
                        outcomes.append(self.refuse(f"the spool is full, at forward.spool_bytes ({self.most_bytes:,})"))
                    else:
                        self._insert(database, each, now)
                        events, room, oldest = events + each.events, room + needed, oldest or now
                        self.refusal = None
                        outcomes.append(True)
            self.backlog = Backlog(events, room, oldest)
        return outcomes

    def _knows(self, key: bytes, now: float) -> bool:
        query = "SELECT request FROM keys WHERE digest = ? AND time > ?"
        return any(
            number not in self._unapplied for (number,) in self._database.execute(query, (key, now - KEY_SECONDS))
        )

    def _insert(self, database: sqlite3.Connection, arrival: Arrival, now: float) -> None:
        number = self._last = self._last + 1
        row = number, self.run, now, arrival.size, arrival.events, arrival.request
        database.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", row)
        database.executemany("INSERT INTO pieces VALUES (?, ?)", enumerate(arrival.pieces, number * _PIECES))
        if arrival.key:
            added = database.execute("REPLACE INTO keys VALUES (NULL, ?, ?, ?)", (arrival.key, number, now))
            database.execute("DELETE FROM keys WHERE number <= ?", ((added.lastrowid or 0) - MOST_KEYS,))

    def next_batch(self, most_bytes: int) -> tuple[list[Spooled], float]:
        """The oldest requests, one at least, and the moment before which there is no other."""
        batch: list[Spooled] = []
        with self._lock, self._refusing():
            if self._erased < self._sent and not self.backlog.room:
                self._start_afresh()
            rows = self._unsent("run, number, time, size, events, request", self._sent)
            for run, number, taken, size, events, request in rows:
                most_bytes -= _room(size, request)
                if batch and (most_bytes < 0 or len(batch) == MOST_REQUESTS):
                    rows.close()
                    return batch, self._caught_up(taken)
                batch.append(Spooled(run, number, taken, size, events, msgspec.Raw(request)))
            return batch, self._caught_up(self._now())

    def _unsent(self, columns: str, sent: int) -> sqlite3.Cursor:
        return self._database.execute(f"SELECT {columns} FROM requests WHERE number > ? ORDER BY number", (sent,))

    def bodies(self, batch: Sequence[Spooled], part_bytes: int) -> Iterator[bytes]:
        """End to end, in parts of about this size."""
        start, end = (batch[0].number * _PIECES, (batch[-1].number + 1) * _PIECES) if batch else (0, 0)
        while True:
            part = bytearray()
            with self._lock, self._transaction() as database:
                rows = database.execute(
                    "SELECT * FROM pieces WHERE number >= ? AND number < ? ORDER BY 1", (start, end)
                )
                for number, data in rows:
                    part += data
                    start = number + 1
                    if len(part) >= part_bytes:
                        break
                rows.close()
            if not part:
                return
            yield bytes(part)

    def remove(self, batch: Sequence[Spooled], unapplied: Iterable[int] = ()) -> None:
        """Call with what `next_batch` gave, once the daemon has answered for it."""
        if not batch:
            return
        with self._lock:
            with self._refusing(), closing(self._unsent("time", sent := batch[-1].number)) as rows:
                (oldest,) = rows.fetchone() or [None]
            events = self.backlog.events - sum(each.events for each in batch)
            room = self.backlog.room - sum(_room(each.size, each.request) for each in batch)
            self.backlog, self._sent = Backlog(events, room, oldest), sent
            self._unapplied.update(unapplied)
            with suppress(WritesRefused):
                with self._transaction() as database:
                    database.execute("DELETE FROM requests WHERE number <= ?", (sent,))
                    database.execute("DELETE FROM pieces WHERE number < ?", ((sent + 1) * _PIECES,))
                    database.executemany("DELETE FROM keys WHERE request = ?", zip(self._unapplied, strict=False))
                self._erased, self._unapplied, self.refusal = sent, set(), None
                self._scrub_at = min(self._scrub_at, self._now() + SCRUB_SECONDS)

    def tidy(self) -> None:
        """Give back some of the disk that a backlog has left free, and empty the log of what has been sent."""
        with self._lock, suppress(sqlite3.OperationalError), self._database as database:
            if database.execute("PRAGMA freelist_count").fetchone()[0] > 4000:
                database.executescript("PRAGMA incremental_vacuum(4000)")
            if self._now() >= self._scrub_at:
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                self._scrub_at = math.inf

    def forget_earlier_runs(self) -> None:
        """Call once the daemon knows that this run has taken their place."""
        if self.earlier_runs:
            with self._lock, suppress(sqlite3.OperationalError), self._database as database:
                self._note_run()
                database.execute("DELETE FROM runs WHERE run != ?", (self.run,))
            self.earlier_runs = []

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._refusing(), self._database as database:
            yield database

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, OSError) as error:
            raise self.refuse(f"the spool cannot be used: {error}") from None

    def refuse(self, why: str) -> WritesRefused:
        """Note that a sender is turned away, which shows in the metrics and holds back the daemon's waits."""
        now = self._now()
        self._held_at, self._held_until, self.refusal = self._caught_up(now), now + RETRY_SECONDS, why
        return WritesRefused(why)

    def _caught_up(self, next_taken: float) -> float:
        return min(next_taken, self._held_at) if self._now() < self._held_until else next_taken
