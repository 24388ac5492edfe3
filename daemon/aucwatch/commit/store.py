"""An engine together with the database that keeps it. Only the writer's thread may use a store."""

import math
import os
import shutil
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from aucsketch.arrays import Ints
from aucwatch.codec import Damaged, dump, load, seal, unseal
from aucwatch.commit import Positions, checkpoint, folder
from aucwatch.commit.checkpoint import PORTION_BYTES, Checkpoint, HistoryChanges, Write
from aucwatch.commit.folder import HistoryDamaged
from aucwatch.commit.migrations import migrate
from aucwatch.config.model import DAY, MIB, Settings
from aucwatch.errors import Failure, WritesRefused
from aucwatch.history.history import MOST_BYTES, History
from aucwatch.monitor.commands import EDITS, Choose, Command, Ingest, Resize, Tick
from aucwatch.monitor.engine import Engine

REQUEST_MEMORY = DAY
"""How long an Idempotency-Key is remembered."""

# A checkpoint is due after about a second of recovery. The unit is a pair without an id, the cheapest event.
_JOURNAL_WORK = 1_000_000
_WORK_OF_AN_ID = 1
_WORK_OF_A_COMMAND = 300
_CLASS_SCORES_A_PAIR = 2

_ROOM_IN_MEMORY = 256 * MIB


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
        self._taking: tuple[Future[Checkpoint], Future[None], HistoryChanges, range] | None = None
        self._syncing = self._resources.enter_context(ThreadPoolExecutor(1, "sync"))
        self.lost_rows: dict[str, int] = {}
        """By model, the damaged rows that `repair` has dropped."""
        self._writes: deque[Write] = deque()
        """The engine hands out each change once, so a write that fails is kept and tried again."""
        self._leftovers: list[Write] = []
        self._unfinished = self._ahead_of_journal = self._may_have_surplus = self._history_is_checked = False

    @classmethod
    def open(
        cls, path: Path, vet: Callable[["Store"], object] = bool, skipping: Iterable[int] | None = None
    ) -> "Store":
        """Recover the state in a folder, which is created if need be. `skipping` is for `repair`.

        If `vet` raises, the folder stays as it was, in whatever format.
        """
        store = cls(path)
        with store._resources as resources:
            resources.callback(os.close, folder.claim(path))
            with folder.vetted(path) as store._database:
                listed = store._recover(path / folder.HISTORY, None if skipping is None else set(skipping))
                if skipping is None:
                    folder.require_commits(path, store.journal_end)
                vet(store)
            store._database, store._note_commit = resources.enter_context(
                folder.in_use(path, store.journal_end, listed)
            )
            store._resources = resources.pop_all()
        return store

    @classmethod
    def scratch(cls, settings: Settings) -> "Store":
        """A store that keeps nothing."""
        store = cls(None)
        store._database = store._resources.enter_context(closing(sqlite3.connect(":memory:", check_same_thread=False)))
        store._database.executescript(folder.TABLES)
        store.engine = Engine(History(settings))
        return store

    def close(self) -> None:
        self._syncing.shutdown()
        self._resources.close()

    def _recover(self, rows: Path, skipping: set[int] | None) -> set[Path | None]:
        """Returns the files that the checkpoint has."""
        migrate(self._database, rows)
        self.engine, self.journal_end = checkpoint.read(self._database, rows, self._saved)
        listed = {part.path for part in self.engine.history.parts()}
        self._leftovers = [checkpoint.leftovers(self._database, self._saved)]
        self._journal_start = self.journal_end
        try:
            journal = "SELECT number, command FROM journal WHERE number >= ? ORDER BY number"
            for number, stored in self._database.execute(journal, (self.journal_end,)):
                if number != self.journal_end:
                    raise Damaged("a part of the journal is missing")
                self.journal_end += 1
                if number in (skipping or ()):
                    continue
                # An edit that a crash cut short has left the files unlike their checksums, and now finishes them.
                if not isinstance(command := load(stored, Command), EDITS):
                    self._check_history(mend=skipping is not None)
                self._apply(command)
                if skipping is not None:
                    self.engine.catch_up()  # So that a step that fails is put down to the right command.
            self._check_history(mend=skipping is not None)
            self.engine.catch_up()
        except (Damaged, sqlite3.Error, MemoryError, OSError):
            raise
        except Exception as error:
            raise CommandFailed(self.journal_end - 1, error) from error
        return listed

    def _check_history(self, mend: bool) -> None:
        if self._history_is_checked:
            return
        self._history_is_checked, history = True, self.engine.history
        if mend:
            self.lost_rows = self.engine.mend()
        elif damaged := next((part for part in history.parts() if part.damaged), None):
            raise HistoryDamaged(f"a checksum does not match in {damaged.path}")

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
                    database.execute("REPLACE INTO journal VALUES (?, ?)", (end, dump(command)))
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
            # Only a large body comes as several commands. Its unsaved rows would otherwise pile up in memory.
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
        statuses = self.engine.apply(command)
        ids = len(statuses) if isinstance(command, Ingest) and command.batch.id is not None else 0
        scores = command.batch.class_scores if isinstance(command, Ingest) else None
        self._journal_work += 0 if scores is None else scores.size // _CLASS_SCORES_A_PAIR
        usual = isinstance(command, Ingest | Tick | Resize | Choose)
        self._journal_work += _WORK_OF_A_COMMAND + len(statuses) + _WORK_OF_AN_ID * ids if usual else _JOURNAL_WORK
        return statuses

    def want_checkpoint(self) -> None:
        self._journal_work = max(self._journal_work, _JOURNAL_WORK)

    def erase_traces(self) -> None:
        """After a deletion: make a checkpoint, and rewrite the database, so that its free pages keep nothing."""
        self.checkpoint()
        with self._transaction() as database:
            database.executescript("PRAGMA temp_store = FILE; VACUUM; PRAGMA temp_store = MEMORY")
            database.executescript("PRAGMA wal_checkpoint(TRUNCATE)")

    @property
    def checkpoint_due(self) -> bool:
        """Not while one is being written, since commits would have to wait for all the rest of that."""
        return (self._journal_work >= _JOURNAL_WORK and not (self._taking or self._writes)) or self.must_checkpoint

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
        journal = range(self._journal_start, self.journal_end)
        if self.path:
            changes, taken = (
                HistoryChanges(self.engine.history),
                checkpoint.take(self.engine, self.journal_end, self._saved),
            )
            self._taking = taken, self._syncing.submit(changes.sync), changes, journal
        else:
            self.engine.follow()
            self.engine.steps.then(self._forget_changes)
            self._writes += checkpoint.journal_deletions(journal)
        # A state that is ahead of the journal must be stored before anything is added to that.
        self._unfinished, self._ahead_of_journal = self._ahead_of_journal, False
        self._journal_work, self._journal_start = 0, self.journal_end

    def _forget_changes(self) -> None:
        """A store that keeps nothing must still take them, or they would pile up."""
        self.engine.signals.changes()
        for stream in self.engine.catalog.streams.values():
            stream.log.take_changes(stream.log.end)

    def continue_checkpoint(self) -> None:
        """Do a portion, without waiting for the step thread. Portions grow steeply once the next one is overdue."""
        if self._writes or (self._taking and self._taking[0].done() and self._taking[1].done()):
            self._write(PORTION_BYTES * max(1, self._journal_work / _JOURNAL_WORK) ** 3)
        elif self._may_have_surplus and not self._taking:
            self._give_back_space(PORTION_BYTES)

    def _write(self, most_bytes: float) -> None:
        if self._taking:
            (taken, _, changes, journal), self._taking = self._taking, None
            self._writes += [*self._leftovers, *checkpoint.writes(taken.result(), changes, journal)]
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
            self._writes.popleft().then()
        self._unfinished = failed and bool(self._writes)
        if not self._writes:
            self._may_have_surplus = True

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
        files = self.path.glob(f"{folder.FILE_NAME}*") if self.path else ()
        return sum(file.stat().st_size for file in files) + self.engine.history.bytes * bool(self.path)

    def room(self) -> int:
        """The bytes that the history may take."""
        limits = self.engine.settings.limits
        if self.path is None:
            return limits.history_bytes or _ROOM_IN_MEMORY
        history, free = self.engine.history, shutil.disk_usage(self.path).free
        most, space = limits.history_bytes or MOST_BYTES, free + history.bytes
        # It must stop short of where writes are refused, and the journal and the checkpoints need some too.
        usable = space - limits.free_disk_bytes
        room = min(limits.history_bytes or space // 2, max(usable // 2, usable - 4 * folder.SPARE_BYTES))
        # Another program has taken the disk. Refusing writes loses nothing, and evicting for it would.
        is_squeezed = room < max(history.bytes, 1) and free < limits.free_disk_bytes + folder.SPARE_BYTES
        return min(most, history.manifest.room if is_squeezed else room)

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

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._database as database:
                yield database
        except (sqlite3.OperationalError, OSError) as error:
            raise WritesRefused(f"the state cannot be written: {error}") from None
