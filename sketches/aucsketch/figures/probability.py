"""The figures that read scores as probabilities."""

import math

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.figures.options import Options
from aucsketch.figures.sweep import slices
from aucsketch.table import ScoreTable

BIN_EDGES = np.linspace(0, 1, 11)
"""A bin holds its upper edge, as in scikit-learn's `calibration_curve`; the first also holds 0."""
_CLIP = 2.0**-52
_FACTORS = 16
"""So many clipped probabilities can be multiplied without underflow."""
_FEW_ROWS = 1000
_MOST_DOUBLINGS = 200
"""Odds beyond 2 to this power are as good as certain, and could overflow."""


def holds_probabilities(table: ScoreTable, options: Options) -> bool:
    if options.scorecard is not None:
        return len(table.score) > 0
    lowest = -1 if options.flipped else 0
    return len(table.score) > 0 and bool(lowest <= table.score[0] and table.score[-1] <= lowest + 1)


def chances(score: Floats, options: Options) -> tuple[Floats, Floats]:
    """The predicted probability of a positive, and of a negative."""
    card = options.scorecard
    if card is None:
        return (1 + score, -score) if options.flipped else (score, 1 - score)
    sign = -1 if options.flipped else 1
    with np.errstate(over="ignore"):
        doublings = (score - sign * card.points) / card.pdo + sign * math.log2(card.odds)
    odds = np.exp2(doublings.clip(-_MOST_DOUBLINGS, _MOST_DOUBLINGS))
    no = 1 / (1 + odds)
    return odds * no, no


def bin_totals(chance: Floats, values: Floats) -> Floats:
    """Sum the values in each of the ten bins. `chance` ascends."""
    starts = chance.searchsorted(BIN_EDGES, "right")
    starts[0] = 0
    filled = starts[:-1] < starts[1:]
    totals = np.zeros(len(filled))
    totals[filled] = np.add.reduceat(values, starts[:-1][filled])
    return totals


def probability_figures(table: ScoreTable, options: Options, weight: float, log_loss: bool) -> dict[str, float]:
    squares = log_likelihood = 0.0
    gaps = np.zeros(len(BIN_EDGES) - 1)
    for rows in slices(table):
        positive, negative = table.positive[rows], table.negative[rows]
        yes, no = chances(table.score[rows], options)
        over, under = negative * yes, positive * no
        squares += float(over.dot(yes) + under.dot(no))
        over -= under
        gaps += bin_totals(yes, over)
        if log_loss and (table.weighted or len(yes) < _FEW_ROWS):
            log_likelihood += _log_likelihood(positive, negative, yes, no)
        elif log_loss:
            log_likelihood += _log_likelihood_of_counts(positive, negative, yes, no, ties=weight > len(table.score))
    found = {"brier": squares / weight, "calibration_error": float(np.abs(gaps).sum()) / weight}
    if log_loss:
        found["log_loss"] = -log_likelihood / weight
    return found


def calibration_ratio(table: ScoreTable, options: Options, positive: float) -> float:
    """The positives that the scores predict, over those that there are."""
    predicted = 0.0
    for rows in slices(table):
        yes = table.score[rows]
        if options.flipped or options.scorecard:
            yes = chances(yes, options)[0]
        predicted += float(yes.dot(table.positive[rows]) + yes.dot(table.negative[rows]))
    return predicted / positive


def _clipped(chance: Floats) -> Floats:
    return chance.clip(_CLIP, 1 - _CLIP)


def _log_likelihood(positive: Floats, negative: Floats, yes: Floats, no: Floats) -> float:
    return float(positive.dot(np.log(_clipped(yes))) + negative.dot(np.log(_clipped(no))))


def _log_likelihood_of_counts(positive: Floats, negative: Floats, yes: Floats, no: Floats, ties: bool) -> float:
    """The same sum with far fewer logarithms: rows that hold a single pair are multiplied together first."""
    likelihood = positive * yes
    likelihood += negative * no
    if min(yes[0], no[-1]) < _CLIP:
        likelihood = _clipped(likelihood)
    total = 0.0
    if ties and len(tied := (positive + negative > 1).nonzero()[0]):
        total = _log_likelihood(positive[tied], negative[tied], yes[tied], no[tied])
        likelihood[tied] = 1
    spare = len(likelihood) % _FACTORS
    if spare:
        total += float(np.log(likelihood[:spare]).sum())
    return total + float(np.log(likelihood[spare:].reshape(_FACTORS, -1).prod(axis=0)).sum())
