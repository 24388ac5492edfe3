"""`early`: bets that young cohorts' positives rank lower than the reference's did at the same age.

Each look works the evidence out afresh from the cohorts, so corrections and backfills need no care. The state is only
the reference, the open episode, and the time from which cohorts count.

1. Each positive is placed among the other scores of its cohort, from 0 to 1. That needs no negative labels and no
   common scale, so all versions count together.
2. A cohort may have more positives than are due at its age. If labels have sped up, it should match the reference at
   the same count of positives. If prevalence has risen, positives crowd each other down by a known amount. The lower of
   the two is expected.
3. Three bets, for a small, a middling and a large fall, are that each positive lies under a floor just below that. A
   cohort's gain is discounted by as much as the reference's cohorts differed from each other by chance.
4. It fires when the cohorts from some period on, the onset, have multiplied the stake by 10 for each period in
   `false_alarm_every`, and at least by 100.
5. It clears when the opposite bet gains 200-fold: that from some later period on, less than a third of the fall is
   left, or less than half of `min_drop`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, field

from aucsketch.arrays import Floats
from aucsketch.cohorts.cohort import Cohort
from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.drift.early_learner import EarlyLearner, NotReady
from aucsketch.drift.early_projection import Projection, estimated_drop, present_drop, project
from aucsketch.drift.early_reference import Columns, EarlyReference, Expectation, Observed
from aucsketch.drift.goal import Goal

GAPS = np.array([0.6, 1.5, 4.0])
"""The falls that the bets aim at, in units of `min_drop`."""
ERRORS = 1.5
"""The floor lies this many of the reference's standard errors under what is expected."""
BUDGET_SCALE = 10
"""The alarm needs this many times as much evidence as the budget holds periods."""
MIN_THRESHOLD = 100
CLEAR_AT = 200
BLAMED_SHARE = 0.25
ODDS = 10
"""A fall began with a version if that is so many times likelier than all other onsets together."""
RAREST_RELEASE = 30
"""In periods. However rare releases are, an onset that is merely near one must not be put down to it."""
SUSPECTED = 0.5
"""From this much evidence on, which harmless changes do not reach, the projection starts at the likeliest onset."""


class EarlyChange(Struct, frozen=True):
    kind: Literal["fire", "clear"]
    onset: float | None = None
    """On a fire: the start of the first affected cohort."""
    drop: float | None = None
    """On a fire: the AUC that the cohorts since then are likely to have lost at maturity."""
    versions: list[str] = []
    """On a fire: those most to blame, worst first."""


class Look(Struct, frozen=True):
    change: EarlyChange | None = None
    unarmed: NotReady | None = None
    projection: Projection | None = None
    evidence: float = 0.0
    """On a log scale, where 0 is none and 1 fires."""


class Early(Struct):
    """One detector for all versions of a model. To learn another reference, make a new one with a later `since`."""

    since: float = 0.0
    """Cohorts that start earlier do not count at all."""
    judged_since: float = 0.0
    """Cohorts that start earlier are no evidence."""
    onset: float | None = None
    """Of the open episode."""
    reference: EarlyReference | None = None
    learner: EarlyLearner | None = field(default_factory=EarlyLearner)
    """None once the reference is final, or was adopted."""
    deepest: float = 0.0
    """The largest drop of the latest episode."""
    began_with: str | None = None
    """The version that it began with. That often shows only some days after the fire."""

    @property
    def firing(self) -> bool:
        return self.onset is not None

    def look(
        self, cohorts: Iterable[Cohort], now: float, wait: float, goal: Goal, min_drop: float, budget: float
    ) -> Look:
        """Give it every cohort that is kept, open or closed. `budget` is the seconds for each false alarm."""
        counted = sorted((c for c in cohorts if c.start >= self.since), key=lambda c: (c.start, c.version))
        observed = [found for cohort in counted if (found := Observed.of(cohort, now, wait))]
        reference = self._learn(observed, now, wait, goal)
        if isinstance(reference, NotReady):
            return Look(self.clear(), reference)
        later = [cohort for cohort in observed if reference.can_judge(cohort)]
        if not later:
            return Look(self.clear())
        columns = Columns.of(later)
        change, evidence, onset = self._judge(columns, reference, counted, min_drop, budget)
        # Placements take no account of weights, so they cannot foretell a weighted AUC.
        weighted = any(cohort.weighted for cohort in counted)
        return Look(change, None, None if weighted else project(columns, reference, onset), evidence)

    def reset(self, now: float) -> EarlyChange | None:
        """Forget the evidence and keep the reference. Only cohorts that start from now on will count."""
        self.judged_since = now
        return self.clear()

    def adopt(self, reference: EarlyReference) -> None:
        """Judge by another detector's reference. Adopt it again as it changes, until it is `final`."""
        self.reference, self.learner = reference, None

    def reference_tally(self, cohorts: Iterable[Cohort], horizon: float, now: float) -> Tally | None:
        """The pooled figures of the reference's cohorts that are complete at this horizon, if there are any."""
        if self.reference is None:
            return None
        if self.learner is None:
            return dict(self.reference.tallies).get(horizon)
        tallies = {(c.start, c.version): dict(c.tallies or ()).get(horizon) for c in self.learner.members}
        for cohort in cohorts:
            if (key := (cohort.start, cohort.version)) in tallies and cohort.complete(horizon, now):
                tallies[key] = cohort.tally(horizon)
        complete = [tally for tally in tallies.values() if tally]
        return pool(complete) if complete else None

    def _learn(self, cohorts: Sequence[Observed], now: float, wait: float, goal: Goal) -> EarlyReference | NotReady:
        if self.learner is None and self.reference is not None and self.reference.wait == wait:
            return self.reference
        self.learner = self.learner or EarlyLearner()
        found = self.learner.learn(cohorts, now, wait, goal)
        self.reference = None if isinstance(found, NotReady) else found
        if self.reference is not None and self.reference.final:
            self.learner = None
        return found

    def _judge(
        self, cohorts: Columns, reference: EarlyReference, everyone: Sequence[Cohort], min_drop: float, budget: float
    ) -> tuple[EarlyChange | None, float, float | None]:
        """The change, the evidence, and the onset of a fall that is firing or suspected."""
        expected = reference.expect(cohorts)
        floor = expected.lowest - ERRORS * expected.error - min_drop / 8
        gains = _log_gains(cohorts, reference, floor, GAPS * min_drop) * (cohorts.start >= self.judged_since)
        starts, against = _from_each_period(cohorts, gains)
        periods = budget / float(cohorts.end[-1] - cohorts.start[-1])
        against /= math.log(max(BUDGET_SCALE * periods, MIN_THRESHOLD))
        # Among equals take the last, so that cohorts without evidence do not move the onset back.
        worst = len(starts) - 1 - int(against[::-1].argmax())
        evidence, onset = max(float(against[worst]), 0.0), float(starts[worst])
        if self.onset is None:
            if evidence < 1:
                return None, evidence, onset if evidence >= SUSPECTED else None
            self.onset, self.deepest = onset, estimated_drop(cohorts, expected, reference, cohorts.start >= onset)
            versions = _blamed(cohorts, gains, onset)
            self.began_with = _began_with(versions, everyone, cohorts, gains)
            return EarlyChange("fire", onset, self.deepest, versions), evidence, onset
        # A cohort whose floor is too low to show this fall, such as one with unusually early labels, is not against it.
        is_blind = expected.usual - floor > self.deepest / 2
        standing = _from_each_period(cohorts, np.where(is_blind, gains.clip(0), gains))[1][starts >= self.onset]
        if not len(standing) or (standing[0] <= 0 and evidence < 0.5):
            return self.clear(), evidence, None
        recovered = _recovered_since(cohorts, expected, reference, min_drop, self.onset)
        if recovered is not None and against[starts >= recovered].max() < 0.5:
            self.judged_since = recovered
            return self.clear(), evidence, None
        self.deepest = max(self.deepest, present_drop(cohorts, expected, reference, self.onset))
        if self.began_with is None:
            self.began_with = _began_with(_blamed(cohorts, gains, self.onset), everyone, cohorts, gains)
        return None, evidence, self.onset

    def clear(self) -> EarlyChange | None:
        """End the open episode, if there is one, and keep the evidence."""
        was_firing, self.onset = self.firing, None
        return EarlyChange("clear") if was_firing else None


def _recovered_since(
    cohorts: Columns, expected: Expectation, reference: EarlyReference, min_drop: float, onset: float
) -> float | None:
    """The opposite bet: that from some period on, under a third of the fall is left, or under half of `min_drop`."""
    affected = cohorts.start >= onset
    if not cohorts.positives[affected].any():
        return None
    left = max(estimated_drop(cohorts, expected, reference, affected) / 3, min_drop / 2)
    # Late labels flatter a young cohort, and must not pass for a recovery.
    healthy = np.where(cohorts.known_until < cohorts.end + reference.wait, expected.highest, expected.lowest)
    starts, support = _from_each_period(cohorts, _log_gains(cohorts, reference, healthy - left, np.array([-left])))
    support[starts <= onset] = 0.0
    return float(starts[support.argmax()]) if support.max() >= math.log(CLEAR_AT) else None


def _log_gains(cohorts: Columns, reference: EarlyReference, level: Floats, gaps: Floats) -> Floats:
    """For each gap and cohort, the log gain from betting that placements lie that far under `level` (over, if < 0)."""
    level = np.clip(level, 0.005, 0.995)
    # No positive can take more than half of the capital, or 90% in a bet on recovery.
    stakes = np.clip((gaps / (reference.variance + gaps**2))[:, None], -0.9 / level, 0.5 / (1 - level))
    each = np.log1p(stakes[:, :, None] * (level[:, None] - cohorts.mean_by_placement))
    # Cohorts differ by chance, so many positives of one cohort say less than as many of several.
    alike = 1 + cohorts.positives * reference.between / reference.variance
    gains: Floats = (each * cohorts.by_placement).sum(axis=2) / alike
    return gains


def _from_each_period(cohorts: Columns, gains: Floats) -> tuple[Floats, Floats]:
    """Each period's start, and the log of the bets' mean gain over all cohorts from there on."""
    starts, first_rows = np.unique(cohorts.start, return_index=True)
    onwards = gains[:, ::-1].cumsum(axis=1)[:, ::-1][:, first_rows]
    best = onwards.max(axis=0)
    return starts, best + np.log(np.exp(onwards - best).mean(axis=0))


def _blamed(cohorts: Columns, gains: Floats, onset: float) -> list[str]:
    gains = gains * (cohorts.start >= onset)
    blame = dict.fromkeys(cohorts.version, 0.0)
    for version, gain in zip(cohorts.version, gains[gains.sum(axis=1).argmax()].tolist(), strict=True):
        blame[version] += gain
    ranked = sorted(blame, key=lambda version: -blame[version])
    return [version for version in ranked if blame[version] >= BLAMED_SHARE * blame[ranked[0]]]


def _began_with(blamed: list[str], everyone: Sequence[Cohort], cohorts: Columns, gains: Floats) -> str | None:
    """The version whose cohorts, alone or with those of all later versions, are clearly the most suspect stretch."""
    born = {cohort.version: cohort.start for cohort in reversed(everyone)}
    births = np.array([born[version] for version in cohorts.version])
    gains = gains[gains[:, ::-1].cumsum(axis=1).max(axis=1).argmax()]
    own = {version: gains * (np.array(cohorts.version) == version) for version in blamed}
    support = {
        version: max(gains[births >= born[version]].sum(), own[version].sum())
        for version in blamed
        if born[version] > everyone[0].start
    }
    if (likeliest := max(support, key=lambda version: support[version], default=None)) is None:
        return None
    starts, everywhere = _from_each_period(cohorts, gains[None])
    alone = np.where(starts > born[likeliest], _from_each_period(cohorts, own[likeliest][None])[1], -np.inf)
    rivals = np.maximum(everywhere, alone)[starts != born[likeliest]]
    # Beforehand, a fall is taken to be as likely to come with a release as in all the periods between two.
    between = min(len({cohort.start for cohort in everyone}) / len(set(born.values())), RAREST_RELEASE)
    elsewhere = np.logaddexp.reduce(rivals, initial=0) - math.log(between)
    return likeliest if support[likeliest] >= elsewhere + math.log(ODDS) else None
