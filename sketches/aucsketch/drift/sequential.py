"""`sequential`: a Shiryaev-Roberts detector that bets against the reference, block by block.

If every block's expected AUC, given the labels and the blocks before it, is at least the floor, then no bet gains on
average. Capital then comes only from the n / budget paid in for each block of n pairs, and an alarm needs a capital of
1, so there is at most one false alarm for each `budget` pairs on average, whatever the scores, ties or prevalence.
"""

import numpy as np
from msgspec import Struct, field

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.drift.blocks import Blocker
from aucsketch.drift.change import Change
from aucsketch.drift.dependence import Dependence
from aucsketch.drift.fit import Fit

MAX_DEPOSIT = 0.01
CLEAR_AT = 8.0


class Mark(Struct, frozen=True, array_like=True):
    """A place in the stream, with the running totals that give the mean block AUC between two places."""

    event: int
    blocks: int = 0
    total: float = 0.0


class Sequential(Struct):
    """Three bets run side by side, each with its capital, and a CUSUM of its log gains that dates the onset."""

    seen: int = 0
    """The stream's pairs so far. Start it at the number that came before the detector did."""
    firing: bool = False
    capital: tuple[float, float, float] = (0.0, 0.0, 0.0)
    cusum: tuple[float, float, float] = (0.0, 0.0, 0.0)
    cusum_since: list[Mark] = []
    recovery: float = 0.0
    last: Mark | None = None
    blocker: Blocker = field(default_factory=Blocker)
    dependence: Dependence = field(default_factory=Dependence)

    def update(
        self,
        score: Floats,
        label: Flags,
        fit: Fit,
        min_drop: float,
        budget: float | Floats,
        dependence: float | None = None,
    ) -> list[Change]:
        """Take pairs in release order. `budget` is pairs per false alarm: one number, or one for each pair."""
        if self.last is None:
            self.last = Mark(self.seen)
            self.cusum_since = [self.last] * 3
        auc, taken, stops = self.blocker.cut(score, label)
        events = self.seen + stops
        self.seen += len(score)
        if not len(auc):
            return []
        floor = fit.floor(min_drop, dependence)
        gains = np.log1p(np.array(fit.stakes(min_drop, floor))[:, None] * (floor - auc))
        # Under 1, the divisor would let a bet gain on average.
        gains /= max(dependence, 1.0) if dependence else np.maximum(self.dependence.update(auc), fit.dependence)
        deposits = np.minimum(taken / (budget[stops - 1] if isinstance(budget, np.ndarray) else budget), MAX_DEPOSIT)
        return self._bet(gains, deposits, auc, events, self.last, fit.mean)

    def _bet(
        self, gains: Floats, deposits: Floats, auc: Floats, events: Ints, last: Mark, healthy: float
    ) -> list[Change]:
        totals = np.concatenate([[last.total], auc]).cumsum()

        def after(block: int) -> Mark:
            return Mark(int(events[block]), last.blocks + block + 1, float(totals[block + 1]))

        def since(*zeroed: int) -> list[Mark]:
            return [old if block < 0 else after(block) for block, old in zip(zeroed, self.cusum_since, strict=True)]

        # This is the only per-block Python, so the three bets are spelled out in local variables.
        changes = []
        (r1, r2, r3), (s1, s2, s3), z1, z2, z3 = self.capital, self.cusum, -1, -1, -1
        firing, recovery = self.firing, self.recovery
        columns = (deposits.tolist(), *gains.tolist(), *np.exp(gains).tolist())
        for block, deposit, g1, g2, g3, e1, e2, e3 in zip(range(len(auc)), *columns, strict=True):
            r1 = (r1 + deposit) * e1
            r2 = (r2 + deposit) * e2
            r3 = (r3 + deposit) * e3
            if (s1 := s1 + g1) <= 0.0:
                s1, z1 = 0.0, block
            if (s2 := s2 + g2) <= 0.0:
                s2, z2 = 0.0, block
            if (s3 := s3 + g3) <= 0.0:
                s3, z3 = 0.0, block
            if r1 + r2 + r3 >= 3.0:
                if not firing:
                    onset, now = since(z1, z2, z3)[(s1, s2, s3).index(max(s1, s2, s3))], after(block)
                    fallen = (now.total - onset.total) / (now.blocks - onset.blocks) if onset != now else auc[block]
                    changes.append(Change("fire", now.event, onset.event, float(healthy - fallen)))
                firing, recovery = True, 0.0
                r1 = r2 = r3 = s1 = s2 = s3 = 0.0
                z1 = z2 = z3 = block
            elif firing and (recovery := max(recovery - g1, 0.0)) >= CLEAR_AT:
                firing = False
                changes.append(Change("clear", int(events[block])))
        self.capital, self.cusum, self.cusum_since = (r1, r2, r3), (s1, s2, s3), since(z1, z2, z3)
        self.firing, self.recovery, self.last = firing, recovery, after(len(auc) - 1)
        return changes
