"""An engine together with the database that keeps it. Only the writer's thread may use a store."""

import os
import shutil
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from aucsketch.arrays import Ints
from aucwatch.config.model import DAY, MIB, Settings
from aucwatch.engine.commands import Command, Ingest, Tick
from aucwatch.engine.engine import Engine
from aucwatch.errors import Failure, WritesRefused
from aucwatch.schema.codec import Damaged, dump, load, seal, unseal
from aucwatch.schema.migrations import migrate
from aucwatch.schema.tables import TABLES
from aucwatch.store import checkpoint, folder
from aucwatch.store.checkpoint import Checkpoint
from aucwatch.store.rows import read_pages

REQUEST_MEMORY = DAY
"""How long an Idempotency-Key is remembered."""

# A checkpoint is due after about a second of recovery. The unit is a pair without an id, the cheapest event.
_JOURNAL_WORK = 1_000_000
_WORK_OF_AN_ID = 5
_WORK_OF_A_COMMAND = 300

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
        self._saved_ends: dict[int, int] = {}
        self._unwritten: Checkpoint | None = None
        self._ahead_of_journal = False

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
        self.engine, self.journal_end = checkpoint.read(self._database, self._read_pages, self._saved_ends)
        try:
            for number, stored in self._database.execute("SELECT number, command FROM journal ORDER BY number"):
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
        if self._unwritten or self._ahead_of_journal:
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
        waiting = self.engine.ledger.waiting
        statuses = self.engine.apply(command)
        ids = (
            len(statuses) if isinstance(command, Ingest) and command.batch.id else waiting - self.engine.ledger.waiting
        )
        usual = isinstance(command, Ingest | Tick)
        self._journal_work += _WORK_OF_A_COMMAND + len(statuses) + _WORK_OF_AN_ID * ids if usual else _JOURNAL_WORK
        return statuses

    @property
    def checkpoint_due(self) -> bool:
        return self._journal_work >= _JOURNAL_WORK or self._unwritten is not None or self._ahead_of_journal

    def checkpoint(self) -> None:
        if self._unwritten:
            self._write(self._unwritten)
        self._journal_work, self._ahead_of_journal = 0, False
        self._write(checkpoint.take(self.engine, self.journal_end, self._saved_ends))

    def _write(self, taken: Checkpoint) -> None:
        """The engine hands out each change once, so a checkpoint that fails is kept and tried again."""
        self._unwritten = taken
        with self._transaction() as database:
            checkpoint.write_pages(database, taken.ledger)
            database.execute("DELETE FROM requests WHERE time < ?", (self.engine.now - REQUEST_MEMORY,))
            database.execute("DELETE FROM journal WHERE number < ?", (taken.journal_end,))
            if self.path:
                checkpoint.write(database, taken)
        self._unwritten = None
        self.engine.ledger.pages.mark_saved(taken.ledger.pages)
        self._give_back_space()

    def _give_back_space(self) -> None:
        """Free pages are soon used again, so only a surplus goes back to the file system."""
        with self._transaction() as database:
            free, size = (database.execute(f"PRAGMA {n}").fetchone()[0] for n in ("freelist_count", "page_size"))
            if (surplus := free - 2 * folder.SPARE_BYTES // size) > 0:
                database.executescript(f"PRAGMA incremental_vacuum({min(surplus, folder.SPARE_BYTES // size)})")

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
        return read_pages(self._database, numbers)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database as database:
                yield database
        except sqlite3.OperationalError as error:
            raise WritesRefused(f"the state cannot be written: {error}") from None
