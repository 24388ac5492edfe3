"""What each score meant in the reference, and so the AUC to expect of scores that have no labels yet."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from aucsketch.arrays import Floats
from aucsketch.drift.isotonic import isotonic_runs
from aucsketch.figures.delong import Z
from aucsketch.loops import cells
from aucsketch.table import ScoreTable

MOST_STEPS = 40
NEVER = 1e-9
"""Rates stay this far from 0 and 1, so that scores which all fall on one step expect 0.5 and not 0/0."""


class Estimate(NamedTuple):
    """If the scores mean what they did, their AUC, once labelled, lies between the bounds 19 times in 20."""

    auc: float
    lower: float
    upper: float


class Steps(NamedTuple):
    """The reference, a value for each step."""

    rate: Floats
    rate_variance: Floats
    pairs: Floats
    weight: Floats
    """Of one pair, against the mean. Scores that come without weights take it."""


class Calibration(Struct, frozen=True, dict=True):
    """The chance of a positive as a rising step function of the score, in about a kilobyte.

    Positives and negatives are spread alike within a step, so an expected AUC needs only each step's share of scores.
    """

    edges: bytes
    columns: bytes
    """`Steps`, as float32."""
    auc: float
    """Expected of the reference's own scores. Falls are measured from here, so that `optimism` cancels."""
    optimism: float
    """How far that lies over the reference's real AUC: the fit has seen the labels."""
    probabilities: bool
    """The reference's scores all lay in [0, 1], or all in [-1, 0] as those of a flipped model do."""

    @staticmethod
    def of(table: ScoreTable) -> "Calibration | None":
        """None unless each class has two pairs, and some weight."""
        ups, downs = table.class_weights()
        if min(table.positives, table.negatives) < 2 or min(ups, downs) <= 0:
            return None
        rows = np.flatnonzero(table.positive + table.negative > 0)
        score, positive, negative = table.score[rows], table.positive[rows], table.negative[rows]
        start = isotonic_runs(positive, positive + negative, MOST_STEPS)
        below, above = score[start[1:] - 1], score[start[1:]]
        edges = np.maximum(below / 2 + above / 2, np.nextafter(below, np.inf))

        up_squared, down_squared = (column[rows] for column in _squared(table))
        # A table keeps no counts beside its weights. This is the count wherever the tied pairs of a class weigh alike.
        count = _ratio(positive**2, up_squared) + _ratio(negative**2, down_squared)
        up, total, pairs, up_squared, down_squared = np.add.reduceat(
            [positive, positive + negative, count, up_squared, down_squared], start, axis=1
        )
        rate, pairs = up / total, np.maximum(pairs, 1)
        # Half a pair of each class keeps a step that held one class from looking certain.
        variance = (up_squared * (1 - rate) ** 2 + down_squared * rate**2) / total**2 + 0.5 / (pairs + 1) ** 2
        steps = Steps(rate, variance, pairs, np.maximum(total / pairs / (total.sum() / pairs.sum()), 1e-30))
        low, high = table.score[0], table.score[-1]
        probabilities = bool((low >= 0 and high <= 1) or (low >= -1 and high <= 0))
        fitted = Calibration(edges.tobytes(), np.array(steps, np.float32).tobytes(), 0.5, 0.0, probabilities)
        auc = float(fitted.auc_of_counts(fitted.steps.pairs))
        real = float(positive.dot(negative.cumsum() - negative / 2)) / ups / downs
        return replace(fitted, auc=auc, optimism=auc - real)

    @cached_property
    def steps(self) -> Steps:
        rate, *others = np.frombuffer(self.columns, np.float32).reshape(4, -1).astype(np.float64)
        return Steps(rate.clip(NEVER, 1 - NEVER), *others)

    @property
    def is_sound(self) -> bool:
        """For one that was read from elsewhere: whether it can be used at all."""
        size = len(self.edges) // 8 + 1
        if len(self.edges) % 8 or size > 256 or len(self.columns) != 16 * size:
            return False
        _, variance, pairs, weight = self.steps
        in_range = 0 <= self.auc <= 1 and abs(self.optimism) <= 1 and np.isfinite(self.steps).all()
        return bool(in_range and variance.min() >= 0 and pairs.min() >= 1 and weight.min() > 0)

    def step_of(self, score: Floats) -> NDArray[np.uint8]:
        return cells(score, np.frombuffer(self.edges))

    def expect(self, scores: ScoreTable | Floats) -> Estimate | None:
        """Of a table's own scores and weights, whatever its labels, or of bare scores. None when there are none."""
        size = len(self.steps.rate)
        if not isinstance(scores, ScoreTable):
            return self.expect_counts(np.bincount(self.step_of(scores), minlength=size).astype(np.float64))
        step, (up_squared, down_squared) = self.step_of(scores.score), _squared(scores)
        columns = scores.positive + scores.negative, up_squared + down_squared
        return self._estimate(*(np.bincount(step, column, size).astype(np.float64) for column in columns))

    def auc_of(self, table: ScoreTable) -> float:
        """What `expect` gives for a table that is not empty, without the interval, which is most of its cost."""
        rate = self.steps.rate
        mass = np.bincount(self.step_of(table.score), table.positive + table.negative, len(rate))
        return float(_auc(mass.astype(np.float64), rate))

    def expect_counts(self, counts: Floats) -> Estimate | None:
        """`counts` has the number of scores on each step."""
        return self._estimate(counts * self.steps.weight, counts * self.steps.weight**2)

    def drop_from_mix(self, expected_auc: float, drop: float | None = None) -> float:
        """The AUC that the change in who is scored costs. Given the whole `drop`, its part of it: from 0 to all."""
        mix = self.auc - expected_auc
        return mix if drop is None else min(max(mix, 0.0), max(drop, 0.0))

    def auc_of_counts(self, counts: Floats) -> Floats:
        """For each row of counts by step."""
        return _auc(counts * self.steps.weight, self.steps.rate)

    def drop_error(self, counts: Floats) -> float:
        """The standard error of `drop_from_mix` for these counts: from both samples of scores, and from the rates."""
        steps = self.steps
        now, then = (_Slopes.at(n * steps.weight, steps.rate) for n in (counts, steps.pairs))
        sampling = (counts * now.by_mass**2 + steps.pairs * then.by_mass**2) * steps.weight**2
        rates = (counts * now.by_flip - steps.pairs * then.by_flip) * steps.weight
        return math.sqrt(math.fsum(sampling + rates**2 * steps.rate_variance))

    def _estimate(self, mass: Floats, squared: Floats) -> Estimate | None:
        if not mass.any():
            return None
        rate = self.steps.rate
        auc, slopes = float(_auc(mass, rate)), _Slopes.at(mass, rate)
        of_reference = (mass * slopes.by_flip) ** 2 * self.steps.rate_variance
        up, down = mass @ rate, mass @ (1 - rate)
        # Labels fall by chance on the steps, and on the places within a step, which are spread evenly.
        within = (mass / up * rate * (1 - rate) / down) * (mass / up / down) / 12
        of_labels = squared * (slopes.by_flip**2 * rate * (1 - rate) + within)
        margin = Z * math.sqrt(math.fsum(of_reference + of_labels))
        return Estimate(auc, max(auc - margin - max(self.optimism, 0), 0.0), min(auc + margin, 1.0))


class _Slopes(NamedTuple):
    """How the expected AUC moves with one unit of weight on each step."""

    by_mass: Floats
    """If it is added."""
    by_flip: Floats
    """If it turns from negative to positive."""

    @staticmethod
    def at(mass: Floats, rate: Floats) -> "_Slopes":
        auc, up, down = _auc(mass, rate), mass * rate, mass * (1 - rate)
        ups, downs = up.cumsum(), down.cumsum()
        by_up = ((downs - down / 2) / downs[-1] - auc) / ups[-1]
        by_down = (1 - (ups - up / 2) / ups[-1] - auc) / downs[-1]
        return _Slopes(rate * by_up + (1 - rate) * by_down, by_up - by_down)


def _auc(mass: Floats, rate: Floats) -> Floats:
    # Running sums add in one order, however many rows there are.
    up, down = mass * rate, mass * (1 - rate)
    below = down.cumsum(axis=-1)
    auc: Floats = (up * (below - down / 2)).cumsum(axis=-1)[..., -1] / up.cumsum(axis=-1)[..., -1] / below[..., -1]
    return auc


def _squared(table: ScoreTable) -> tuple[Floats, Floats]:
    if table.positive_squared is None or table.negative_squared is None:
        return table.positive, table.negative
    return table.positive_squared, table.negative_squared


def _ratio(above: Floats, below: Floats) -> Floats:
    ratio: Floats = np.divide(above, below, out=np.zeros(len(above)), where=below > 0)
    return ratio
