"""Poll a query so that each row counts once, even if it commits after one with a higher cursor.

A poll reads the rows above the highest cursor so far. It reads all from the floor up instead when their number has
changed, and once more before the floor rises. The floor rises only to a cursor that was seen `lookback` ago.
"""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from aucwatch.config.model import SqlSource
from aucwatch.decode.fields import locate
from aucwatch.decode.table import Table, plain_cells
from aucwatch.errors import Failure
from aucwatch.sources.polling import Channel, Reader
from aucwatch.sources.sql.database import Database, Page
from aucwatch.sources.sql.positions import Cursor, Digests, ReadRows, as_cursor, cursor_of, spelled

log = logging.getLogger(__name__)


class SqlReader(Reader):
    def __init__(self, source: SqlSource, channel: Channel, clock: Callable[[], float] = time.time) -> None:
        self._source, self._channel, self._clock = source, channel, clock
        self._database = Database(source)
        self._read = ReadRows(source.name, source.cursor, channel)
        self._top: Cursor | None = None
        """The highest cursor that this reader has seen."""
        self._count = 0
        """The rows that it has seen from the floor to there."""
        self._warned: set[str] = set()

    def poll(self, now: float) -> float:
        position = self._read.position
        floor, next_floor = cursor_of(position.floor), cursor_of(position.next_floor)
        rising = next_floor is not None and now >= position.next_floor_seen + self._source.lookback
        same_count = self._top is not None and self._database.count(floor, self._top) == self._count
        if same_count and not rising:
            self._count += self._pass(self._top, False, floor, False)
        else:
            self._count = self._pass(floor, True, next_floor if rising else floor, same_count)
            if not self._count and floor is not None:
                self._warn_if_restarted(floor)

        position = self._read.position
        if rising:
            position = replace(position, floor=position.next_floor, next_floor="")
        if not position.next_floor and self._top is not None:
            seen, floor = self._clock(), cursor_of(position.floor)
            candidate = _not_in_future(self._top, seen)
            if floor is None or candidate > floor:
                position = replace(position, next_floor=spelled(candidate), next_floor_seen=seen)
        if position != self._read.position:
            self._channel.deliver(self._source.name, [], self._read.move(position))
        return self._source.every

    def _pass(self, start: Cursor | None, inclusive: bool, counted_from: Cursor | None, same_count: bool) -> int:
        """Deliver the new rows from `start` on, and return how many rows, new or not, lie from `counted_from` up."""
        self._read.rewind()
        count, old_top = 0, self._top
        with closing(self._database.pages(start, inclusive)) as pages:
            for header, page in pages:
                place = locate(header, {"cursor": self._source.cursor})["cursor"]
                cursors = [as_cursor(row[place]) for row in page]
                try:
                    count += len(page) - (0 if counted_from is None else bisect_left(cursors, counted_from))
                    first_new = self._deliver(header, place, page, cursors)
                    self._top = cursors[-1] if self._top is None else max(self._top, cursors[-1])
                except TypeError:
                    raise Failure("the cursor's type has changed; to read from the start, give it a new name") from None
                if same_count and first_new is not None and first_new <= old_top:
                    self._warn("rows seem to change while their cursor stays the same, and are then read as new ones")
        return count

    def _deliver(self, header: list[str], cursor: int, page: Page, cursors: list[Cursor]) -> Cursor | None:
        """Returns the lowest cursor among the new rows."""
        table = Table(header, self._source.mapping, self._channel.settings)
        if not self._read.position.identity:
            identity = tuple(dict.fromkeys([header[cursor], *table.needed]))
            self._read.position = replace(self._read.position, identity=identity)
        identity = self._read.position.identity
        if gone := [name for name in identity if name not in header]:
            raise Failure(f"the query has lost the column {gone[0]!r}, by which rows are known; put it back")
        columns = {
            name: plain_cells([row[place] for row in page])
            for place, name in enumerate(header)
            if name in identity or name in table.needed
        }
        digests = _digests([columns[name] for name in identity])
        new = self._read.unread(digests, cursors[0], cursors[-1])
        if not new.any():
            self._channel.deliver(self._source.name, [], {})
            return None
        flags = new.tolist()
        cursors = list(compress(cursors, flags))
        raw = table.raw_batch(
            range(1, len(cursors) + 1), {name: list(compress(columns[name], flags)) for name in table.needed}
        )
        place = f"{self._source.name}, from {self._source.cursor} {cursors[0]} on, new row"
        self._channel.deliver(place, [raw], self._read.add(digests[new], cursors[0], cursors[-1]))
        return cursors[0]

    def _warn_if_restarted(self, floor: Cursor) -> None:
        if (highest := self._database.highest()) is not None:
            self._warn(
                f"its highest cursor is {highest}, but only rows from {floor} up are read; "
                "if the numbering has started again, give the source a new name"
            )

    def _warn(self, message: str) -> None:
        if (kind := message[:20]) not in self._warned:
            self._warned.add(kind)
            log.warning("the source %s: %s", self._source.name, message)


def _digests(columns: list[list[Any]]) -> Digests:
    """They are stored, so the spelling must stay."""
    return np.fromiter((xxh3_64_intdigest(ascii(row).encode()) for row in zip(*columns, strict=True)), np.uint64)


def _not_in_future(cursor: Cursor, now: float) -> Cursor:
    """One row that is dated far ahead must not lift the floor above all the rows still to come."""
    moment = datetime.fromtimestamp(now, UTC)
    if isinstance(cursor, datetime) and cursor.tzinfo:
        return min(cursor, moment)
    if not isinstance(cursor, date | str):
        return cursor
    # A time with no zone may be up to a day from UTC.
    yesterday, tomorrow = (moment.replace(tzinfo=None) + timedelta(days) for days in (-1, 1))
    if str(cursor)[:10] <= str(tomorrow.date()):
        return cursor
    if isinstance(cursor, datetime):
        return yesterday
    return yesterday.date() if isinstance(cursor, date) else str(yesterday.date())
