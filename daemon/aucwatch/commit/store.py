"""An engine together with the database that keeps it. Only the writer's thread may use a store."""

import math
import os
import shutil
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from aucsketch.arrays import Ints
from aucwatch.codec import Damaged, dump, load, seal, unseal
from aucwatch.commit import checkpoint, folder
from aucwatch.commit.checkpoint import PORTION_BYTES, Checkpoint, Write
from aucwatch.commit.migrations import migrate
from aucwatch.commit.rows import read_pages
from aucwatch.commit.tables import TABLES
from aucwatch.config.model import DAY, MIB, Settings
from aucwatch.errors import Failure, WritesRefused
from aucwatch.history.ledger import LedgerChanges
from aucwatch.monitor.commands import Command, Ingest, Tick
from aucwatch.monitor.engine import Engine

REQUEST_MEMORY = DAY
"""How long an Idempotency-Key is remembered."""

# A checkpoint is due after about a second of recovery. The unit is a pair without an id, the cheapest event.
_JOURNAL_WORK = 1_000_000
_WORK_OF_AN_ID = 5
_WORK_OF_A_COMMAND = 300

_MANY_PAGES, _MAPPED_BYTES, _BYTES_OF_AN_ID = 1000, 128 * MIB, 16

Positions = dict[tuple[str, str], bytes | None]
"""By source and name. None deletes one."""


@dataclass(slots=True)
class Commit:
    """What is stored together with some commands."""

    positions: Positions = field(default_factory=dict)
    requests: dict[bytes, float] = field(default_factory=dict)


class CommandFailed(Failure):
    def __init__(self, number: int, cause: Exception) -> None:
        super().__init__(
            f"the journal cannot be applied, which is a fault in aucwatch: {cause!r}. Run `aucwatch repair` to set the "
            "failing command aside and keep the rest of the state. Nothing was changed."
        )
        self.number = number


class Store:
    """Every command is synced to the journal before it is applied, so a failed write leaves the engine as it was."""

    engine: Engine

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self._database: sqlite3.Connection
        self._resources = ExitStack()
        self._note_commit: Callable[[int], object] = int
        self.journal_end = self._journal_work = 0
        self._saved = checkpoint.Saved()
        self._journal_start = 0
        self._taking: tuple[Future[Checkpoint], LedgerChanges, range] | None = None
        self._writes: deque[Write] = deque()
        """The engine hands out each change once, so a write that fails is kept and tried again."""
        self._leftovers: list[Write] = []
        self._unfinished = self._ahead_of_journal = self._may_have_surplus = False

    @classmethod
    def open(cls, path: Path, skipping: Iterable[int] | None = None) -> "Store":
        """Recover the state in a folder, which is created if need be. `skipping` is for `repair`."""
        store = cls(path)
        with ExitStack() as resources:
            resources.callback(os.close, folder.claim(path))
            with folder.vetted(path) as store._database:
                store._recover(None if skipping is None else set(skipping))
                if skipping is None:
                    folder.require_commits(path, store.journal_end)
            store._database, store._note_commit = resources.enter_context(folder.in_use(path, store.journal_end))
            store._resources = resources.pop_all()
        return store

    @classmethod
    def scratch(cls, settings: Settings, spill: bool = False) -> "Store":
        """A store that keeps nothing. With `spill`, held ids go to a temporary file instead of staying in memory."""
        store = cls(None)
        database = sqlite3.connect("" if spill else ":memory:", check_same_thread=False)
        store._database = store._resources.enter_context(closing(database))
        database.executescript(TABLES)
        store.engine = Engine(settings, store._read_pages)
        return store

    def close(self) -> None:
        self._resources.close()

    def _recover(self, skipping: set[int] | None) -> None:
        migrate(self._database)
        self.engine, self.journal_end = checkpoint.read(self._database, self._read_pages, self._saved)
        self._leftovers = checkpoint.leftovers(self._database, self.engine.ledger.chunks, self._saved)
        self._journal_start = self.journal_end
        try:
            journal = "SELECT number, command FROM journal WHERE number >= ? ORDER BY number"
            for number, stored in self._database.execute(journal, (self.journal_end,)):
                if number != self.journal_end:
                    raise Damaged("a part of the journal is missing")
                self.journal_end += 1
                if number not in (skipping or ()):
                    self._apply(load(stored, Command))
                if skipping is not None:
                    self.engine.catch_up()  # So that a step that fails is put down to the right command.
            self.engine.catch_up()
        except (Damaged, sqlite3.Error, MemoryError):
            raise
        except Exception as error:
            raise CommandFailed(self.journal_end - 1, error) from error

    def commit(
        self, commands: Iterable[Command], beside: Commit, on_applied: Callable[[Command, Ints], None] | None = None
    ) -> None:
        """Sync all the commands or none, and apply them. Later ones are read back, so that few are in memory."""
        if self.must_checkpoint:
            self.checkpoint()
        start, end = self.journal_end, self.journal_end
        with self._transaction() as database:
            for command in commands:
                if end == start:
                    first = command
                if self.path or end > start:
                    database.execute("REPLACE INTO journal VALUES (?, ?)", (end, dump(command, Command)))
                end += 1
            for (source, name), position in beside.positions.items():
                key = source, os.fsencode(name)
                if position is None:
                    database.execute("DELETE FROM positions WHERE source = ? AND name = ?", key)
                else:
                    database.execute("REPLACE INTO positions VALUES (?, ?, ?)", (*key, seal(position)))
            if beside.requests:
                database.executemany("REPLACE INTO requests VALUES (?, ?)", beside.requests.items())
        self._note_commit(end)
        for number in range(start, end):
            if number > start and self._journal_work >= _JOURNAL_WORK:
                with suppress(WritesRefused):  # The commands are stored already, so all of them must be applied.
                    self.checkpoint()
            command = first if number == start else self.command(number)
            self.journal_end += 1
            statuses = self._apply(command)
            if on_applied:
                on_applied(command, statuses)

    def command(self, number: int) -> Command:
        (stored,) = self._database.execute("SELECT command FROM journal WHERE number = ?", (number,)).fetchone()
        command: Command = load(stored, Command)
        return command

    def force(self, command: Command) -> None:
        """Apply a command even if it cannot be written. The next write then starts with a checkpoint."""
        try:
            self.commit([command], Commit())
        except WritesRefused:
            self._ahead_of_journal = True
            self._apply(command)
            raise

    def _apply(self, command: Command) -> Ints:
        ledger = self.engine.ledger
        before = ledger.waiting + ledger.held
        statuses = self.engine.apply(command)
        has_ids = isinstance(command, Ingest) and command.batch.id
        ids = len(statuses) if has_ids else (before - ledger.waiting - ledger.held) // 2
        usual = isinstance(command, Ingest | Tick)
        self._journal_work += _WORK_OF_A_COMMAND + len(statuses) + _WORK_OF_AN_ID * ids if usual else _JOURNAL_WORK
        return statuses

    @property
    def checkpoint_due(self) -> bool:
        return self._journal_work >= _JOURNAL_WORK or self.must_checkpoint

    @property
    def must_checkpoint(self) -> bool:
        """After a write has failed, nothing is committed until a whole checkpoint is made."""
        return self._unfinished or self._ahead_of_journal

    @property
    def checkpointing(self) -> bool:
        return bool(self._taking or self._writes or self._may_have_surplus)

    def checkpoint(self) -> None:
        """Make a whole checkpoint now."""
        self.begin_checkpoint()
        self._write(math.inf)
        self._give_back_space(folder.SPARE_BYTES)

    def begin_checkpoint(self) -> None:
        """It is of the state as it is now. Commits may go on while `continue_checkpoint` writes it."""
        self._write(math.inf)
        ledger, journal = self.engine.ledger.changes(), range(self._journal_start, self.journal_end)
        self._taking = checkpoint.take(self.engine, self.journal_end, ledger, self._saved), ledger, journal
        # A state that is ahead of the journal must be stored before anything is added to that.
        self._unfinished, self._ahead_of_journal = self._ahead_of_journal, False
        self._journal_work, self._journal_start = 0, self.journal_end

    def continue_checkpoint(self) -> None:
        """Do a portion of the work, without waiting for the step thread."""
        if self._writes or (self._taking and self._taking[0].done()):
            self._write(PORTION_BYTES)
        elif self._may_have_surplus:
            self._give_back_space(PORTION_BYTES)

    def _write(self, most_bytes: float) -> None:
        if self._taking:
            (taken, ledger, journal), self._taking = self._taking, None
            stored = taken.result()
            self._writes += [*self._leftovers, *checkpoint.writes(stored if self.path else None, ledger, journal)]
            self._leftovers = []
        if not self._writes:
            return
        done, failed, self._unfinished = 0, self._unfinished, True
        with self._transaction() as database:
            for write in self._writes:
                write.run(database)
                done += 1
                if (most_bytes := most_bytes - write.size) <= 0:
                    break
            database.execute("DELETE FROM requests WHERE time < ?", (self.engine.now - REQUEST_MEMORY,))
        for _ in range(done):
            self.engine.ledger.pages.mark_saved(self._writes.popleft().pages)
        self._unfinished = failed and bool(self._writes)
        if not self._writes:
            self._may_have_surplus = True
            self._map(0)

    def _give_back_space(self, most_bytes: int) -> None:
        """Free pages are soon used again, so only a surplus goes back to the file system."""
        self._may_have_surplus = False
        with self._transaction() as database:
            free, size = (database.execute(f"PRAGMA {n}").fetchone()[0] for n in ("freelist_count", "page_size"))
            if (surplus := free - 2 * folder.SPARE_BYTES // size) > 0:
                database.executescript(f"PRAGMA incremental_vacuum({min(surplus, most_bytes // size)})")
        self._may_have_surplus = surplus > most_bytes // size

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

    def sources(self, prefix: str) -> list[str]:
        """Those that have positions."""
        query = "SELECT DISTINCT source FROM positions WHERE source >= ? AND source < ?"
        return [source for (source,) in self._database.execute(query, (prefix, prefix + "\U0010ffff"))]

    def positions(self, source: str, if_damaged: bytes | None = None) -> dict[str, bytes]:
        """`if_damaged` stands in for each that is, where the daemon can do without it."""
        found = {}
        for name, position in self._database.execute(
            "SELECT name, position FROM positions WHERE source = ?", (source,)
        ):
            try:
                found[os.fsdecode(name)] = unseal(position)
            except Damaged:
                if if_damaged is None:
                    raise
                found[os.fsdecode(name)] = if_damaged
        return found

    def _read_pages(self, numbers: list[int]) -> list[bytes]:
        if self.path and len(numbers) >= _MANY_PAGES:
            # The index and the cohorts come first. A size that changes seldom spares mapping the file again.
            self._map(max(0, _MAPPED_BYTES - _BYTES_OF_AN_ID * self.engine.ledger.held) // (8 * MIB) * 8 * MIB)
        return read_pages(self._database, numbers)

    def _map(self, size: int) -> None:
        """SQLite reads the mapped start of its file twice as fast. What it has read there counts as resident."""
        self._database.execute(f"PRAGMA mmap_size = {size}").fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database as database:
                yield database
        except sqlite3.OperationalError as error:
            raise WritesRefused(f"the state cannot be written: {error}") from None
