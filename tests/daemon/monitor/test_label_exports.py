"""Only positives are reported, and they come in exports. A label that has yet to be sent is no negative."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from tests.support.daemon import START
from tests.support.rig import DAY, HOUR, seconds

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


def live(rig, rows, exports, dated=True, **fields):
    """Each day's scores, and on some days an export. Gives each day once it is over."""
    exported = START
    for day in range(1, len(rows) // A_DAY + 1):
        rig.now = START + day * DAY
        rig.send(*scores(rows, rig.now - DAY, rig.now).to_dicts())
        if day in exports:
            # The latest come first, and the rest a minute later.
            export = labels(rows, exported, exported := rig.now).sort("time", descending=True)
            export = export.with_columns(**fields)
            for part in export.head(10), export.tail(-10):
                rig.send(*(part if dated else part.drop("time")).to_dicts())
                rig.advance(60)
        rig.advance(600)
        yield day


@pytest.mark.parametrize(
    ("exports", "dated"),
    [(range(7, 50, 7), True), ([20, 45], True), (range(1, 41), True), (range(1, 41), False), (range(1, 11), True)],
    ids=["weekly", "seldom", "a feed that breaks", "one without times that breaks", "one that ends"],
)
def test_no_wait_ends_long_after_the_latest_label(rig_with, exports, dated):
    rig, rows = rig_with(), conversions(55)
    for day in live(rig, rows, exports, dated):
        if day == 47:
            rig.restart(checkpoint=dated)
    check(rig.report(), rows, START + exports[-1] * DAY)


def test_ignored_labels_that_come_at_once_end_no_wait(rig_with):
    rig, rows = rig_with({"defaults": {"ignored_label": ["declined"]}}), conversions(55)
    for day in live(rig, rows, range(7, 50, 7)):
        rig.send({"id": f"declined {day}", "score": 3.0}, {"id": f"declined {day}", "label": "declined"})
    check(rig.report(), rows, START + 49 * DAY)


def test_first_labels_that_say_replace_choose_the_policy_and_end_waits(rig_with):
    rig, rows = rig_with(), conversions(55)
    list(live(rig, rows, range(7, 50, 7), replace=True))
    check(rig.report(), rows, START + 49 * DAY)


@pytest.mark.parametrize("odd", [{"time": 86400}, {}], ids=["from 1970", "blank"])
def test_one_odd_date_in_an_export_ends_no_wait(rig_with, odd):
    rig, rows = rig_with(), conversions(70)
    rig.now = START + 70 * DAY
    rig.send(*scores(rows, 0, np.inf).to_dicts(), {"id": "odd", "score": 0.0, "time": START + 69 * DAY})
    rig.send(*labels(rows, 0, START + 50 * DAY).to_dicts(), {"id": "odd", "label": 1, **odd})
    rig.advance(HOUR)
    check(rig.report(), rows, START + 50 * DAY)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_trial_that_sends_its_scores_and_positives_at_once_gets_its_auc(rig_with, restarts):
    rig, rows = rig_with(), conversions(1).with_columns(positive=pl.col("known").is_finite())
    rig.advance(0.5)
    rig.send(*rows.select("id", "score").to_dicts())
    rig.advance(0.02)
    rig.send(*rows.filter("positive").select("id", label=1).to_dicts())
    for minute in range(20):
        rig.advance(60)
        if restarts and minute == 2:
            rig.restart(checkpoint=True)
    assert rig.window()["auc"] == pytest.approx(roc_auc_score(rows["positive"], rows["score"]), abs=1e-12)


def test_predictions_that_are_evicted_before_their_labels_are_in_give_no_pair(rig_with):
    rig, rows = rig_with({"limits": {"ids": 15 * A_DAY}}), conversions(55)
    list(live(rig, rows, range(1, 31)))
    assert rig.engine.totals.forgotten_ids > 35 * A_DAY
    check(rig.report(), rows, START + 30 * DAY)
    rig.send({"id": len(rows) - 1, "label": 1})  # The feed is back.
    rig.advance(HOUR)
    complete = [seconds(each["start"]) for each in rig.cohorts() if each["complete"]]
    assert complete
    assert not [start for start in complete if 30 * DAY <= start - START < 35 * DAY]


@pytest.mark.parametrize("pause", [5, 2 * HOUR])
@pytest.mark.parametrize("cuts", [(0, 50), (0, 10, 30, 50)])
def test_a_backfill_whose_labels_end_before_its_scores(rig_with, pause, cuts):
    rig, rows = rig_with(), conversions(70)
    rig.now = START + 70 * DAY
    rig.restart()  # No wait ends soon after a start, but a backfill's.
    for day in range(0, 70, 10):
        rig.send(*scores(rows, START + day * DAY, START + (day + 10) * DAY).to_dicts())
    rig.advance(pause)
    for start, end in pairwise(cuts):
        rig.send(*labels(rows, START + start * DAY, START + end * DAY).to_dicts())
        rig.advance(1)
        rig.report()  # The figures are worked out again before the file is known to be whole.
        rig.advance(5)
        check(rig.report(), rows, START + end * DAY)


def test_replay_of_labels_that_were_exported_before_the_scores():
    rows, exported = conversions(55), START + 40 * DAY
    result = aucwatch.replay([scores(rows, 0, np.inf), labels(rows, 0, exported)], by="day")
    matured = check(report := result.to_dict(), rows, exported)
    assert len(result.pairs()) == matured
    for kind, start in ("periods", "period"), ("cohorts", "start"):
        complete = [seconds(each[start][:10] + "T00:00Z") for each in report[kind] if each["complete"]]
        assert exported - 5 * DAY < max(complete) < exported
