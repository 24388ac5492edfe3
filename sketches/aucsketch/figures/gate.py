"""Whether a candidate may take a baseline's place: a test of their AUCs that may be read at any time.

The interval is a normal-mixture confidence sequence (Robbins 1970) about DeLong's estimate. It holds the true
difference at all readings together with a chance of 90%, so each wrong verdict has a chance of about 5% at most.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from aucsketch.arrays import Floats
from aucsketch.figures.placement import one_against_rest, placements
from aucsketch.pairs import Pairs

Verdict = Literal["pass", "fail", "wait"]

ALPHA = 0.1
TAU = 0.02
"""The size of difference that the interval finds soonest."""
FEWEST = 30
"""Of each class. With fewer, the estimate is too far from normal."""


@dataclass(frozen=True, slots=True)
class Comparison:
    difference: float
    """The candidate's AUC less the baseline's."""
    variance: float
    fewest: float
    """The pairs in the smallest class of either side. Uneven weights make them count as fewer."""

    @property
    def interval(self) -> tuple[float, float] | None:
        if self.fewest < FEWEST:
            return None
        # Where no pair has shown a difference yet, the next one still may.
        variance = max(self.variance, self.fewest**-2)
        radius = math.sqrt(variance * (1 + variance / TAU**2) * math.log((1 + TAU**2 / variance) / ALPHA**2))
        return max(self.difference - radius, -1.0), min(self.difference + radius, 1.0)

    def verdict(self, margin: float) -> Verdict:
        lower, upper = self.interval or (-math.inf, math.inf)
        return "pass" if lower > -margin else "fail" if upper < 0 else "wait"


def compare(candidate: Pairs, baseline: Pairs, paired: bool) -> Comparison | None:
    """None unless both sides hold the same classes, and at least two. O(n log n).

    With `paired`, row i of both is the same case. Pairs of one group, such as a user, may err together.
    """
    classes = np.unique(candidate.label)
    if len(classes) < 2 or not np.array_equal(classes, np.unique(baseline.label)):
        return None
    (ours, our_errors, our_fewest), (theirs, their_errors, their_fewest) = _estimate(candidate), _estimate(baseline)
    errors = our_errors - their_errors if paired else np.concatenate([our_errors, -their_errors])
    variance = float(np.square(errors).sum())
    if (group := (candidate if paired else Pairs.concat([candidate, baseline])).group) is not None:
        together = np.bincount(np.unique(group[group != 0], return_inverse=True)[1], errors[group != 0])
        variance = max(variance, float(np.square(together).sum() + np.square(errors[group == 0]).sum()))
    return Comparison(ours - theirs, variance, min(our_fewest, their_fewest))


def _estimate(pairs: Pairs) -> tuple[float, Floats, float]:
    """The AUC, each pair's part in its error, whose squares add up to DeLong's variance, and the smallest class."""
    weight = np.ones(len(pairs)) if pairs.weight is None else pairs.weight
    aucs, errors, fewest = [], np.zeros(len(pairs)), math.inf
    for score, label in one_against_rest(pairs):
        placed = placements(score, label, pairs.weight)
        aucs.append(auc := float(np.average(placed[label], weights=weight[label])))
        for side in (label, ~label):
            share, count = weight[side] / weight[side].sum(), int(side.sum())
            errors[side] += share * (placed[side] - auc) * math.sqrt(count / max(count - 1, 1))
            fewest = min(fewest, round(1 / float(np.square(share).sum()), 6))
    return sum(aucs) / len(aucs), errors / len(aucs), fewest
