"""What `early` needs of a cohort, in a kilobyte: where its positives rank, and how soon their labels came."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from aucsketch.arrays import Floats

_SLICE = 1 << 16
BINS = 32
AGES = np.linspace(0, 1, BINS + 1) ** 2
"""The edges of the bins of delay, as shares of the wait. Young cohorts change fastest, so their bins are narrowest."""


class Profile(Struct, frozen=True, array_like=True):
    """A positive's placement is the share of the cohort's other scores below its own, ties counting half."""

    wait: float
    predictions: int
    packed: bytes
    """Four rows of `BINS`: the positives and the sum of their placements by delay, then the same by placement."""

    @staticmethod
    def of(parts: Iterable[Floats], score: Floats, delay: Floats, count: NDArray[Any], wait: float) -> "Profile":
        """From all the cohort's scores, in parts, and its positive labels within the wait. -1 takes one back."""
        order = score.argsort()
        score = score[order]
        # Slices keep the working memory small, since there may be millions of labels.
        slices = [slice(start, start + _SLICE) for start in range(0, len(score), _SLICE)]
        # Whole numbers add up exactly, so neither the order of the labels nor a withdrawal leaves a trace.
        predictions, rank = 0, np.full(len(score), -1)
        for ascending in map(np.sort, parts):
            predictions += len(ascending)
            for some in slices:
                rank[some] += ascending.searchsorted(score[some], "left") + ascending.searchsorted(score[some], "right")
        if predictions < 2:
            return Profile(wait, 0, bytes(4 * BINS * 8))
        top, rows = 2 * (predictions - 1), np.zeros((2, 2, BINS))
        for some in slices:
            ranks, counts = rank[some].clip(0, top), count[order[some]]
            for sums, share in zip(rows, (delay[order[some]] / wait, 1 - ranks / top), strict=True):
                bins = AGES[1:-1].searchsorted(share)
                sums += np.bincount(bins, counts, BINS), np.bincount(bins, ranks * counts, BINS)
        rows[:, 1] /= top
        return Profile(wait, predictions, rows.tobytes())
