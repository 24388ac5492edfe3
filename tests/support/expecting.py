"""The expected AUC, computed the long way."""

import numpy as np
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score


def by_scikit_learn(reference, label, score, reference_weight=None, weight=1.0):
    chance = IsotonicRegression(out_of_bounds="clip").fit(reference, label, reference_weight).predict(score)
    both = np.concatenate([weight * chance, weight * (1 - chance)])
    return roc_auc_score(np.repeat([1, 0], len(score)), np.tile(score, 2), sample_weight=both)
