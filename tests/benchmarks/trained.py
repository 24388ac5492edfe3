"""Applicants, and linear and boosted models that were trained on them, well and badly. Each is fitted once."""

from functools import cache

import numpy as np
from scipy.special import expit
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

KINDS = "linear", "boosted"
POOL, TRAINING = 400_000, 40_000
NORMAL, SKEWED, FLAG = range(3)
"""The strongest inputs: a bell, a long tail, and a flag that few have."""


@cache
def applicants(seed=0, rows=POOL):
    """Their inputs, the log odds of each, and labels, of which about one in ten is positive."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 12)) + 0.3 * rng.standard_normal((rows, 1))
    x[:, SKEWED], x[:, FLAG] = np.exp(0.7 * x[:, SKEWED]), rng.random(rows) < 0.06
    odds = 1.5 * x[:, NORMAL] + 1.1 * x[:, SKEWED] + 4.5 * x[:, FLAG] - 0.7 * x[:, 3] + 0.4 * x[:, 4] * x[:, 5] - 6
    odds += 0.3 * abs(x[:, 6])
    return x, odds, rng.random(rows) < expit(odds)


@cache
def _fitted(kind, lost=(), rows=TRAINING, noise=0.0, seed=1):
    x, _, label = applicants(seed, TRAINING)
    rng = np.random.default_rng(seed)
    x, label = x[:rows].copy(), np.where(rng.random(rows) < noise, rng.permutation(label)[:rows], label[:rows])
    x[:, list(lost)] = 0
    model = LogisticRegression() if kind == "linear" else HistGradientBoostingClassifier(max_iter=50, random_state=0)
    return model.fit(x, label)


@cache
def scores(kind, filled=None, **training):
    """Of the pool. `filled` is an input and the constant that takes its place."""
    x = applicants()[0].copy()
    if filled:
        x[:, filled[0]] = filled[1]
    return _fitted(kind, **training).predict_proba(x)[:, 1]
