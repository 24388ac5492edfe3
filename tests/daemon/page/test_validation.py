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


def saved_in(document):
    return json.loads(re.search(r'<script id="given" type="application/json">(.*?)</script>', document)[1])["saved"]


def validation_in(document):
    return saved_in(document)["validation"]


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
    ("row", "reference", "rating", "remark"),
    [
        (row_of(0.551), 0.8, "green", ""),
        (row_of(0.55), 0.8, "amber", ""),
        (row_of(0.50), 0.8, "red", ""),
        (row_of(0.45, margin=0.2), 0.8, "amber", "could be chance"),
        (row_of(0.1, complete=False), 0.8, "incomplete", ""),
        (row_of(0.1, positives=19), 0.8, "too few", ""),
        (row_of(0.1), None, "no reference", ""),
        (row_of(-0.5), None, "red", "worse than guessing"),
        (row_of(0.01), 0.5, "red", "no better than guessing"),
        (row_of(0.06), 0.52, "amber", "could be guessing"),
        (row_of(0.08), 0.54, "green", ""),
    ],
)
def test_ratings(row, reference, rating, remark):
    found = rated("2024", row, reference, GiniThresholds())
    assert (found.rating, found.remark) == (rating, remark)


def test_young_vintages_do_not_crowd_out_the_complete_ones():
    rows = [rated(f"{n:03}", row_of(0.6, complete=n < 100), 0.8, GiniThresholds()) for n in range(300)]
    shown, left_out = Vintages([], rows).latest()
    assert sum(row.rating == "green" for row in shown.rows) == SHOWN_VINTAGES
    assert (shown.rows[-1].name, left_out) == ("299", 300 - 2 * SHOWN_VINTAGES)


@pytest.mark.parametrize(
    ("thresholds", "rating"), [((0.05, 0.1), "red"), ((0.05, 0.4), "amber"), ((0.3, 0.4), "green")]
)
def test_the_thresholds_decide_the_verdict(watched, rng, thresholds, rating):
    quiet = Drift(min_drop=0.3)
    model = watched(reference=ReferenceSpec(auc=0.85), gini_thresholds=GiniThresholds(*thresholds), drift=quiet)
    model.send(pairs := simulate(rng, 600, 0.75, prevalence=0.5))
    report = report_on(model)
    assert report["verdict"]["rating"] == rating
    assert f"{2 * roc_auc_score(pairs.label, pairs.score) - 1:.3f}" in report["verdict"]["findings"][1]


def test_a_firing_signal_is_never_green(watched, rng):
    model = watched(reference=ReferenceSpec(auc=0.85), gini_thresholds=GiniThresholds(0.8, 0.9))
    model.send(simulate(rng, 2000, 0.7, prevalence=0.5))
    report = report_on(model)
    assert (report["subjects"][0]["windows"][0]["rating"], report["verdict"]["rating"]) == ("green", "amber")


def test_three_rows_are_too_little_and_none_are_nothing(watched):
    model = watched(reference=ReferenceSpec(auc=0.85))
    assert report_on(model)["verdict"]["findings"] == ["There is nothing to judge. No event was accepted."]
    model.send(Pairs(np.array([0.1, 0.8, 0.9]), np.array([False, True, True]), np.full(3, np.nan)))
    verdict = report_on(model)["verdict"]
    assert verdict["rating"] == "not_judged"
    assert "too few labelled pairs" in verdict["findings"][0]
    assert "2 positive and 1 negative" in verdict["findings"][1]


def test_only_bad_rows_give_their_causes(tmp_path):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post([{"score": "high", "label": 1}, {"score": 0.5, "label": "maybe"}])
        report = validation_in(daemon.get("/v1/report.html").text)
    assert "Every row was rejected" in report["verdict"]["findings"][0]
    assert all(word in " ".join(report["verdict"]["findings"]) for word in ("high", "maybe"))
    assert "Rejections: 2 (1 bad_score, 1 bad_label), beside 0 accepted" in report["cautions"][0]


def test_the_worst_model_decides_and_each_class_is_judged(tmp_path, rng, monkeypatch):
    monkeypatch.setattr(saved_report, "DETAILED", 2)
    config = {"defaults": {"reference": {"auc": 0.85}}, "models": {"pets": {"classes": ["cat", "dog", "fox"]}}}
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        daemon.post(events(rng, 1000, 0.9, model="a") + events(rng, 1000, 0.6, model="z"))
        daemon.post([{"model": "pets", "score": [0.6, 0.3, 0.1], "label": "cat"}])
        report = validation_in(daemon.get("/v1/report.html").text)
        assert validation_in(daemon.get("/v1/report.html?model=a").text)["verdict"]["rating"] == "green"
        assert daemon.get("/v1/report.html?window=1").status == 400
        assert [row["segment"][:6] for row in daemon.get("/v1/bands?model=pets&window=24h").json["windows"]] == [
            "class="
        ] * 3
    assert report["verdict"]["findings"] == ["Of 3 models: 1 red, 1 not judged, 1 green."]
    assert "Of 3 classes: 3 not judged." in report["verdicts"][1]["findings"]
    assert [each["model"] for each in report["subjects"]] == ["z", "pets"]


def test_the_report_of_one_model_has_its_name_and_no_other_models_counts(tmp_path, rng):
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post([*events(rng, 100, 0.8, model="credit"), {"model": "credit", "score": "own-slip", "label": 1}])
        assert "own-slip" in daemon.get("/v1/report.html?model=credit").text
        daemon.post([*events(rng, 777, 0.8, model="fraud"), {"model": "fraud", "score": "other-slip", "label": 1}])
        document, unknown = (daemon.get(f"/v1/report.html?model={name}") for name in ("credit", "credt"))
    report, saved = validation_in(document.text), saved_in(document.text)
    assert "<title>Model credit " in document.text
    assert not re.search("fraud|other-slip", json.dumps(saved))
    assert (report["totals"], report["subjects"][0]["counts"]["predictions"]) == (None, 100)
    assert not saved["overview"].keys() & {"accepted", "rejected", "pending_labels"}
    assert (unknown.status, unknown.json["error"]) == (404, "no model is called 'credt'; there are 'credit', 'fraud'")


def test_a_daemons_report_tells_of_its_reference_files_rejected_rows_until_they_are_mended(tmp_path):
    config, rows = {"defaults": {"reference": {"file": "r.csv"}}}, "score,label\n" + ".9,1\n.1,0\n" * 3
    (tmp_path / "r.csv").write_text(rows + ".5,maybe\n" * 3)
    with ClockedDaemon(tmp_path, config, in_memory=True) as daemon:
        daemon.post([{"score": 0.5, "label": 1}])
        (caution,) = validation_in(daemon.get("/v1/report.html").text)["cautions"]
        assert "r.csv: 3 events left out" in caution
        (tmp_path / "r.csv").write_text(rows)
        daemon.reload(config)
        assert validation_in(daemon.get("/v1/report.html").text)["cautions"] == []


def test_events_that_were_rejected_and_sent_again_are_not_said_to_be_missing(tmp_path, rng):
    sent = events(rng, 40, 0.8)
    with ClockedDaemon(tmp_path, in_memory=True) as daemon:
        daemon.post([event | {"label": "fraud"} for event in sent])
        daemon.post(sent)
        report = validation_in(daemon.get("/v1/report.html").text)
    assert report["subjects"][0]["counts"]["predictions"] == 40
    assert report["cautions"] == [
        "Rejections: 40 (40 bad_label), beside 40 accepted. "
        "A rejected event is in the figures only if it came again, mended."
    ]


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
    rows = report["subjects"][0]["ages"]["rows"]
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
