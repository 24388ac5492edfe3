"""The pairs of the last span of time, whatever order they came in.

A pair is held when it lies after the floor and not after now. The floor is the start of the span, or the last pair
that left early if that is later, and it only ever rises.

Pairs must leave in time order, but sorting them all on arrival would double the memory. So the window notes only the
earliest time of each stretch of the log, and moves a stretch into its queue when the floor gets there. When times
come roughly in order, that is a block or two at any time.
"""

import heapq
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats
from aucsketch.windows.block import BLOCK, Block, Moment
from aucsketch.windows.log import PairLog
from aucsketch.windows.time_queue import Run, TimeQueue
from aucsketch.windows.window import Cursor, Window


class TimeWindow(Window):
    """The pairs with a time in (now - seconds, now]; of those, the newest `max_pairs`, by time and then by number."""

    def __init__(self, log: PairLog, seconds: float, max_pairs: int, ranked: bool) -> None:
        if not 0 < seconds < math.inf or max_pairs < 1:
            raise ValueError(f"a time window needs a span and room for a pair, not {seconds} s and {max_pairs} pairs")
        super().__init__(log, ranked)
        self._seconds = seconds
        self._max_pairs = max_pairs
        self._now = -math.inf
        self._floor: Moment = (-math.inf, math.inf)
        self._awaited = TimeQueue()
        """Pairs dated after now."""
        # Each pair after the floor, held or awaited, is in just one of these three.
        self._leaving = TimeQueue()
        self._stretches: list[tuple[float, int, int]] = []
        """A heap of ranges of numbers: earliest time, start, stop."""
        self._recent: tuple[float, int, int] | None = None
        """The stretch that is still growing."""
        self._earliest = math.inf
        """The earliest time in the three."""

    @property
    def truncated(self) -> bool:
        return self._floor[1] != math.inf

    @property
    def next_change(self) -> float:
        oldest = min(self._earliest, self._floor[0]) if self.truncated else self._earliest
        if oldest == math.inf:
            return math.inf
        # `advance` subtracts the span where this adds it, and the two can round differently.
        rounding = 2 * math.ulp(abs(oldest) + self._seconds)
        return min(self._awaited.earliest, oldest + self._seconds - rounding)

    def advance(self, stop: int, now: float) -> None:
        size, was = self._size, (self.stop, self._now)
        left = []
        if stop > self.stop:
            self._require_logged(stop)
        if now > self._now:
            self._now = now
            if now >= self._awaited.earliest:
                for run in self._awaited.pop_through((now, math.inf)):
                    self._enter(run.label, run.score)
            horizon = now - self._seconds
            if horizon >= self._earliest:
                left += self._leave_through((horizon, math.inf))
            elif horizon >= self._floor[0]:
                self._floor = (horizon, math.inf)
        if stop > self.stop:
            for block in self._log.blocks(self.stop, stop):
                self._take_in(block, max(self.stop, block.start), min(stop, block.stop))
            self.stop = stop
        if self._size > self._max_pairs:
            left += self._leave_through(self._nth_oldest(self._size - self._max_pairs))
        # A pair can come and go within one advance, and that is no change.
        if self._size != size or (left and any(_any_held(run, *was) for run in left)):
            self.revision += 1

    def cursor(self) -> Cursor:
        now = None if self._now == -math.inf else float(self._now)
        if self.truncated:
            return (self.stop, now, self._floor[0], int(self._floor[1]))
        return (self.stop, now, None, 0)

    def resume(self, cursor: Sequence[Any]) -> None:
        stop, now, cut_time, cut_number = cursor
        if cut_time is not None:
            self._floor = (cut_time, cut_number)
        self.advance(stop, -math.inf if now is None else now)

    def needs(self) -> tuple[float, Moment]:
        return math.inf, self._floor

    def _blocks(self) -> list[Block]:
        return [block for block in self._log.blocks(0, self.stop) if block.outlasts(self._floor)]

    def _rows(self, block: Block, awaited: bool = False) -> slice | Flags:
        rows = block.rows(0, self.stop)
        time = block.columns.time[rows]
        held = self._after_floor(time, block.start)
        if not awaited:
            held &= time <= self._now
        if held.all():
            return rows
        return np.concatenate([held, np.zeros(len(block.columns) - len(held), np.bool_)])

    def _after_floor(self, time: Floats, first: int) -> Flags:
        """Which of some consecutive pairs, the first of them numbered `first`, lie after the floor."""
        floor_time, floor_number = self._floor
        after = time > floor_time
        if floor_number < first + len(time):
            later = max(int(floor_number) + 1 - first, 0)
            after[later:] = time[later:] >= floor_time
        return after

    def _take_in(self, block: Block, start: int, stop: int) -> None:
        rows, columns = block.rows(start, stop), block.columns
        time, label, score = columns.time[rows], columns.label[rows], columns.score[rows]
        earliest = time.item(time.argmin())  # NaN if any time is.
        if not (earliest > self._floor[0] and time.item(time.argmax()) <= self._now):
            kept = self._after_floor(time, start)
            if not kept.any():
                return
            earliest = float(time[kept].min())
            future = np.flatnonzero(time > self._now)
            self._awaited.push(time[future], start + future, label[future], score[future])
            kept[future] = False
            label, score = label[kept], score[kept]
        self._enter(label, score)

        self._earliest = min(self._earliest, earliest)
        if self._recent is not None:
            earliest, start = min(earliest, self._recent[0]), self._recent[1]
        self._recent = (earliest, start, stop)
        if stop - start >= BLOCK:
            heapq.heappush(self._stretches, self._recent)
            self._recent = None

    def _enter(self, label: NDArray[Any], score: Floats) -> None:
        self._size += len(label)
        if self._core is not None:
            self._core.add_many(label, score)

    def _leave_through(self, last: Moment) -> list[Run]:
        self._queue_through(last)
        left = self._leaving.pop_through(last)
        self._floor = last
        for run in left:
            self._size -= len(run.label)
            if self._core is not None:
                self._core.remove_many(run.label, run.score)
        self._earliest = min(self._leaving.earliest, self._next_stretch()[0])
        return left

    def _nth_oldest(self, count: int) -> Moment:
        while self._leaving.size < count:
            self._queue_through(self._next_stretch())
        last = self._leaving.nth(count)
        if self._next_stretch() > last:
            return last
        self._queue_through(last)
        return self._leaving.nth(count)

    def _next_stretch(self) -> Moment:
        """A moment that no pair outside the queue comes before."""
        oldest = self._stretches[0][:2] if self._stretches else (math.inf, math.inf)
        return oldest if self._recent is None else min(oldest, self._recent[:2])

    def _queue_through(self, last: Moment) -> None:
        """Move into the queue each stretch that may have a pair up to this moment."""
        due = []
        while self._stretches and self._stretches[0][:2] <= last:
            due.append(heapq.heappop(self._stretches))
        if self._recent is not None and self._recent[:2] <= last:
            due.append(self._recent)
            self._recent = None
        for _, start, stop in due:
            for first, pairs in self._log.pieces(start, stop):
                rows = np.flatnonzero(self._after_floor(pairs.time, first))
                self._leaving.push(pairs.time[rows], first + rows, pairs.label[rows], pairs.score[rows])


def _any_held(run: Run, stop: int, now: float) -> bool:
    """Whether any of these pairs had entered a window that was at `stop` and `now`."""
    oldest = run.moment.item(0)
    if oldest.real <= now and oldest.imag < stop:
        return True
    return bool(((run.moment.real <= now) & (run.moment.imag < stop)).any())
