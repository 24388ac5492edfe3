"""The predictions of one version in one period, and their exact AUC at any horizon."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from aucsketch.arrays import Flags, Floats, Ints
from aucsketch.cohorts.pooling import Tally
from aucsketch.cohorts.profile import Positives, Profile
from aucsketch.table import ScoreTable

POSITIVE, NEGATIVE, IGNORED, UNLABELLED = 1, 0, -1, -2

Outcomes = np.ndarray[tuple[int, ...], np.dtype[np.int8]]


class Cohort(Struct, frozen=True):
    """Only the figures. Horizons and delays are in seconds."""

    version: str
    start: float
    end: float
    tallies: list[tuple[float, Tally]]
    """By horizon."""
    placements: Profile | None = None
    weighted: bool = False
    closed: bool = False
    """Its wait is over, and no more labels are expected."""
    until: float = math.inf
    """Its figures lack the labels that came after this."""

    def known_until(self, now: float) -> float:
        return min(now, self.until)

    def complete(self, horizon: float, now: float) -> bool:
        return self.end + horizon <= self.known_until(now)

    def tally(self, horizon: float) -> Tally | None:
        return next((tally for own, tally in self.tallies if own == horizon), None)

    def profile(self, wait: float) -> Profile | None:
        return self.placements if self.placements and self.placements.wait == wait else None


@dataclass(slots=True)
class Members:
    """A cohort's predictions, in the order of their scores."""

    score: Floats
    weight: Floats | None
    delay: Floats
    outcomes: Sequence[Outcomes]
    """At each of some horizons, of which the last is the wait."""
    time: Floats | None = None

    def __getitem__(self, rows: Ints) -> "Members":
        weight, time = (None if each is None else each.take(rows) for each in (self.weight, self.time))
        outcomes = [each.take(rows) for each in self.outcomes]
        return Members(self.score.take(rows, axis=0), weight, self.delay.take(rows), outcomes, time)

    @staticmethod
    def at_ages(
        score: Floats, weight: Floats | None, delay: Floats, outcome: Outcomes, ages: Sequence[float]
    ) -> "Members":
        """From each prediction's final outcome."""
        known = ((delay <= age) | (outcome == IGNORED) for age in ages)
        return Members(score, weight, delay, [np.where(rows, outcome, np.int8(UNLABELLED)) for rows in known])

    def plus(self, other: "Members") -> "Members":
        weight = None if self.weight is None or other.weight is None else np.append(self.weight, other.weight)
        outcomes = [np.append(*both) for both in zip(self.outcomes, other.outcomes, strict=True)]
        score = np.append(self.score, other.score)
        return Members(score, weight, np.append(self.delay, other.delay), outcomes)[score.argsort()]

    def _classes(self, horizon: int, unlabelled_are_negative: bool) -> tuple[Flags, Flags]:
        outcome = self.outcomes[horizon]
        return outcome == POSITIVE, (outcome == NEGATIVE) | (unlabelled_are_negative & (outcome == UNLABELLED))

    def table(self, horizon: int, unlabelled_are_negative: bool) -> ScoreTable:
        positive, negative = self._classes(horizon, unlabelled_are_negative)
        rows = positive | negative
        return ScoreTable.from_pairs(
            self.score[rows], positive[rows], None if self.weight is None else self.weight[rows]
        )

    def tally(self, horizon: int, unlabelled_are_negative: bool) -> Tally:
        if self.weight is not None:
            return Tally.of(self.table(horizon, unlabelled_are_negative))
        classes = self._classes(horizon, unlabelled_are_negative)
        return Tally.of(_condensed(*(self.score.compress(rows) for rows in classes)))

    def positives(self, wait: float, labelled_only: bool) -> Positives:
        rows = self.outcomes[-1] == POSITIVE
        ascending, delay = self.score[self.outcomes[-1] >= 0] if labelled_only else self.score, self.delay[rows]
        known = delay + (-math.inf if self.time is None else self.time[rows])
        return Positives.of(ascending, self.score[rows], delay, known, wait)

    def profile(self, wait: float, labelled_only: bool) -> Profile:
        return self.positives(wait, labelled_only).profile()


def _condensed(positive: Floats, negative: Floats) -> ScoreTable:
    """Pairs of the larger class that lie between the same two of the other share a row, and ranks stand for scores.

    That changes neither the AUC nor its variance, and where one class is rare it leaves few rows. Both ascend.
    """
    rare, common = (positive, negative) if (rare_positives := len(positive) < len(negative)) else (negative, positive)
    firsts = np.flatnonzero(np.append(True, rare[1:] != rare[:-1])[: len(rare)])
    score, count = rare.take(firsts), np.diff(firsts, append=len(rare))
    edges = np.repeat(common.searchsorted(score), 2)
    if len(common) and len(tied := np.flatnonzero(common.take(edges[::2], mode="clip") == score)):
        edges[2 * tied + 1] = common.searchsorted(score.take(tied), "right")
    of_common = np.diff(edges, prepend=0, append=len(common)).astype(np.float64)
    of_rare = np.zeros(len(of_common))
    of_rare[1::2] = count
    rows = np.flatnonzero(of_rare + of_common)
    up, down = (of_rare, of_common) if rare_positives else (of_common, of_rare)
    return ScoreTable(rows.astype(np.float64), up.take(rows), down.take(rows), len(positive), len(negative))
