"""One stream's pairs, held once for all of its windows."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import Protocol

from aucsketch.pairs import Pairs
from aucsketch.windows.block import BLOCK, NEVER, Block, Moment


class Reader(Protocol):
    def needs(self) -> tuple[float, Moment]:
        """The reader needs the pairs from this number on, and those after this moment. Neither ever moves back."""


class PairLog:
    """Pairs numbered from 0 in release order. Blocks are dropped whole and in any order, so there can be gaps."""

    __slots__ = ("_blocks", "_dropped", "_expiring", "_passed", "end")

    def __init__(self) -> None:
        self.end = 0
        """The number that the next pair will get."""
        self._blocks: dict[int, Block] = {}
        self._passed = 0
        """The index of the first block that may yet grow, or be needed for its numbers."""
        self._expiring: list[tuple[Moment, int]] = []
        """A heap of the blocks before that one, which only time keeps."""
        self._dropped: list[tuple[int, int]] = []

    @classmethod
    def restore(cls, pieces: Iterable[tuple[int, Pairs]], end: int) -> "PairLog":
        """The log that gave these `pieces`, which come in order and may be of any length."""
        log = cls()
        for first, pairs in pieces:
            log._skip_to(first)
            log.append(pairs)
        log._skip_to(end)
        return log

    def append(self, pairs: Pairs) -> None:
        """Copy the pairs in."""
        done, count = 0, len(pairs)
        while done < count:
            index, used = divmod(self.end, BLOCK)
            block = self._blocks.get(index)
            if block is None:
                block = self._blocks[index] = Block(self.end, pairs)
            block.extend(pairs if count <= BLOCK - used and not done else pairs[done : done + BLOCK - used])
            done += block.stop - self.end
            self.end = block.stop

    def blocks(self, start: int, stop: int) -> list[Block]:
        """The blocks that hold any of a range of numbers, in order."""
        if start >= stop:
            return []
        first, last = start // BLOCK, (stop - 1) // BLOCK
        if first == last:  # The usual case, with small batches.
            block = self._blocks.get(first)
            return [block] if block is not None and block.start < stop and start < block.stop else []
        indexes = range(first, last + 1)
        found = self._blocks.values() if len(indexes) > len(self._blocks) else map(self._blocks.get, indexes)
        return [block for block in found if block is not None and block.start < stop and start < block.stop]

    def pieces(self, since: int, stop: int | None = None) -> Iterator[tuple[int, Pairs]]:
        """The pairs held from number `since` on, a block's at a time, each piece with its first number."""
        stop = self.end if stop is None else stop
        for block in self.blocks(since, stop):
            yield max(since, block.start), block.columns[block.rows(since, stop)]

    def trim(self, windows: Iterable[Reader]) -> None:
        """Drop each block that no window holds or may come to hold. The cost follows what is dropped, not kept."""
        first, floor = math.inf, NEVER
        for window in windows:
            number, moment = window.needs()
            first, floor = min(first, number), min(floor, moment)

        passed = int(min(first, self.end)) // BLOCK
        if passed > self._passed:
            for block in self.blocks(self._passed * BLOCK, passed * BLOCK):
                heapq.heappush(self._expiring, (block.latest(), block.start // BLOCK))
            self._passed = passed
        while self._expiring and self._expiring[0][0] <= floor:
            self._drop(heapq.heappop(self._expiring)[1])

        last = self._blocks.get(self.end // BLOCK)
        if last is not None and last.stop <= first and not last.outlasts(floor):
            self._drop(self.end // BLOCK)

    def take_dropped(self) -> list[tuple[int, int]]:
        """The [start, stop) ranges of numbers dropped since the last call, ascending."""
        dropped, self._dropped = self._dropped, []
        return dropped

    def _drop(self, index: int) -> None:
        block = self._blocks.pop(index)
        start, stop, ranges = block.start, block.stop, self._dropped
        # Ranges that touch are joined, so they never outnumber the gaps between the blocks that remain.
        at = bisect_left(ranges, (start, stop))
        if at < len(ranges) and ranges[at][0] == stop:
            stop = ranges.pop(at)[1]
        if at and ranges[at - 1][1] == start:
            ranges[at - 1] = (ranges[at - 1][0], stop)
        else:
            ranges.insert(at, (start, stop))

    def _skip_to(self, number: int) -> None:
        if number < self.end:
            raise ValueError(f"the stored pairs overlap or are out of order: number {number} follows {self.end - 1}")
        if number > self.end and number // BLOCK in self._blocks:
            # A gap within a block means that the pairs before it had been dropped.
            self._drop(number // BLOCK)
        self.end = number
