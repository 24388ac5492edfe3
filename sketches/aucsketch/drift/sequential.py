"""`sequential`: a Shiryaev-Roberts detector that bets against the reference, block by block.

If every block's expected AUC, given the labels and the blocks before it, is at least the floor, then no bet gains on
average. Capital then comes only from the n / budget paid in for each block of n pairs, and an alarm needs a capital of
1, so there is at most one false alarm for each `budget` pairs on average, whatever the scores, ties or prevalence.
A floor that moves as the reference grows rests on earlier blocks alone, so this holds for it too.
"""

import math
from collections.abc import Callable

import numpy as np
from msgspec import Struct, field

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.drift.blocks import Blocker
from aucsketch.drift.change import Change
from aucsketch.drift.dependence import Dependence
from aucsketch.drift.fit import Fit
from aucsketch.drift.growth import bets_of, grow
from aucsketch.loops import bet
from aucsketch.loops.plain import Three

MAX_DEPOSIT = 0.01
CALM = 0.02
"""The reference grows only while the mean capital is under this."""
CLEAR_AT = 7.0
"""The log of the likelihood ratio, of a healthy AUC against a fallen one, that clears."""
SHARE_OF_DROP, DROP_ERRORS = 0.65, 2.0
"""A drop is overstated when it fires, and may ease. So the fallen AUC is taken to be this much nearer the reference."""
STRETCH = 100
"""The fewest blocks over which an episode is measured again."""

OnGrowth = Callable[[int, Fit], None]
"""Is told the stream's pair at which the reference grew, and what it became."""


class Mark(Struct, frozen=True, array_like=True):
    """A place in the stream, with the running totals that describe the block AUCs between two places."""

    event: int
    blocks: int = 0
    total: float = 0.0
    squares: float = 0.0

    def since(self, earlier: "Mark") -> tuple[int, float, float]:
        """The number of blocks, their mean and their variance."""
        blocks = self.blocks - earlier.blocks
        mean = (self.total - earlier.total) / blocks
        return blocks, mean, (self.squares - earlier.squares) / blocks - mean * mean


class Sequential(Struct):
    """Three bets run side by side, each with its capital, and its best streak of winnings, which dates the onset."""

    seen: int = 0
    """The stream's pairs so far. Start it at the number that came before the detector did."""
    firing: bool = False
    capital: Three = (0.0, 0.0, 0.0)
    streaks: Three = (1.0, 1.0, 1.0)
    streaks_since: list[Mark] = []
    recovery: float = 0.0
    """Clears at 1."""
    last: Mark | None = None
    blocker: Blocker = field(default_factory=Blocker)
    dependence: Dependence = field(default_factory=Dependence)
    episode: tuple[Mark, Mark] | None = None
    """Its onset, and its latest alarm. Alarms go on for as long as the drop does."""
    grown: Fit | None = None
    """The reference with the calm blocks since. Start it at the reference's fit, or leave it None for no growth."""
    waiting_since: Mark | None = None
    """The blocks after this may yet join the reference."""
    deepest: float = 0.0
    """The largest drop of a stretch since the latest fire."""
    measured_until: Mark | None = None

    def update(
        self,
        score: Floats,
        label: Flags,
        fit: Fit,
        min_drop: float,
        budget: float | Floats,
        dependence: float | None = None,
        on_growth: OnGrowth | None = None,
    ) -> list[Change]:
        """Take pairs in release order. `budget` is pairs per false alarm: one number, or one for each pair."""
        return self.take(self.blocker.cut(score, label), len(score), fit, min_drop, budget, dependence, on_growth)

    def take(
        self,
        blocks: tuple[Floats, Ints, Ints],
        pairs: int,
        fit: Fit,
        min_drop: float,
        budget: float | Floats,
        dependence: float | None,
        on_growth: OnGrowth | None = None,
    ) -> list[Change]:
        """Like `update`, for a caller that has cut its next `pairs` pairs into blocks itself."""
        if self.last is None:
            self.last = Mark(self.seen)
            self.streaks_since = [self.last] * 3
        (auc, taken, stops), before, now = blocks, self.seen, self.last
        self.seen += pairs
        if not len(auc):
            return []
        if dependence:  # Under 1, a divisor would let a bet gain on average.
            divisors = np.full(len(auc), max(dependence, 1.0))
        else:
            divisors = np.maximum(self.dependence.update(auc), fit.dependence)
        deposits = np.minimum(taken / (budget[stops - 1] if isinstance(budget, np.ndarray) else budget), MAX_DEPOSIT)
        after, changes, done = _marks(now, auc, stops, before), [], 0
        while done < len(auc):
            bets, rows = bets_of(fit, self.grown, min_drop, dependence), slice(done, done + self._room(now, len(auc)))
            clearing = self._clearing(self.grown or fit, bets.floors[0]) if self.firing else (0.0, 0.0)
            used, self.capital, self.streaks, began, self.recovery = bet(
                auc[rows], deposits[rows], divisors[rows], bets, self.capital, self.streaks, clearing, self.recovery
            )
            self.streaks_since = [
                after(done + at) if at else old for at, old in zip(began, self.streaks_since, strict=True)
            ]
            done += used
            self.last = now = after(done)
            if self.capital[0] + self.capital[1] + self.capital[2] >= 3:
                changes += self._alarm(after(done - 1), now, fit.mean)
            elif self.recovery >= 1:
                self.firing, self.episode, self.recovery = False, None, 0.0
                changes.append(Change("clear", now.event, None, self.deepest))
            else:
                self._grow(now, fit, dependence, on_growth)
        return changes

    def _room(self, now: Mark, most: int) -> int:
        """The blocks until the reference may next grow, which is each time that half as many again have come."""
        if self.grown is None or self.firing:
            return most
        self.waiting_since, step = self.waiting_since or now, self.grown.blocks // 2
        return step - (now.blocks - self.waiting_since.blocks) % step

    def _grow(self, now: Mark, fit: Fit, dependence: float | None, on_growth: OnGrowth | None) -> None:
        if self.grown and self.waiting_since:
            blocks, mean, _ = now.since(self.waiting_since)
            if blocks % (self.grown.blocks // 2) == 0 and sum(self.capital) < 3 * CALM:
                self.grown, self.waiting_since = grow(fit, self.grown, blocks, mean, dependence), now
                if on_growth:
                    on_growth(now.event, self.grown)

    def _alarm(self, previous: Mark, now: Mark, healthy: float) -> list[Change]:
        onset = self.streaks_since[self.streaks.index(max(self.streaks))]
        onset = previous if onset == now else onset
        fire = [] if self.firing else [Change("fire", now.event, onset.event, healthy - now.since(onset)[1])]
        self._follow(now, healthy)
        self.episode = (self.episode[0] if self.firing and self.episode else onset), now
        self.firing, self.recovery, self.waiting_since = True, 0.0, None
        self.capital, self.streaks, self.streaks_since = (0.0, 0.0, 0.0), (1.0, 1.0, 1.0), [now] * 3
        return fire

    def _follow(self, now: Mark, healthy: float) -> None:
        if not self.firing or self.measured_until is None:
            self.deepest, self.measured_until = 0.0, now
        elif now.blocks - self.measured_until.blocks >= STRETCH:
            blocks, mean, variance = now.since(self.measured_until)
            # Without the margin, a steady drop would grow with each unlucky stretch.
            drop = healthy - mean - DROP_ERRORS * math.sqrt(max(variance, 0) / blocks)
            self.deepest, self.measured_until = max(self.deepest, drop), now

    def _clearing(self, healthy: Fit, floor: float) -> tuple[float, float]:
        """The terms of a CUSUM for a return to the reference. The deeper the episode, the fewer blocks it needs.

        It gains only over the point halfway to the fallen AUC, and that is never over the floor.
        """
        drop, variance = 2 * (healthy.centre - floor), healthy.variance
        if self.episode:
            blocks, mean, spread = self.episode[1].since(self.episode[0])
            variance, seen = max(variance, spread), healthy.centre - mean
            drop = max(drop, min(SHARE_OF_DROP * seen, seen - DROP_ERRORS * math.sqrt(variance / blocks)))
        return healthy.centre - drop / 2, drop / variance / CLEAR_AT


def _marks(last: Mark, auc: Floats, stops: Ints, before: int) -> Callable[[int], Mark]:
    """The mark after any number of these blocks. A running sum adds in one order however they are batched."""
    sums = np.empty((2, len(auc) + 1))
    sums[0, 0], sums[1, 0], sums[0, 1:], sums[1, 1:] = last.total, last.squares, auc, auc * auc
    sums = sums.cumsum(axis=1)

    def after(blocks: int) -> Mark:
        if not blocks:
            return last
        return Mark(before + stops.item(blocks - 1), last.blocks + blocks, sums.item(0, blocks), sums.item(1, blocks))

    return after
