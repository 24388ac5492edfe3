"""Simulated scored traffic for the drift tests and their benchmark."""

from statistics import NormalDist

import numpy as np

from aucsketch.pairs import Pairs


def simulate(rng, size, auc=0.85, prevalence=0.1, distinct=None):
    """Normal scores of a given AUC, without times. `distinct` rounds them to that many values."""
    label = rng.random(size) < prevalence
    score = rng.standard_normal(size) + label * 2**0.5 * NormalDist().inv_cdf(auc)
    if distinct:
        score = np.clip(np.floor((score + 2) * distinct / 5), 0, distinct - 1)
    return Pairs(score, label, np.full(size, np.nan))


def cuts(rng, size, largest):
    """Slices that cover `size` rows, of very uneven lengths."""
    start = 0
    while start < size:
        stop = min(start + int(largest ** rng.random()), size)
        yield slice(start, stop)
        start = stop
