"""A run of consecutively numbered pairs, in memory of its own."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.pairs import Pairs

BLOCK = 4096
"""Block i holds numbers from i * BLOCK up to (i + 1) * BLOCK."""

Moment = tuple[float, float]
"""A time and a pair's number: the order in which pairs leave a time window."""

NEVER: Moment = (math.inf, math.inf)


class Block:
    """The pairs numbered from `start` up to `stop`. Rows are written once, so a view of them stays true."""

    __slots__ = ("_latest", "_latest_upto", "_newest", "_newest_upto", "columns", "start", "stop")

    def __init__(self, start: int, like: Pairs) -> None:
        self.start = self.stop = self._latest_upto = self._newest_upto = start
        self.columns = Pairs(like.score[:0], like.label[:0], like.time[:0])
        """Has spare rows at its end."""
        self._latest: Moment = (-math.inf, -1)
        self._newest = -math.inf

    def rows(self, start: int, stop: int) -> slice:
        """Where the block keeps its share of a range of numbers."""
        # This runs several times for each batch, and calls of min and max would be most of its cost.
        first, stop = self.start, stop if stop < self.stop else self.stop
        return slice(start - first if start > first else 0, stop - first if stop > first else 0)

    def extend(self, pairs: Pairs) -> None:
        used = self.stop - self.start
        rows = slice(used, used + len(pairs))
        if rows.stop > len(self.columns):
            # Growing by steps keeps a quiet stream small.
            self._reserve(min(max(rows.stop, 2 * used), BLOCK - self.start % BLOCK))
        own = self.columns
        own.score[rows] = pairs.score
        own.label[rows] = pairs.label
        own.time[rows] = pairs.time
        if pairs.predicted is not None and own.predicted is None:
            own.predicted = own.time.copy()
        if pairs.weight is not None and own.weight is None:
            own.weight = np.ones(len(own))
        if pairs.key is not None and own.key is None:
            own.key = np.zeros(len(own), np.uint64)
        if own.predicted is not None:
            own.predicted[rows] = pairs.prediction_time
        if own.weight is not None:
            own.weight[rows] = 1 if pairs.weight is None else pairs.weight
        if own.key is not None:
            own.key[rows] = 0 if pairs.key is None else pairs.key
        self.stop += len(pairs)

    def latest(self) -> Moment:
        """The moment of the pair that would be the last to leave a time window."""
        if self._latest_upto < self.stop:
            backwards = np.fmax(self.columns.time[self.rows(self._latest_upto, self.stop)][::-1], -math.inf)
            row = int(backwards.argmax())
            self._latest = max(self._latest, (float(backwards[row]), self.stop - 1 - row))
            self._latest_upto = self.stop
        return self._latest

    def outlasts(self, moment: Moment) -> bool:
        # The figure from the last look is a lower bound, and usually settles it.
        return self._latest > moment or self.latest() > moment

    def newest_prediction(self) -> float:
        """-inf when no pair has a prediction time."""
        if self._newest_upto < self.stop:
            unseen = self.columns.prediction_time[self.rows(self._newest_upto, self.stop)]
            self._newest = float(np.fmax.reduce(unseen, initial=self._newest))
            self._newest_upto = self.stop
        return self._newest

    def _reserve(self, length: int) -> None:
        def grown(column: NDArray[Any]) -> NDArray[Any]:
            longer = np.empty((length, *column.shape[1:]), column.dtype)
            longer[: len(column)] = column
            return longer

        own = self.columns
        optional = (None if column is None else grown(column) for column in (own.predicted, own.weight, own.key))
        self.columns = Pairs(grown(own.score), grown(own.label), grown(own.time), *optional)
