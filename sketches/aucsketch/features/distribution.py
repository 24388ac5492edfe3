"""Has a feature's histogram changed, and how?"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Floats, Ints
from aucsketch.features.binning import MISSING, OTHER, WIDTH, Binning
from aucsketch.features.findings import HOLDS, Finding, Word
from aucsketch.features.rows import mid_ranks

MIN_PSI = 0.1
DECILES = 10
MIN_FACTOR = 1.5
"""A smaller change in the typical size is not called one of scale."""


class Histograms:
    """The reference's. A PSI is over categories, or over zero and the deciles of other numbers; and over missing."""

    def __init__(self, binnings: Sequence[Binning], counts: Ints) -> None:
        self._binnings, self.counts, self.rows = binnings, counts, int(counts[0].sum())
        groups = [_groups(binning, row) for binning, row in zip(binnings, counts, strict=True)]
        self._sizes = np.array([group.max() + 1 for group in groups])
        self._starts = self._sizes.cumsum() - self._sizes
        self._group = (np.array(groups) + self._starts[:, None]).ravel()
        self._then = np.bincount(self._group, counts.ravel())
        # Chi-squared at about one chance in 100,000.
        freedom = np.maximum(np.add.reduceat(self._then > 0, self._starts, dtype=np.int64) - 1, 1)
        self._chance = freedom + 4.5 * np.sqrt(2 * freedom) + 12

    def psi(self, counts: NDArray[Any]) -> Floats:
        rows = int(counts[0].sum())
        # Both sides get half a count of the smaller, so that a group that is empty in both adds nothing.
        floor = 0.5 / min(rows, self.rows)
        now, then = np.bincount(self._group, counts.ravel()) / rows + floor, self._then / self.rows + floor
        return np.add.reduceat((now - then) * np.log(now / then), self._starts)

    def findings(self, recent: Ints, latest: Ints, swing: Floats) -> Iterator[Finding]:
        """`latest` is the newer part of `recent`, and `swing` each feature's largest PSI within the reference."""
        chance = self._chance * (1 / int(recent[0].sum()) + 1 / self.rows)
        psi, threshold = self.psi(recent), np.maximum(MIN_PSI + chance, 1.5 * swing)
        # Traffic that is as it was must get under the bar that holds a signal, whatever its noise and cycles.
        suspects = np.flatnonzero(psi >= np.maximum(HOLDS * threshold, np.maximum(chance, 1.2 * swing))).tolist()
        newer = self.psi(latest) if suspects else psi
        for column in suspects:
            # The newer rows show a change that has just begun undiluted.
            counts = (latest if newer[column] >= psi[column] / 2 else recent)[column]
            now, then = counts / counts.sum(), self.counts[column] / self.rows
            group = self._group[column * WIDTH : (column + 1) * WIDTH]
            moved = float(np.bincount(group, now - then).clip(0).sum())
            change = _name(self._binnings[column], now, then, moved)
            change = change or ("distribution", float(swing[column]), float(psi[column]))
            yield Finding(column, *change, float(psi[column] / threshold[column]), moved)


def _groups(binning: Binning, counts: Ints) -> Ints:
    group = np.arange(WIDTH)
    if binning.kind == "numeric":
        others = counts * ((group != binning.zero) & (group != MISSING))
        group = np.minimum(mid_ranks(others) * DECILES, DECILES - 1).astype(np.int64)
        group[[binning.zero, MISSING]] = DECILES, DECILES + 1
    else:
        group[len(binning.table) // 8 : OTHER] = OTHER
    return np.unique(group, return_inverse=True)[1]


def _name(binning: Binning, now: Floats, then: Floats, moved: float) -> tuple[Word, float, float] | None:
    """`now` and `then` are shares by bin, and `moved` the share of rows that changed group."""
    if abs(now[MISSING] - then[MISSING]) >= moved / 3:
        return "missing", float(then[MISSING]), float(now[MISSING])
    if binning.kind == "category":
        gained = now[OTHER] - then[OTHER] >= moved / 3
        return ("new_category", float(then[OTHER]), float(now[OTHER])) if gained else None
    # A change of unit keeps every sign.
    signs = np.add.reduceat(now - then, [0, binning.zero, binning.zero + 1])
    before, after = binning.typical_size(then), binning.typical_size(now)
    if before and after and max(after / before, before / after) >= MIN_FACTOR and abs(signs).max() < moved / 3:
        return "scale", before, after
    return None
