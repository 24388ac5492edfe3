"""The readable core: one sorted list of scores for each class. It serves where there is no C compiler."""

import math

import numpy as np
from sortedcontainers import SortedList

from aucsketch.arrays import Flags, Floats
from aucsketch.core.contract import MAX_PAIRS
from aucsketch.table import ScoreTable


class SortedLists:
    """A `Core` in pure Python.

    >>> core = SortedLists()
    >>> core.add_many(np.array([True, False, False]), np.array([0.25, 0.25, 0.5]))
    >>> core.auc
    0.25
    """

    __slots__ = ("_scores", "_twice_u")

    def __init__(self) -> None:
        self._scores: dict[bool, SortedList[float]] = {False: SortedList(), True: SortedList()}
        self._twice_u = 0

    @property
    def positives(self) -> int:
        return len(self._scores[True])

    @property
    def negatives(self) -> int:
        return len(self._scores[False])

    @property
    def auc(self) -> float | None:
        comparisons = self.positives * self.negatives
        return self._twice_u / (2 * comparisons) if comparisons else None

    def add(self, label: bool, score: float) -> None:
        _require_finite(math.isfinite(score))
        if self.positives + self.negatives == MAX_PAIRS:
            raise OverflowError(f"a window holds at most {MAX_PAIRS:,} pairs")
        self._scores[label].add(score)
        self._twice_u += self._share(label, score)

    def remove(self, label: bool, score: float) -> None:
        _require_finite(math.isfinite(score))
        if score not in self._scores[label]:
            raise KeyError((label, score))
        self._scores[label].remove(score)
        self._twice_u -= self._share(label, score)

    def add_many(self, labels: Flags, scores: Floats) -> None:
        self.slide(labels[:0], scores[:0], labels, scores)

    def remove_many(self, labels: Flags, scores: Floats) -> None:
        self.slide(labels, scores, labels[:0], scores[:0])

    def slide(self, old_labels: Flags, old_scores: Floats, labels: Flags, scores: Floats) -> None:
        old, new = _checked(old_labels, old_scores), _checked(labels, scores)
        if not self.positives and not self.negatives:
            self._fill(labels, scores)
        else:
            for label, score in new:
                self.add(label, score)
        for label, score in old:
            self.remove(label, score)

    def table(self) -> ScoreTable:
        scores = np.array([*self._scores[False], *self._scores[True]], np.float64)
        return ScoreTable.from_pairs(scores, np.arange(len(scores)) >= self.negatives)

    def check(self) -> None:
        for label, scores in self._scores.items():
            assert self._twice_u == sum(self._share(label, score) for score in scores)

    def _fill(self, labels: Flags, scores: Floats) -> None:
        """One sort of each class, for an empty core."""
        positive, negative = np.sort(scores[labels]), np.sort(scores[~labels])
        self._scores = {False: SortedList(negative.tolist()), True: SortedList(positive.tolist())}
        self._twice_u = sum(
            (negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")).tolist()
        )

    def _share(self, label: bool, score: float) -> int:
        """A pair's part of 2U: two for each pair of the other class that it is rightly ordered with, one for a tie."""
        others = self._scores[not label]
        twice_below_and_tied = others.bisect_left(score) + others.bisect_right(score)
        return twice_below_and_tied if label else 2 * len(others) - twice_below_and_tied


def _checked(labels: Flags, scores: Floats) -> list[tuple[bool, float]]:
    if len(labels) != len(scores):
        raise ValueError(f"got {len(labels)} labels and {len(scores)} scores")
    _require_finite(bool(np.isfinite(scores).all()))
    return list(zip(labels.tolist(), scores.tolist(), strict=True))


def _require_finite(finite: bool) -> None:
    if not finite:
        raise ValueError("a score must be finite")
