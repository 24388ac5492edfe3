"""The last N pairs released."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aucsketch import core
from aucsketch.arrays import Flags, Floats
from aucsketch.windows.block import NEVER, Block, Moment
from aucsketch.windows.log import PairLog
from aucsketch.windows.window import Cursor, Window

_NOTHING = (np.empty(0, np.bool_), np.empty(0))


class CountWindow(Window):
    """The last `size` pairs taken in, whatever their times; all of them when `size` is None."""

    def __init__(self, log: PairLog, size: int | None, ranked: bool) -> None:
        if size is not None and size < 1:
            raise ValueError(f"size must be at least 1, not {size}")
        super().__init__(log, ranked)
        self._limit = size
        self._start = 0

    def advance(self, stop: int, now: float) -> None:
        if stop <= self.stop:
            return
        self._require_logged(stop)
        start = 0 if self._limit is None else max(stop - self._limit, 0)
        if start >= self.stop:
            # Nothing stays, so starting afresh is quicker than removing each pair.
            self._start = self.stop = start
            self._size = 0
            if self._core is not None:
                self._core = core.new_core()
        old, new = self._read(self._start, start), self._read(self.stop, stop)
        if self._core is not None:
            self._core.slide(*old, *new)
        self._size += len(new[0]) - len(old[0])
        self._start, self.stop = start, stop
        self.revision += 1

    def cursor(self) -> Cursor:
        return (self.stop, None, None, 0)

    def resume(self, cursor: Sequence[Any]) -> None:
        self.advance(cursor[0], 0)

    def needs(self) -> tuple[float, Moment]:
        return self._start, NEVER

    def _blocks(self) -> list[Block]:
        return self._log.blocks(self._start, self.stop)

    def _rows(self, block: Block, awaited: bool = False) -> slice:
        return block.rows(self._start, self.stop)

    def _read(self, start: int, stop: int) -> tuple[Flags, Floats]:
        parts = []
        for block in self._log.blocks(start, stop):
            rows = block.rows(start, stop)
            parts.append((block.columns.label[rows], block.columns.score[rows]))
        if len(parts) > 1:
            labels, scores = zip(*parts, strict=True)
            return np.concatenate(labels), np.concatenate(scores)
        return parts[0] if parts else _NOTHING
