"""The state folder: claim it, create or vet its database, and copy it."""

import errno
import fcntl
import os
import shutil
import sqlite3
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError

from aucwatch.codec import Damaged
from aucwatch.commit.checkpoint import stored_parts
from aucwatch.errors import Failure, WritesRefused
from aucwatch.history.table import Part, sync_path

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"AUCW")
TABLES = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
-- Written with each commit.
CREATE TABLE journal (number INTEGER PRIMARY KEY, command BLOB NOT NULL);
CREATE TABLE positions (source TEXT, name BLOB, position BLOB NOT NULL, PRIMARY KEY (source, name));
CREATE TABLE requests (digest BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX requests_by_time ON requests (time);
-- Written at each checkpoint.
CREATE TABLE summary (only INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE pairs (stream INTEGER, first INTEGER, value BLOB NOT NULL, PRIMARY KEY (stream, first));
CREATE TABLE signals (name TEXT, checkpoint INTEGER, value BLOB NOT NULL, PRIMARY KEY (name, checkpoint));
CREATE TABLE parts (number INTEGER PRIMARY KEY, value BLOB NOT NULL);
"""
"""Every BLOB value is a checksum followed by MessagePack; see `codec`."""

FILE_NAME, HISTORY = "state.db", "history"
SPARE_BYTES = 32 * 2**20
_WAL = f"{FILE_NAME}-wal"
_COMMITS = f"{FILE_NAME}-commits"
"""While a daemon runs, this holds the length of its journal. SQLite does not notice a log that is cut short."""
_FULL_CHECK_BYTES = 256 * 2**20
_BACKUP_TRIES = 3


class HistoryDamaged(Damaged):
    """Unlike damage to the database, `repair` can cut it out."""


def claim(folder: Path) -> int:
    """Lock the folder against other daemons until the returned descriptor is closed, and see that it has a database."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise Failure(f"cannot use {folder} as state_dir: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if not (folder / FILE_NAME).exists():
            with _new_database(folder) as path, closing(sqlite3.connect(path)) as database:
                database.executescript(TABLES)
    except (OSError, sqlite3.Error, Failure) as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise Failure(f"another aucwatch is using {folder}; give each daemon its own state_dir") from None
        raise Failure(f"cannot use {folder} as state_dir: {error}") from None
    return descriptor


@contextmanager
def _new_database(folder: Path) -> Iterator[Path]:
    """The database gets its name only once it is whole, so an empty or partial one is always damage."""
    if (folder / _WAL).exists():
        raise Failure(f"it has {_WAL} but no {FILE_NAME}")
    partial = folder / f"{FILE_NAME}.new"
    partial.unlink(missing_ok=True)
    partial.touch(0o600)  # SQLite gives its log the same mode.
    yield partial
    sync_path(partial)
    partial.rename(folder / FILE_NAME)
    sync_path(folder)


def _header(folder: Path) -> bytes:
    with (folder / FILE_NAME).open("rb") as file:
        return file.read(100)


@contextmanager
def vetted(folder: Path, alone: bool = True) -> Iterator[sqlite3.Connection]:
    """A connection that leaves a newer or damaged store as it was.

    For a daemon, which is `alone`, an older format is opened in a transaction, so that it can be migrated.
    """
    path = (folder / FILE_NAME).absolute()
    try:
        # Given a file that is no database, SQLite would delete the log beside it.
        if (header := _header(folder))[68:72] != APPLICATION_ID.to_bytes(4):
            raise Damaged("it is not an aucwatch database" if header else "it is empty")
        if (folder / f"{FILE_NAME}-journal").exists():  # A migration was killed. Only a writer can roll it back.
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA user_version")
        # With no log to read and no other writer, SQLite need not even create its helper files.
        still = (alone or not os.access(folder, os.W_OK)) and not (folder / _WAL).exists()
        with closing(sqlite3.connect(f"{path.as_uri()}?{'immutable=1' if still else 'mode=ro'}", uri=True)) as database:
            if (found := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise Failure(
                    f"{path} has format {found}, from a newer aucwatch; this one reads up to {FORMAT}. "
                    "Upgrade, or use another state_dir. Nothing was changed."
                )
            # A larger store would hold up the start; checksums still cover every value as it is read.
            if path.stat().st_size <= _FULL_CHECK_BYTES:
                (finding,) = database.execute("PRAGMA quick_check(1)").fetchone()
                if finding != "ok":
                    raise Damaged(finding.splitlines()[-1])
            if found == FORMAT or not alone:
                yield database
                return
        with closing(sqlite3.connect(path)) as database, ExitStack() as undo:
            if found < 3:
                undo.callback(shutil.rmtree, folder / HISTORY, ignore_errors=True)
            with database:
                database.execute("BEGIN IMMEDIATE")
                yield database
            undo.pop_all()
    except (Damaged, DecodeError, sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY) or (
            getattr(error, "errno", 0) == errno.ENOSPC
        ):
            raise WritesRefused(f"cannot upgrade {path} to format {FORMAT}: {error}. Nothing was changed.") from None
        raise damage(folder, error) from None


def require_commits(folder: Path, journal_end: int) -> None:
    """Refuse a state that has lost commits, or may have. A daemon that stops cleanly takes it out of WAL mode."""
    if (folder / _COMMITS).exists():
        lost = int.from_bytes((folder / _COMMITS).read_bytes()) - journal_end
        problem = f"lacks its last {lost:,} commits, since {_WAL} was removed or cut short" if lost > 0 else None
    else:
        was_open = _header(folder)[18] == 2 and int.from_bytes(_header(folder)[60:64]) > 1
        problem = f"was copied without {_WAL} while in use" if was_open and not (folder / _WAL).exists() else None
    if problem:
        raise Failure(
            f"{folder / FILE_NAME} {problem}, so acknowledged events may be missing. Put {_WAL} back, or restore a "
            "backup; or run `aucwatch repair` to go on without them. Nothing was changed."
        )


@contextmanager
def in_use(
    folder: Path, journal_end: int, listed: Container[Path | None]
) -> Iterator[tuple[sqlite3.Connection, Callable[[int], object]]]:
    """The connection for writing, and what to call with the journal's length after each commit."""
    with ExitStack() as resources:
        try:
            commits = resources.enter_context((folder / _COMMITS).open("wb", buffering=0))
            commits.write(journal_end.to_bytes(8))
            (folder / HISTORY).mkdir(mode=0o700, exist_ok=True)
            sync_path(folder)
            for file in (folder / HISTORY).glob("*.rows"):
                if file not in listed:  # A crash came between a file and the checkpoint that adds or drops it.
                    file.unlink()
            for file in folder.glob(f"{FILE_NAME}*"):
                with suppress(PermissionError):  # It is another user's, who has let this one write to it.
                    file.chmod(0o600)
            # A cached statement keeps a copy of the last values that it wrote, and a checkpoint makes many statements.
            database = sqlite3.connect(folder / FILE_NAME, check_same_thread=False, cached_statements=8)
            resources.callback(database.close)
            # A commit that fills the log waits while it is copied over, so the log is kept short.
            # Some builds of SQLite would write each deleted part of the journal once more, as zeros.
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA secure_delete = OFF; PRAGMA cache_size = -400; PRAGMA temp_store = MEMORY;"
                f"PRAGMA wal_autocheckpoint = 1500; PRAGMA journal_size_limit = {SPARE_BYTES // 2};"
            )
        except (OSError, sqlite3.Error) as error:
            raise WritesRefused(f"cannot write to {folder / FILE_NAME}: {error}") from None

        def note(end: int) -> None:
            # Not synced: after a power cut it may lag behind the log, but it is never ahead.
            with suppress(OSError):
                os.pwrite(commits.fileno(), end.to_bytes(8), 0)

        yield database, note
        with suppress(sqlite3.Error):
            database.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
            (folder / _COMMITS).unlink()


def damage(folder: Path, cause: Exception) -> Failure:
    if isinstance(cause, HistoryDamaged):
        return Failure(
            f"the history in {folder} is damaged ({cause}). Restore a backup, or run `aucwatch repair` to drop the "
            "damaged rows and keep the rest. Nothing was changed."
        )
    return Failure(
        f"{folder / FILE_NAME} is damaged or unreadable ({cause}). Restore a backup, or move the folder away to start "
        "afresh. Nothing was changed."
    )


def require_state(folder: Path) -> None:
    if not (folder / FILE_NAME).exists():
        raise Failure(f"{folder} holds no state; name the daemon's folder with --state-dir or -c")


def back_up(folder: Path, target: Path) -> None:
    """Copy the state as of one commit into a new state folder. The daemon may be running."""
    require_state(folder)
    if (target / FILE_NAME).exists():
        raise Failure(f"{target} holds state already; name a new folder")
    # A running daemon may evict or erase a file between the copy of the database and that of the file.
    for tries_left in reversed(range(_BACKUP_TRIES)):
        with vetted(folder, alone=False) as database:
            try:
                target.mkdir(mode=0o700, parents=True, exist_ok=True)
                with _new_database(target) as path:
                    database.execute("VACUUM INTO ?", (str(path),))
                    _copy_history(path, folder / HISTORY, target / HISTORY)
                return
            except (HistoryDamaged, OSError, sqlite3.OperationalError) as error:
                shutil.rmtree(target / HISTORY, ignore_errors=True)
                with suppress(OSError):
                    (target / f"{FILE_NAME}.new").unlink()
                if not isinstance(error, HistoryDamaged):
                    raise Failure(f"cannot write the backup to {target}: {error}") from None
                if not tries_left:
                    raise


def _copy_history(database_file: Path, rows: Path, target: Path) -> None:
    with closing(sqlite3.connect(database_file)) as database:
        records = stored_parts(database) if database.execute("PRAGMA user_version").fetchone()[0] >= 3 else {}
    for record in records.values():
        target.mkdir(mode=0o700, exist_ok=True)
        if not (part := Part(record, rows)).copy_to(target):
            raise HistoryDamaged(f"a checksum does not match in {part.path}")
