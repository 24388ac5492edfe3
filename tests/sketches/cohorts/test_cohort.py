import msgspec
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.cohorts.cohort import IGNORED, NEGATIVE, POSITIVE, UNLABELLED, Cohort, Members
from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.table import ScoreTable
from tests.support.drifting import simulate


def members(score, outcome, delay, ages, weight=None):
    score = np.array(score, float)
    return Members.at_ages(score, weight, np.array(delay, float), np.array(outcome, np.int8), ages)[score.argsort()]


def four_predictions(ages):
    return members([0.9, 0.6, 0.4, 0.2], [POSITIVE, UNLABELLED, POSITIVE, UNLABELLED], [3, np.nan, 20, np.nan], ages)


def tally(score, label):
    return Tally.of(ScoreTable.from_pairs(np.array(score, float), np.array(label, bool)))


def test_a_horizon_includes_its_last_moment():
    four = four_predictions((2, 3, 7, 20, 30))
    assert [four.tally(horizon, True).auc for horizon in range(5)] == [None, 1, 1, 0.75, 0.75]
    assert [Cohort("v1", 0, 1, []).complete(7, now) for now in (7.9, 8)] == [False, True]


@pytest.mark.parametrize("unlabelled_are_negative", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_figures_match_scikit_learn_however_the_rows_are_put_together(unlabelled_are_negative, weighted):
    rng, size, ages = np.random.default_rng(1), 600, (1, 7, 40)
    score, delay = rng.integers(-20, 20, size) / 10, rng.integers(-2, 30, size)
    weight = rng.choice([0.1, 1, 7], size) if weighted else None
    outcome = rng.choice([POSITIVE, NEGATIVE, IGNORED, UNLABELLED], size)

    def some(rows):
        return members(score[rows], outcome[rows], delay[rows], ages, weight[rows] if weighted else None)

    whole, pieces = some(slice(None)), some(slice(400, None)).plus(some(slice(400)))
    assert pieces.profile(40, False) == whole.profile(40, False)
    for horizon, age in enumerate(ages):
        within = (outcome != UNLABELLED) & (delay <= age)
        positive, kept = within & (outcome == POSITIVE), (outcome != IGNORED) & (unlabelled_are_negative | within)
        expected = roc_auc_score(positive[kept], score[kept], sample_weight=weight[kept] if weighted else None)
        from_every_row = msgspec.structs.asdict(Tally.of(whole.table(horizon, unlabelled_are_negative)))
        for each in whole, pieces:
            found = each.tally(horizon, unlabelled_are_negative)
            assert (found.positives, found.negatives) == (positive.sum(), kept.sum() - positive.sum())
            assert found.auc == pytest.approx(expected)
            assert msgspec.structs.asdict(found) == pytest.approx(from_every_row)


def test_a_cohort_has_figures_only_at_its_own_horizons_and_none_is_complete_past_its_last_label():
    four = four_predictions((7, 30))
    tallies, profile = [(7, four.tally(0, True)), (30, four.tally(1, True))], four.profile(30, False)
    saved = msgspec.msgpack.encode(Cohort("v1", 0, 1, tallies, profile, closed=True, until=25))
    cohort = msgspec.msgpack.decode(saved, type=Cohort)
    assert (cohort.tally(7).auc, cohort.tally(8), cohort.tally(30).auc) == (1, None, 0.75)
    assert (cohort.profile(30), cohort.profile(7)) == (profile, None)
    assert (cohort.complete(7, 99), cohort.complete(30, 99)) == (True, False)


def test_pooling_compares_only_within_a_version():
    assert pool([tally([0.9, 0.1], [1, 0]), tally([30, 10, 20, 5], [1, 1, 0, 0])]).auc == 0.8
    assert pool([tally([1], [1]), tally([2], [0])]) == Tally(1, 1)
    perfect = pool([tally([1, 2, 3, 4], [0, 0, 1, 1])] * 2)
    assert (perfect.lower, perfect.auc, perfect.upper) == (pytest.approx(0.025**0.25), 1, 1)


def test_the_pooled_variance_is_that_of_repeated_draws():
    rng = np.random.default_rng(2)
    draws = [[simulate(rng, size, 0.8, 0.3) for size in (100, 200, 300)] for _ in range(300)]
    pooled = [pool(tally(part.score, part.label) for part in parts) for parts in draws]
    assert np.mean([p.variance for p in pooled]) == pytest.approx(np.var([p.auc for p in pooled]), rel=0.2)
    assert 0.92 < np.mean([p.lower < 0.8 < p.upper for p in pooled]) < 0.98


@pytest.mark.parametrize(("labelled_only", "placements"), [(False, 1 + 1 / 3), (True, 1)])
def test_a_profile_places_the_positives_among_all_predictions_or_the_labelled(labelled_only, placements):
    profile = four_predictions([30]).profile(30, labelled_only)
    assert np.frombuffer(profile.packed).reshape(4, -1).sum(axis=1) == pytest.approx([2, placements] * 2)


@pytest.mark.parametrize("share", [0, 0.05, 0.95, 1])
def test_a_tally_is_that_of_every_row_whichever_class_is_rare(share):
    rng = np.random.default_rng(2)
    score, label = rng.integers(0, 300, 500) / 300, rng.random(500) < share
    found = members(score, np.where(label, POSITIVE, NEGATIVE), np.zeros(500), [1]).tally(0, False)
    assert msgspec.structs.asdict(found) == pytest.approx(msgspec.structs.asdict(tally(score, label)))
