"""With no config, a model's labels count in the way that their history calls for."""

import logging

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from aucwatch.export.cautions import coverage
from aucwatch.export.verdicts import validate
from tests.support.labelling import FIRST_DAY, WAYS, files, live, send, simulate
from tests.support.rig import DAY, MINUTE, Rig


@pytest.fixture
def rig_on(tmp_path):
    rigs = []

    def make(day, config=None):
        rigs.append(Rig(tmp_path, config, FIRST_DAY + day * DAY))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


def in_force(report):
    (policy,) = report["label_policy"]
    return policy["release"], policy["missing"], policy["wait"] and policy["wait"] / DAY


def headline(report):
    return next(window for window in report["windows"] if window["window"] == "100000")["auc"]


def matured_auc(rows, now, wait):
    """By brute force, where only positives are reported."""
    rows = rows.filter(pl.col("time") + wait * DAY <= now).tail(100_000)
    return roc_auc_score(rows["known"] < now, rows["score"])


def replayed(rows, day, **flags):
    return aucwatch.replay(list(files(rows, end=FIRST_DAY + day * DAY)), **flags)


def test_high_scores_that_are_reported_sooner_neither_flatter_nor_page():
    report = replayed(simulate(0, WAYS["high scores sooner"], 240, auc=0.851), 240).to_dict()
    assert in_force(report) in [("on_maturity", "drop", 45), ("on_maturity", "drop", 60)]
    assert [headline(report), report["references"][0]["auc"]] == pytest.approx([0.851, 0.851], abs=0.015)
    assert not report["incidents"]


def test_where_only_positives_are_reported_the_others_are_negatives():
    rows = simulate(2, WAYS["clicks"], 3, 2000)
    result = replayed(rows, 4, until=str(FIRST_DAY + 4 * DAY))
    assert headline(result.to_dict()) == pytest.approx(roc_auc_score(rows["label"], rows["score"]), abs=1e-12)
    said = "Only positives are reported, so a prediction counts once it is 15 minutes old, as a negative if it has no"
    assert said in " ".join(str(result).split())


def test_while_the_wait_is_unknown_nothing_leans_on_it(rig_on, caplog):
    caplog.set_level(logging.INFO)
    rig, rows = rig_on(0), simulate(3, WAYS["high scores sooner"], 24)
    for _ in live(rig, rows, 24, step=6):
        report = rig.report()
        assert (in_force(report), headline(report)) == (("on_maturity", "drop", None), None)
    assert report["references"][0]["auc"] is None
    assert report["horizons"][0]["auc"] > 0.85
    view = rig.view()
    said = [*validate(view).verdicts[0].findings, coverage(view, view.windows())]
    assert report["label_policy"][0]["reason"] in said
    assert not [text for text in said if "90" in text or "is due" in text]
    waiting = report["signals"][0]["unarmed"]["sequential"]
    assert (waiting["ready"], "not yet known" in waiting["reason"]) == (None, True)
    assert caplog.text.count("Quick labels differ from slow ones") == 1
    rig.restart()
    assert rig.report()["label_policy"] == report["label_policy"]


def test_slow_labels_that_are_alike_count_at_once_but_give_no_reference_until_all_have_come(rig_on):
    rig, rows = rig_on(0), simulate(4, WAYS["unrelated delays"], 96, 1000, prevalence=0.3)
    seen = {day: rig.report() for day in live(rig, rows, 96, step=32)}
    labelled = rows.filter(pl.col("known") < FIRST_DAY + 32 * DAY)
    assert in_force(seen[32]) == in_force(seen[96]) == ("on_label", "drop", None)
    assert headline(seen[32]) == pytest.approx(roc_auc_score(labelled["label"], labelled["score"]), abs=1e-12)
    assert [seen[day]["references"][0]["auc"] for day in (32, 96)] == [None, pytest.approx(0.85, abs=0.015)]
    assert "early" in seen[96]["model_signals"][0]["firing"]


@pytest.mark.parametrize(("a_day", "day"), [(10, 25), (50, 20)])
def test_a_few_slow_labels_give_no_flattering_auc(rig_on, a_day, day):
    rig, rows = rig_on(0), simulate(13, WAYS["high scores sooner"], day, a_day, prevalence=0.1)
    so_far = rows.filter(pl.col("known") < FIRST_DAY + day * DAY)
    assert roc_auc_score(so_far["label"], so_far["score"]) > 0.92  # The truth is 0.85.
    *_, lived = (rig.report() for _ in live(rig, rows, day, step=5))
    for report in lived, replayed(rows, day).to_dict():
        assert (in_force(report), headline(report)) == (("on_maturity", "drop", None), None)
        assert "too few have come" in report["label_policy"][0]["reason"]


@pytest.mark.parametrize(
    ("delay", "labelled", "config"),
    [
        (0, 50, None),
        (0.5, 30, None),
        (9, 50, None),
        (9, 30, {"defaults": {"labels": {"release": "on_label"}}}),
        (9, 30, {"defaults": {"reference": {"auc": 0.9}}}),
    ],
    ids=["at once", "some, within hours", "all, after days", "as stated", "with a reference to judge them by"],
)
def test_fifty_predictions_show_their_auc_when_their_labels_come(rig_on, delay, labelled, config):
    rig, rng = rig_on(0, config), np.random.default_rng(14)
    score, label = rng.random(50), np.arange(labelled) % 2
    rig.send(*({"id": n, "score": each} for n, each in enumerate(score.tolist())))
    rig.advance(delay * DAY)
    rig.send(*({"id": n, "label": each} for n, each in enumerate(label.tolist())))
    rig.advance(3)
    assert headline(rig.report()) == pytest.approx(roc_auc_score(label, score[:labelled]), abs=1e-12)


def test_a_few_slow_labels_that_are_alike_count_at_once_when_the_wait_is_known(rig_on):
    rig, rows = rig_on(0), simulate(15, WAYS["a sample of 5%"], 60, 300, prevalence=0.3)
    (first,) = (rig.report() for _ in live(rig, rows, 10, step=10))
    assert in_force(first) == ("on_maturity", "drop", None)
    assert 0 < max(map(_size, rig.cohorts())) < 30  # Those with no label are not taken for negatives.
    *_, last = (rig.report() for _ in live(rig, rows, 60, step=10))
    assert in_force(last) == ("on_label", "drop", None)
    labelled = rows.filter(pl.col("known") < rig.now)
    assert headline(last) == pytest.approx(roc_auc_score(labelled["label"], labelled["score"]), abs=1e-12)


def test_the_stragglers_of_an_outage_count_and_leave_the_wait_alone(rig_on):
    rig, rows = rig_on(0), simulate(5, WAYS["clicks"], 14, 2000, prevalence=0.1, stop=(5, 9))
    assert {in_force(rig.report()) for _ in live(rig, rows, 14, step=2)} == {("on_maturity", "negative", 1 / 96)}
    rig.advance(10 * MINUTE)
    assert headline(report := rig.report()) == pytest.approx(matured_auc(rows, rig.now, 1 / 96), abs=1e-12)
    assert not report["incidents"]


def test_a_silent_feed_is_not_taken_for_all_labels_having_come():
    rows = simulate(6, WAYS["positives, monthly"], 58, 500)
    assert in_force(replayed(rows, 58).to_dict()) == ("on_maturity", "negative", None)


def test_the_wait_follows_delays_that_double(rig_on):
    way = WAYS["positives, gamma"]
    rig, rows = rig_on(0, {"defaults": {"drift": {"early": False}}}), simulate(7, way, 600, 100, 0.3, slower=200)
    waits = [in_force(rig.report())[2] for _ in live(rig, rows, 600, step=200)]
    assert waits[0] == 90 < waits[-1] <= 180


def test_a_sample_of_labels_leaves_the_rest_out_of_its_cohorts():
    rows = simulate(8, WAYS["a sample of 5%"], 40, 2000)
    report = replayed(rows, 40).to_dict()
    first = max((row for row in report["cohorts"] if row["start"] == report["cohorts"][0]["start"]), key=_size)
    assert in_force(report) == ("on_label", "drop", None)
    assert 70 < _size(first) < 130


def _size(cohort):
    return cohort["positives"] + cohort["negatives"]


@pytest.mark.parametrize(
    ("slow_class", "policy"), [(None, ("on_label", "drop", None)), (2, ("on_maturity", "drop", 5))]
)
def test_several_classes_wait_for_the_slowest(rig_on, slow_class, policy):
    rng, names = np.random.default_rng(9), ["a", "b", "c"]
    rig = rig_on(20, {"defaults": {"classes": names}})
    time, truth = FIRST_DAY + np.arange(3000) * DAY / 150, rng.integers(0, 3, 3000)
    scores, known = (
        rng.dirichlet([1, 1, 1], 3000),
        time + rng.random(3000) * DAY * np.where(truth == slow_class, 4.5, 1),
    )
    rig.send(*({"id": n, "score": scores[n].tolist(), "time": time[n]} for n in range(3000)))
    rig.send(*({"id": n, "label": names[truth[n]], "time": known[n]} for n in range(3000) if known[n] < rig.now))
    assert in_force(rig.report()) == policy


@pytest.mark.parametrize("way", ["positives, gamma", "clicks"])
@pytest.mark.parametrize("killed", ["never", "before the labels", "after the labels"])
def test_a_backfill_shows_within_seconds_of_its_last_label(rig_on, way, killed):
    days = 2 if way == "clicks" else 160
    rig, rows = rig_on(days), simulate(10, WAYS[way], days, 16_000 // days)
    scores, labels = files(rows, end=rig.now)
    send(rig, scores.reverse())
    rig.now += 60
    if killed == "before the labels":
        rig.restart()
    send(rig, labels)
    if killed == "after the labels":
        rig.restart(after=5)
        assert not rig.report()["versions"][0]["unlabelled_predictions"]  # The rest of them may yet come.
    rig.advance(3)
    report = rig.report()
    assert headline(report) == pytest.approx(matured_auc(rows, FIRST_DAY + days * DAY, in_force(report)[2]), abs=1e-3)


@pytest.mark.parametrize("way", ["positives, gamma", "high scores sooner"])
def test_scores_first_and_labels_some_minutes_later_page_nobody(rig_on, way):
    rig, rows = rig_on(130), simulate(11, WAYS[way], 130, 1000, prevalence=0.2)
    scores, labels = files(rows, end=rig.now)
    send(rig, scores)
    rig.advance(15 * MINUTE)
    for part in labels.iter_slices(len(labels) // 12 + 1):
        send(rig, part)
        rig.engine.catch_up()
        assert not list(rig.engine.signals.episodes.events())
    rig.advance(3)
    assert headline(report := rig.report()) == pytest.approx(0.85, abs=0.015)
    assert not report["drift"]


def test_a_late_label_is_counted_once(rig_on):
    rig = rig_on(0, {"defaults": {"labels": {"wait": "1h"}}})
    rig.send({"id": "a", "score": 0.5})
    rig.advance(DAY)
    assert [rig.send({"id": "a", "label": 1}).late for _ in range(2)] == [1, 0]
    rig.advance(DAY)
    report = rig.report()
    assert [report[key] for key in ("late", "duplicates", "unmatched_labels", "pending_labels")] == [1, 1, 0, 0]


@pytest.mark.parametrize("labels", [{}, {"wait": "30d"}])
def test_a_longer_horizon_moves_neither_the_wait_nor_a_stated_reference(tmp_path, labels):
    config, rows = tmp_path / "c.yaml", simulate(12, WAYS["positives, monthly"], 250, 100, prevalence=0.2)
    config.write_text(str({"defaults": {"labels": labels, "reference": {"auc": 0.85}}}))
    plain, asked = (replayed(rows, 250, config=config, by="quarter", horizon=each).to_dict() for each in (None, "200d"))
    assert (in_force(asked), headline(asked)) == (in_force(plain), headline(plain))
    first = asked["periods"][0]
    assert first["positives"] == rows.head(first["positives"] + first["negatives"])["label"].sum()
