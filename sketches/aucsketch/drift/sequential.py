"""`sequential`: a Shiryaev-Roberts detector that bets against the reference, block by block.

If every block's expected AUC, given the labels and the blocks before it, is at least the floor, then no bet gains on
average. Capital then comes only from the n / budget paid in for each block of n pairs, and an alarm needs a capital of
1, so there is at most one false alarm for each `budget` pairs on average, whatever the scores, ties or prevalence.
"""

from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.drift.blocks import Blocker
from aucsketch.drift.change import Change
from aucsketch.drift.dependence import Dependence
from aucsketch.drift.fit import Fit

MAX_DEPOSIT = 0.01
CLEAR_AT = 8.0
CUSUM_UNITS = 2.0**32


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
    cusum: list[int] = field(default_factory=lambda: [0] * 3)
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
        return self.take(self.blocker.cut(score, label), len(score), fit, min_drop, budget, dependence)

    def take(
        self,
        blocks: tuple[Floats, Ints, Ints],
        pairs: int,
        fit: Fit,
        min_drop: float,
        budget: float | Floats,
        dependence: float | None,
    ) -> list[Change]:
        """Like `update`, for a caller that has cut its next `pairs` pairs into blocks itself."""
        if self.last is None:
            self.last = Mark(self.seen)
            self.cusum_since = [self.last] * 3
        auc, taken, stops = blocks
        events = self.seen + stops
        self.seen += pairs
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

        # This is the only per-block Python, so the three bets are spelled out in local variables.
        changes, alarm = [], -1
        (r1, r2, r3), firing, recovery = self.capital, self.firing, self.recovery
        first_gain = gains[0].data
        columns = (deposits.data, *(row.data for row in np.exp(gains)))
        for block, deposit, e1, e2, e3 in zip(range(len(auc)), *columns, strict=True):
            r1 = (r1 + deposit) * e1
            r2 = (r2 + deposit) * e2
            r3 = (r3 + deposit) * e3
            if r1 + r2 + r3 >= 3.0:
                now = after(block)
                if not firing:
                    self._track_onset(gains, alarm + 1, block + 1, after)
                    onset = self.cusum_since[self.cusum.index(max(self.cusum))]
                    fallen = (now.total - onset.total) / (now.blocks - onset.blocks) if onset != now else auc[block]
                    changes.append(Change("fire", now.event, onset.event, float(healthy - fallen)))
                firing, recovery, alarm = True, 0.0, block
                r1 = r2 = r3 = 0.0
                self.cusum, self.cusum_since = [0] * 3, [now] * 3
            elif firing and (recovery := max(recovery - first_gain[block], 0.0)) >= CLEAR_AT:
                firing = False
                changes.append(Change("clear", int(events[block])))
        self._track_onset(gains, alarm + 1, len(auc), after)
        self.capital, self.firing, self.recovery, self.last = (r1, r2, r3), firing, recovery, after(len(auc) - 1)
        return changes

    def _track_onset(self, gains: Floats, start: int, stop: int, after: Callable[[int], Mark]) -> None:
        """Take a range of blocks into each CUSUM, noting where it was last 0. Whole numbers keep the sums exact."""
        if start == stop:
            return
        paths = np.rint(gains[:, start:stop] * CUSUM_UNITS).astype(np.int64).cumsum(axis=1)[:, ::-1]
        for bet, (path, back) in enumerate(zip(paths, paths.argmin(axis=1).tolist(), strict=True)):
            if self.cusum[bet] + path.item(back) <= 0:
                self.cusum[bet], self.cusum_since[bet] = -path.item(back), after(stop - 1 - back)
            self.cusum[bet] += path.item(0)
