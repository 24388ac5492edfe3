"""Poll a query so that each row counts once, even if it commits after one with a higher cursor.

A poll reads the rows above the highest cursor so far. It also counts those from the floor to there, and if their number
has changed, finds by further counts where to read again from. It reads them all once more before the floor rises, which
it does only to a cursor that was seen `lookback` ago.
"""

import logging
import math
import time
from bisect import bisect_left
from collections.abc import Callable, Container
from contextlib import closing
from datetime import UTC, date, datetime, timedelta
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from aucwatch.commit.rereads import Digests
from aucwatch.config.model import DAY, SqlSource
from aucwatch.decode.fields import locate
from aucwatch.decode.table import Table, plain_cells
from aucwatch.errors import Failure
from aucwatch.sources.polling import Channel, Reader
from aucwatch.sources.sql.database import Database, Page
from aucwatch.sources.sql.positions import Cursor, ReadRows, as_cursor, cursor_of, spelled

_LEAST_LOOKBACK = DAY
"""It also covers a cursor of local time, which goes back an hour each autumn."""
_COUNTING_SHARE = 0.05
"""Of the time, at most. After the first poll of a large table, all its rows are above the floor."""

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
        self._marks: list[tuple[Cursor, int]] = []
        """Ascending cursors, each with how many of those rows lie below it."""
        self._count_at = -math.inf
        self._warned: set[str] = set()

    def poll(self, now: float) -> float:
        if self._database.is_mysql and not self._read.position.utc:
            self._move_to_utc()
        position, lookback = self._read.position, max(self._source.lookback, _LEAST_LOOKBACK)
        floor, next_floor = cursor_of(position.floor), cursor_of(position.next_floor)
        rising = next_floor is not None and now >= position.next_floor_seen + lookback
        surplus = self._surplus(floor, now) if self._top is not None and (rising or now >= self._count_at) else 0
        if self._top is None or rising or (surplus and not self._go_back(surplus)):
            self._count, self._marks = 0, []
            self._pass(floor, True, next_floor if rising else floor, self._top is not None and not surplus)
            if not self._count and floor is not None:
                self._warn_if_restarted(floor)
        else:
            self._pass(self._marks[-1][0] if surplus else self._top, bool(surplus), floor, False)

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

    def cancel(self) -> None:
        self._database.cancel()

    def _surplus(self, floor: Cursor | None, now: float) -> int:
        """How many more rows there are, from the floor to the top, than have been seen."""
        began = self._clock()
        surplus = self._database.count(floor, self._top) - self._count
        self._count_at = now + (self._clock() - began) / _COUNTING_SHARE
        return surplus

    def _go_back(self, surplus: int) -> bool:
        """To a mark that all the surplus lies at or above, if there is one. Late rows are mostly near the top."""
        back = 1
        while surplus > 0 and back <= len(self._marks):
            cursor, below = self._marks[-back]
            if self._database.count(cursor, self._top) - (self._count - below) >= surplus:
                self._count, self._marks = below, self._marks[: len(self._marks) - back + 1]
                return True
            back *= 2
        return False

    def _pass(self, start: Cursor | None, inclusive: bool, counted_from: Cursor | None, same_count: bool) -> None:
        """Deliver the new rows from `start` on, and add to the count those, new or not, from `counted_from` up."""
        self._read.rewind()
        old_top = self._top
        with closing(self._database.pages(start, inclusive)) as pages:
            for header, page in pages:
                cursors = self._cursors(header, page)
                try:
                    counted = cursors[0 if counted_from is None else bisect_left(cursors, counted_from) :]
                    if counted and (not self._marks or counted[-1] > self._marks[-1][0]):
                        self._marks.append((counted[-1], self._count + bisect_left(counted, counted[-1])))
                    self._count += len(counted)
                    first_new = self._deliver(header, page, cursors)
                    self._top = cursors[-1] if self._top is None else max(self._top, cursors[-1])
                except TypeError:
                    raise Failure("the cursor's type has changed; to read from the start, give it a new name") from None
                if same_count and first_new is not None and first_new <= old_top:
                    self._warn("rows seem to change while their cursor stays the same, and are then read as new ones")

    def _move_to_utc(self) -> None:
        """The stored floor and digests are of local times. Finish reading by them, and store the same rows' in UTC."""
        floor = cursor_of(self._read.position.floor)
        with self._database.in_server_zone() as use_utc:
            self._pass(floor, True, floor, False)
            use_utc()
            floor = None if floor is None else self._database.nth_highest(max(self._count, 1))
            moved = replace(self._read.position, floor="" if floor is None else spelled(floor), next_floor="", utc=True)
            changes = self._read.move(moved, afresh=True)
            for header, page in self._database.pages(floor, True):
                cursors = self._cursors(header, page)
                changes |= self._read.add(self._digests(header, page), cursors[0], cursors[-1])
        self._channel.deliver(self._source.name, [], changes)
        self._top = None

    def _cursors(self, header: list[str], page: Page) -> list[Cursor]:
        place = locate(header, {"cursor": self._source.cursor})["cursor"]
        return [as_cursor(row[place]) for row in page]

    def _deliver(self, header: list[str], page: Page, cursors: list[Cursor]) -> Cursor | None:
        """Returns the lowest cursor among the new rows."""
        table = Table(header, self._source.mapping, self._channel.settings)
        if not self._read.position.identity:
            cursor = header[locate(header, {"cursor": self._source.cursor})["cursor"]]
            self._read.position = replace(self._read.position, identity=tuple(dict.fromkeys([cursor, *table.needed])))
        digests = self._digests(header, page)
        new = self._read.unread(digests, cursors[0], cursors[-1])
        if not new.any():
            self._channel.deliver(self._source.name, [], {})
            return None
        flags = new.tolist()
        cursors, columns = list(compress(cursors, flags)), _columns(header, list(compress(page, flags)), table.needed)
        for name in columns.keys() & self._database.in_utc:
            columns[name] = [cell.replace(tzinfo=UTC) if type(cell) is datetime else cell for cell in columns[name]]
        raw = table.raw_batch(range(1, len(cursors) + 1), {name: _cells(cells) for name, cells in columns.items()})
        place = f"{self._source.name}, from {self._source.cursor} {cursors[0]} on, new row"
        self._channel.deliver(place, [raw], self._read.add(digests[new], cursors[0], cursors[-1]))
        return cursors[0]

    def _digests(self, header: list[str], page: Page) -> Digests:
        """They are stored, so the spelling must stay."""
        identity = self._read.position.identity
        if gone := [name for name in identity if name not in header]:
            raise Failure(f"the query has lost the column {gone[0]!r}, by which rows are known; put it back")
        columns = _columns(header, page, identity)
        rows = zip(*(plain_cells(_bytes_as_text(columns[name])) for name in identity), strict=True)
        return np.fromiter((xxh3_64_intdigest(ascii(row).encode()) for row in rows), np.uint64)

    def _warn_if_restarted(self, floor: Cursor) -> None:
        if (highest := self._database.nth_highest(1)) is not None:
            self._warn(
                f"its highest cursor is {highest}, but only rows from {floor} up are read; "
                "if the numbering has started again, give the source a new name"
            )

    def _warn(self, message: str) -> None:
        if (kind := message[:20]) not in self._warned:
            self._warned.add(kind)
            log.warning("the source %s: %s", self._source.name, message)


def _columns(header: list[str], page: Page, names: Container[str]) -> dict[str, list[Any]]:
    return {name: [row[place] for row in page] for place, name in enumerate(header) if name in names}


def _cells(cells: list[Any]) -> list[Any]:
    """MySQL gives a BIT(1) as a byte."""
    is_bit = all(cell is None or (type(cell) is bytes and cell in (b"\0", b"\1")) for cell in cells)
    return [cell and cell[0] for cell in cells] if is_bit else plain_cells(cells)


def _bytes_as_text(cells: list[Any]) -> list[Any]:
    return [bytes(c).decode(errors="surrogateescape") if type(c) in (bytes, memoryview) else c for c in cells]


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
