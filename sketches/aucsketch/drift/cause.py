"""What a fall in AUC can be put down to.

A new cut-off and a broken input both narrow the scores, and the AUC falls just as the narrower scores foretell. So that
alone clears no model. The mix is named only within a version, since a weaker model's scores are narrower on the same
traffic, and only on the proof that `_is_cut_off` asks for.
"""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.variance import auc_and_guarded_variance
from aucsketch.figures.delong import Z
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable

Culprit = Literal["version", "model", "mix", "either"]

MIN_PER_CLASS = 5
ERRORS = 3.0
"""The standard errors that settle a question. The pairs that fire a signal are unlucky ones, so two would not do."""
KOLMOGOROV = 1.95
"""A sample strays further from its source once in 1,000 times."""


class Measured(NamedTuple):
    auc: float
    variance: float


def measure(pairs: Pairs) -> Measured | None:
    positives = int(pairs.label.sum())
    if min(positives, len(pairs) - positives) < MIN_PER_CLASS:
        return None
    found = auc_and_guarded_variance(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight))
    return found and Measured(*found)


def ranked_well(earlier: Pairs, fallen: Pairs, healthy: float, drop: float) -> bool:
    """Whether a version's earlier pairs show that it once lacked this drop."""
    if not (before := measure(earlier)) or not (after := measure(fallen)):
        return False
    # A few lucky pairs seem to vary little, so they are taken to vary as the later ones do.
    variance = max(before.variance, after.variance * len(fallen) / len(earlier))
    return healthy - before.auc + Z * math.sqrt(variance) < 2 * drop / 3


def fell_too(others: Iterable[Measured | None], healthy: float, drop: float) -> bool:
    """Whether every other version that can be measured shares a good part of this drop, and one can."""
    known = list(filter(None, others))
    return bool(known) and all(healthy - auc > max(drop / 3, 2.5 * math.sqrt(variance)) for auc, variance in known)


def cause_within_version(calibration: Calibration, pairs: Pairs) -> tuple[Culprit, float] | None:
    """For the pairs since an onset: the cause, and the AUC that their scores foretell.

    The calibration must be of the same version, since a weaker model's scores are narrower on the same traffic.
    """
    expected = calibration.expect(ScoreTable.from_pairs(pairs.score, pairs.label, pairs.weight))
    if expected is None or (real := measure(pairs)) is None:
        return None
    mix, rest = calibration.drop_from_mix(expected.auc), expected.auc - calibration.optimism - real.auc
    doubt = ERRORS * (expected.upper - expected.auc) / Z
    # An onset is only an estimate, so the earlier pairs may be from before the cut-off.
    if _is_cut_off(calibration, later := pairs[len(pairs) // 2 :]):
        foretold = calibration.auc_of(ScoreTable.from_pairs(later.score, later.label, later.weight))
        return "mix" if rest < max(doubt, mix / 2) else "either", foretold
    return "model" if rest > mix + doubt or rest > 4 * mix else "either", expected.auc


def _is_cut_off(calibration: Calibration, pairs: Pairs) -> bool:
    """An end of the scores is gone, the others keep their proportions, and the labels confirm that the cases changed.

    The last is what a broken input cannot fake: on the same cases, positives stay as frequent as they were.
    """
    steps, step = calibration.steps, calibration.step_of(pairs.score)
    counts, low, high = np.bincount(step, minlength=len(steps.rate)), int(step.min()), int(step.max())
    gone = steps.pairs[:low].sum() + steps.pairs[high + 1 :].sum()
    if gone / steps.pairs.sum() * len(pairs) < ERRORS**2:
        return False
    # A cut-off takes only a part of the step that it falls on.
    now, then = counts[low + 1 : high].cumsum(), steps.pairs[low + 1 : high].cumsum()
    if len(now) < 2 or not now[-1]:
        return False
    if abs(now / now[-1] - then / then[-1]).max() > KOLMOGOROV * math.sqrt(1 / now[-1] + 1 / then[-1]):
        return False
    rate, usual = float(pairs.label.mean()), float(np.average(steps.rate, weights=steps.pairs))
    foretold = float(np.average(steps.rate, weights=counts))
    error = math.sqrt(usual * (1 - usual) * (1 / len(pairs) + 1 / steps.pairs.sum()))
    return abs(rate - usual) > max(ERRORS * error, 2 * abs(rate - foretold))
