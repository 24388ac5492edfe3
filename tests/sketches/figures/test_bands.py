"""Score bands, their test, and scorecard points."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from aucsketch.figures import Options, Scorecard, binary_figures, calibration_bins, score_bands
from aucsketch.figures.beta import beta_cdf
from aucsketch.figures.probability import chances
from aucsketch.table import ScoreTable
from tests.sketches.figures.oracles import sample, seeds, table_of

CARD = Scorecard(points=600, odds=50, pdo=20)


@given(seeds, st.integers(1, 400), st.booleans(), st.booleans())
def test_each_band_describes_the_pairs_between_its_bounds(seed, size, weighted, flipped):
    raw, label, weight = sample(np.random.default_rng(seed), size, weighted)
    bands = score_bands(ScoreTable.from_pairs(-raw if flipped else raw, label, weight), Options(flipped=flipped))
    weight = weight if weighted else np.ones(size)
    inside = [(band.lower <= raw) & (raw <= band.upper) for band in bands]
    assert (np.sum(inside, axis=0) == 1).all()
    assert [band.lower for band in bands] == sorted((band.lower for band in bands), reverse=not flipped)
    for band, rows in zip(bands, inside, strict=True):
        own = weight[rows]
        observed = np.average(label[rows], weights=own)
        expected = np.average(1 - raw[rows] if flipped else raw[rows], weights=own)
        effective = own.sum() ** 2 / (own**2).sum()
        assert (band.lower, band.upper) == (raw[rows].min(), raw[rows].max())
        assert (band.count, band.positives) == pytest.approx((own.sum(), own @ label[rows]))
        assert (band.observed_rate, band.expected_rate) == pytest.approx((observed, expected))
        posterior = stats.beta(effective * observed + 0.5, effective * (1 - observed) + 0.5)
        assert band.p_value == pytest.approx(posterior.cdf(expected), abs=1e-7)
        assert band.lift == (pytest.approx(observed / np.average(label, weights=weight)) if label.any() else None)


@pytest.mark.parametrize(
    ("scores", "counts"),
    [
        pytest.param(np.arange(1000), [100] * 10, id="deciles"),
        pytest.param(np.arange(350) % 35, [10] * 35, id="grades"),
        pytest.param(np.arange(30), [3] * 10, id="few pairs are not grades"),
        pytest.param(np.arange(1000).clip(699), [100, 100, 100, 700], id="a large tie"),
        pytest.param(np.arange(0), [], id="empty"),
    ],
)
def test_how_bands_are_cut(scores, counts):
    bands = score_bands(table_of(scores[::2], scores[1::2]), Options())
    assert [band.count for band in bands] == counts
    assert all(band.expected_rate is None and band.p_value is None for band in bands)


@pytest.mark.parametrize("count", [1, 30, 10**4, 10**7])
@pytest.mark.parametrize("rate", [0, 0.001, 0.5, 1])
def test_the_beta_distribution_is_scipys(count, rate):
    a, b = count * rate + 0.5, count * (1 - rate) + 0.5
    for x in [0, 1e-9, 0.3, 1, *special.betaincinv(a, b, [1e-12, 0.01, 0.49, 0.51, 0.99])]:
        assert beta_cdf(x, a, b) == pytest.approx(special.betainc(a, b, x), rel=1e-6, abs=1e-300)


def test_points_give_the_odds_that_the_scorecard_states():
    points = np.array([580.0, 600, 620])
    bad, good = chances(-points, Options(flipped=True, scorecard=CARD))
    assert good / bad == pytest.approx([25, 50, 100])
    good, bad = chances(points, Options(scorecard=CARD))
    assert good / bad == pytest.approx([25, 50, 100])


@pytest.mark.parametrize("size", [200, 3000])
def test_points_and_their_probabilities_give_the_same_figures_and_picture(size):
    rng = np.random.default_rng(0)
    points = rng.normal(540, 40, size).round(2)
    chance = 1 / (1 + 50 * 2 ** ((points - 600) / 20))
    label = rng.random(size) < chance
    ours = ScoreTable.from_pairs(-points, label), Options(flipped=True, scorecard=CARD)
    plain = ScoreTable.from_pairs(chance, label), Options()
    assert binary_figures(*ours) == pytest.approx(binary_figures(*plain))
    for one, other in zip(calibration_bins(*ours), calibration_bins(*plain), strict=True):
        assert (one.lower, one.upper, one.predicted) == pytest.approx((other.lower, other.upper, other.predicted))
    assert score_bands(*ours)[0].lower == points.min()


def test_extreme_points_are_certain():
    with np.errstate(all="raise"):
        found = binary_figures(table_of([1e308], [-1e308]), Options(scorecard=Scorecard(600, 50, 0.1)))
    assert found["brier"] == pytest.approx(0)


@pytest.mark.parametrize("scale", [(np.nan, 50, 20), (600, 0, 20), (600, 50, -20)])
def test_an_impossible_scorecard_is_refused(scale):
    with pytest.raises(ValueError, match="a scorecard needs"):
        Scorecard(*scale)
