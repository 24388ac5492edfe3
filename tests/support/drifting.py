"""Simulated scored traffic for the drift tests and their benchmark."""

from statistics import NormalDist

import numpy as np
from scipy.special import ndtri

from aucsketch.pairs import Pairs


def simulate(rng, size, auc=0.85, prevalence=0.1, distinct=None):
    """Normal scores of a given AUC, without times. `distinct` rounds them to that many values."""
    label = rng.random(size) < prevalence
    score = rng.standard_normal(size) + label * 2**0.5 * NormalDist().inv_cdf(auc)
    if distinct:
        score = np.clip(np.floor((score + 2) * distinct / 5), 0, distinct - 1)
    return Pairs(score, label, np.full(size, np.nan))


def sliding(rng, start, size, per_hundredth):
    """From pair `start` on, of a slide that begins at an AUC of 0.85 and loses 0.01 in each `per_hundredth` pairs."""
    label, auc = rng.random(size) < 0.1, 0.85 - 0.01 * np.arange(start, start + size) / per_hundredth
    score = rng.standard_normal(size)
    score[label] += 2**0.5 * ndtri(auc[label])
    return Pairs(score, label, np.full(size, np.nan))


def cuts(rng, size, largest):
    """Slices that cover `size` rows, of very uneven lengths."""
    start = 0
    while start < size:
        stop = min(start + int(largest ** rng.random()), size)
        yield slice(start, stop)
        start = stop
