import numpy as np
import pytest

from aucsketch.drift.budget import Budget
from aucsketch.drift.fit import Fit
from aucsketch.drift.reference import Reference
from aucsketch.drift.sequential import Sequential
from aucsketch.pairs import Pairs
from tests.support.drifting import cuts, simulate


def fit_of(pairs):
    return Reference.from_pairs(pairs.score, pairs.label).fit


@pytest.mark.parametrize(("prevalence", "copies"), [(0.1, 1), (0.5, 1), (0.5, 30)])
def test_a_dip_fires_and_clears_however_it_is_cut_or_saved(rng, restored, prevalence, copies):
    fit = fit_of(simulate(rng, 50_000, 0.85, prevalence))
    pairs = Pairs.concat([simulate(rng, 30_000, auc, prevalence) for auc in (0.85, 0.7, 0.88, 0.88)])
    pairs = pairs[np.arange(len(pairs)).reshape(-1, 20)[::copies].repeat(copies, axis=0).ravel()]
    whole, pieces, changes = Sequential(), Sequential(), []
    expected = whole.update(pairs.score, pairs.label, fit, 0.02, 1e6)
    for rows in cuts(rng, len(pairs), 3000):
        changes += pieces.update(pairs.score[rows], pairs.label[rows], fit, 0.02, 1e6)
        pieces = restored(pieces)
    assert (changes, pieces) == (expected, whole)
    if copies > 1:
        assert whole.dependence.factor > 1.5
        return
    fire, clear = changes
    assert 29_000 < fire.onset < fire.event < 33_000
    assert fire.size == pytest.approx(0.15, abs=0.06)
    assert 60_000 < clear.event < 63_000


def test_the_budget_holds_at_the_floor_and_is_not_idle(rng):
    fit, alarms = Fit(1000, 0.8525, 0.01, 1.0, stated=True), 0
    for _ in range(100):
        pairs = simulate(rng, 30_000, fit.floor(0.02), 0.5)
        alarms += bool(Sequential().update(pairs.score, pairs.label, fit, 0.02, 100_000))
    assert 3 <= alarms <= 100 * 30_000 / 100_000


def test_a_perfect_reference_can_still_fire(rng):
    perfect = simulate(rng, 5000, prevalence=0.5)
    perfect.score = perfect.label + 0.0
    fit, worse, detector = fit_of(perfect), simulate(rng, 2000, 0.9, 0.5), Sequential()
    assert detector.update(perfect.score, perfect.label, fit, 0.02, 1e6) == []
    assert detector.update(worse.score, worse.label, fit, 0.02, 1e6)[0].kind == "fire"


@pytest.mark.parametrize("auc", [0.75, 0.8, 0.83])
def test_a_lasting_fall_is_one_episode_and_clears_about_as_fast_as_it_fired(rng, auc):
    times = []
    for _ in range(9):
        fit = fit_of(simulate(rng, 50_000, 0.85, 0.5))
        pairs = Pairs.concat([simulate(rng, 40_000, each, 0.5) for each in (auc, 0.85)])
        fire, clear = Sequential(grown=fit).update(pairs.score, pairs.label, fit, 0.02, 1e6)
        times.append((fire.event, clear.event - 40_000))
    fired, cleared = np.median(times, axis=0)
    assert 0 < cleared < 2 * fired


def test_a_fall_from_a_perfect_reference_does_not_flap(rng):
    perfect, worse = simulate(rng, 5000, prevalence=0.5), simulate(rng, 50_000, 0.9, 0.5)
    perfect.score = perfect.label + 0.0
    pairs = Pairs.concat([worse, perfect])
    _, clear = Sequential().update(pairs.score, pairs.label, fit_of(perfect), 0.02, 1e6)
    assert clear.event > len(worse)


def test_a_duration_is_the_pairs_over_that_span(rng, restored):
    time = 1e9 + np.arange(5_000_000) / 100
    whole, budget = Budget().update(time, 20_000), Budget()
    assert whole[[0, 999_999, 1_500_000, -1]] == pytest.approx([1e6, 1e6, 1.5e6, 2e6])
    for rows in cuts(rng, len(time), 300_000):
        assert (budget.update(time[rows], 20_000) == whole[rows]).all()
        budget = restored(budget)
    assert len(budget.marks) <= 65
    assert Budget().update(time * np.nan, 20_000)[-1] == 4_990_000
