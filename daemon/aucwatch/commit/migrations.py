"""From each released format to the next. A migration works on plain decoded values, and knows none of today's structs.

The caller runs the chain in one transaction, so a migration that is killed halfway leaves the old format whole.
"""

import math
import sqlite3

from msgspec import msgpack

from aucwatch.codec import seal, unseal


def _from_format_1(database: sqlite3.Connection) -> None:
    """Time passes by a command of its own, and each signal's state has its own row, which names its checkpoint."""
    for (number,) in database.execute("SELECT number FROM journal").fetchall():
        (stored,) = database.execute("SELECT command FROM journal WHERE number = ?", (number,)).fetchone()
        if (command := msgpack.decode(unseal(stored))).get("end_waits"):
            tick = msgpack.encode({"type": "tick", "clock": command["clock"]})
            database.execute("REPLACE INTO journal VALUES (?, ?)", (number, seal(tick)))
    for name, stored in database.execute("SELECT name, value FROM signals WHERE name LIKE 'stream[%'").fetchall():
        stream = msgpack.decode(unseal(stored))
        if sequential := stream["sequential"]:
            # These were logarithms, the first in units of 2**-32. The recovery cleared at 8.
            sequential["streaks"] = [math.exp(each / 2**32) for each in sequential.pop("cusum")]
            sequential["recovery"] /= 8
        rows = {
            signal + name.removeprefix("stream"): stream.pop(signal) for signal in ("sequential", "level", "scores")
        }
        database.executemany(
            "REPLACE INTO signals VALUES (?, ?)",
            [(row, seal(msgpack.encode(state))) for row, state in (rows | {name: stream}).items() if state],
        )
    database.execute("UPDATE signals SET name = 'scores' || substr(name, 7) WHERE name LIKE 'stream-page[%'")
    database.execute("ALTER TABLE signals RENAME TO old")
    database.execute(
        "CREATE TABLE signals (name TEXT, checkpoint INTEGER, value BLOB NOT NULL, PRIMARY KEY (name, checkpoint))"
    )
    database.execute("INSERT INTO signals SELECT name, 0, value FROM old")
    database.execute("DROP TABLE old")


MIGRATIONS = {1: _from_format_1}
"""By the format that each starts from."""


def migrate(database: sqlite3.Connection) -> None:
    while (found := database.execute("PRAGMA user_version").fetchone()[0]) in MIGRATIONS:
        MIGRATIONS[found](database)
        database.execute(f"PRAGMA user_version = {found + 1}")
