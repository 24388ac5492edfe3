"""What `early` needs of a cohort, in a kilobyte: where its positives rank, and how soon their labels came."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Floats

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
    def of(parts: Iterable[Floats], score: Floats, delay: Floats, count: Floats, wait: float) -> "Profile":
        """From all the cohort's scores, in parts, and its positive labels within the wait. -1 takes one back."""
        order = score.argsort()
        score, delay, count = score[order], delay[order], count[order]
        # Whole numbers add up exactly, so neither the order of the labels nor a withdrawal leaves a trace.
        predictions, rank = 0, np.full(len(score), -1)
        for ascending in map(np.sort, parts):
            predictions += len(ascending)
            rank += ascending.searchsorted(score, "left") + ascending.searchsorted(score, "right")
        if predictions < 2:
            return Profile(wait, 0, bytes(4 * BINS * 8))
        top = 2 * (predictions - 1)
        rank = rank.clip(0, top)
        by_delay = AGES[1:-1].searchsorted(delay / wait)
        by_placement = AGES[1:-1].searchsorted(1 - rank / top)
        total = rank * count
        rows = [
            np.bincount(by_delay, count, BINS),
            np.bincount(by_delay, total, BINS) / top,
            np.bincount(by_placement, count, BINS),
            np.bincount(by_placement, total, BINS) / top,
        ]
        return Profile(wait, predictions, np.concatenate(rows, dtype=np.float64).tobytes())
