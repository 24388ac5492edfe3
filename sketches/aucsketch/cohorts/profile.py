"""What `early` needs of a cohort, in a kilobyte: where its positives rank, and how soon their labels came."""

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats, Ints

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
    def of(ascending: Floats, score: Floats, delay: Floats, wait: float) -> "Profile":
        """From all the cohort's scores, and those of its positives within the wait."""
        return Profile.ranked(len(ascending), ranks_among(ascending, score), delay, wait)

    @staticmethod
    def ranked(predictions: int, ranks: Ints, delay: Floats, wait: float) -> "Profile":
        if predictions < 2:
            return Profile(wait, 0, bytes(4 * BINS * 8))
        rows, top = np.zeros((2, 2, BINS)), 2 * (predictions - 1)
        for sums, share in zip(rows, (delay / wait, 1 - ranks / top), strict=True):
            bins = AGES[1:-1].searchsorted(share)
            sums[0], sums[1] = np.bincount(bins, None, BINS), np.bincount(bins, ranks, BINS) / top
        return Profile(wait, predictions, rows.tobytes())


def ranks_among(ascending: Floats, score: Floats) -> Ints:
    """Doubled, since whole numbers add up exactly, and so the order of the labels leaves no trace."""
    return ascending.searchsorted(score) + ascending.searchsorted(score, "right") - 1
