"""The standard that `early` judges by: how the positives of the model's first cohorts ranked, by age."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats
from aucsketch.cohorts.cohort import Cohort
from aucsketch.cohorts.pooling import Tally
from aucsketch.cohorts.profile import AGES, BINS, Profile

PACE_PRIOR = 5
"""Added to the positives seen and to those due, so that a handful does not pass for a change of pace."""
LATE_SHARE = 0.15
"""Faster labels may bring in this many more positives, which would have missed the wait."""
LATEST_SHARE = 0.05
"""Those are taken to rank like this last share of the reference's."""


class Observed(Struct, frozen=True, array_like=True):
    """A cohort as a look saw it."""

    version: str
    start: float
    end: float
    known_until: float
    profile: Profile
    tallies: list[tuple[float, Tally]] | None
    """Once it is closed: its complete horizons."""

    @staticmethod
    def of(cohort: Cohort, now: float, wait: float) -> "Observed | None":
        profile = cohort.profile(wait)
        if profile is None or not profile.predictions:
            return None
        end, until = cohort.end, cohort.known_until(now)
        tallies = [row for row in cohort.tallies if end + row[0] <= until] if cohort.closed else None
        return Observed(cohort.version, cohort.start, end, until, profile, tallies)


@dataclass(frozen=True, slots=True)
class Columns:
    """Several cohorts, a row for each. The `by_` fields have a column for each bin of a `Profile`."""

    version: list[str]
    start: Floats
    end: Floats
    known_until: Floats
    predictions: Floats
    positives: Floats
    total: Floats
    """The sum of the positives' placements."""
    by_delay: Floats
    total_by_delay: Floats
    by_placement: Floats
    mean_by_placement: Floats

    @staticmethod
    def of(cohorts: Sequence[Observed]) -> "Columns":
        facts = np.array([(c.start, c.end, c.known_until, c.profile.predictions) for c in cohorts], np.float64)
        start, end, known_until, predictions = facts.reshape(-1, 4).T
        packed = np.frombuffer(b"".join(c.profile.packed for c in cohorts)).reshape(-1, 4, BINS)
        count, total, placed, placed_total = packed.transpose(1, 0, 2)
        mean = placed_total / np.maximum(placed, 1)
        versions, sums = [c.version for c in cohorts], (count.sum(axis=1), total.sum(axis=1))
        return Columns(versions, start, end, known_until, predictions, *sums, count, total, placed, mean)

    def variance(self, rows: Flags | slice = slice(None)) -> float:
        """Of one positive's placement."""
        count, mean = self.by_placement[rows], self.mean_by_placement[rows]
        return max(float(np.average((mean - np.average(mean, weights=count)) ** 2, weights=count)), 1e-6)


@dataclass(frozen=True, slots=True)
class Expectation:
    """The mean placement that each cohort's positives so far would have, if the model were as good as it was."""

    usual: Floats
    """With labels as frequent and as fast as the reference's."""
    lowest: Floats
    """`lowest` and `highest` allow for other label speed or other prevalence, whichever explains the count."""
    highest: Floats
    error: Floats
    """The standard error that the reference's own size leaves in them."""
    share_due: Floats
    """How much of a cohort's positives has usually come by its age."""


class EarlyReference(Struct, frozen=True):
    """A few kilobytes. The curves hold a value for each edge in `AGES` that the oldest cohort has reached."""

    start: float
    end: float
    wait: float
    positives: int
    rate: list[float]
    """Positives by each age, for each prediction."""
    total: list[float]
    """The sum of their placements, for each prediction."""
    error: list[float]
    """The standard error of their mean."""
    variance: float
    """Of one positive's placement."""
    between: float = 0.0
    """The variance between cohorts' true means."""
    final: bool = False
    """All its cohorts are closed, so it will not change again."""
    tallies: list[tuple[float, Tally]] = []
    """By horizon, over its closed cohorts."""

    @property
    def mature(self) -> bool:
        return len(self.rate) > BINS

    @property
    def prevalence(self) -> float:
        """At maturity. Until then it is a guess: that each later bin of delay brings as many as those so far did."""
        return min(self.rate[-1] * BINS / (len(self.rate) - 1), 0.99)

    def can_judge(self, cohort: Observed) -> bool:
        """A later cohort, unless it has outgrown a reference that stopped before maturity."""
        known_age = math.inf if self.mature else float(AGES[len(self.rate)]) * self.wait
        return cohort.start >= self.end and cohort.known_until - cohort.end <= known_age

    @staticmethod
    def fit(cohorts: Columns, wait: float) -> "EarlyReference | None":
        """A bin of delay is learned only from the cohorts that have lived through it. None if they hold no positive."""
        lived = (cohorts.known_until - cohorts.end)[:, None] >= AGES[1:] * wait
        exposure = (cohorts.predictions[:, None] * lived).sum(axis=0)
        reached = int(np.count_nonzero(exposure))

        def curve(by_delay: Floats, power: int = 1) -> Floats:
            return np.append(0.0, ((by_delay * lived).sum(axis=0)[:reached] / exposure[:reached] ** power).cumsum())

        rate, total = curve(cohorts.by_delay), curve(cohorts.total_by_delay)
        if rate[-1] <= 0:
            return None
        variance = cohorts.variance()
        ages = (cohorts.known_until - (cohorts.start + cohorts.end) / 2) / wait
        between = _between(cohorts, _mean_at(np.interp(ages, AGES[: reached + 1], rate), rate, total), variance)
        # An age by which nothing came tells nothing: its error is that of a single positive.
        inverse_count = np.divide(curve(cohorts.by_delay, 2), rate**2, out=np.ones(len(rate)), where=rate > 0)
        error = np.sqrt(variance * inverse_count + between / len(np.unique(cohorts.start)))
        span = float(cohorts.start.min()), float(cohorts.end.max())
        positives = int(cohorts.positives.sum())
        return EarlyReference(*span, wait, positives, rate.tolist(), total.tolist(), error.tolist(), variance, between)

    def expect(self, cohorts: Columns) -> Expectation:
        """More positives than are due mean faster labels or a higher prevalence. Either lowers their placements."""
        rate, total, ages = np.array(self.rate), np.array(self.total), AGES[: len(self.rate)] * self.wait
        oldest, youngest = cohorts.known_until - cohorts.start, cohorts.known_until - cohorts.end
        most, due, least = (np.interp(age, ages, rate) for age in (oldest, (oldest + youngest) / 2, youngest))
        pace = (cohorts.positives + PACE_PRIOR) / (due * cohorts.predictions + PACE_PRIOR)
        by_age, by_young_age = _mean_at(most, rate, total), _mean_at(least, rate, total)
        by_count = _mean_at(cohorts.positives / cohorts.predictions, rate, total)
        # Positives rank among each other too, at one half on average.
        prevalence = self.prevalence
        crowding = (np.minimum(prevalence * pace, 1) - prevalence) / (1 - prevalence) * (by_age - 0.5)
        lowest = np.minimum(by_age - np.maximum(crowding, 0), by_count)
        highest = np.maximum(by_young_age - np.minimum(crowding, 0), by_count)
        error = np.interp(oldest, ages, self.error)
        return Expectation(_mean_at(due, rate, total), lowest, highest, error, due / self.rate[-1])


def _mean_at(seen: Floats, rate: Floats, total: Floats) -> Floats:
    """The mean placement of the reference's earliest positives, up to so many for each prediction."""
    latest = total[-1] - np.interp(rate[-1] * (1 - LATEST_SHARE), rate, total)
    rate = np.append(rate, rate[-1] * (1 + LATE_SHARE))
    total = np.append(total, total[-1] + latest * LATE_SHARE / LATEST_SHARE)
    seen = np.clip(seen, rate[rate > 0][0], rate[-1])
    mean: Floats = np.interp(seen, rate, total) / seen
    return mean


def _between(cohorts: Columns, expected: Floats, variance: float) -> float:
    """DerSimonian and Laird's estimate."""
    some = cohorts.positives > 0
    count = cohorts.positives[some]
    if len(count) < 2:
        return 0.0
    residual = cohorts.total[some] / count - expected[some]
    squares = (count * (residual - np.average(residual, weights=count)) ** 2).sum()
    return max(float((squares - (len(count) - 1) * variance) / (count.sum() - (count**2).sum() / count.sum())), 0.0)
