import numpy as np
import pytest
from scipy.stats import t
from sklearn.metrics import roc_auc_score

from aucsketch.drift.blocks import Blocker
from aucsketch.drift.fit import Fitter, student_99
from aucsketch.drift.goal import Goal
from aucsketch.drift.reference import Learner, Reference, StatedLearner
from tests.support.drifting import cuts, simulate


@pytest.mark.parametrize("weighted", [False, True])
def test_learning_takes_the_first_pairs_however_they_are_cut(rng, restored, weighted):
    pairs = simulate(rng, 60_000)
    pairs.weight = rng.random(60_000) if weighted else None
    used, whole = Learner(weighted).take(pairs, Goal())
    first = pairs[:50_000]
    assert used == 50_000
    assert whole.auc == pytest.approx(roc_auc_score(first.label, first.score, sample_weight=first.weight), abs=1e-12)
    learner = Learner(weighted)
    for rows in cuts(rng, len(pairs), 5000):
        assert learner.progress(Goal()) <= rows.start / 50_000
        learner = restored(learner)
        if reference := learner.take(pairs[rows], Goal())[1]:
            break
    assert restored(reference) == whole


def test_auto_goes_on_until_each_class_has_500(rng):
    pairs = simulate(rng, 150_000, prevalence=0.005)
    used, reference = Learner().take(pairs, Goal())
    assert (used, reference.positives) == (np.flatnonzero(pairs.label)[499] + 1, 500)


def test_a_span_of_time(rng):
    pairs = simulate(rng, 9000)
    pairs.time[10:] = 1e9 + np.arange(8990)
    used, reference = Learner().take(pairs, Goal(0, 0, 3600))
    assert (used, reference.seconds) == (3611, 3600)


def test_a_stated_auc_learns_its_variance_from_200_blocks(rng):
    pairs = simulate(rng, 20_000)
    auc, _, stops = Blocker().cut(pairs.score, pairs.label)
    used, reference = StatedLearner().take(pairs, 0.9)
    assert used == stops[199]
    assert reference.fit.variance == pytest.approx(auc[:200].var(ddof=1))
    assert reference.fit.floor(0.02) == pytest.approx(0.8975)


@pytest.mark.parametrize("column", ["score", "label"])
def test_a_sorted_file_is_shuffled(rng, column):
    pairs = simulate(rng, 20_000)
    pairs = pairs[np.argsort(getattr(pairs, column), kind="stable")]
    assert Reference.from_pairs(pairs.score, pairs.label).fit.mean == pytest.approx(0.85, abs=0.02)


@pytest.mark.parametrize("column", ["score", "label"])
def test_so_is_one_sorted_within_each_country(rng, column):
    pairs = simulate(rng, 20_000)
    pairs = pairs[np.lexsort([getattr(pairs, column), rng.integers(12, size=len(pairs))])]
    assert Reference.from_pairs(pairs.score, pairs.label).fit.mean == pytest.approx(0.85, abs=0.02)


def test_too_little_to_go_on(rng):
    pairs = simulate(rng, 1000)
    assert Reference.from_pairs(pairs.score, pairs.label).fit is None
    assert Reference.from_pairs(pairs.score, pairs.label & False) is None


@pytest.mark.parametrize("blocks", [4000, 40_000])
def test_dependence_is_by_batch_means(rng, blocks):
    auc, fitter = rng.random(blocks // 5).repeat(5), Fitter()
    fitter.add(auc)
    means = auc.reshape(40, -1).mean(axis=1)
    assert fitter.fit().dependence == pytest.approx(blocks / 40 * means.var(ddof=1) / auc.var(ddof=1))


@pytest.mark.parametrize("freedom", [29, 100, 5000])
def test_student_quantile(freedom):
    assert student_99(freedom) == pytest.approx(t.ppf(0.99, freedom), abs=1e-5)


def test_a_learner_that_keeps_starting_over_looks_at_each_pair_only_a_few_times(rng, monkeypatch):
    looked, scan = [], Learner._up_to_review
    monkeypatch.setattr(
        Learner, "_up_to_review", lambda own, part, goal: looked.append(len(part)) or scan(own, part, goal)
    )
    pairs, learner, done = simulate(rng, 100_000, prevalence=0.5), Learner(), 0
    while done < len(pairs):
        done += learner.take(pairs[done:], Goal(), lambda _: "it runs backwards")[0]
    assert len(pairs) <= sum(looked) < 10 * len(pairs)
