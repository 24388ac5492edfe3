"""What `early` needs of a cohort, in a kilobyte: where its positives rank, and how soon their labels came."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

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
        return Positives.of(ascending, score, delay, np.zeros(len(score)), wait).profile()


@dataclass(slots=True)
class Positives:
    """Enough of a cohort to give its profile as that was at any time."""

    wait: float
    predictions: int
    ranks: Ints
    """Doubled, since whole numbers add up exactly, and so the order of the labels leaves no trace."""
    bins: tuple[NDArray[np.uint8], NDArray[np.uint8]]
    """By delay, and by placement."""
    known: Floats

    @staticmethod
    def of(ascending: Floats, score: Floats, delay: Floats, known: Floats, wait: float) -> "Positives":
        ranks = ascending.searchsorted(score) + ascending.searchsorted(score, "right") - 1
        bins = _bins(delay / wait), _bins(1 - ranks / max(2 * (len(ascending) - 1), 1))
        return Positives(wait, len(ascending), ranks, bins, known)

    def profile(self, as_of: float = math.inf) -> Profile:
        if self.predictions < 2:
            return Profile(self.wait, 0, bytes(4 * BINS * 8))
        come, top = ~(self.known > as_of), 2 * (self.predictions - 1)
        rows = [(np.bincount(bins, come, BINS), np.bincount(bins, self.ranks * come, BINS) / top) for bins in self.bins]
        return Profile(self.wait, self.predictions, np.array(rows, np.float64).tobytes())


def _bins(shares: Floats) -> NDArray[np.uint8]:
    return AGES[1:-1].searchsorted(shares).astype(np.uint8)
