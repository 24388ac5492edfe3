import msgspec
import numpy as np
import pytest

from aucsketch.drift.calibration import Calibration
from aucsketch.drift.expected import Expected
from aucsketch.table import ScoreTable
from tests.support.drifting import cuts, simulate


def calibrated(pairs):
    return Calibration.of(ScoreTable.from_pairs(pairs.score, pairs.label))


def test_a_cut_off_fires_and_clears_however_it_is_cut_or_saved(rng, restored):
    calibration, score = calibrated(simulate(rng, 50_000)), simulate(rng, 60_007).score
    score[20_000:35_000] = rng.choice(score[score > 0.6], 15_000)
    whole, pieces, changes = Expected(), Expected(), []
    fire, clear = whole.update(score, calibration, 0.02)
    assert 18_000 < fire.onset <= fire.event < 24_000
    assert 35_000 < clear.event < 44_000
    for rows in cuts(rng, len(score), 9000):
        changes += pieces.update(score[rows], calibration, 0.02)
        pieces = restored(pieces)
    assert (changes, pieces) == ([fire, clear], whole)
    assert whole.estimate(calibration) == calibration.expect(score[-4007:])
    assert len(msgspec.msgpack.encode(whole)) < 900


@pytest.mark.parametrize(
    ("size", "prevalence", "min_drop"), [(50_000, 0.1, 0.001), (200_000, 0.002, 0.02), (200, 0.2, 0.02)]
)
def test_unchanged_scores_never_fire(rng, size, prevalence, min_drop):
    calibration, detector = calibrated(simulate(rng, size, prevalence=prevalence)), Expected()
    assert detector.update(simulate(rng, 1_000_000, prevalence=prevalence).score, calibration, min_drop) == []
    assert abs(detector.drop) < 0.05


def test_the_error_of_a_drop_is_its_spread(rng):
    drops, errors = [], []
    for _ in range(150):
        calibration, score = calibrated(simulate(rng, 5000)), simulate(rng, 8000).score
        score = score[score > 0]
        drops.append(calibration.drop_from_mix(calibration.expect(score).auc))
        errors.append(
            calibration.drop_error(np.bincount(calibration.step_of(score), minlength=len(calibration.steps.rate)))
        )
    assert 0.8 < np.mean(errors) / np.std(drops) < 1.5


def test_a_stuck_score_fires(rng):
    (fire,) = Expected().update(np.full(5000, -9.0), calibration := calibrated(simulate(rng, 5000)), 0.02)
    assert fire.size == pytest.approx(calibration.auc - 0.5)


def test_another_calibration_starts_the_count_again(rng):
    one, other, detector = calibrated(simulate(rng, 500)), calibrated(simulate(rng, 5000)), Expected()
    detector.update(rng.standard_normal(5000), one, 0.02)
    assert detector.estimate(other) is None
    detector.update(score := rng.standard_normal(100), other, 0.02)
    assert (detector.seen, detector.estimate(other)) == (5100, other.expect(score))
