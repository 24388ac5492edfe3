"""Has a feature stopped moving with the others? A shuffled one keeps its histogram, and loses this at once."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.features.binning import MISSING, WIDTH, Binning, Codes
from aucsketch.features.findings import HOLDS, Finding
from aucsketch.features.rows import count, flat, mid_ranks

TOP = 60
"""Ranks are whole numbers within this of 0, so that a block's sums of products are exact in float32."""
MIN_CORRELATION = 0.1
MIN_LOSS = 0.4
STANDARD_ERRORS = 6.0
ALIKE = 0.9


def ranks_of(binnings: Sequence[Binning], codes: Codes) -> NDArray[np.int8]:
    """By feature and bin. Missing ranks in the middle. Categories are ordered by their closest partner."""
    places = flat(codes)
    counts = count(places)
    counts[:, MISSING] = 0
    ranks = mid_ranks(counts) - 0.5
    ranks[:, MISSING] = 0
    for column, binning in enumerate(binnings):
        if binning.kind == "category":
            others = ranks.take(places)
            others[:, column] = 0
            sums = np.array([np.bincount(codes[:, column], other, WIDTH) for other in others.T])
            means = sums / (counts[column] + 5)
            means[:, MISSING] = 0
            order = means[(means * sums).sum(axis=1).argmax()].argsort(kind="stable")
            ranks[column, order] = mid_ranks(counts[column, order]) - 0.5
            ranks[column, MISSING] = 0
    return (ranks * 2 * TOP).round().astype(np.int8)


def moments_of(places: Ints, ranks: NDArray[np.float32]) -> Floats:
    """Of a block at most: the sums of products of the features' ranks and, last, a column of ones."""
    ranked, size = ranks.take(places), places.shape[1]
    moments = np.empty((size + 1, size + 1))
    moments[:size, :size] = ranked.T @ ranked
    moments[size, :size] = moments[:size, size] = np.ones(len(ranked), np.float32) @ ranked
    moments[size, size] = len(ranked)
    return moments


class Correlations:
    """The reference's rank correlations. Those that are weak, or could be chance, count as none."""

    def __init__(self, moments: Floats) -> None:
        self._rows = float(moments[-1, -1])
        self._all = _correlations(moments)
        self._then = self._all * (abs(self._all) >= max(MIN_CORRELATION, 4.5 / self._rows**0.5))
        np.fill_diagonal(self._then, 0)

    def findings(self, moments: Floats, steady: Flags) -> Iterator[Finding]:
        """Only among `steady` features: one whose histogram has changed would cast suspicion on its partners."""
        now, then = _correlations(moments), self._then * steady * steady[:, None]
        noise = (1 / moments[-1, -1] + 1 / self._rows) ** 0.5
        while True:
            had = (then * then).sum(axis=1)
            lost = had - (then * now).sum(axis=1)
            share = lost / np.maximum(had, 1e-9)
            if share.max() < HOLDS * MIN_LOSS:
                return
            # Partners that resemble each other err together.
            error = noise * np.sqrt(np.maximum(((then @ self._all) * then).sum(axis=1), 1e-9))
            evidence = np.minimum(share / MIN_LOSS, lost / error / STANDARD_ERRORS)
            explained = np.where(evidence >= HOLDS, lost * share, 0)
            if not explained.any():
                return
            # The one that explains most clears its partners, unless one explains as much, as either of a pair does.
            first = int(explained.argmax())
            alike = np.flatnonzero((explained >= ALIKE * explained[first]) & (then[first] != 0))
            for column in [first, *alike.tolist()]:
                closest = abs(then[column]).argmax()
                before, after = then[column, closest], now[column, closest]
                extent = min(float(share[column]), 1) * float(explained[column] / explained[first])
                after *= np.sign(before)
                yield Finding(column, "relationship", float(abs(before)), float(after), float(evidence[column]), extent)
            then[[first, *alike]] = 0
            then[:, [first, *alike]] = 0


def _correlations(moments: Floats) -> Floats:
    rows, sums = moments[-1, -1], moments[-1, :-1]
    covariance = moments[:-1, :-1] - sums * sums[:, None] / rows
    spread = np.sqrt(np.maximum(covariance.diagonal(), 1))
    correlations: Floats = covariance / spread / spread[:, None]
    return correlations
