import json
import re
import subprocess
import sys

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucsketch.pairs import Pairs
from aucwatch.config.model import Drift, ReferenceSpec
from aucwatch.export import figures as windows
from aucwatch.export.view import View
from aucwatch.monitor.signals import DriftEvent
from aucwatch.monitor.signals.episodes import episodes_of
from aucwatch.page import html_report, report
from aucwatch.page.views import read_overview
from tests.support.drifting import simulate


def test_streams_are_listed_firing_first_and_then_by_drop(watched, rng):
    model = watched(reference=ReferenceSpec(auc=0.85))
    model.send(simulate(rng, 50, prevalence=0), version="one class")
    model.send(simulate(rng, 2000, auc=0.95), version="better")
    model.send(simulate(rng, 40, auc=0.3, prevalence=0.5), version="worst, but too few to fire")
    model.send(simulate(rng, 2000, auc=0.85), version="as ever")
    model.send(simulate(rng, 6000, auc=0.65), version="firing")
    rows = [row for row in read_overview(View(model.engine), [])["streams"] if row.version != "*"]
    assert [row.version for row in rows] == ["firing", "worst, but too few to fire", "as ever", "better", "one class"]
    assert [bool(row.firing) for row in rows] == [True, False, False, False, False]


def test_without_a_reference_a_backwards_model_is_worst_and_noise_in_the_drift_orders_nothing(watched, rng):
    model = watched(segments=("shop",), reference=ReferenceSpec(first_pairs=3000))
    shops = {"weak": (0.62, 0.68), "sound": (0.9, 0.89), "strong": (0.95, 0.94)}
    for period, size in enumerate([4000, 2000]):
        for name, areas in shops.items():
            model.send(simulate(rng, size, auc=areas[period], prevalence=0.3), shop=np.full(size, name))
    model.send(simulate(rng, 60, auc=0.08, prevalence=0.5), shop=np.full(60, "backwards"))
    rows = [row for row in read_overview(View(model.engine), [])["streams"] if row.segment and not row.firing]
    assert [row.segment for row in rows[:2]] == ["shop=backwards", "shop=weak"]
    assert rows[0].reference is None
    assert rows[1].auc > rows[1].reference


def test_the_model_as_a_whole_compares_only_pairs_of_one_version(watched, rng):
    model, first, second = watched(), simulate(rng, 1500, auc=0.9), simulate(rng, 500, auc=0.7)
    model.send(first, version="a")
    model.send(Pairs(second.score + 100, second.label, second.time), version="b")
    areas = [roc_auc_score(pairs.label, pairs.score) for pairs in (first, second)]
    pooled = np.average(areas, weights=[pairs.label.sum() * (~pairs.label).sum() for pairs in (first, second)])
    assert model.detail("*")["stream"].auc == pytest.approx(pooled)
    assert model.past(version="*")["auc"] == pytest.approx([areas[0], pooled, pooled], abs=6e-5)


def test_a_refresh_sweeps_only_the_windows_that_it_shows(watched, rng, monkeypatch):
    model = watched(segments=("shop",), drift=Drift(enabled=False))
    model.timeline.sample = lambda engine: None
    pairs, shop = simulate(rng, 30_000, prevalence=0.5), rng.integers(300, size=30_000).astype(str)
    model.send(pairs, shop=shop)
    sweeps, sweep = [], windows.binary_figures
    monkeypatch.setattr(windows, "binary_figures", lambda *given: sweeps.append(1) or sweep(*given))
    assert len(read_overview(View(model.engine), [])["streams"]) == 301
    assert not sweeps
    detail = model.detail()
    assert (len(sweeps), detail["segment_count"]) == (1 + len(detail["segments"]), 300)
    areas = sorted(roc_auc_score(pairs.label[shop == name], pairs.score[shop == name]) for name in np.unique(shop))
    assert [row.auc for row in detail["segments"]] == pytest.approx(areas[:40])


def test_each_fire_is_paired_with_its_own_clear():
    def event(signal, kind, number):
        return DriftEvent("m", "", "", signal, kind, number, None, None)

    found = episodes_of(
        [
            event("scores", "clear", 1),  # Its fire has been forgotten.
            event("level", "fire", 2),
            event("sequential", "fire", 3),
            event("sequential", "clear", 4),
            event("sequential", "fire", 5),
            event("sequential", "clear", 6),
        ]
    )
    assert [(one.fire.event, one.clear and one.clear.event) for one in found] == [(2, None), (3, 4), (5, 6)]


def saved_in(document):
    return json.loads(re.search(r'<script id="given" type="application/json">(.*?)</script>', document)[1])["saved"]


def test_the_file_stays_small_and_keeps_the_worst(watched, rng, monkeypatch):
    monkeypatch.setattr(report, "DETAIL_BYTES", 100_000)
    monkeypatch.setattr(report, "LISTED_STREAMS", 80)
    model = watched(segments=("shop",))
    model.send(simulate(rng, 20_000, prevalence=0.5), shop=rng.integers(100, size=20_000).astype(str))
    saved = saved_in(html_report(View(model.engine), model.timeline))
    listed = [row["segment"] for row in saved["overview"]["streams"]]
    drawn = [detail["stream"]["segment"] for detail in saved["details"]]
    assert (len(listed), saved["overview"]["stream_count"]) == (80, 101)
    assert drawn == [listed[0], "", *listed[1 : len(drawn) - 1]]
    assert 100_000 <= len(json.dumps(saved["details"], separators=",:")) < 120_000


def test_the_file_takes_extreme_scores_and_any_title(watched):
    model = watched()
    model.send(Pairs(np.array([-1.7e308, 5e-324, 1.7e308]), np.array([False, True, True]), np.full(3, np.nan)))
    document = html_report(View(model.engine), model.timeline, title="<b>$title\udcff.csv")
    assert "<title>&lt;b&gt;$title?.csv" in document.encode().decode()
    assert saved_in(document)["details"][0]["pictures"]["roc"]["threshold"] == [None, 1.7e308, 5e-324, -1.7e308]


def test_plotly_is_never_imported():
    script = (
        "import sys, aucwatch.web.app; from aucwatch.page.document import plotly_file;"
        "print(plotly_file().is_file(), 'plotly' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"
