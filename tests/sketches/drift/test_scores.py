import subprocess
import sys

import msgspec
import numpy as np
import pytest
from scipy.stats import percentileofscore

from aucsketch.drift.baseline import Sample, Scale
from aucsketch.drift.reference import Goal
from aucsketch.drift.scores import Scores
from tests.support.drifting import cuts

AUTO = Goal()


def watch(detector, score, goal=AUTO):
    return detector.update(score, np.full(len(score), np.nan), goal)


@pytest.mark.parametrize("decimals", [0, 1, 12])
def test_quantiles_are_mid_ranks(rng, decimals):
    baseline, sample = rng.standard_normal(50_000).round(decimals), Sample()
    sample.extend(baseline)
    probes = np.concatenate([baseline[:200], [-99, 99]])
    expected = percentileofscore(baseline, probes, "mean") * 10
    assert abs(Scale.of(sample.scores()).rank(probes) - expected).max() <= 8


@pytest.mark.parametrize(("shift", "spread"), [(0.4, 1), (0, 1.5)])
def test_a_shift_fires_and_clears_however_it_is_cut_or_saved(rng, restored, shift, spread):
    score = rng.standard_normal(120_007)
    score[90_000:100_000] = score[90_000:100_000] * spread + shift
    whole, pieces, changes = Scores(), Scores(), []
    fire, clear = watch(whole, score)
    assert 88_000 < fire.onset < 90_000 < fire.event < 92_000
    assert 100_000 < clear.event < 102_500
    for rows in cuts(rng, len(score), 3000):
        changes += watch(pieces, score[rows])
        pieces = restored(pieces)
    assert (changes, pieces) == ([fire, clear], whole)
    assert len(msgspec.msgpack.encode(whole)) < 7000


def test_psi_matches_the_definition(rng):
    first, later, detector = rng.standard_normal(50_000), rng.standard_normal(2000) + 0.15, Scores()
    watch(detector, np.concatenate([first, later]))
    now = (np.bincount(np.digitize(later, np.quantile(first, np.arange(1, 10) / 10))) + 0.5) / 2005
    assert detector.psi == pytest.approx(((now - 0.1) * np.log(now / 0.1)).sum(), rel=0.05)


def test_a_slide_too_slow_for_adwin_fires(rng):
    score = rng.standard_normal(5_000_000) + np.linspace(0, 0.35, 5_000_000)
    assert [change.kind for change in watch(Scores(), score)] == ["fire"]


def test_adwin_overrules_a_psi_that_repeats_have_inflated(rng):
    detector = Scores()
    watch(detector, rng.standard_normal(50_000))
    watch(detector, rng.standard_normal(20_000).repeat(5))
    changes, high = [], 0
    for _ in range(1000):
        changes += watch(detector, rng.standard_normal(40).repeat(5))
        high += detector.psi >= detector.baseline.threshold
    assert high >= 3
    assert changes == []


def test_a_constant_or_extreme_baseline():
    score = np.repeat([np.finfo(float).max, -1.0], 5000)
    assert [change.kind for change in watch(Scores(), score, Goal(pairs=10))] == ["fire"]


def test_a_long_baseline_is_learned_in_bounded_space(rng):
    detector, time = Scores(), 1e9 + np.arange(1_000_001.0)
    detector.update(rng.random(1_000_000), time[:-1], Goal(0, 0, 1e6))
    assert detector.baseline is None
    assert len(msgspec.msgpack.encode(detector)) < 230_000
    detector.update(rng.random(1), time[-1:], Goal(0, 0, 1e6))
    assert detector.baseline is not None


def test_quiet_traffic_never_imports_river():
    script = """
import sys, numpy
from aucsketch.drift.scores import Goal, Scores
score, detector = numpy.random.default_rng(1).random(1_000_000), Scores()
detector.update(score, score, Goal())
assert detector.psi and "river" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
