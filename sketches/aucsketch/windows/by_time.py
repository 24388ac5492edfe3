"""The pairs of the last span of time, whatever order they came in.

A pair is held when it lies after the floor and not after now. The floor is the start of the span, or the last pair
that left early if that is later, and it only ever rises. So a truncated window from which a correction removes a pair
is one short until the next pair comes.

Pairs must leave in time order, but sorting them all on arrival would double the memory. So the window notes only the
earliest time of each stretch of the log, and moves a stretch into its queue when the floor gets there. When times
come roughly in order, that is a block or two at any time.
"""

import heapq
import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucsketch.windows.block import BLOCK, Block, Moment
from aucsketch.windows.log import PairLog
from aucsketch.windows.time_queue import Run, TimeQueue
from aucsketch.windows.window import Cursor, Numbered, Renumbering, Window


class TimeWindow(Window):
    """The pairs with a time in (now - seconds, now]; of those, the newest `max_pairs`, by time and then by number."""

    def __init__(self, log: PairLog, seconds: float, max_pairs: int, ranked: bool, lean: bool = False) -> None:
        if not 0 < seconds < math.inf or max_pairs < 1:
            raise ValueError(f"a time window needs a span and room for a pair, not {seconds} s and {max_pairs} pairs")
        super().__init__(log, ranked, lean=lean)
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
        """No time in the three is earlier."""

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
            return (self.stop, now, self._floor[0], self._floor[1])
        return (self.stop, now, None, 0)

    def resume(self, cursor: Sequence[Any]) -> None:
        stop, now, cut_time, cut_number = cursor
        if cut_time is not None:
            self._floor = (cut_time, cut_number)
        self.advance(stop, -math.inf if now is None else now)

    def needs(self) -> tuple[float, Moment]:
        return math.inf, self._floor

    def withdraw(self, old: Numbered) -> None:
        pairs, number = self._live(old)
        self._awaited.discard(pairs.time, number)
        self._leaving.discard(pairs.time, number)
        if len(held := pairs[pairs.time <= self._now]):
            self._leave(held.label, held.score)
            self.revision += 1

    def renumber(self, change: Renumbering) -> None:
        (block, before, after), (time, number) = change, self._floor
        if block.start <= number < block.stop:
            row = int(before.searchsorted(number, "right"))
            self._floor = (time, after.item(row - 1) if row else math.nextafter(block.start, -math.inf))

    def admit(self, new: Numbered) -> None:
        pairs, number = self._live(new)
        if not len(pairs):
            return
        future = pairs.time > self._now
        self._awaited.push(pairs.time[future], number[future], pairs.label[future], pairs.score[future])
        if not future.all():
            self._enter(pairs.label[~future], pairs.score[~future])
            self.revision += 1

        queued, numbers = np.ones(len(pairs), np.bool_), number.tolist()

        def covering(earliest: float, start: int, stop: int) -> tuple[float, int, int]:
            rows = slice(bisect_left(numbers, start), bisect_left(numbers, stop))
            queued[rows] = False
            return float(pairs.time[rows].min(initial=earliest)), start, stop

        lowest, highest = numbers[0], numbers[-1]
        self._stretches = [covering(*s) if s[1] <= highest and lowest < s[2] else s for s in self._stretches]
        heapq.heapify(self._stretches)
        if self._recent is not None:
            # When it grows, it will span the pairs after it that were too old to take in.
            self._recent = covering(*self._recent[:2], self.stop)
        self._leaving.push(pairs.time[queued], number[queued], pairs.label[queued], pairs.score[queued])
        self._earliest = min(self._earliest, float(pairs.time.min()))

    def settle(self) -> None:
        self.advance(self._log.end, self._now)

    def _live(self, some: Numbered) -> Numbered:
        """Those that lie after the floor."""
        rows = self._after_floor(some.pairs.time, some.number)
        return Numbered(some.pairs[rows], some.number[rows])

    def _blocks(self) -> list[Block]:
        return [block for block in self._log.blocks(0, self.stop) if block.outlasts(self._floor)]

    def _rows(self, block: Block, awaited: bool = False) -> slice | Flags:
        rows = block.rows(0, self.stop)
        time = block.columns.time[rows]
        held = self._rows_after_floor(block, rows)
        if not awaited:
            held &= time <= self._now
        if held.all():
            return rows
        return np.concatenate([held, np.zeros(len(block.columns) - len(held), np.bool_)])

    def _after_floor(self, time: Floats, number: Floats) -> Flags:
        return np.where(number > self._floor[1], time >= self._floor[0], time > self._floor[0])

    def _rows_after_floor(self, block: Block, rows: slice) -> Flags:
        time = block.columns.time[rows]
        # Numbers only break ties with the floor, and are seldom needed for that.
        if self._floor[1] < block.stop:
            return self._after_floor(time, block.numbers()[rows])
        return time > self._floor[0]

    def _take_in(self, block: Block, start: int, stop: int) -> None:
        rows, columns = block.rows(start, stop), block.columns
        time, label, score = columns.time[rows], columns.label[rows], columns.score[rows]
        if not len(time):
            return
        earliest = time.item(time.argmin())  # NaN if any time is.
        if not (earliest > self._floor[0] and time.item(time.argmax()) <= self._now):
            kept = self._rows_after_floor(block, rows)
            if not kept.any():
                return
            earliest = float(time[kept].min())
            if len(future := np.flatnonzero(time > self._now)):
                self._awaited.push(time[future], block.numbers()[rows][future], label[future], score[future])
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

    def _leave_through(self, last: Moment) -> list[Run]:
        self._queue_through(last)
        left = self._leaving.pop_through(last)
        self._floor = last
        for run in left:
            self._leave(run.label, run.score)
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
            for block in self._log.blocks(start, stop):
                rows, own = block.rows(start, stop), block.columns
                live = rows.start + np.flatnonzero(self._rows_after_floor(block, rows))
                self._leaving.push(own.time[live], block.numbers()[live], own.label[live], own.score[live])


def _any_held(run: Run, stop: int, now: float) -> bool:
    """Whether any of these pairs had entered a window that was at `stop` and `now`."""
    oldest = run.moment.item(0)
    if oldest.real <= now and oldest.imag < stop:
        return True
    return bool(((run.moment.real <= now) & (run.moment.imag < stop)).any())
