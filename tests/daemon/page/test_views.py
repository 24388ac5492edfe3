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
from tests.daemon.page.test_validation import events, saved_in
from tests.support.daemon import ClockedDaemon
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


DAY = 86_400
QUICK = {"reference": {"auc": 0.85}, "windows": [1000]}


def badges(daemon):
    return [(kind, text) for kind, text, _ in daemon.get("/-/page/overview").json["badges"]]


def detail(daemon, model="default", version=""):
    return daemon.get(f"/-/page/detail?model={model}&version={version}").json


@pytest.mark.parametrize("versioned", [False, True])
def test_a_model_is_silent_only_after_a_pause_that_is_unusual_for_it(tmp_path, rng, versioned):
    with ClockedDaemon(tmp_path, {"defaults": QUICK}, in_memory=True) as daemon:
        for day in range(3):
            daemon.post(events(rng, 1500, 0.85, version=str(day * versioned)))
            daemon.advance(DAY)
        assert badges(daemon) == [("good", "Nothing firing")]
        daemon.advance(2 * DAY)
        assert badges(daemon) == [("warn", "No scores for 3 days"), ("plain", "Nothing firing")]
        daemon.post(events(rng, 1500, 0.85, model="other"))
        assert badges(daemon)[0] == ("warn", "default: no scores for 3 days")


def test_slow_labels_are_dated_before_and_after_the_first_matures(tmp_path, rng):
    labels = {"wait": "90d", "release": "on_maturity", "missing": "negative"}
    with ClockedDaemon(tmp_path, {"defaults": QUICK | {"labels": labels}}, in_memory=True) as daemon:
        daemon.post([{"id": n, "score": n / 100} for n in range(100)] + [{"id": n, "label": 1} for n in range(95, 100)])
        assert detail(daemon)["coverage"].endswith("The first AUC is due about 2026-05-26 06:13 UTC.")
        daemon.advance(91 * DAY)
        daemon.post([{"id": "new", "score": 0.5}])
        shown = detail(daemon)
        assert "made up to 2026-02-25 06:13 UTC, and the newest is 91 days old" in shown["coverage"]
        assert shown["labels"]["remark"].endswith("95% counted as negative")
        assert ("plain", "The AUC is 91 days behind the scores") in badges(daemon)


def test_guessing_and_doubtful_scores_are_never_green(tmp_path, rng):
    config = {"defaults": {"reference": {"first": 2000}, "windows": [1000]}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        daemon.post(events(rng, 3000, 0.85))
        assert badges(daemon) == [("good", "Nothing firing")]
        daemon.post([{"score": -1, "label": 0}] * 3)
        assert badges(daemon) == [("plain", "Nothing firing")]
        daemon.post(events(rng, 3000, 0.5, model="coin"))
        assert badges(daemon)[0] == ("warn", "coin: not clearly better than guessing")


def test_a_multiclass_model_names_its_weakest_class_and_why_it_is_not_watched(tmp_path, rng):
    label = rng.integers(3, size=600)
    scores = rng.random((600, 3)) + np.eye(3)[label] * [1, 0.3, 0.6]
    with ClockedDaemon(tmp_path, {"defaults": {"classes": ["a", "b", "c"]}}, in_memory=True) as daemon:
        daemon.post({"score": s, "label": "abc"[y]} for s, y in zip(scores.tolist(), label, strict=True))
        shown = detail(daemon)
    assert shown["weakest_class"]["segment"] == "class=b"
    assert shown["weakest_class"]["auc"] == pytest.approx(roc_auc_score(label == 1, scores[:, 1]))
    (caution,) = shown["cautions"]
    assert re.fullmatch(r"No signal would fire yet .* because its reference is \d+% learned\.", caution)


def test_short_lived_versions_show_what_is_watched_first_and_promise_no_date(tmp_path, rng):
    config = {"defaults": {"reference": {"first": 5000}, "windows": [1000]}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        for day in range(8):
            daemon.advance(DAY)
            daemon.post(events(rng, 1000, 0.85, version=day // 2))
        shown = detail(daemon, version=3)
    whole, own = (each["signals"] for each in shown["signal_lists"])
    assert (shown["cautions"], whole[0]) == ([], {"name": "sequential", "firing": False})
    assert shown["stream"]["reference"] == shown["reference"]["auc"] == pytest.approx(0.85, abs=0.02)
    assert not re.search("expected about|% learned", " ".join(each["why"] for each in own))


def test_plotly_is_never_imported():
    script = (
        "import sys, aucwatch.web.app; from aucwatch.page.document import plotly_file;"
        "print(plotly_file().is_file(), 'plotly' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True False\n"
