import json
import re

import numpy as np
import pytest
from scipy.stats import beta
from sklearn.metrics import roc_auc_score

from aucsketch.pairs import Pairs
from aucwatch.config.model import Drift, GiniThresholds, ReferenceSpec
from aucwatch.export.validation import SHOWN_VINTAGES, Vintages, rated
from aucwatch.export.view import View
from aucwatch.page import html_report
from aucwatch.page import report as saved_report
from tests.support.daemon import ClockedDaemon
from tests.support.drifting import simulate

DAY = 86_400


def validation_in(document):
    given = re.search(r'<script id="given" type="application/json">(.*?)</script>', document)[1]
    return json.loads(given)["saved"]["validation"]


def report_on(model):
    return validation_in(html_report(View(model.engine), model.timeline))


def row_of(gini, margin=0.02, positives=100, complete=True):
    aucs = {"auc": (gini + 1) / 2, "auc_lower": (gini - margin + 1) / 2, "auc_upper": (gini + margin + 1) / 2}
    return aucs | {"version": "", "positives": positives, "negatives": 1000, "complete": complete}


def events(rng, size, auc, **fields):
    pairs = simulate(rng, size, auc, prevalence=0.3)
    scores = (1 / (1 + np.exp(-pairs.score))).tolist()
    return [{"score": s, "label": y} | fields for s, y in zip(scores, pairs.label.tolist(), strict=True)]


def gini_of(sent):
    return 2 * roc_auc_score([event["label"] for event in sent], [event["score"] for event in sent]) - 1


@pytest.mark.parametrize(
    ("row", "reference", "rating", "by_chance"),
    [
        (row_of(0.551), 0.8, "green", False),
        (row_of(0.55), 0.8, "amber", False),
        (row_of(0.50), 0.8, "red", False),
        (row_of(0.45, margin=0.2), 0.8, "amber", True),
        (row_of(0.1, complete=False), 0.8, "incomplete", False),
        (row_of(0.1, positives=19), 0.8, "too few", False),
        (row_of(0.1), None, "no reference", False),
        (row_of(-0.5), None, "red", False),
    ],
)
def test_ratings(row, reference, rating, by_chance):
    found = rated("2024", row, reference, GiniThresholds())
    assert (found.rating, found.by_chance) == (rating, by_chance)


def test_young_vintages_do_not_crowd_out_the_complete_ones():
    rows = [rated(f"{n:03}", row_of(0.6, complete=n < 100), 0.8, GiniThresholds()) for n in range(300)]
    shown = Vintages.of(rows, [None])
    assert sum(row.rating == "green" for row in shown.rows) == SHOWN_VINTAGES
    assert (shown.rows[-1].name, shown.left_out) == ("299", 300 - 2 * SHOWN_VINTAGES)


@pytest.mark.parametrize(
    ("thresholds", "rating"), [((0.05, 0.1), "red"), ((0.05, 0.4), "amber"), ((0.3, 0.4), "green")]
)
def test_the_thresholds_decide_the_verdict(watched, rng, thresholds, rating):
    quiet = Drift(min_drop=0.3)
    model = watched(reference=ReferenceSpec(auc=0.85), gini_thresholds=GiniThresholds(*thresholds), drift=quiet)
    model.send(pairs := simulate(rng, 600, 0.75, prevalence=0.5))
    report = report_on(model)
    assert report["verdict"]["rating"] == rating
    assert f"{2 * roc_auc_score(pairs.label, pairs.score) - 1:.3f}" in report["verdict"]["findings"][0]


def test_a_firing_signal_is_never_green(watched, rng):
    model = watched(reference=ReferenceSpec(auc=0.85), gini_thresholds=GiniThresholds(0.8, 0.9))
    model.send(simulate(rng, 2000, 0.7, prevalence=0.5))
    report = report_on(model)
    assert (report["subjects"][0]["figures"]["windows"][0]["rating"], report["verdict"]["rating"]) == ("green", "amber")


def test_three_rows_are_too_little_and_none_are_nothing(watched):
    model = watched(reference=ReferenceSpec(auc=0.85))
    assert report_on(model)["verdict"]["headline"] == "There is nothing to judge. No row of data was read."
    model.send(Pairs(np.array([0.1, 0.8, 0.9]), np.array([False, True, True]), np.full(3, np.nan)))
    verdict = report_on(model)["verdict"]
    assert (verdict["rating"], verdict["headline"]) == ("not judged", "There is too little data to judge the model.")
    assert "2 positive and 1 negative" in verdict["findings"][0]


def test_only_bad_rows_give_their_causes(tmp_path):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post([{"score": "high", "label": 1}, {"score": 0.5, "label": "maybe"}])
        report = validation_in(daemon.get("/v1/report.html").text)
    assert "Every row was rejected" in report["verdict"]["headline"]
    assert all(word in " ".join(report["verdict"]["findings"]) for word in ("high", "maybe"))
    assert "2 of 2 events" in report["cautions"][0]


def test_the_worst_model_decides_and_each_class_is_judged(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(saved_report, "DETAILED", 2)
    config = {"defaults": {"reference": {"auc": 0.85}}, "models": {"pets": {"classes": ["cat", "dog", "fox"]}}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        daemon.post(events(rng, 1000, 0.9, model="a") + events(rng, 1000, 0.6, model="z"))
        daemon.post([{"model": "pets", "score": [0.6, 0.3, 0.1], "label": "cat"}])
        report = validation_in(daemon.get("/v1/report.html").text)
        assert validation_in(daemon.get("/v1/report.html?model=a").text)["verdict"]["rating"] == "green"
        assert "No model is called 'b'" in daemon.get("/v1/report.html?model=b").text
        assert daemon.get("/v1/report.html?window=1").status == 400
        assert [row["segment"][:6] for row in daemon.get("/v1/bands?model=pets&window=24h").json["windows"]] == [
            "class="
        ] * 3
    assert report["verdict"]["headline"] == "Of 5 models or classes: 1 red, 3 not judged, 1 green."
    assert [each["figures"]["model"] for each in report["subjects"]] == ["z", "pets"]


def test_a_daemons_vintages_are_its_cohorts(tmp_path, rng):
    labels = {"wait": "2d", "cohort": "day", "horizons": ["1d"], "release": "on_maturity"}
    days = []
    with ClockedDaemon(
        tmp_path, {"defaults": {"labels": labels, "reference": {"auc": 0.85}}}, in_memory=True
    ) as daemon:
        for auc in (0.87, 0.87, 0.6, 0.6):
            days.append([event | {"id": f"{len(days)}-{n}"} for n, event in enumerate(events(rng, 1500, auc))])
            daemon.post(days[-1])
            daemon.advance(DAY)
        report = validation_in(daemon.get("/v1/report.html").text)
    rows = report["subjects"][0]["figures"]["ages"]["rows"]
    young, mature = ([row for row in rows if row["horizon"] == name] for name in ("1d", "2d"))
    assert [row["gini"] for row in mature] == pytest.approx([gini_of(day) for day in days])
    assert [row["rating"] for row in mature] == ["green", "green", "incomplete", "incomplete"]
    assert [row["rating"] for row in young] == ["green", "green", "red", "incomplete"]
    assert young[0]["reference"] == pytest.approx(gini_of(days[0]))
    assert report["verdict"]["rating"] == "red"


def test_the_route_gives_bands_by_quantile_and_by_grade(tmp_path, rng):
    sent = events(rng, 1000, 0.8, model="fine")
    graded = [event | {"model": "graded", "score": round(event["score"] * 20)} for event in sent]
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post(sent + graded)
        fine, grades = daemon.get("/v1/bands?window=10000").json["windows"]
        assert daemon.get("/v1/bands?colour=red").status == 400
        assert daemon.get("/v1/bands?model=none").json == {"windows": []}
    assert [band["lower"] for band in grades["bands"]] == sorted({event["score"] for event in graded}, reverse=True)
    ranked = np.array(sorted(((event["score"], event["label"]) for event in sent), reverse=True))
    for band, tenth in zip(fine["bands"], np.split(ranked, 10), strict=True):
        expected, observed = tenth.mean(axis=0)
        p_value = beta.cdf(expected, 100 * observed + 0.5, 100 * (1 - observed) + 0.5)
        wanted = [100, observed, expected, p_value, observed / ranked[:, 1].mean()]
        assert [band[key] for key in ("count", "observed_rate", "expected_rate", "p_value", "lift")] == pytest.approx(
            wanted
        )
