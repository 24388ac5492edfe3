"""Records that are fetched but not yet applied, and the order in which they may be.

Topics are fetched at different speeds. So partitions with the same number are merged by record time, which gives a
daemon that reads old records the order that a live one saw, and keeps few ids waiting.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from confluent_kafka import Message
from msgspec import Struct

from aucsketch.arrays import Floats, Ints

_BYTES_BESIDE_VALUE = 100


class PartitionId(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"topic {self.topic}, partition {self.number}"


Phase = Literal["live", "first", "takeover"]
"""Catching up is `first` if no daemon has read these records before, and `takeover` if one has."""


class PartitionPosition(Struct, frozen=True):
    topic_id: str
    offset: int
    """The next to apply."""
    phase: Phase


@dataclass(slots=True)
class Records:
    values: list[bytes] = field(default_factory=list)
    offsets: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    times: Floats = field(default_factory=lambda: np.empty(0))
    ranks: Floats = field(default_factory=lambda: np.empty(0))
    """The latest record time up to each, since a partition's own order stands whatever its times."""

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.values[rows], self.offsets[rows], self.times[rows], self.ranks[rows])


class Partition:
    def __init__(self, key: PartitionId, position: PartitionPosition, models: dict[str, float]) -> None:
        self.key, self.position = key, position
        self.models = models
        """Those that have come by this partition, each with the hour in which it last did."""
        self.end = position.offset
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

    def note_end(self, end: int, asked_at: float) -> None:
        self.end = end
        self._goal = self._goal or (end, asked_at)

    def caught_up(self) -> float:
        """See `Progress.caught_up`.

        A busy partition is never at its end. But once it passes where its end once was, it has reached that time.
        """
        if self._goal and self.position.offset >= self._goal[0]:
            self.caught_up_at, self._goal = self._goal[1], None
        return self.caught_up_at


def ready(partitions: Iterable[Partition]) -> Iterator[tuple[Partition, int]]:
    """The partitions that can move, each with how many of its records precede all that is still unfetched."""
    partitions = list(partitions)
    limits: dict[int, float] = {}
    for partition in partitions:
        if partition.fetched < partition.end:
            limits[partition.key.number] = min(partition.rank, limits.get(partition.key.number, math.inf))
    for partition in partitions:
        count = int(partition.held.ranks.searchsorted(limits.get(partition.key.number, math.inf), "right"))
        if partition.offset_after(count) != partition.position.offset:
            yield partition, count
