import subprocess
import sys

import msgspec
import numpy as np
import pytest
from scipy.stats import percentileofscore

from aucsketch.drift.baseline import Sample, Scale
from aucsketch.drift.goal import Goal
from aucsketch.drift.scores import Baseline, Scores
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


PRINTED = np.array([-0.3, 0.1, 0.3, 0.5, 0.7, 0.9])
WIDENED = PRINTED.astype(np.float32).astype(np.float64)


@pytest.mark.parametrize(("first", "later"), [(WIDENED, PRINTED), (PRINTED, WIDENED)])
def test_tied_float32_scores_are_the_same_whether_widened_or_printed(rng, restored, first, later):
    picks, steady, changed = rng.integers(len(first), size=60_000), Scores(), Scores()
    watch(steady, first[picks])
    watch(changed, first[picks[:55_000]])
    changed = restored(changed)
    assert watch(changed, later[picks[55_000:]]) == []
    assert changed.psi == steady.psi
    assert watch(changed, later[picks[:5000]] + 1e-6), "a step that float32 can tell is still a shift"


def test_a_baseline_that_has_both_spellings_keeps_their_ranks(rng):
    baseline = rng.choice([*PRINTED, *WIDENED], 20_000)
    assert (
        abs(Scale.of(baseline).rank(baseline[:99]) - percentileofscore(baseline, baseline[:99], "mean") * 10).max() <= 1
    )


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


def kinds(changes):
    return [change.kind for change in changes]


def test_psi_against_a_reference_spread_evenly(rng):
    detector = Scores.against(Baseline.of(np.linspace(0, 1, 1000)), 0)
    assert (watch(detector, rng.uniform(0.5, 1, 1999)), detector.psi) == ([], None)
    (fire,) = watch(detector, rng.uniform(0.5, 1, 1))
    assert (fire.event, fire.onset) == (2000, 1)
    assert fire.size == detector.psi > 1


@pytest.mark.parametrize("size", [100, 30_000])
def test_psi_against_a_reference_matches_the_definition(rng, restored, size):
    first, later = rng.standard_normal(size), rng.standard_normal(6000) + 0.9
    assert Baseline.of(first) == Baseline.of(np.sort(first))
    whole, pieces, changes = Scores.against(Baseline.of(first), 7), Scores.against(Baseline.of(first), 7), []
    for rows in cuts(rng, len(later), 3000):
        changes += watch(pieces, later[rows])
        pieces = restored(pieces)
    assert (watch(whole, later), whole) == (changes, pieces)
    assert [change.event for change in changes] == [2007]
    edges = np.quantile(first, np.arange(1, 10) / 10, method="inverted_cdf")
    now = (np.bincount(np.digitize(later[-2000:], edges), minlength=10) + 0.5) / 2005
    assert whole.psi == pytest.approx(((now - 0.1) * np.log(now / 0.1)).sum(), rel=0.02)


@pytest.mark.parametrize("decimals", [0, 12])
@pytest.mark.parametrize("size", [100, 1000, 20_000])
def test_traffic_like_the_reference_does_not_fire(rng, size, decimals):
    for _ in range(10):
        baseline = Baseline.of(np.sort(rng.standard_normal(size).round(decimals)))
        assert watch(Scores.against(baseline, 0), rng.standard_normal(50_000).round(decimals)) == []
    assert Baseline.of(np.zeros(99)) is None


def test_a_stated_threshold_and_the_peak(rng):
    score = rng.standard_normal(80_000) + np.repeat([0, 0.3, 1, 0.6], [50_000, 10_000, 10_000, 10_000])
    detector = Scores()
    (fire,) = detector.update(score, score * np.nan, AUTO, 0.25)
    assert 60_000 < fire.event < 62_000
    assert 0.25 <= fire.size < detector.psi < 0.8 < detector.peak


@pytest.mark.parametrize(("shift", "swing", "day"), [(0.2, 0.2, 20_000), (0.25, 0.1, 20_000), (0.19, 0, 20_000)])
def test_one_shift_is_one_episode_through_the_daily_cycle(rng, restored, shift, swing, day):
    row = np.arange(400_000)
    score = rng.standard_normal(len(row)) + swing * np.sin(2 * np.pi * row / day)
    score[100_000:300_000] += shift
    whole, pieces, changes = Scores(), Scores(), []
    fire, clear = whole.update(score, row * 4.0, AUTO)
    assert 100_000 < fire.event < 120_000
    assert 300_000 < clear.event < 360_000
    for rows in cuts(rng, len(score), 60_000):
        changes += pieces.update(score[rows], row[rows] * 4.0, AUTO)
        pieces = restored(pieces)
    assert (changes, pieces) == ([fire, clear], whole)


@pytest.mark.parametrize(("seconds", "shift", "episodes"), [(1, 0.5, 2), (np.nan, 0.5, 2), (60, 0.5, 6), (1, 2, 6)])
def test_a_mild_episode_that_soon_comes_back_stays_open(rng, seconds, shift, episodes):
    score = rng.standard_normal(170_000)
    score[50_000:] += np.tile(np.repeat([shift, 0], 10_000), 6)
    assert kinds(Scores().update(score, np.arange(170_000.0) * seconds, AUTO)).count("fire") == episodes
