"""Many small rows in few statements.

Python's `sqlite3` lets go of the interpreter's lock for every row, and a busy thread may then keep it for milliseconds.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from struct import Struct

from msgspec import json
from xxhash import xxh3_64_digest

from aucwatch.codec import Damaged

_PAGES_AT_ONCE, _ROWS_AT_ONCE = 2048, 256
_PAGES = """
SELECT group_concat(length(id_pages.value) - 8, 's8s'), CAST(group_concat(id_pages.value, '') AS BLOB)
FROM json_each(?) AS wanted CROSS JOIN id_pages ON number = wanted.value
"""


def read_pages(database: sqlite3.Connection, numbers: list[int]) -> list[bytes]:
    """In the order of `numbers`, which CROSS JOIN keeps."""
    pages: list[bytes] = []
    for start in range(0, len(numbers), _PAGES_AT_ONCE):
        wanted = numbers[start : start + _PAGES_AT_ONCE]
        lengths, joined = database.execute(_PAGES, (json.encode(wanted).decode(),)).fetchone()
        parts = Struct(f"8s{lengths}s").unpack(joined) if joined and "-" not in lengths else ()
        if len(parts) < 2 * len(wanted):
            raise Damaged("held ids are missing")
        if tuple(map(xxh3_64_digest, parts[1::2])) != parts[::2]:
            raise Damaged("a checksum does not match")
        pages += parts[1::2]
    return pages


def put(database: sqlite3.Connection, table: str, rows: Iterable[tuple[object, ...]]) -> None:
    """Each takes the place of any row with its key."""
    rows = iter(rows)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        places = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
        database.execute(f"REPLACE INTO {table} VALUES {places}", list(chain.from_iterable(some)))


def delete(database: sqlite3.Connection, table: str, condition: str, items: Sequence[object]) -> None:
    """Delete the rows that meet the condition for any `item.value`."""
    if items:
        found = f"SELECT {table}.rowid FROM json_each(?) AS item CROSS JOIN {table} ON {condition}"
        database.execute(f"DELETE FROM {table} WHERE rowid IN ({found})", (json.encode(items).decode(),))
