"""Only positives are reported, and they come in exports. A label that has yet to be sent is no negative."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from tests.support.daemon import START
from tests.support.rig import DAY, seconds

A_DAY = 600


def conversions(days):
    """Of a healthy model. They are common, so those that passed for negatives would soon show."""
    rng, count = np.random.default_rng(2), days * A_DAY
    positive, time = rng.random(count) < 0.3, START + np.arange(count) * DAY / A_DAY
    known = np.where(positive, time + rng.lognormal(0, 0.6, count) * DAY, np.inf)
    columns = {"score": rng.normal(size=count) + 1.8 * positive, "time": time, "known": known}
    return pl.DataFrame(columns).with_row_index("id")


def scores(rows, start, end):
    return rows.filter(pl.col("time") >= start, pl.col("time") < end).drop("known")


def labels(rows, start, end):
    return rows.filter(pl.col("known") >= start, pl.col("known") < end).select("id", time="known", label=1)


def check(report, rows, exported):
    """Those whose wait the exports cover have counted, and a tenth of a wait more. Returns how many."""
    (policy,), window = report["label_policy"], next(each for each in report["windows"] if each["window"] == "100000")
    count, wait = window["positives"] + window["negatives"], policy["wait"]
    assert count == pytest.approx((exported - 0.9 * wait - START) / DAY * A_DAY, abs=A_DAY / 10)
    rows = rows.head(count)
    assert window["auc"] == pytest.approx(roc_auc_score(rows["known"] < exported, rows["score"]), abs=1e-12)
    assert not report["drift"]
    return count


@pytest.mark.parametrize(
    ("exports", "dated"),
    [(range(7, 50, 7), True), ([20, 45], True), (range(1, 41), True), (range(1, 41), False)],
    ids=["weekly", "seldom", "a feed that breaks", "one without times that breaks"],
)
def test_no_wait_ends_long_after_the_latest_label(rig_with, exports, dated):
    rig, rows, exported = rig_with(), conversions(55), START
    for day in range(1, 56):
        rig.now = START + day * DAY
        rig.send(*scores(rows, rig.now - DAY, rig.now).to_dicts())
        if day in exports:
            # The latest come first, and the rest a moment later.
            export = labels(rows, exported, exported := rig.now).sort("time", descending=True)
            for part in export.head(10), export.tail(-10):
                rig.send(*(part if dated else part.drop("time")).to_dicts())
                rig.advance(1)
        rig.advance(5)
        if day == 47:
            rig.restart(checkpoint=dated)
    check(rig.report(), rows, exported)


def test_replay_of_labels_that_were_exported_before_the_scores():
    rows, exported = conversions(55), START + 40 * DAY
    result = aucwatch.replay([scores(rows, 0, np.inf), labels(rows, 0, exported)], by="day")
    matured = check(report := result.to_dict(), rows, exported)
    assert len(result.pairs()) == matured
    for kind, start in ("periods", "period"), ("cohorts", "start"):
        complete = [seconds(each[start][:10] + "T00:00Z") for each in report[kind] if each["complete"]]
        assert exported - 5 * DAY < max(complete) < exported
