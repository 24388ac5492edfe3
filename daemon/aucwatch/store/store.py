"""An engine together with the database that keeps it. Only the writer's thread may use a store."""

import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from aucsketch.arrays import Ints
from aucwatch.config.model import DAY, MIB, Settings
from aucwatch.engine.commands import Command, Ingest
from aucwatch.engine.engine import Engine
from aucwatch.errors import WritesRefused
from aucwatch.store import checkpoint, folder
from aucwatch.store.checkpoint import Checkpoint
from aucwatch.store.codec import Damaged, dump, load, seal, unseal

REQUEST_MEMORY = DAY
"""How long an Idempotency-Key is remembered."""

# A checkpoint is due after about a second of recovery. The unit is a pair without an id, the cheapest event.
_JOURNAL_WORK = 1_000_000
_WORK_OF_AN_ID = 5
_WORK_OF_A_COMMAND = 300
_SPARE_BYTES = 32 * MIB

Positions = Mapping[tuple[str, str], bytes | None]


class Store:
    """Every command is synced to the journal before it is applied, so a failed write leaves the engine as it was."""

    engine: Engine

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._database: sqlite3.Connection
        self._resources = ExitStack()
        self._journal_end = self._journal_work = 0
        self._saved_ends: dict[int, int] = {}
        self._unwritten: Checkpoint | None = None
        self._ahead_of_journal = False

    @classmethod
    def open(cls, path: Path) -> "Store":
        """Recover the state in a folder, which is created if need be."""
        store = cls(path)
        with ExitStack() as resources:
            resources.callback(os.close, folder.claim(path))
            with folder.vetted(path) as store._database:
                store._recover()
            try:
                store._database = sqlite3.connect(path / folder.FILE_NAME, check_same_thread=False)
                resources.callback(store._database.close)
                # Most of what the log holds is journal that will soon be deleted, so it is copied over seldom.
                # Some builds of SQLite would also write all of it once more, as zeros.
                store._database.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                    "PRAGMA secure_delete = OFF;"
                    f"PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = {_SPARE_BYTES};"
                )
            except sqlite3.Error as error:
                raise WritesRefused(f"cannot write to {path / folder.FILE_NAME}: {error}") from None
            store._resources = resources.pop_all()
        return store

    @classmethod
    def scratch(cls, settings: Settings, spill: bool = False) -> "Store":
        """A store that keeps nothing. With `spill`, held ids go to a temporary file instead of staying in memory."""
        store = cls(None)
        store._database = sqlite3.connect("" if spill else ":memory:", check_same_thread=False)
        store._resources.callback(store._database.close)
        store._database.executescript(folder.SCHEMA)
        store.engine = Engine(settings, store._read_pages)
        return store

    def close(self) -> None:
        self._resources.close()

    def _recover(self) -> None:
        self.engine, self._journal_end = checkpoint.read(self._database, self._read_pages, self._saved_ends)
        for number, stored in self._database.execute("SELECT number, command FROM journal ORDER BY number"):
            if number != self._journal_end:
                raise Damaged("a part of the journal is missing")
            self._journal_end += 1
            self._apply(load(stored, Command))

    def commit(self, command: Command, positions: Positions | None = None, requests: Sequence[bytes] = ()) -> Ints:
        """Sync a command, with the source positions and request keys that go with it, and apply it."""
        if self._unwritten or self._ahead_of_journal:
            self.checkpoint()
        with self._transaction() as database:
            if self.path:
                database.execute("REPLACE INTO journal VALUES (?, ?)", (self._journal_end, dump(command)))
            for (source, name), position in (positions or {}).items():
                key = source, os.fsencode(name)
                if position is None:
                    database.execute("DELETE FROM positions WHERE source = ? AND name = ?", key)
                else:
                    database.execute("REPLACE INTO positions VALUES (?, ?, ?)", (*key, seal(position)))
            if requests and isinstance(command, Ingest):
                database.executemany("REPLACE INTO requests VALUES (?, ?)", [(r, command.clock.now) for r in requests])
        self._journal_end += 1
        return self._apply(command)

    def commit_parts(
        self, parts: Iterable[Ingest], request: bytes | None, on_applied: Callable[[Ingest, Ints], None]
    ) -> None:
        """Sync all the parts or none, then read them back and apply them, so that only one is in memory at a time."""
        if self._unwritten or self._ahead_of_journal:
            self.checkpoint()
        end = self._journal_end
        with self._transaction() as database:
            for part in parts:
                database.execute("REPLACE INTO journal VALUES (?, ?)", (end, dump(part)))
                end += 1
                if request and part.batch:
                    database.execute("REPLACE INTO requests VALUES (?, ?)", (request, part.clock.now))
        for number in range(self._journal_end, end):
            (stored,) = database.execute("SELECT command FROM journal WHERE number = ?", (number,)).fetchone()
            part = load(stored, Command)
            self._journal_end += 1
            on_applied(part, self._apply(part))
            if self._journal_work >= _JOURNAL_WORK:
                with suppress(WritesRefused):  # The parts are stored already, so all of them must be applied.
                    self.checkpoint()

    def insist(self, command: Command) -> None:
        """Apply a command even if it cannot be written. The next write then starts with a checkpoint."""
        try:
            self.commit(command)
        except WritesRefused:
            self._ahead_of_journal = True
            self._apply(command)
            raise

    def _apply(self, command: Command) -> Ints:
        ledger = self.engine.ledger
        waiting = ledger.waiting
        statuses = self.engine.apply(command)
        if isinstance(command, Ingest):
            ids = len(statuses) if command.batch and command.batch.id else 0
            self._journal_work += (
                _WORK_OF_A_COMMAND + len(statuses) + _WORK_OF_AN_ID * max(ids, waiting - ledger.waiting)
            )
        else:
            self._journal_work = _JOURNAL_WORK
        return statuses

    @property
    def checkpoint_due(self) -> bool:
        return self._journal_work >= _JOURNAL_WORK or self._unwritten is not None or self._ahead_of_journal

    def checkpoint(self) -> None:
        if self._unwritten:
            self._write(self._unwritten)
        self._journal_work, self._ahead_of_journal = 0, False
        self._write(checkpoint.take(self.engine, self._journal_end, self._saved_ends))

    def _write(self, taken: Checkpoint) -> None:
        """The engine hands out each change once, so a checkpoint that fails is kept and tried again."""
        self._unwritten = taken
        with self._transaction() as database:
            checkpoint.write_pages(database, taken.ledger)
            database.execute("DELETE FROM requests WHERE time < ?", (self.engine.now - REQUEST_MEMORY,))
            if self.path:
                checkpoint.write(database, taken)
            else:
                database.execute("DELETE FROM journal WHERE number < ?", (taken.journal_end,))
        self._unwritten = None
        self.engine.ledger.pages.mark_saved(taken.ledger.pages)
        self._give_back_space()

    def _give_back_space(self) -> None:
        """Free pages are soon used again, so only a surplus goes back to the file system."""
        with self._transaction() as database:
            free, size = (database.execute(f"PRAGMA {n}").fetchone()[0] for n in ("freelist_count", "page_size"))
            if (surplus := free - 2 * _SPARE_BYTES // size) > 0:
                database.executescript(f"PRAGMA incremental_vacuum({min(surplus, _SPARE_BYTES // size)})")

    def require_room(self) -> None:
        if self.path and (free := shutil.disk_usage(self.path).free) < self.engine.settings.limits.free_disk_bytes:
            raise WritesRefused(f"state_dir has {free // MIB:,} MiB free, which is under limits.free_disk_bytes")

    def size(self) -> int:
        """Bytes on disk. Any thread may ask."""
        return sum(file.stat().st_size for file in self.path.glob(f"{folder.FILE_NAME}*")) if self.path else 0

    def release_request(self, digest: bytes) -> None:
        """The engine had room for none of a request's events, so it may be tried again under the same key."""
        with suppress(WritesRefused), self._transaction() as database:
            database.execute("DELETE FROM requests WHERE digest = ?", (digest,))

    def has_request(self, digest: bytes) -> bool:
        return self._database.execute("SELECT 1 FROM requests WHERE digest = ?", (digest,)).fetchone() is not None

    def positions(self, source: str) -> dict[str, bytes]:
        rows = self._database.execute("SELECT name, position FROM positions WHERE source = ?", (source,))
        return {os.fsdecode(name): unseal(position) for name, position in rows}

    def _read_pages(self, numbers: list[int]) -> list[tuple[int, bytes]]:
        rows = self._database.execute(
            "SELECT number, id_pages.value FROM json_each(?) AS wanted CROSS JOIN id_pages ON number = wanted.value",
            (json.dumps(numbers),),
        )
        pages = [(number, unseal(page)) for number, page in rows]
        if len(pages) < len(numbers):
            raise Damaged("held ids are missing")
        return pages

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database as database:
                yield database
        except sqlite3.OperationalError as error:
            raise WritesRefused(f"the state cannot be written: {error}") from None
