import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.figures import Options, binary_figures
from aucsketch.pairs import Pairs
from aucsketch.table import ScoreTable
from aucwatch.clock import Clock
from aucwatch.config.model import DAY, HOUR, Drift
from aucwatch.export.view import View
from aucwatch.monitor.commands import Forget, Tick
from aucwatch.page import timeline
from aucwatch.page.timeline import Point, Series
from tests.support.drifting import simulate

NO_SIGNALS = Drift(enabled=False)


def test_points_have_the_auc_and_interval_that_the_window_had(watched, rng):
    model, pairs = watched(), simulate(rng, 6000)
    for start in range(0, 6000, 500):
        model.send(pairs[start : start + 500])
    past = model.past()
    assert past["pairs"].tolist() == [*range(500, 6001, 500), 6000]
    assert np.isnan(past["time"]).all()
    assert not past["estimated"].any()
    for seen, auc, lower in zip(past["pairs"], past["auc"], past["lower"], strict=True):
        held = pairs[max(seen - 2000, 0) : seen]
        assert auc == pytest.approx(roc_auc_score(held.label, held.score), abs=6e-5)
        exact = binary_figures(ScoreTable.from_pairs(held.score, held.label), Options())
        assert lower == pytest.approx(exact["auc_lower"], abs=6e-5)


def test_a_large_window_is_seldom_swept_and_its_estimated_intervals_are_close(watched, rng, monkeypatch):
    monkeypatch.setattr(timeline, "_ALLOWANCE", 0)
    model, pairs = watched(40_000, drift=NO_SIGNALS), simulate(rng, 120_000)
    model.send(pairs[:40_000])
    for start in range(40_000, 120_000, 2000):
        model.send(pairs[start : start + 2000])
    past = model.past()
    assert 3 <= np.count_nonzero(past["estimated"] == 0) <= 6
    for seen, auc, lower, upper in zip(past["pairs"], past["auc"], past["lower"], past["upper"], strict=True):
        held = pairs[seen - 40_000 : seen]
        exact = binary_figures(ScoreTable.from_pairs(held.score, held.label), Options())
        assert auc == pytest.approx(exact["auc"], abs=6e-5)
        assert upper - lower == pytest.approx(exact["auc_upper"] - exact["auc_lower"], rel=0.05)


def test_a_weighted_window_is_never_estimated(watched, rng, monkeypatch):
    monkeypatch.setattr(timeline, "_ALLOWANCE", 0)
    model, plain = watched(weighted=True), simulate(rng, 10_000)
    pairs = Pairs(plain.score, plain.label, plain.time, weight=rng.uniform(1, 50, 10_000))
    for start in range(0, 10_000, 500):
        model.send(pairs[start : start + 500])
    past = model.past()
    assert 3 < len(past["auc"]) < 10
    for seen, auc in zip(past["pairs"], past["auc"], strict=True):
        held = pairs[max(seen - 2000, 0) : seen]
        assert auc == pytest.approx(roc_auc_score(held.label, held.score, sample_weight=held.weight), abs=6e-5)


def test_a_quiet_spell_is_flat_and_costs_one_point(watched, rng):
    model = watched(live=True)
    model.send(simulate(rng, 2000, auc=0.9), now=100.0)
    for now in range(101, 200):
        model.engine.apply(Tick(Clock(now)))
        model.timeline.sample(View(model.engine))
    model.send(simulate(rng, 2000, auc=0.6), now=200.0)
    past = model.past()
    assert past["time"].tolist() == [100, 199, 200, 200]
    assert past["auc"][0] == past["auc"][1] > past["auc"][2]


def test_a_deleted_version_starts_afresh(watched, rng):
    model = watched()
    for _ in range(3):
        model.send(simulate(rng, 300))
    model.engine.apply(Forget(("m",), None))
    model.send(simulate(rng, 100))
    assert model.past()["pairs"].tolist() == [100, 100]


def test_many_segments_share_a_bounded_number_of_points(watched, rng, monkeypatch):
    monkeypatch.setattr(timeline, "_POINTS_IN_ALL", 400)
    model = watched(segments=("shop",), drift=NO_SIGNALS)
    for _ in range(100):
        model.send(simulate(rng, 200, prevalence=0.5), shop=rng.integers(10, size=200).astype(str))
    assert len(model.past()["auc"]) == 101
    assert 10 < len(model.past(segment="shop=3")["auc"]) <= 41


def thinned(points, live):
    series = Series()
    for point in points:
        series.add(point)
        if len(series) > 300:
            series.thin(300, live)
    return {name: np.array(column) for name, column in series.columns(points[-1]).items()}


def test_thinning_keeps_the_ends_a_brief_dip_and_a_gap(rng):
    auc = rng.normal(0.8, 0.01, 20_000)
    auc[777], auc[5000:5500] = 0.5, np.nan
    past = thinned([Point(np.nan, seen, value) for seen, value in enumerate(auc)], live=False)
    assert past["pairs"][[0, -1]].tolist() == [0, 19_999]
    assert past["pairs"][np.nanargmin(past["auc"])] == 777
    assert np.isnan(past["auc"]).any()
    assert np.diff(past["pairs"]).max() < 20_000 / 30


def test_a_live_series_keeps_the_last_hour_in_detail_and_the_month_in_outline(rng):
    times = np.arange(0, 30 * DAY, 60)
    past = thinned([Point(time, 0, rng.normal(0.8, 0.01)) for time in times], live=True)
    assert np.count_nonzero(past["time"] > times[-1] - HOUR) >= 30
    assert np.count_nonzero(past["time"] < 15 * DAY) >= 8
