"""A window's core, changed in batches that are as large as its readers allow.

The core merges a large batch several times as fast as it takes small ones, and a batch's size changes no figure.
"""

from collections.abc import Callable

import numpy as np

from aucsketch import core
from aucsketch.arrays import Flags, Floats
from aucsketch.loops import cells, compare_cells, count_cells
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable

SMALL = 4096
"""A window of fewer pairs changes its core at once."""
SHARE = 4
"""Changes wait until they are this part of the window. That bounds their memory, and a reader's wait."""
CELLS = 128

NO_PAIRS = np.empty(0, np.bool_), np.empty(0)


class Ranking:
    __slots__ = ("_coarse", "_core", "_lean", "_rebuilds", "_size", "_waiting")

    def __init__(self, rebuilds: bool, lean: bool = False) -> None:
        """`rebuilds`: past its share of changes, drop the core, and let the next reader build it from the pairs.

        `lean`: keep no core once the window is no longer small. Its readers then sort the pairs.
        """
        self._rebuilds, self._lean = rebuilds, lean
        self._size = 0
        self._core: core.Core | None = core.new_core()
        self._waiting: list[bytearray] | None = None
        """The arguments of the core's next `slide`."""
        self._coarse: _Histogram | None = None

    @property
    def has_core(self) -> bool:
        return not self._lean or self._size < SMALL

    def emptied(self) -> "Ranking":
        return Ranking(self._rebuilds, self._lean)

    def slide(self, old_labels: Flags, old_scores: Floats, labels: Flags, scores: Floats) -> None:
        self._size += len(scores) - len(old_scores)
        if self._coarse is not None:
            self._coarse.count(old_labels, old_scores, -1)
            self._coarse.count(labels, scores, 1)
        if not self.has_core:
            self._core = None
        if self._core is None:
            return
        if self._waiting is None:
            if self._size < SMALL:
                self._core.slide(old_labels, old_scores, labels, scores)
                return
            self._waiting = [bytearray() for _ in range(4)]
        for waiting, column in zip(self._waiting, (old_labels, old_scores, labels, scores), strict=True):
            waiting += column.tobytes()
        if SHARE * (len(self._waiting[0]) + len(self._waiting[2])) > self._size:
            if self._rebuilds:
                self._core = self._waiting = None
            else:
                self._apply_waiting(self._core)

    def current(self, held: Callable[[], Pairs]) -> core.Core:
        """The core, with every change so far. `held` gives the window's pairs."""
        if self._core is None:
            pairs, built = held(), core.new_core()
            built.add_many(pairs.label, pairs.score)
            self._core = built
        self._apply_waiting(self._core)
        return self._core

    def least_auc(self, held: Callable[[], Pairs], table: Callable[[], ScoreTable]) -> float:
        """See `Window.least_auc`."""
        if self._size < SMALL:
            return self.current(held).auc or 0.0
        if self._coarse is not None:
            least, doubt = self._coarse.bound()
            # Otherwise the scores have moved, and new edges would give a closer bound.
            if doubt <= 2 * self._coarse.first_doubt + 1 / CELLS:
                return least
        self._coarse = _Histogram(table())
        return self._coarse.bound()[0]

    def _apply_waiting(self, to: core.Core) -> None:
        if self._waiting is not None:
            old_labels, old_scores, labels, scores = self._waiting
            # If memory runs out half way, the next reader builds another core.
            self._core = self._waiting = None
            to.slide(
                np.frombuffer(old_labels, np.bool_),
                np.frombuffer(old_scores),
                np.frombuffer(labels, np.bool_),
                np.frombuffer(scores),
            )
            self._core = to


def least_auc_of(pairs: Pairs) -> float:
    """As `_Histogram.bound`, for pairs that may have weights. It takes a quarter of the time of sorting them."""
    sample = np.sort(pairs.score[:: len(pairs) // (8 * CELLS) + 1])
    cell = cells(pairs.score, sample[8::8].copy()) + pairs.label * CELLS
    negative, positive = np.bincount(cell, pairs.weight, 2 * CELLS).reshape(2, CELLS)
    if not (negative.any() and positive.any()):
        return 0.0
    # Less a margin, since the AUC's own sums are rounded in another order.
    return float(positive[1:] / positive.sum() @ (negative.cumsum()[:-1] / negative.sum())) - 1e-9


class _Histogram:
    """Each class's count between some quantiles of the scores. It is always current, at a few nanoseconds a pair."""

    __slots__ = ("_counts", "_edges", "first_doubt")

    def __init__(self, table: ScoreTable) -> None:
        upto = (table.positive + table.negative).cumsum()
        rows = np.union1d(0, upto.searchsorted(np.arange(1, CELLS) * upto[-1] / CELLS))
        self._edges = table.score[rows[1:]]
        self._counts = np.array([np.add.reduceat(each, rows) for each in (table.negative, table.positive)], np.int64)
        self.first_doubt = self.bound()[1]

    def count(self, labels: Flags, scores: Floats, sign: int) -> None:
        if len(scores):
            count_cells(self._counts, self._edges, labels, scores, sign)

    def bound(self) -> tuple[float, float]:
        """The AUC if each positive lost to every negative of its own cell, and how much higher it can be."""
        won, undecided, comparisons = compare_cells(self._counts)
        return (won / comparisons, undecided / comparisons) if comparisons else (0.0, 0.0)
