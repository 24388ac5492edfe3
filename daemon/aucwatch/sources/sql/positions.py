"""Which rows have been read: all below a floor, and from there up those whose digests are stored.

The digests are stored in blocks, one for each commit, and loaded only when their rows come by again. So memory does not
grow with the rows read, unless they share one cursor value.
"""

import re
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags
from aucwatch.codec import decode, encode
from aucwatch.commit import Positions
from aucwatch.commit.rereads import Digests, take
from aucwatch.errors import Failure
from aucwatch.sources.polling import Channel

Cursor = Any
"""A number, a datetime, a date, or a time as text. Those of one source can be compared with each other."""

_KINDS: dict[str, Any] = {
    "int": int,
    "Decimal": Decimal,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "str": str,
}
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?![^T ])")


class SqlPosition(Struct, frozen=True):
    """Cursors are stored as `spelled` gives them."""

    cursor: str
    """The column."""
    identity: tuple[str, ...] = ()
    """The columns of a row's digest. They stay the same when the query or the config gains a field."""
    floor: str = ""
    next_floor: str = ""
    next_floor_seen: float = 0.0
    """When that cursor had been seen. It becomes the floor once `lookback` has passed."""
    utc: bool = False
    """False: MySQL's times were read in its server's zone."""


class SqlBlock(Struct, frozen=True):
    """The lowest and the highest cursor of a block's rows."""

    low: str
    high: str


def as_cursor(cell: Any) -> Cursor:
    if isinstance(cell, datetime) and cell.tzinfo:
        return cell.astimezone(UTC)  # Local times compare wrongly in the hour that is repeated.
    if type(cell).__name__ not in _KINDS or (isinstance(cell, str) and not _ISO_DATE.match(cell)):
        if cell in ("infinity", "-infinity"):
            raise Failure(f"a row's cursor is {cell}; leave such rows out, with isfinite() in the query's where")
        raise Failure(f"the cursor must be an integer or a time, but it holds a {type(cell).__name__}")
    return cell


def spelled(cursor: Cursor) -> str:
    return f"{type(cursor).__name__} {cursor}"


def cursor_of(text: str) -> Cursor | None:
    kind, _, value = text.partition(" ")
    return _KINDS[kind](value) if text else None


class ReadRows:
    """One source's stored positions. Each method that changes them returns what must be stored."""

    def __init__(self, name: str, cursor: str, channel: Channel) -> None:
        self._name, self._channel = name, channel
        stored = dict(channel.positions(name))
        self.position: SqlPosition = decode(stored.pop(""), SqlPosition) if stored else SqlPosition(cursor, utc=True)
        if self.position.cursor != cursor:
            raise Failure(
                f"it has been read by the cursor {self.position.cursor!r}; "
                f"to read it from the start by {cursor!r}, give the source a new name"
            )
        blocks = {int(number): decode(block, SqlBlock) for number, block in stored.items()}
        self._blocks: dict[int, tuple[Cursor, Cursor]] = {
            number: (cursor_of(each.low), cursor_of(each.high)) for number, each in blocks.items()
        }
        self._next_block = max(blocks, default=0) + 1
        self.rewind()

    def rewind(self) -> None:
        """Call before each pass over the rows."""
        self._ahead = sorted(self._blocks, key=self._blocks.__getitem__, reverse=True)
        self._expected: Digests = np.empty(0, np.uint64)

    def unread(self, digests: Digests, low: Cursor, high: Cursor) -> Flags:
        """Which rows of the pass's next page are new. Of three equal rows, one is new if two have been read."""
        reached = []
        while self._ahead and self._blocks[self._ahead[-1]][0] <= high:
            if self._blocks[number := self._ahead.pop()][1] >= low:
                reached.append(np.frombuffer(self._channel.positions(self._digests_of(number))[""], "<u8"))
        if reached:
            self._expected = np.concatenate([self._expected, *reached])
            self._expected.sort()
        known, self._expected = take(digests, self._expected)
        return ~known

    def add(self, digests: Digests, low: Cursor, high: Cursor) -> Positions:
        number, self._next_block = self._next_block, self._next_block + 1
        self._blocks[number] = low, high
        return {
            (self._name, ""): encode(self.position),
            (self._name, str(number)): encode(SqlBlock(spelled(low), spelled(high))),
            (self._digests_of(number), ""): digests.astype("<u8").tobytes(),
        }

    def move(self, position: SqlPosition, afresh: bool = False) -> Positions:
        """Forgets the blocks below the new floor, or all."""
        self.position, floor = position, cursor_of(position.floor)
        changes: Positions = {(self._name, ""): encode(position)}
        for number, (_, high) in list(self._blocks.items()):
            if afresh or (floor is not None and high < floor):
                del self._blocks[number]
                changes |= {(self._name, str(number)): None, (self._digests_of(number), ""): None}
        return changes

    def _digests_of(self, block: int) -> str:
        """Positions are loaded a source at a time, so each block's digests are stored as a source of their own."""
        return f"digests:{block}:{self._name}"
