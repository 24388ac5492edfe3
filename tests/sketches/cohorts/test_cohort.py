import msgspec
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.cohorts.cohort import IGNORED, NEGATIVE, POSITIVE, Cohort
from aucsketch.cohorts.pooling import Tally, pool
from aucsketch.table import ScoreTable
from tests.support.drifting import cuts, simulate


def restored(cohort):
    return msgspec.msgpack.decode(msgspec.msgpack.encode(cohort), type=Cohort)


def four_predictions():
    cohort = Cohort("v1", 0, 1)
    cohort.add_scores(np.array([0.9, 0.6, 0.4, 0.2]))
    cohort.add_labels(np.array([0.9, 0.4]), np.array([POSITIVE, POSITIVE]), np.array([3.0, 20.0]))
    return cohort


def tally(score, label):
    return Tally.of(ScoreTable.from_pairs(np.array(score, float), np.array(label, bool)))


def test_a_horizon_includes_its_last_moment():
    view = four_predictions().snapshot()
    assert [view.tally(horizon).auc for horizon in (2, 3, 7, 20, 30)] == [None, 1, 1, 0.75, 0.75]
    assert [view.complete(7, now) for now in (7.9, 8)] == [False, True]


@pytest.mark.parametrize("on_maturity", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_figures_match_scikit_learn_through_corrections_cuts_and_saves(on_maturity, weighted):
    rng, size = np.random.default_rng(1), 600
    score = rng.integers(-20, 20, size) / 10
    weight = np.where((np.arange(size) > 100) & weighted, rng.choice([0.1, 1, 7], size), 1.0)
    first, last = rng.choice([POSITIVE, NEGATIVE, IGNORED], (2, size))
    first_delay, delay = rng.integers(-2, 30, (2, size)).astype(float)
    corrected, labelled = rng.random((2, size)) < 0.6

    def weights(rows):
        return None if (weight[rows] == 1).all() else weight[rows]

    whole, pieces = Cohort("v", 0, 1, on_maturity), Cohort("v", 0, 1, on_maturity)
    whole.add_scores(score, weights(slice(None)))
    whole.add_labels(score[labelled], last[labelled], delay[labelled], weights(labelled))
    for part in cuts(rng, size, 50):
        rows = np.arange(size)[part]
        wrong, right = rows[corrected[rows]], rows[labelled[rows]]
        pieces.add_scores(score[rows], weights(rows))
        pieces.add_labels(score[wrong], first[wrong], first_delay[wrong], weights(wrong))
        pieces.snapshot().tally(7)
        pieces.withdraw(score[wrong], first[wrong], first_delay[wrong], weights(wrong))
        pieces.add_labels(score[right], last[right], delay[right], weights(right))
        pieces = restored(pieces) if rng.random() < 0.5 else pieces
    assert pieces.snapshot().profile(20) == whole.snapshot().profile(20)
    for horizon in (1, 7, 40):
        within = labelled & (delay <= horizon)
        positive = within & (last == POSITIVE)
        kept = ~(labelled & (last == IGNORED)) & (on_maturity | within)
        found = pieces.snapshot().tally(horizon)
        assert found == whole.snapshot().tally(horizon)
        assert (found.positives, found.negatives) == (positive.sum(), kept.sum() - positive.sum())
        assert found.auc == pytest.approx(roc_auc_score(positive[kept], score[kept], sample_weight=weight[kept]))
        from_every_row = Tally.of(pieces.snapshot().table(horizon))
        assert msgspec.structs.asdict(found) == pytest.approx(msgspec.structs.asdict(from_every_row))


def test_a_snapshot_stays_as_it_was_and_is_shared_until_a_change():
    cohort = four_predictions()
    before = cohort.snapshot()
    assert cohort.snapshot() is before
    cohort.add_scores(np.array([1.0]))
    cohort.close([30], 40)
    assert (before.tally(30).auc, cohort.snapshot().tally(30).auc) == (0.75, 0.5)


def test_closing_keeps_the_figures_and_drops_the_rows():
    cohort = four_predictions()
    before = cohort.snapshot()
    cohort.close([7, 30], now=25)
    after = restored(cohort).snapshot()
    assert not any(getattr(cohort, name) for name in Cohort.BUFFERS)
    assert (after.tally(7), after.tally(8), after.profile(30)) == (before.tally(7), None, before.profile(30))
    assert (after.complete(7, 99), after.complete(30, 99)) == (True, False)
    with pytest.raises(ValueError, match="closed"):
        cohort.add_scores(np.ones(1))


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


def test_a_profile_is_the_same_when_its_scores_are_read_in_parts(monkeypatch):
    whole = four_predictions().snapshot().profile(30)
    monkeypatch.setattr("aucsketch.cohorts.cohort._PART", 3 * 8)
    assert four_predictions().snapshot().profile(30) == whole
    assert np.frombuffer(whole.packed).reshape(4, -1).sum(axis=1) == pytest.approx([2, 1 + 1 / 3] * 2)


@pytest.mark.parametrize("share", [0, 0.05, 0.95, 1])
def test_a_tally_is_that_of_every_row_whichever_class_is_rare(share):
    rng, cohort = np.random.default_rng(2), Cohort("v", 0, 1, False)
    score, label = rng.integers(0, 300, 500) / 300, rng.random(500) < share
    cohort.add_labels(score, np.where(label, POSITIVE, NEGATIVE), np.zeros(500))
    found = cohort.snapshot().tally(1)
    assert msgspec.structs.asdict(found) == pytest.approx(msgspec.structs.asdict(tally(score, label)))


def test_a_profile_is_the_same_in_slices(monkeypatch):
    rng, cohort = np.random.default_rng(3), Cohort("v", 0, 1)
    cohort.add_scores(score := rng.integers(0, 300, 500) / 300)
    cohort.add_labels(score[:100], np.full(100, POSITIVE), rng.uniform(0, 30, 100))
    whole = restored(cohort).snapshot().profile(20)
    monkeypatch.setattr("aucsketch.cohorts.profile._SLICE", 7)
    assert cohort.snapshot().profile(20) == whole
