"""A window's contents in score order: what every figure is computed from."""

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
        distinct, row = np.unique(score + 0.0, return_inverse=True)

        def total(values: Floats | Flags) -> Floats:
            return np.bincount(row, values, len(distinct)).astype(np.float64)

        positives = int(label.sum())
        if weight is None:
            return ScoreTable(distinct, total(label), total(~label), positives, len(label) - positives)
        up, down = weight * label, weight * ~label
        return ScoreTable(
            distinct, total(up), total(down), positives, len(label) - positives, total(up * up), total(down * down)
        )
