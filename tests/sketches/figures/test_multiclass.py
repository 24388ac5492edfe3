from itertools import permutations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from aucsketch.figures import multiclass_figures
from aucsketch.pairs import Pairs
from tests.sketches.figures.oracles import placements, seeds


def pairs(score, label, weight=None):
    return Pairs(np.array(score, float), np.array(label, np.uint16), np.zeros(len(label)), weight=weight)


def test_probabilities_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    score = rng.dirichlet(np.ones(4), 300)
    label = [rng.choice(4, p=row) for row in score]
    found = multiclass_figures(pairs(score, label), 4)
    for key, kind, average in [
        ("auc", "ovr", "macro"),
        ("auc_weighted", "ovr", "weighted"),
        ("auc_micro", "ovr", "micro"),
        ("auc_ovo", "ovo", "macro"),
    ]:
        assert found[key] == pytest.approx(roc_auc_score(label, score, multi_class=kind, average=average), abs=1e-12)


@given(seeds, st.integers(2, 6), st.integers(2, 60), st.sampled_from([0, 2, 30]))
def test_ties_weights_and_missing_classes_agree_with_brute_force(seed, classes, size, decades):
    rng = np.random.default_rng(seed)
    label = rng.choice(classes, size, p=rng.dirichlet(np.ones(classes)))
    present = np.unique(label)
    assume(len(present) > 1)
    own = label[:, None] == np.arange(classes)
    score = rng.normal(own, 1).round(rng.choice([0, 9]))
    weight = 10 ** rng.uniform(-decades, decades, size)

    def auc(score, positive, weight):
        return np.average(placements(score, positive, weight)[0], weights=weight[positive])

    def one_against_one(a, b):
        rows = own[:, a] | own[:, b]
        return auc(score[rows, a], own[rows, a], weight[rows])

    against_rest = [auc(score[:, index], own[:, index], weight) for index in present]
    assert multiclass_figures(pairs(score, label, weight if decades else None), classes) == pytest.approx(
        {
            "positives": size,
            "negatives": size * (classes - 1),
            "missing_classes": classes - len(present),
            "auc": np.mean(against_rest),
            "gini": 2 * np.mean(against_rest) - 1,
            "auc_weighted": np.average(against_rest, weights=(weight @ own)[present]),
            "auc_micro": auc(score.ravel(), own.ravel(), weight.repeat(classes)),
            "auc_ovo": np.mean([one_against_one(a, b) for a, b in permutations(present, 2)]),
        },
        abs=1e-12,
    )


def test_fewer_than_two_classes_have_no_mean():
    assert multiclass_figures(Pairs.concat([]), 3) == {"positives": 0, "negatives": 0, "missing_classes": 3}
    lone = multiclass_figures(pairs([[0.3, 0.5, 0.2]], [0]), 3)
    assert lone == {"positives": 1, "negatives": 2, "missing_classes": 2, "auc_micro": 0.5}
