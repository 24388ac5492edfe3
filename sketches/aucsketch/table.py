"""A window's contents in score order: what every figure is computed from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aucsketch.arrays import Flags, Floats


@dataclass(frozen=True, slots=True)
class ScoreTable:
    """One row for each distinct score, ascending, with the weight of each class at that score.

    Without weights, `positive` and `negative` are whole counts and the two `_squared` columns are None.
    """

    score: Floats
    positive: Floats
    negative: Floats
    positives: int
    """The number of positive pairs, whatever their weights."""
    negatives: int
    positive_squared: Floats | None = None
    """The sum of the squared weights at each score, which variances need."""
    negative_squared: Floats | None = None

    @staticmethod
    def from_pairs(score: Floats, label: Flags, weight: Floats | None = None) -> "ScoreTable":
        order = score.argsort()
        rows = _DistinctScores(score.take(order))
        label = label.take(order)
        positives = int(np.count_nonzero(label))
        counts = positives, len(label) - positives
        if weight is None:
            return ScoreTable(rows.score, rows.total(label), rows.total(~label), *counts)
        down = weight.take(order)
        up = down * label
        down -= up
        return ScoreTable(
            rows.score, rows.total(up), rows.total(down), *counts, rows.total(up * up), rows.total(down * down)
        )

    @staticmethod
    def merge(tables: Sequence["ScoreTable"]) -> "ScoreTable":
        """The table of all the tables' pairs together. Among weighted tables, an unweighted one's pairs weigh 1."""
        if not tables:
            return ScoreTable(np.empty(0), np.empty(0), np.empty(0), 0, 0)
        score = np.concatenate([table.score for table in tables])
        # The stable sort merges runs that are already in order.
        order = score.argsort(kind="stable")
        rows = _DistinctScores(score.take(order))

        def total(columns: list[Floats]) -> Floats:
            return rows.total(np.concatenate(columns).take(order))

        positive_squared = negative_squared = None
        if any(table.weighted for table in tables):
            positive_squared = total([t.positive if t.positive_squared is None else t.positive_squared for t in tables])
            negative_squared = total([t.negative if t.negative_squared is None else t.negative_squared for t in tables])
        return ScoreTable(
            rows.score,
            total([table.positive for table in tables]),
            total([table.negative for table in tables]),
            sum(table.positives for table in tables),
            sum(table.negatives for table in tables),
            positive_squared,
            negative_squared,
        )

    @property
    def weighted(self) -> bool:
        return self.positive_squared is not None

    def class_weights(self) -> tuple[float, float]:
        """The total weight of the positives, and of the negatives."""
        if self.weighted:
            return float(self.positive.sum()), float(self.negative.sum())
        return float(self.positives), float(self.negatives)


class _DistinctScores:
    """Turns ascending scores, and columns in their order, into one row for each distinct score."""

    def __init__(self, ascending: Floats) -> None:
        first = np.ones(len(ascending), np.bool_)
        first[1:] = ascending[1:] != ascending[:-1]
        self._row = None if first.all() else first.cumsum() - 1
        # Adding zero turns -0.0 into 0.0.
        self.score = (ascending if self._row is None else ascending[first]) + 0.0

    def total(self, values: Floats | Flags) -> Floats:
        return np.asarray(values if self._row is None else np.bincount(self._row, values), np.float64)
