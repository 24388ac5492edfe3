"""The last N pairs released."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from aucsketch.arrays import Flags, Floats
from aucsketch.windows.block import NEVER, Block, Moment
from aucsketch.windows.log import PairLog
from aucsketch.windows.ranking import NO_PAIRS
from aucsketch.windows.window import Cursor, Numbered, Renumbering, Window

SPARE = 256
"""The log keeps this many pairs before a window, and 1% of its size, to replace those that corrections remove."""
REBUILT = 250_000
"""A window up to this size is sorted afresh in milliseconds, so its core need not follow pairs that nobody reads."""
_PART = 2**18


class CountWindow(Window):
    """The last `size` pairs taken in, whatever their times; all of them when `size` is None."""

    def __init__(self, log: PairLog, size: int | None, ranked: bool, lean: bool = False) -> None:
        if size is not None and size < 1:
            raise ValueError(f"size must be at least 1, not {size}")
        super().__init__(log, ranked, size is not None and size <= REBUILT, lean)
        self._limit = size
        self._start: float = 0

    def advance(self, stop: int, now: float) -> None:
        if stop <= self.stop:
            return
        self._require_logged(stop)
        if self._start < self._log.consecutive_from:
            self._enter(*self._read(self.stop, stop))
            self.stop = stop
            self._drop_excess()
            self.revision += 1
            return
        start = int(self._start) if self._limit is None else max(stop - self._limit, int(self._start))
        if start >= self.stop:
            # Nothing stays, so starting afresh is quicker than removing each pair.
            self._start = self.stop = start
            self._size = 0
            if self._ranking is not None:
                self._ranking = self._ranking.emptied()
        self._slide(*self._read(self._start, start), *self._read(self.stop, stop))
        self._start, self.stop = start, stop
        self.revision += 1

    def cursor(self) -> Cursor:
        return (self.stop, None, None, 0)

    def resume(self, cursor: Sequence[Any]) -> None:
        self._require_logged(cursor[0])
        self._start = self.stop = cursor[0]
        self._fill()

    def needs(self) -> tuple[float, Moment]:
        return max(self._start - SPARE - (self._limit or 0) // 100, 0), NEVER

    def withdraw(self, old: Numbered) -> None:
        if len(held := old.pairs[old.number >= self._start]):
            self._leave(held.label, held.score)
            self.revision += 1

    def renumber(self, change: Renumbering) -> None:
        block, before, after = change
        if block.start <= self._start < block.stop:
            row = int(before.searchsorted(self._start))
            self._start = after.item(row) if row < len(after) else block.stop

    def admit(self, new: Numbered) -> None:
        if len(held := new.pairs[new.number >= self._start]):
            self._enter(held.label, held.score)
            self.revision += 1

    def settle(self) -> None:
        self._drop_excess()
        self._fill()
        self.advance(self._log.end, -math.inf)

    def _drop_excess(self) -> None:
        """Move the start forward by counting pairs, for where their numbers are not consecutive."""
        if self._limit is None:
            return
        for block in self._log.forwards(self._start):
            if self._size <= self._limit:
                break
            rows = block.rows(self._start, self.stop)
            rows = slice(rows.start, min(rows.stop, rows.start + self._size - self._limit))
            self._leave(block.columns.label[rows], block.columns.score[rows])
            self._start = block.number(rows.stop) if rows.stop < block.size else block.stop

    def _fill(self) -> None:
        """Move the start back until the window is full, or the log has a gap."""
        start, room = self._start, math.inf if self._limit is None else self._limit - self._size
        for block in self._log.backwards(self._start):
            if not room:
                break
            stop = block.rows(0, start).stop
            row = max(stop - room, 0)
            start = block.number(int(row)) if row else block.start
            room -= stop - row
        label, score = self._read(start, self._start)
        self._start = start
        # In parts, since the core's sort takes 32 bytes for each pair of a batch.
        for at in range(0, len(label), _PART):
            self._enter(label[at : at + _PART], score[at : at + _PART])
            self.revision += 1

    def _blocks(self) -> list[Block]:
        return self._log.blocks(int(self._start), self.stop)

    def _rows(self, block: Block, awaited: bool = False) -> slice:
        return block.rows(self._start, self.stop)

    def _read(self, start: float, stop: float) -> tuple[Flags, Floats]:
        parts = []
        for block in self._log.blocks(int(start), math.ceil(stop)):
            rows = block.rows(start, stop)
            parts.append((block.columns.label[rows], block.columns.score[rows]))
        if len(parts) > 1:
            labels, scores = zip(*parts, strict=True)
            return np.concatenate(labels), np.concatenate(scores)
        return parts[0] if parts else NO_PAIRS
