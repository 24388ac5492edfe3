"""The pairs of one range of numbers, in memory of their own."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats
from aucsketch.pairs import HASHES, Pairs

BLOCK = 4096
"""Block i holds numbers from i * BLOCK up to (i + 1) * BLOCK."""

Moment = tuple[float, float]
"""A time and a pair's number: the order in which pairs leave a time window."""

NEVER: Moment = (math.inf, math.inf)


class Bounds(NamedTuple):
    """What lets a search skip a block. An unknown prediction time counts as -inf."""

    earliest: float
    """The least `time`."""
    oldest_prediction: float
    newest_prediction: float


_NO_BOUNDS = Bounds(math.inf, math.inf, -math.inf)


class Block:
    """The pairs numbered from `start` up to `stop`. Rows are written once, so a view of them stays true.

    Numbers are consecutive until a correction removes a pair, which leaves its number unused, or inserts one, which
    gets a fraction. The block then lists its numbers, and no other block has to change.
    """

    __slots__ = ("_bounds", "_bounds_upto", "_latest", "_latest_upto", "columns", "size", "start", "stop")

    def __init__(self, start: int, like: Pairs) -> None:
        self.start = self.stop = start
        self.rewrite(Pairs(like.score[:0], like.label[:0], like.time[:0]))

    def rewrite(self, pairs: Pairs) -> None:
        """Hold these pairs instead, without copying them."""
        self.columns = pairs
        """May have spare rows after the first `size`."""
        self.size = len(pairs)
        self._latest_upto = self._bounds_upto = 0
        self._latest: Moment = (-math.inf, -1)
        self._bounds = _NO_BOUNDS

    def rows(self, start: float, stop: float) -> slice:
        """Where the block keeps its share of a range of numbers."""
        if self.columns.number is not None:
            return slice(*self.columns.number[: self.size].searchsorted((start, stop)).tolist())
        # This runs several times for each batch, and calls of min and max would be most of its cost.
        first, stop = self.start, stop if stop < self.stop else self.stop
        return slice(math.ceil(start) - first if start > first else 0, math.ceil(stop) - first if stop > first else 0)

    def number(self, row: int) -> float:
        """An int, unless the block lists its numbers."""
        return self.start + row if self.columns.number is None else self.columns.number.item(row)

    def numbers(self) -> Floats:
        if self.columns.number is None:
            return np.arange(self.start, self.stop, dtype=np.float64)
        return self.columns.number[: self.size]

    def extend(self, pairs: Pairs) -> None:
        used = self.size
        rows = slice(used, used + len(pairs))
        if rows.stop > len(self.columns):
            # Growing by steps keeps a quiet stream small. One that has filled a block takes longer steps.
            wanted = 8 * rows.stop if self.start else 2 * used
            self._reserve(max(rows.stop, min(wanted, used + BLOCK - self.stop % BLOCK)))
        own = self.columns
        own.score[rows] = pairs.score
        own.label[rows] = pairs.label
        own.time[rows] = pairs.time
        if pairs.predicted is not None and own.predicted is None:
            own.predicted = own.time.copy()
        if pairs.weight is not None and own.weight is None:
            own.weight = np.ones(len(own))
        if own.predicted is not None:
            own.predicted[rows] = pairs.prediction_time
        if own.weight is not None:
            own.weight[rows] = 1 if pairs.weight is None else pairs.weight
        for name in HASHES:
            given, column = getattr(pairs, name), getattr(own, name)
            if given is not None and column is None:
                setattr(own, name, column := np.zeros(len(own), np.uint64))
            if column is not None:
                column[rows] = 0 if given is None else given
        if own.number is not None:
            own.number[rows] = np.arange(self.stop, self.stop + len(pairs))
        self.stop += len(pairs)
        self.size = rows.stop

    def borrow(self, whole: "Block", column: int) -> None:
        """Use a multiclass block's memory for every column that it has too. Neither block may grow any more."""
        own, theirs = self.columns, replace(whole.columns, score=whole.columns.score[:, column])
        if len(own) == len(theirs) and not np.may_share_memory(own.score, theirs.score):
            columns = {name: getattr(theirs, name) for name in ("score", "time", "predicted", "weight", "key")}
            same = {
                name: cells
                for name, cells in columns.items()
                if cells is not None and (mine := getattr(own, name)) is not None and mine.tobytes() == cells.tobytes()
            }
            self.columns = replace(own, **same)

    def latest(self) -> Moment:
        """The moment of the pair that would be the last to leave a time window."""
        if self._latest_upto < self.size:
            backwards = np.fmax(self.columns.time[self._latest_upto : self.size][::-1], -math.inf)
            row = int(backwards.argmax())
            self._latest = max(self._latest, (float(backwards[row]), self.number(self.size - 1 - row)))
            self._latest_upto = self.size
        return self._latest

    def outlasts(self, moment: Moment) -> bool:
        # The figure from the last look is a lower bound, and usually settles it.
        return self._latest > moment or self.latest() > moment

    def newest_prediction(self) -> float:
        """-inf when no pair has a prediction time."""
        return self.bounds().newest_prediction

    def bounds(self) -> Bounds:
        if self._bounds_upto < self.size:
            unseen, known = slice(self._bounds_upto, self.size), self._bounds
            predicted = np.fmax(self.columns.prediction_time[unseen], -math.inf)
            self._bounds = Bounds(
                float(np.fmin.reduce(self.columns.time[unseen], initial=known.earliest)),
                float(predicted.min(initial=known.oldest_prediction)),
                float(predicted.max(initial=known.newest_prediction)),
            )
            self._bounds_upto = self.size
        return self._bounds

    def _reserve(self, length: int) -> None:
        def grown(column: NDArray[Any]) -> NDArray[Any]:
            longer = np.empty((length, *column.shape[1:]), column.dtype)
            longer[: len(column)] = column
            return longer

        own = self.columns
        optional = own.predicted, own.weight, own.key, own.number, own.group
        longer = (None if each is None else grown(each) for each in optional)
        self.columns = Pairs(grown(own.score), grown(own.label), grown(own.time), *longer)
