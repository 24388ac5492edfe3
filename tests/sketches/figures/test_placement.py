import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.figures import Options, binary_figures
from aucsketch.figures.placement import grouped_auc, placements, worst_first
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable


def frame_of(seed, classes=2):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 150))
    weight = rng.integers(1, 9, count) / 4 if seed % 2 else np.ones(count)
    frame = pd.DataFrame({"group": 5 * rng.integers(0, 12, count), "label": rng.integers(0, classes, count)})
    return frame.assign(weight=weight), rng.integers(0, 12, (count, classes)) / 8


def by_every_comparison(frame, score):
    found = []
    for row in frame.itertuples():
        other = ((frame.group == row.group) & (frame.label != row.label)).to_numpy()
        won = (np.sign(score[row.Index] - score[other]) * (1 if row.label else -1) + 1) / 2
        found.append(np.average(won, weights=frame.weight[other]) if other.any() else np.nan)
    return found


@pytest.mark.parametrize("seed", range(10))
def test_placements_are_those_of_every_comparison_within_the_group(seed):
    frame, scores = frame_of(seed)
    weight = frame.weight.to_numpy() if seed % 2 else None
    found = placements(scores[:, 0], frame.label.to_numpy(bool), weight, frame.group.to_numpy())
    np.testing.assert_allclose(found, by_every_comparison(frame, scores[:, 0]), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_grouped_auc_is_scikit_learns_for_each_group_weighted_by_size(seed, classes):
    frame, scores = frame_of(seed, classes)
    means = []
    for index in [1] if classes == 2 else range(classes):
        groups = [rows for _, rows in frame[frame.group > 0].groupby("group") if (rows.label == index).nunique() == 2]
        aucs = [roc_auc_score(g.label == index, scores[g.index, index], sample_weight=g.weight) for g in groups]
        means.append(np.average(aucs, weights=list(map(len, groups))))
    score, label = (scores[:, 1], frame.label.to_numpy(bool)) if classes == 2 else (scores, frame.label.to_numpy())
    pairs = Pairs(score, label, np.zeros(len(frame)), weight=frame.weight.to_numpy())
    pairs.group = frame.group.to_numpy(np.uint64)
    assert grouped_auc(pairs) == pytest.approx(np.mean(means), abs=1e-12)


def test_grouped_auc_needs_a_group_with_both_classes():
    pairs = Pairs(np.array([0.9, 0.1]), np.array([True, False]), np.zeros(2), group=np.array([1, 2], np.uint64))
    assert grouped_auc(pairs) is grouped_auc(pairs[:0]) is None


def test_the_worst_positive_is_the_worst_on_its_own_scale():
    score = np.array([0.3, 0.1, 0.2, 500, 600, 700, 400])
    pairs = Pairs(score, np.array([1, 0, 1, 1, 0, 1, 0], bool), np.zeros(7))
    assert score[worst_first(pairs, (score > 1).astype(int))].tolist() == [500, 0.2, 0.3, 700, 600, 400, 0.1]


def test_a_rare_events_overestimate_shows_in_the_ratio_and_hardly_in_the_error():
    table = ScoreTable.from_pairs(np.full(1000, 0.022), np.arange(1000) < 10)
    found = binary_figures(table, Options())
    assert (found["calibration_ratio"], found["calibration_error"]) == pytest.approx((2.2, 0.012))
