"""The state folder: claim it, create or vet its database, and copy it."""

import fcntl
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError

from aucwatch.codec import Damaged
from aucwatch.commit.tables import APPLICATION_ID, FORMAT, TABLES
from aucwatch.errors import Failure, WritesRefused

FILE_NAME = "state.db"
SPARE_BYTES = 32 * 2**20
_WAL = f"{FILE_NAME}-wal"
_COMMITS = f"{FILE_NAME}-commits"
"""While a daemon runs, this holds the length of its journal. SQLite does not notice a log that is cut short."""
_FULL_CHECK_BYTES = 256 * 2**20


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
    yield partial
    _sync(partial)
    partial.rename(folder / FILE_NAME)
    _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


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
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("BEGIN IMMEDIATE")
            yield database
    except (Damaged, DecodeError, sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_READONLY):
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
def in_use(folder: Path, journal_end: int) -> Iterator[tuple[sqlite3.Connection, Callable[[int], object]]]:
    """The connection for writing, and what to call with the journal's length after each commit."""
    with ExitStack() as resources:
        try:
            commits = resources.enter_context((folder / _COMMITS).open("wb", buffering=0))
            commits.write(journal_end.to_bytes(8))
            database = resources.enter_context(closing(sqlite3.connect(folder / FILE_NAME, check_same_thread=False)))
            # A commit that fills the log waits while it is copied over, so the log is kept short.
            # Some builds of SQLite would write each deleted part of the journal once more, as zeros.
            # Held ids are read at random, which is quickest through a cache that fits in the processor's own.
            database.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
                "PRAGMA secure_delete = OFF; PRAGMA cache_size = -400; PRAGMA temp_store = MEMORY;"
                f"PRAGMA wal_autocheckpoint = 1500; PRAGMA journal_size_limit = {SPARE_BYTES};"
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
    with vetted(folder, alone=False) as database:
        try:
            target.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _new_database(target) as path:
                database.execute("VACUUM INTO ?", (str(path),))
        except (OSError, sqlite3.OperationalError) as error:
            raise Failure(f"cannot write the backup to {target}: {error}") from None
