"""From a reference's block AUCs to the floor that `sequential` defends, and the bets that it places."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from aucsketch.arrays import Floats
from aucsketch.drift.dependence import NEGLIGIBLE
from aucsketch.drift.thinned import Thinned

MIN_BLOCKS = 30
BATCHES = 40
BLOCKS_FOR_BATCHES = 200
KEPT_BLOCKS = 8192
_BLOCKS_AFTER_FALL = 10
_STRETCHES = 20


class Fit(Struct, frozen=True):
    """How block AUCs behave while all is well. Their mean is not the pooled AUC if scores and base rate move."""

    blocks: int
    mean: float
    variance: float
    dependence: float
    """How many times more a long run of blocks varies than independent ones would."""
    stated: bool = False
    """The mean was given, so it has no sampling error."""

    @property
    def centre(self) -> float:
        """The mean, kept off 0 and 1, where its logit is infinite."""
        edge = 1 / (32 * self.blocks)
        return min(max(self.mean, edge), 1 - edge)

    def floor(self, min_drop: float, dependence: float | None = None) -> float:
        """A lower 99% bound on the mean, less an eighth of `min_drop`, which absorbs mild dependence."""
        return self.less(student_99(self.blocks - 1), dependence) - min_drop / 8

    def less(self, errors: float, dependence: float | None) -> float:
        """The mean less so many standard errors, taken on the logit scale."""
        centre = self.centre
        error = 0.0 if self.stated else math.sqrt((dependence or self.dependence) * self.variance / self.blocks)
        logit = math.log(centre / (1 - centre)) - errors * error / (centre * (1 - centre))
        return (1 + math.tanh(logit / 2)) / 2

    def stakes(self, min_drop: float, floor: float) -> list[float]:
        """The best bets against a small, a middling and a large drop. No block can take over 90% of the capital."""
        centre = self.centre
        smallest = max(min_drop - (centre - floor), min_drop / 2)
        stakes = []
        for gap in (smallest, 2 * smallest, 4 * smallest):
            fallen = max(floor - gap, 0.5)
            variance = self.variance * fallen * (1 - fallen) / (centre * (1 - centre))
            stakes.append(min(gap / (variance + gap * gap), 0.9 / (1 - floor)))
        return stakes


class Fall(NamedTuple):
    """The place at which a run of blocks splits best into a higher part and a lower one."""

    before: Fit
    drop: float
    errors: float
    """The drop, in standard errors."""


class Fitter(Struct):
    """Gathers block AUCs in bounded space."""

    total: float = 0.0
    squares: float = 0.0
    totals_before: Thinned = field(default_factory=lambda: Thinned(KEPT_BLOCKS))

    @property
    def blocks(self) -> int:
        return self.totals_before.seen

    def add(self, auc: Floats) -> None:
        # A running sum adds in one order however the blocks are batched. `sum` does not.
        totals = np.concatenate([[self.total], auc]).cumsum()
        self.total = float(totals[-1])
        self.squares = float(np.concatenate([[self.squares], auc * auc]).cumsum()[-1])
        self.totals_before.extend(totals[:-1])

    def fit(self, stated: float | None = None) -> Fit | None:
        """None when there are too few blocks to tell."""
        if self.blocks < MIN_BLOCKS:
            return None
        mean = self.total / self.blocks
        variance = max((self.squares - self.total * mean) / (self.blocks - 1), 1e-6)
        dependence = self._long_run_variance() / variance if self.blocks >= BLOCKS_FOR_BATCHES else 1.0
        return Fit(
            self.blocks,
            mean if stated is None else stated,
            variance,
            dependence if dependence > NEGLIGIBLE else 1.0,
            stated is not None,
        )

    def likeliest_fall(self) -> Fall | None:
        """None when there are too few blocks to tell."""
        count, totals = self.blocks, self.totals_before.rows()
        counts = np.arange(len(totals)) * self.totals_before.stride
        allowed = (counts >= MIN_BLOCKS) & (counts <= count - _BLOCKS_AFTER_FALL)
        if not allowed.any():
            return None
        before = counts[allowed]
        means = totals[allowed] / before
        drops = means - (self.total - totals[allowed]) / (count - before)
        strengths = drops * np.sqrt(before * (count - before) / count)
        best = int(strengths.argmax())
        blocks, mean, drop, strength = before.item(best), means.item(best), drops.item(best), strengths.item(best)
        variance = max((self.squares - self.total**2 / count - strength**2) / (count - 2), 1e-6)
        # What the two levels leave unexplained shows how far the AUC swings anyway, in cycles or in bursts.
        unexplained = totals - counts * mean + np.maximum(counts - blocks, 0) * drop
        ends = np.arange(_STRETCHES) * len(counts) // _STRETCHES
        swings = np.diff(unexplained[ends], append=0.0) ** 2 / np.diff(counts[ends], append=count)
        dependence = max(float(swings.sum()) / (_STRETCHES - 2) / variance, 1.0)
        fit = Fit(blocks, mean, variance, dependence if dependence > NEGLIGIBLE else 1.0)
        return Fall(fit, drop, strength / math.sqrt(variance * dependence))

    def _long_run_variance(self) -> float:
        stride = self.totals_before.stride
        step = self.blocks // stride // BATCHES
        totals = np.append(self.totals_before.rows(), self.total)[::step][: BATCHES + 1]
        return float(np.diff(totals).var(ddof=1)) / (step * stride)


def student_99(freedom: int) -> float:
    """The 99% point of Student's t by Fisher's expansion: good to 1e-5 from 29 degrees up, and SciPy stays unloaded."""
    z = NormalDist().inv_cdf(0.99)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return float(sum(term / freedom**power for power, term in enumerate(terms)))
