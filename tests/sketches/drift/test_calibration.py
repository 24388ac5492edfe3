import msgspec
import numpy as np
import pandas as pd
import pytest
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import roc_auc_score

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.isotonic import isotonic_runs
from aucsketch.table import ScoreTable
from tests.support.drifting import simulate
from tests.support.expecting import by_scikit_learn
from tests.support.outside import shared_data


def fitted(score, label, weight=None):
    return Calibration.of(ScoreTable.from_pairs(np.asarray(score, float), np.asarray(label, bool), weight))


@pytest.mark.parametrize("worst_case", [False, True])
def test_runs_are_those_of_scikit_learn(rng, worst_case):
    rate, total = np.linspace(0, 1, 3000), rng.uniform(1, 5, 3000)
    if worst_case:
        rate[-1], total[-1] = 0.3, 5000
    else:
        rate = 1.0 * (rng.random(3000) < rate)
    start = isotonic_runs(rate * total, total, 3000)
    pooled = np.add.reduceat(rate * total, start) / np.add.reduceat(total, start)
    expected = IsotonicRegression().fit_transform(np.arange(3000), rate, sample_weight=total)
    assert pooled.repeat(np.diff(start, append=3000)) == pytest.approx(expected)
    assert len(isotonic_runs(rate * total, total, 10)) == 10


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("size", "setting"), [(300, {}), (200_000, {"prevalence": 0.01}), (5000, {"distinct": 8})])
def test_it_agrees_with_scikit_learn_in_a_kilobyte(rng, restored, size, setting, weighted):
    first, later = simulate(rng, size, **setting), simulate(rng, 10_000, **setting)
    later = later[later.score >= np.median(later.score)]
    weights = [rng.uniform(0.1, 3, len(pairs)) if weighted else None for pairs in (first, later)]
    calibration = restored(fitted(first.score, first.label, weights[0]))
    expected = by_scikit_learn(first.score, first.label, later.score, weights[0], weights[1] if weighted else 1.0)
    table = ScoreTable.from_pairs(later.score, later.label, weights[1])
    assert calibration.expect(table).auc == pytest.approx(expected, abs=0.003)
    assert weighted or calibration.expect(later.score) == pytest.approx(calibration.expect(table))
    assert calibration.is_sound
    assert len(msgspec.msgpack.encode(calibration)) < 1100


def test_census():
    frame = pd.read_csv(shared_data("census.csv.gz"))
    score, label = frame.score.to_numpy(), frame.label.to_numpy()
    calibration = fitted(score[:50_000], label[:50_000])
    chunks = [slice(start, start + 5000) for start in range(50_000, len(score) - 4999, 5000)]
    errors = [calibration.expect(score[rows]).auc - roc_auc_score(label[rows], score[rows]) for rows in chunks]
    assert np.abs(errors).mean() <= 0.0045


@pytest.mark.parametrize(("reference", "window"), [(500, 5000), (10_000, 500), (5000, 5000)])
def test_the_interval_covers_the_auc_that_comes(rng, reference, window):
    inside = []
    for _ in range(200):
        first, later = simulate(rng, reference), simulate(rng, window)
        estimate = fitted(first.score, first.label).expect(later.score)
        inside.append(estimate.lower <= roc_auc_score(later.label, later.score) <= estimate.upper)
    assert 0.91 <= np.mean(inside) < 1


def test_the_reference_itself_has_no_drop_from_its_mix(rng):
    first = simulate(rng, 300)
    calibration = fitted(first.score, first.label)
    assert calibration.optimism > 0.005
    assert calibration.auc - calibration.optimism == pytest.approx(roc_auc_score(first.label, first.score))
    assert calibration.drop_from_mix(calibration.expect(first.score).auc) == pytest.approx(0, abs=1e-9)
    parts = [calibration.drop_from_mix(calibration.auc - mix, 0.1) for mix in (-0.02, 0.04, 0.3)]
    assert parts == pytest.approx([0, 0.04, 0.1])


def test_scores_without_weights_take_those_of_their_step(rng):
    first, later = simulate(rng, 50_000), simulate(rng, 50_000)
    calibration = fitted(first.score, first.label, np.exp(first.score))
    real = roc_auc_score(later.label, later.score, sample_weight=np.exp(later.score))
    assert calibration.expect(later.score).auc == pytest.approx(real, abs=0.015)


def test_edge_cases():
    huge = np.finfo(float).max
    assert fitted([1, 2, 3], [0, 0, 1]) is None
    assert fitted([5] * 4, [0, 1, 0, 1]).expect(np.array([1.0, 9.0])).auc == pytest.approx(0.5)
    assert fitted([4, 3, 2, 1], [0, 0, 1, 1]).expect(np.arange(4.0)).lower == 0
    for low, high in (-huge, huge), (1.0, np.nextafter(1, 2)):
        perfect = fitted([low, low, high, high], [0, 0, 1, 1])
        assert perfect.expect(np.array([low, high])).auc == pytest.approx(1)
        assert perfect.expect(np.array([low, low])).auc == pytest.approx(0.5)
    assert perfect.expect(np.empty(0)) is perfect.expect(ScoreTable.merge([])) is None
    assert not msgspec.structs.replace(perfect, edges=b"").is_sound


@pytest.mark.parametrize(
    ("factor", "offset", "expected"), [(1, 0, True), (1, -1, True), (1, -0.5, False), (9, 0, False)]
)
def test_it_notes_probabilities(factor, offset, expected):
    assert fitted(np.array([0, 0.2, 0.7, 1]) * factor + offset, [0, 1, 0, 1]).probabilities is expected
