"""One stream's pairs, held once for all of its windows."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import numpy as np

from aucsketch.pairs import Pairs
from aucsketch.windows.block import BLOCK, NEVER, Block, Moment


class Reader(Protocol):
    def needs(self) -> tuple[float, Moment]:
        """It needs the pairs from this number on, and those after this moment. Only corrections move them back."""


class PairLog:
    """Pairs numbered from 0 in release order. Blocks are dropped whole and in any order, so there can be gaps."""

    __slots__ = ("_blocks", "_dropped", "_expiring", "_passed", "_rewritten", "consecutive_from", "end")

    def __init__(self) -> None:
        self.end = 0
        """The number that the next pair will get."""
        self.consecutive_from = 0
        """From this number on, no correction has removed or inserted a pair."""
        self._blocks: dict[int, Block] = {}
        self._passed = 0
        """The index of the first block that may yet grow, or be needed for its numbers."""
        self._expiring: list[tuple[Moment, int]] = []
        """A heap of the blocks before that one, which only time keeps."""
        self._dropped: list[tuple[int, int]] = []
        self._rewritten: set[int] = set()
        """The indexes of blocks corrected since `take_changes`."""

    @classmethod
    def restore(cls, pieces: Iterable[tuple[int, Pairs]], end: int) -> "PairLog":
        """The log that gave these `pieces`, which come in order and may be of any length."""
        log = cls()
        for first, pairs in pieces:
            log._skip_to(first)
            if pairs.number is None:
                log.append(pairs)
            else:
                log._restore_numbered(pairs)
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

    def borrow(self, whole: "PairLog", column: int, since: int = 0) -> None:
        """This log is of one class against the rest. Let its full blocks from a number on share the whole's memory."""
        for block in self.blocks(since, min(self.end, whole.end) // BLOCK * BLOCK):
            if theirs := whole._blocks.get(block.start // BLOCK):
                block.borrow(theirs, column)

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

    def rewrite(self, block: Block, pairs: Pairs) -> None:
        """Give a block corrected pairs. Views of its old columns, which a checkpoint may hold, stay as they were."""
        block.rewrite(pairs)
        self._rewritten.add(block.start // BLOCK)

    def renumbered(self, block: Block) -> None:
        """Note that a block has lost or gained pairs, so that readers may need more than they said before."""
        self.consecutive_from = max(self.consecutive_from, block.stop)
        self._passed, self._expiring = 0, []

    def backwards(self, stop: float) -> Iterator[Block]:
        """The blocks with numbers below `stop`, last first, as far as the first gap."""
        edge = math.ceil(stop)
        while (block := self._blocks.get((edge - 1) // BLOCK)) is not None and block.start < edge <= block.stop:
            yield block
            edge = block.start

    def forwards(self, start: float) -> Iterator[Block]:
        """The blocks from the one with this number on, as far as the first gap."""
        index = int(start) // BLOCK
        while (block := self._blocks.get(index)) is not None:
            yield block
            index += 1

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

    def take_changes(self, since: int) -> tuple[list[tuple[int, int]], list[tuple[int, Pairs]]]:
        """What brings a store up to date that has had every earlier call's changes; `since` is `end` as it was then.

        First delete each stored piece whose first number lies in one of the [start, stop) ranges, then add the pieces.
        """
        blocks = [self._blocks[index] for index in sorted(self._rewritten)]
        pieces = [(block.start, block.columns[: block.size]) for block in blocks]
        pieces += [piece for piece in self.pieces(since) if piece[0] // BLOCK not in self._rewritten]
        self._rewritten.clear()
        return self.take_dropped() + [(block.start, block.stop) for block in blocks], pieces

    def _restore_numbered(self, pairs: Pairs) -> None:
        """A piece of a corrected block. Its length does not say where its range ends, so `_skip_to` settles that."""
        assert pairs.number is not None
        block = self._blocks.setdefault(self.end // BLOCK, Block(self.end, pairs))
        numbers = np.concatenate([block.numbers(), pairs.number])
        block.rewrite(replace(Pairs.concat([block.columns[: block.size], pairs]), number=numbers))

    def _drop(self, index: int) -> None:
        block = self._blocks.pop(index)
        self._rewritten.discard(index)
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
        last = self._blocks.get(self.end // BLOCK)
        if last is not None and last.columns.number is not None:
            last.stop = self.end = self.consecutive_from = min(number, (self.end // BLOCK + 1) * BLOCK)
        if number > self.end and number // BLOCK in self._blocks:
            # A gap within a block means that the pairs before it had been dropped.
            self._drop(number // BLOCK)
        self.end = number
