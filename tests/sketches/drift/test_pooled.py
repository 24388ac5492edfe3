import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.drift import pooled
from aucsketch.drift.goal import Goal
from aucsketch.drift.pooled import PooledLearner, PooledSequential, VersionBlocker
from aucsketch.drift.reference import Learner, Reference
from aucsketch.drift.sequential import Sequential
from aucsketch.pairs import Pairs
from tests.support.drifting import cuts, simulate


def releases(rng, aucs, size):
    """Versions on scales of their own, each overlapping the next."""
    pairs = Pairs.concat([simulate(rng, size, auc, 0.2) for auc in aucs])
    version = np.arange(len(aucs)).repeat(size)
    pairs.score = pairs.score * (1 + version) + 100 * version
    order = (version + 1.5 * rng.random(len(pairs))).argsort()
    return pairs[order], version[order]


def test_small_versions_fill_one_reference_however_they_are_cut(rng, restored):
    pairs, version = releases(rng, [0.85, 0.8, 0.9, 0.85], 3000)
    goal, learner = Goal(10_000), PooledLearner()
    used, expected = PooledLearner().take(pairs, version, goal)
    parts = [pairs[:used][version[:used] == code] for code in range(4)]
    comparisons = [part.label.sum() * (~part.label).sum() for part in parts]
    aucs = [roc_auc_score(part.label, part.score) for part in parts]
    assert (used, expected.auc) == (10_000, pytest.approx(np.average(aucs, weights=comparisons)))
    for rows in cuts(rng, used, 500):
        _, found = learner.take(pairs[rows], version[rows], goal)
        learner = restored(learner)
    assert found == expected


def test_learning_goes_on_until_some_version_has_both_classes(rng):
    pairs = simulate(rng, 1000, prevalence=0.5)
    version = np.where(np.arange(1000) < 150, pairs.label, 2)
    assert PooledLearner().take(pairs, version, Goal(100, 2))[0] == 200


def test_one_version_is_judged_as_a_stream_is(rng):
    first, later = simulate(rng, 20_000), simulate(rng, 10_000, 0.7)
    own, whole = Learner().take(first, Goal(20_000))[1], PooledLearner().take(first, 7, Goal(20_000))[1]
    assert (whole.auc, whole.variance, whole.fit) == (own.auc, pytest.approx(own.variance), own.fit)
    (fire,) = Sequential().update(later.score, later.label, own.fit, 0.02, 1e6)
    assert PooledSequential().update(later.score, later.label, 7, own.fit, 0.02, 1e6) == [(fire, 7)]


def test_a_bad_retrain_is_named_and_a_new_scale_is_not(rng, restored):
    first = simulate(rng, 50_000, 0.85, 0.2)
    fit = Reference.from_pairs(first.score, first.label).fit
    pairs, version = releases(rng, [0.85, 0.85, 0.85, 0.7, 0.88, 0.88, 0.88], 8000)
    whole, pieces, changes = PooledSequential(), PooledSequential(), []
    expected = whole.update(pairs.score, pairs.label, version, fit, 0.02, 1e6)
    assert [(change.kind, blamed) for change, blamed in expected] == [("fire", 3), ("clear", None)]
    for rows in cuts(rng, len(pairs), 3000):
        changes += pieces.update(pairs.score[rows], pairs.label[rows], version[rows], fit, 0.02, 1e6)
        pieces = restored(pieces)
    assert (changes, pieces) == (expected, whole)


def test_open_blocks_are_bounded_however_the_rows_are_cut(rng, monkeypatch):
    monkeypatch.setattr(pooled, "OPEN_BLOCKS", 3)
    pairs, version = simulate(rng, 1000, prevalence=0.5), rng.integers(0, 5, 1000)
    whole, pieces = VersionBlocker(), VersionBlocker()
    expected = whole.cut(pairs.score, pairs.label, version)[0][0]
    found = [pieces.cut(pairs.score[rows], pairs.label[rows], version[rows])[0][0] for rows in cuts(rng, 1000, 30)]
    assert np.concatenate(found).tolist() == expected.tolist() != []
    assert (pieces, len(whole.blockers)) == (whole, 3)
