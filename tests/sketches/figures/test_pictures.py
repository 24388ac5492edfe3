import sys
from unittest import mock

import msgspec
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve, roc_curve

from aucsketch.figures import Histogram, Options, binary_figures, calibration_bins, curves, histogram, sweep
from aucsketch.table import ScoreTable
from tests.sketches.figures.oracles import sample, seeds, table_of


def drawn(seed, size, weighted, flipped):
    raw, label, weight = sample(np.random.default_rng(seed), size, weighted)
    assume(0 < label.sum() < size)
    return raw, label, weight, ScoreTable.from_pairs(-raw if flipped else raw, label, weight)


@given(seeds, st.booleans())
def test_curves_that_fit_are_scikit_learns(seed, weighted):
    score, label, weight, table = drawn(seed, 50, weighted, False)
    found = curves(table, Options(), len(table.score) + 4)
    fpr, tpr, threshold = roc_curve(label, score, sample_weight=weight, drop_intermediate=False)
    np.testing.assert_allclose([found.roc.fpr, found.roc.tpr], [fpr, tpr])
    assert found.roc.threshold == [None, *threshold[1:]]
    precision, recall, _ = precision_recall_curve(label, score, sample_weight=weight)
    ours = found.precision_recall
    np.testing.assert_allclose([ours.precision, ours.recall], [precision[-2::-1], recall[-2::-1]])


@given(seeds, st.booleans(), st.booleans())
def test_deploying_a_points_threshold_gives_that_point(seed, weighted, flipped):
    *_, table = drawn(seed, 60, weighted, flipped)
    found = curves(table, Options(flipped=flipped), 12)
    roc, recall = found.roc, found.precision_recall
    for cutoffs, columns in [
        (roc.threshold, {"fpr": roc.fpr, "tpr": roc.tpr}),
        (recall.threshold, {"tpr": recall.recall, "precision": recall.precision}),
    ]:
        for index, cutoff in enumerate(cutoffs):
            deployed = binary_figures(table, Options(threshold=9 if cutoff is None else cutoff, flipped=flipped))
            assert [deployed[key] for key in columns] == pytest.approx([c[index] for c in columns.values()])


@given(seeds, st.booleans(), st.integers(4, 60), st.sampled_from([37, 10_000]))
def test_thinning_keeps_its_bound_and_the_shape(seed, weighted, limit, slice_rows):
    *_, table = drawn(seed, 500, weighted, False)
    whole = curves(table, Options(), 501)
    with mock.patch.object(sweep, "SLICE_ROWS", slice_rows):
        thin = curves(table, Options(), limit)
    assert max(len(thin.roc.fpr), len(thin.precision_recall.recall)) <= limit
    assert (thin.roc.fpr[0], thin.roc.tpr[0], thin.roc.fpr[-1], thin.roc.tpr[-1]) == (0, 0, 1, 1)
    distance = np.add(whole.roc.fpr, whole.roc.tpr)[:, None] - np.add(thin.roc.fpr, thin.roc.tpr)
    assert np.abs(distance).min(axis=1).max() <= 2 / (limit // 2)
    recall, precision = np.array(thin.precision_recall.recall), np.array(thin.precision_recall.precision)
    for x, y in zip(whole.precision_recall.recall, whole.precision_recall.precision, strict=True):
        near = precision[np.abs(recall - x) <= 1 / (limit // 4) + 1e-12]
        assert near.min() - 1e-12 <= y <= near.max() + 1e-12


@given(seeds, st.booleans())
def test_calibration_bins_are_scikit_learns_by_quantile(seed, flipped):
    rng = np.random.default_rng(seed)
    raw, label = rng.beta(1, 30, 80), rng.random(80) < 0.3
    bins = calibration_bins(ScoreTable.from_pairs(-raw if flipped else raw, label), Options(flipped=flipped))
    expected = calibration_curve(label, 1 - raw if flipped else raw, n_bins=10, strategy="quantile")
    np.testing.assert_allclose([[b.observed for b in bins], [b.predicted for b in bins]], expected)
    assert sum(b.weight for b in bins) == 80
    assert all(b.lower - 1e-12 <= b.predicted <= b.upper + 1e-12 for b in bins)


@given(seeds, st.booleans(), st.booleans(), st.integers(1, 30))
def test_histograms_are_numpys(seed, weighted, flipped, bins):
    raw, label, weight, table = drawn(seed, 80, weighted, flipped)
    assume(raw.min() < raw.max())
    found = histogram(table, Options(flipped=flipped), bins)
    assert found.edges == np.histogram_bin_edges(raw, bins).tolist()
    for counts, side in ((found.positive, label), (found.negative, ~label)):
        assert counts == pytest.approx(np.histogram(raw, found.edges, weights=side * (weight if weighted else 1))[0])


@pytest.mark.parametrize(
    "scores", [[-sys.float_info.max, sys.float_info.max], [0, 1e308], [1e308] * 2, [0, 5e-324], [1, 1 + 2**-52]]
)
@pytest.mark.parametrize("flipped", [False, True])
def test_extreme_scores_give_finite_pictures(scores, flipped):
    table, options = table_of(scores[1:], scores[:1]), Options(flipped=flipped)
    with np.errstate(over="raise", invalid="raise"):
        found = histogram(table, options, 30)
    assert np.isfinite(found.edges).all()
    assert found.edges == sorted(found.edges)
    assert (sum(found.positive), sum(found.negative), len(found.positive)) == (1, 1, len(found.edges) - 1)
    for picture in (found, curves(table, options, 10)):
        assert msgspec.json.decode(msgspec.json.encode(picture), type=type(picture)) == picture


def test_pictures_of_too_little():
    assert histogram(table_of([3], [3, 3]), Options(), 20) == Histogram([3, 3], [1], [2])
    assert histogram(table_of([], []), Options(), 20) == Histogram([], [], [])
    assert calibration_bins(table_of([], []), Options()) == calibration_bins(table_of([3], [0]), Options()) == []
    assert curves(table_of([0.5], []), Options(), 10).roc.tpr == []
    with pytest.raises(ValueError, match="at least 4 points"):
        curves(table_of([1], [0]), Options(), 3)
    with pytest.raises(ValueError, match="at least 1 bin"):
        histogram(table_of([1], [0]), Options(), 0)
