"""Made-up traffic with a known answer, for the slices and the gate."""

import numpy as np
from scipy.stats import norm

from aucsketch.figures.slices import Tagged
from aucsketch.pairs import Pairs


def separation(auc):
    """How far apart two unit normals must be for this AUC."""
    return 2**0.5 * norm.ppf(auc)


def arm(rng, count, auc, rate=0.1):
    label = rng.random(count) < rate
    return Pairs(rng.standard_normal(count) + separation(auc) * label, label, np.zeros(count))


def sample(rng, count, auc, fields=20, values=4, rate=0.05):
    """`auc` gives each pair's true AUC from the fields' codes."""
    codes = list(rng.integers(0, values, (fields, count), np.uint8))
    return Tagged(arm(rng, count, auc(codes), rate), codes)


def sound(codes):
    return 0.85


def broken_in(where, auc=0.65):
    return lambda codes: np.where(np.logical_and.reduce([codes[field] == code for field, code in where]), auc, 0.85)
