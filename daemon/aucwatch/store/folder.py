"""The state folder: claim it, create or vet its database, and copy it."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from msgspec import DecodeError

from aucwatch.errors import Failure
from aucwatch.store.codec import Damaged

FORMAT = 1
FILE_NAME = "state.db"
_APPLICATION_ID = int.from_bytes(b"AUCW")
_FULL_CHECK_BYTES = 256 * 2**20

SCHEMA = f"""
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
-- Written with each commit.
CREATE TABLE journal (number INTEGER PRIMARY KEY, command BLOB NOT NULL);
CREATE TABLE positions (source TEXT, name BLOB, position BLOB NOT NULL, PRIMARY KEY (source, name));
CREATE TABLE requests (digest BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX requests_by_time ON requests (time);
-- Written at each checkpoint.
CREATE TABLE summary (only INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE pairs (stream INTEGER, first INTEGER, value BLOB NOT NULL, PRIMARY KEY (stream, first));
CREATE TABLE signals (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE id_chunks (slot INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE id_hashes (slot INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE id_pages (number INTEGER PRIMARY KEY, value BLOB NOT NULL);
"""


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
                database.executescript(SCHEMA)
    except (OSError, sqlite3.Error, Failure) as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            raise Failure(f"another aucwatch is using {folder}; give each daemon its own state_dir") from None
        raise Failure(f"cannot use {folder} as state_dir: {error}") from None
    return descriptor


@contextmanager
def _new_database(folder: Path) -> Iterator[Path]:
    """The database gets its name only once it is whole, so an empty or partial one is always damage."""
    if (folder / f"{FILE_NAME}-wal").exists():
        raise Failure(f"it has {FILE_NAME}-wal but no {FILE_NAME}")
    draft = folder / f"{FILE_NAME}.new"
    draft.unlink(missing_ok=True)
    yield draft
    _sync(draft)
    draft.rename(folder / FILE_NAME)
    _sync(folder)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


@contextmanager
def vetted(folder: Path, alone: bool = True) -> Iterator[sqlite3.Connection]:
    """A read-only connection, so that a store which turns out newer or damaged is left as it was."""
    path = (folder / FILE_NAME).absolute()
    # With no log to read and no other writer, SQLite need not even create its helper files.
    mode = "immutable=1" if alone and not path.with_name(f"{FILE_NAME}-wal").exists() else "mode=ro"
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as database:
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise Damaged("it is not an aucwatch database")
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
            yield database
    except (Damaged, DecodeError, sqlite3.Error) as error:
        raise damage(folder, error) from None


def damage(folder: Path, cause: Exception) -> Failure:
    return Failure(
        f"{folder / FILE_NAME} is damaged or unreadable ({cause}). Restore a backup, or move the folder away to start "
        "afresh. Nothing was changed."
    )


def back_up(folder: Path, target: Path) -> None:
    """Copy the state as of one commit into a new state folder. The daemon may be running."""
    if not (folder / FILE_NAME).exists():
        raise Failure(f"{folder} holds no state; name the daemon's folder with --state-dir or -c")
    if (target / FILE_NAME).exists():
        raise Failure(f"{target} holds state already; name a new folder")
    with vetted(folder, alone=False) as database:
        try:
            target.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _new_database(target) as path:
                database.execute("VACUUM INTO ?", (str(path),))
        except (OSError, sqlite3.OperationalError) as error:
            raise Failure(f"cannot write the backup to {target}: {error}") from None
