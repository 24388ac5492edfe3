"""Scores in bins, for pictures: how they are spread, and how well they are calibrated."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from aucsketch.figures.bands import score_bands
from aucsketch.figures.options import Options
from aucsketch.figures.probability import chances, holds_probabilities
from aucsketch.table import ScoreTable


@dataclass(frozen=True, slots=True)
class CalibrationBin:
    lower: float
    """The lowest predicted probability in the bin."""
    upper: float
    predicted: float
    """The mean predicted probability of a positive."""
    observed: float
    weight: float
    """Without weights, the number of pairs."""


@dataclass(frozen=True, slots=True)
class Histogram:
    edges: list[float]
    """Raw scores, ascending, one more than there are bins. A bin holds its lower edge; the last holds both."""
    positive: list[float]
    """The weight, or without weights the number, of the positives in each bin."""
    negative: list[float]


def calibration_bins(table: ScoreTable, options: Options) -> list[CalibrationBin]:
    """The score bands, by rising probability; none unless scores are probabilities or a scorecard's points."""
    if not holds_probabilities(table, options):
        return []
    bins = []
    for band in reversed(score_bands(table, options)):
        assert band.expected_rate is not None
        ends = np.array([-band.upper, -band.lower] if options.flipped else [band.lower, band.upper])
        lower, upper = chances(ends, options)[0].tolist()
        bins.append(CalibrationBin(lower, upper, band.expected_rate, band.observed_rate, band.count))
    return bins


def histogram(table: ScoreTable, options: Options, bins: int) -> Histogram:
    """Equal bins from the lowest raw score to the highest; fewer where floats cannot tell their edges apart."""
    if bins < 1:
        raise ValueError(f"a histogram needs at least 1 bin, not {bins}")
    if not len(table.score):
        return Histogram([], [], [])
    ends = table.score[[0, -1]]
    lowest, highest = (0.0 - ends[::-1] if options.flipped else ends).tolist()
    # The distance between two finite scores can overflow; a quarter of it cannot.
    scale = 4 if highest - lowest > 1e308 else 1
    inner = np.unique(np.linspace(lowest / scale, highest / scale, bins + 1)[1:-1] * scale)
    inner = inner[(lowest < inner) & (inner < highest)]
    cuts = table.score.searchsorted(-inner[::-1], "right") if options.flipped else table.score.searchsorted(inner)
    spans = list(pairwise([0, *cuts, len(table.score)]))[:: -1 if options.flipped else 1]
    return Histogram(
        [lowest, *inner.tolist(), highest],
        [float(table.positive[start:stop].sum()) for start, stop in spans],
        [float(table.negative[start:stop].sum()) for start, stop in spans],
    )
