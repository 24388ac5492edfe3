"""Score bands: the observed rate of positives against the expected one, by grade or by quantile."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from aucsketch.figures.beta import beta_cdf
from aucsketch.figures.options import Options
from aucsketch.figures.probability import chances, holds_probabilities
from aucsketch.table import ScoreTable

QUANTILES = 10
MOST_GRADES = 50
_PAIRS_A_GRADE = 5
"""With fewer on average, the scores are few only because the pairs are."""


@dataclass(frozen=True, slots=True)
class Band:
    lower: float
    """The lowest raw score in the band. A grade has only one."""
    upper: float
    count: float
    """The number of pairs, or their weight if they have weights. So is `positives`."""
    positives: float
    observed_rate: float
    expected_rate: float | None
    """The mean predicted probability. None unless scores are probabilities or a scorecard's points."""
    p_value: float | None
    """The one-sided Jeffreys test. Near 0, more positives came than expected; near 1, fewer."""
    lift: float | None
    """The observed rate over the whole table's. None without positives."""


def score_bands(table: ScoreTable, options: Options) -> list[Band]:
    """Likeliest positives first: one band a grade where scores are few, or else up to ten of about equal weight."""
    positive, negative = table.class_weights()
    calibrated = holds_probabilities(table, options)
    bands = []
    for start, stop in reversed(list(pairwise(_cuts(table)))):
        rows = slice(start, stop)
        weight = table.positive[rows] + table.negative[rows]
        count, positives = float(weight.sum()), float(table.positive[rows].sum())
        observed, expected, p_value = min(positives / count, 1.0), None, None
        if calibrated:
            expected = min(float((weight * chances(table.score[rows], options)[0]).sum()) / count, 1.0)
            size = _effective_size(table, rows, count)
            p_value = beta_cdf(expected, size * observed + 0.5, size * (1 - observed) + 0.5)
        ends = table.score[[start, stop - 1]]
        lower, upper = (0.0 - ends[::-1] if options.flipped else ends).tolist()
        lift = observed * (positive + negative) / positive if positive else None
        bands.append(Band(lower, upper, count, positives, observed, expected, p_value, lift))
    return bands


def _cuts(table: ScoreTable) -> list[int]:
    """The rows at which bands start, and the table's end. A row holds every pair of a score, so ties stay together."""
    rows = len(table.score)
    if rows <= QUANTILES or rows <= min(MOST_GRADES, (table.positives + table.negatives) / _PAIRS_A_GRADE):
        return list(range(rows + 1))
    weight = table.positive + table.negative
    middle = weight.cumsum()
    quantiles = middle[-1] * np.arange(1, QUANTILES) / QUANTILES
    weight /= 2
    middle -= weight
    return sorted({0, *middle.searchsorted(quantiles).tolist(), rows})


def _effective_size(table: ScoreTable, rows: slice, weight: float) -> float:
    """Kish's: as many pairs of equal weight would give a rate as precisely."""
    if table.positive_squared is None or table.negative_squared is None:
        return weight
    return weight**2 / float(table.positive_squared[rows].sum() + table.negative_squared[rows].sum())
