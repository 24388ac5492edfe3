"""Records that are fetched but not yet applied, and the order in which they may be.

Topics are fetched at different speeds. So partition 0 of all topics is merged by record time, and so on. That gives a
daemon that reads old records the order that a live one saw, and keeps few ids waiting.
"""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal, NamedTuple, cast
from zlib import crc32

import numpy as np
from confluent_kafka import Message
from msgspec import Struct
from msgspec.structs import replace

from aucsketch.arrays import Floats, Ints

_BYTES_BESIDE_VALUE = 100
_TAIL = 16
"""So many records in a row do not come again by chance, even with rounded scores and no ids."""


class PartitionId(NamedTuple):
    topic: str
    partition: int

    def __str__(self) -> str:
        return f"topic {self.topic}, partition {self.partition}"


Phase = Literal["live", "first", "takeover", "shelved"]
"""Catching up is `first` if no daemon has read these records before, and `takeover` if one has. A `shelved`
partition is another daemon's, and this one keeps what it had read."""


class PartitionPosition(Struct, frozen=True):
    topic_id: str
    offset: int
    """The next to apply."""
    phase: Phase
    latest_time: float = -math.inf
    """The latest record time applied."""
    first_checksum: int | None = None
    """Of the first record applied, by which a copy is known even if it has new times."""
    old_topic_time: float = -math.inf
    """If the topic replaced another of the same name, the latest record time applied from that."""
    truncated: bool = False
    """Its oldest records had expired before the first was read."""
    first_time: float = -math.inf
    """Of the first record applied."""
    tail: bytes = b""
    """The checksums of the latest records applied, by which a copy is known wherever it begins."""
    old_tails: frozenset[bytes] = frozenset()
    """Those of the partitions of a topic that this one replaced."""

    @property
    def has_full_tail(self) -> bool:
        return len(self.tail) == 4 * _TAIL


@dataclass(slots=True)
class Records:
    values: list[bytes] = field(default_factory=list)
    offsets: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    times: Floats = field(default_factory=lambda: np.empty(0))
    ranks: Floats = field(default_factory=lambda: np.empty(0))
    """The latest record time up to each, since a partition's own order stands whatever its times."""

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.values[rows], self.offsets[rows], self.times[rows], self.ranks[rows])


class OwnedPartition:
    def __init__(self, id_: PartitionId, position: PartitionPosition, models: dict[str, float]) -> None:
        self.id, self.position = id_, position
        self.topic, self.partition = id_
        self.models = models
        """Those that have come by this partition, each with the hour in which it last did."""
        self.stable = position.offset
        """See `Offsets.stable`."""
        self._blocked_since: float | None = None
        self.committed = -1
        self.caught_up_at = -math.inf
        """Every record that was written before this time has been applied."""
        self.event_time = -math.inf
        self._goal: tuple[int, float] | None = None
        self.held, self.fetched, self.rank = Records(), position.offset, -math.inf
        self.paused = False
        self.record_bytes = 0

    @property
    def held_bytes(self) -> int:
        return len(self.held.values) * self.record_bytes

    def add(self, messages: Sequence[Message]) -> None:
        first, last = cast(int, messages[0].offset()), cast(int, messages[-1].offset())
        if last - first + 1 == len(messages):
            offsets = np.arange(first, last + 1)
        else:
            offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
        values: list[Any] = list(map(Message.value, messages))
        if not all(values):
            values = [value or b"" for value in values]
        times = np.fromiter(map(itemgetter(1), map(Message.timestamp, messages)), np.int64, len(messages)) / 1000
        times[times <= 0] = np.nan
        held, ranks = self.held, np.fmax.accumulate(np.fmax(times, self.rank))
        held.values += values
        held.offsets, held.times = np.concatenate([held.offsets, offsets]), np.concatenate([held.times, times])
        held.ranks = np.concatenate([held.ranks, ranks])
        self.fetched, self.rank = last + 1, float(ranks[-1])
        self.record_bytes = len(b"".join(values)) // len(values) + _BYTES_BESIDE_VALUE

    def offset_after(self, count: int) -> int:
        """Not the last offset plus one: transactions and compaction leave gaps."""
        return int(self.held.offsets[count]) if count < len(self.held.values) else self.fetched

    def position_after(self, count: int) -> PartitionPosition:
        position = replace(self.position, offset=self.offset_after(count))
        if count and position.latest_time == -math.inf:
            position = replace(position, first_checksum=crc32(self.held.values[0]), first_time=self.held.ranks.item(0))
        if not count:
            return position
        tail = position.tail + _checksums(self.held.values[max(count - _TAIL, 0) : count])
        return replace(position, latest_time=float(self.held.ranks[count - 1]), tail=tail[-4 * _TAIL :])

    def holds_copies(self) -> bool:
        """Whether the held records may repeat those applied from the topic that this one replaced."""
        position, held = self.position, self.held
        if position.old_topic_time == -math.inf or not held.values:
            return False
        starts_alike = position.latest_time == -math.inf and crc32(held.values[0]) == position.first_checksum
        if starts_alike or not (held.times > position.old_topic_time).all():
            return True
        checksums = position.tail + _checksums(held.values)
        return any(tail in checksums for tail in position.old_tails)

    def note_end(self, stable: int, end: int, asked_at: float) -> None:
        """The goal is the true end: what an open transaction has written counts as unread."""
        if stable >= end:
            self._blocked_since = None
        elif self._blocked_since is None or stable != self.stable:
            self._blocked_since = asked_at
        self.stable = stable
        self._goal = self._goal or (end, asked_at)

    def blocked_for(self, now: float) -> float:
        """For how many seconds one transaction has been seen open."""
        return 0 if self._blocked_since is None else now - self._blocked_since

    def caught_up(self) -> float:
        """See `Progress.caught_up`.

        A busy partition is never at its end. But once it passes where its end once was, it has reached that time.
        """
        if self._goal and self.position.offset >= self._goal[0]:
            self.caught_up_at, self._goal = self._goal[1], None
        return self.caught_up_at


def _checksums(values: Sequence[bytes]) -> bytes:
    return np.fromiter(map(crc32, values), "<u4", len(values)).tobytes()


def ready(partitions: Collection[OwnedPartition]) -> Iterator[tuple[OwnedPartition, int]]:
    """The partitions that can move, each with how many of its records precede all that can still be fetched."""
    limits: dict[int, float] = {}
    for owned in partitions:
        if owned.fetched < owned.stable:
            limits[owned.partition] = min(owned.rank, limits.get(owned.partition, math.inf))
    for owned in partitions:
        count = int(owned.held.ranks.searchsorted(limits.get(owned.partition, math.inf), "right"))
        if owned.offset_after(count) != owned.position.offset:
            yield owned, count
