"""What both cores promise.

A core is a multiset of (label, score) pairs that keeps the Mann-Whitney statistic current. It holds the integer 2U:
two for each positive that outscores a negative, and one for each tie. A change of one pair moves 2U by that pair's
rank in the other class, so it costs O(log n), and AUC = 2U / 2PN is rounded once, on reading.
"""

from typing import Protocol

from aucsketch.arrays import Flags, Floats
from aucsketch.table import ScoreTable

MAX_PAIRS = 2**32 - 1
"""Up to here, a class's count fits in 32 bits and 2U in 64. Adding more raises OverflowError."""


class Core(Protocol):
    """Batches are one-dimensional bool and float64 arrays. `-0.0` is `0.0`.

    A score that is not finite, or columns of unequal length, raise ValueError and change nothing. Removing a pair
    that is not held raises KeyError; the core stays sound, with some of the rest of that batch applied.
    """

    @property
    def positives(self) -> int: ...

    @property
    def negatives(self) -> int: ...

    @property
    def auc(self) -> float | None:
        """None while a class is missing. O(1)."""

    def add(self, label: bool, score: float) -> None: ...

    def remove(self, label: bool, score: float) -> None: ...

    def add_many(self, labels: Flags, scores: Floats) -> None: ...

    def remove_many(self, labels: Flags, scores: Floats) -> None: ...

    def slide(self, old_labels: Flags, old_scores: Floats, labels: Flags, scores: Floats) -> None:
        """Add the new pairs and remove the old, which are held already or among the new. Their numbers may differ."""

    def table(self) -> ScoreTable:
        """O(n)."""

    def check(self) -> None:
        """Raise AssertionError if an invariant is broken. O(n); for tests."""
