import numpy as np
import pytest
from pytest import approx
from scipy.stats import t

from aucsketch.drift.blocks import Blocker
from aucsketch.drift.growth import floor_of
from aucsketch.drift.reference import Reference
from aucsketch.drift.sequential import Sequential
from aucsketch.pairs import Pairs
from tests.support.drifting import cuts, simulate, sliding


def fit_of(pairs):
    return Reference.from_pairs(pairs.score, pairs.label).fit


def watch(detector, pairs, fit):
    """The changes, and each pair at which the reference grew with what it became."""
    steps = []
    changes = detector.update(pairs.score, pairs.label, fit, 0.02, 1e6, on_growth=lambda *step: steps.append(step))
    return changes, steps


def test_it_becomes_the_mean_of_all_calm_blocks(rng):
    first, later = simulate(rng, 10_000), simulate(rng, 200_000)
    changes, steps = watch(Sequential(grown=(fit := fit_of(first))), later, fit)
    event, grown = steps[-1]
    blocks = np.concatenate([Blocker().cut(part.score, part.label)[0] for part in (first, later[:event])])
    assert (changes, grown.blocks, grown.mean) == ([], len(blocks), approx(blocks.mean()))
    assert event > 130_000
    assert floor_of(fit, grown, 0.02) > fit.floor(0.02) + 0.005


def test_a_fall_and_a_better_model_are_left_out(rng):
    fit = fit_of(simulate(rng, 20_000))
    pairs = Pairs.concat([simulate(rng, 40_000, auc) for auc in (0.8, 0.9, 0.9, 0.85, 0.85)])
    changes, _ = watch(detector := Sequential(grown=fit), pairs, fit)
    assert [change.kind for change in changes] == ["fire", "clear"]
    assert fit.blocks + 800 < detector.grown.blocks < fit.blocks + 1600
    assert detector.grown.mean == approx(0.85, abs=0.006)


@pytest.mark.parametrize("per_hundredth", [10_000, 100_000, 1_000_000])
def test_a_slide_cannot_drag_it_down(rng, per_hundredth):
    first = simulate(rng, 50_000)
    fit, pairs = fit_of(first), sliding(rng, 0, 2 * per_hundredth + 40_000, per_hundredth)
    changes, steps = watch(Sequential(grown=fit), pairs, fit)
    blocks = Blocker().cut(first.score, first.label)[0]
    bound = blocks.mean() - t.ppf(0.99, len(blocks) - 1) * blocks.std(ddof=1) / len(blocks) ** 0.5
    references = [fit, *(grown for _, grown in steps)]
    assert min(grown.mean for grown in references) > bound - 0.0002  # The real bound is taken on the logit scale.
    assert min(floor_of(fit, grown, 0.02) for grown in references) >= fit.floor(0.02)
    assert changes[0].event <= 1.05 * watch(Sequential(), pairs, fit)[0][0].event
    assert 0.01 * changes[0].event / per_hundredth < (0.04 if per_hundredth == 10_000 else 0.02)


def test_a_slide_that_is_never_noticed_stops_at_the_bound(rng):
    """With no budget for alarms, every block joins the reference for a long time."""
    fit, pairs = fit_of(simulate(rng, 50_000)), sliding(rng, 0, 1_000_000, 200_000)
    detector = Sequential(grown=fit)
    assert detector.update(pairs.score, pairs.label, fit, 0.02, 1e300) == []
    assert (detector.grown.mean, floor_of(fit, detector.grown, 0.02)) == (fit.floor(0.0), fit.floor(0.02))


def test_cuts_and_saves_change_nothing(rng, restored):
    fit = fit_of(simulate(rng, 3000))
    pairs = Pairs.concat([simulate(rng, 20_000, auc) for auc in (0.85, 0.7, 0.85, 0.85)])
    whole, pieces, changes, steps = Sequential(grown=fit), Sequential(grown=fit), [], []
    expected = watch(whole, pairs, fit)
    for rows in cuts(rng, len(pairs), 3000):
        found = watch(pieces, pairs[rows], fit)
        changes, steps, pieces = changes + found[0], steps + found[1], restored(pieces)
    assert ((changes, steps), pieces) == (expected, whole)
    assert steps[0][0] < changes[0].event < changes[1].event < steps[-1][0]


def test_a_small_fall_is_caught_sooner(rng):
    delays = []
    for _ in range(30):
        fit, pairs = fit_of(simulate(rng, 12_000, prevalence=0.5)), simulate(rng, 30_000, 0.83, 0.5)
        found = [watch(Sequential(grown=grown), pairs, fit)[0] for grown in (fit, None)]
        delays.append([changes[0].event if changes else len(pairs) for changes in found])
    growing, fixed = np.mean(delays, axis=0)
    assert growing < 0.85 * fixed
