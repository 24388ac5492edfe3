import logging

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.commit.watermark import Progress
from aucwatch.history.index import Index
from aucwatch.monitor.commands import Forget
from tests.support.rig import DAY, HOUR, MINUTE

MATURITY = {"wait": "1d", "release": "on_maturity"}


def test_labels_find_their_scores_by_id_and_not_by_position(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "score": 0.9}, {"id": 17, "score": 0.1})
    assert rig.version()["pending_predictions"] == 2
    rig.send({"id": "17", "label": 0}, {"id": "a", "label": 1})
    assert (rig.window()["auc"], rig.version()["pending_predictions"]) == (1, 0)


def test_a_label_may_come_first_and_segments_come_from_the_prediction(rig_with):
    rig = rig_with(segments=["country"])
    rig.send({"id": "a", "label": 1, "country": "FR"})
    assert rig.report()["pending_labels"] == 1
    rig.send({"id": "a", "score": 0.9, "country": "DE"})
    assert {w["segment"]: w["positives"] for w in rig.report()["windows"]} == {"": 1, "country=DE": 1}


def test_one_label_serves_each_version_and_model_by_its_own_spellings(rig_with):
    rig = rig_with({"models": {"churn": {"positive_label": "no", "negative_label": "yes"}}})
    rig.send({"id": "a", "score": 0.5, "version": "1"}, {"id": "a", "score": 0.5, "model": "churn"})
    rig.send({"id": "a", "label": "YES"})
    rig.send({"id": "a", "score": 0.5, "version": "2"})
    assert [rig.counts(version="1"), rig.counts(version="2"), rig.counts(model="churn")] == [(1, 0), (1, 0), (0, 1)]


def test_duplicates_are_counted_and_not_applied_until_the_wait_has_passed(rig_with):
    rig = rig_with(labels={"wait": "1h"})
    events = [{"id": "a", "score": 0.9}, {"id": "a", "label": 1}, {"id": "b", "score": 0.1, "label": 0}]
    rig.send(*events)
    assert rig.send(*events, {"id": "a", "label": 0}, {"id": "b", "label": 1}).duplicates == 5
    assert rig.counts() == (1, 1)
    rig.advance(HOUR + 1)
    assert rig.send(*events).accepted == 3


def test_a_pair_is_the_label_of_its_waiting_prediction(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "score": 0.9}, {"score": 0.5, "label": 0}, {"id": "a", "score": 0.1, "label": 1})
    assert (rig.counts(), rig.window()["auc"]) == ((1, 1), 1)


def test_an_ignored_label_takes_the_prediction_out(rig_with):
    rig = rig_with(ignored_label=["declined"], labels=MATURITY | {"missing": "negative"})
    rig.send({"id": "a", "score": 0.9}, {"id": "a", "label": "Declined"})
    rig.advance(DAY)
    assert (rig.counts(), rig.version()["ignored_predictions"]) == ((0, 0), 1)


def test_maturity_releases_the_newest_label_when_the_wait_ends(rig_with):
    rig = rig_with(labels=MATURITY)
    start = rig.now
    rig.send({"id": "a", "score": 0.9}, {"id": "b", "score": 0.1})
    rig.advance(HOUR)
    rig.send({"id": "a", "label": 0, "time": start + 10}, {"id": "a", "label": 1, "time": start + 30})
    assert rig.send({"id": "a", "label": 0, "time": start + 20}).duplicates == 1
    rig.advance(DAY - HOUR - 1)
    assert rig.counts() == (0, 0)
    rig.advance(1)
    assert (rig.counts(), rig.version()["unlabelled_predictions"]) == ((1, 0), 1)
    assert rig.window()["newest_prediction_timestamp_seconds"] == start


def test_maturity_removes_the_bias_of_labels_that_come_early_for_some(rig_with):
    """The worked example of docs/methods/how-it-works.md."""
    both = {"early": {"labels": {"wait": "90d"}}, "mature": {"labels": {"wait": "90d", "release": "on_maturity"}}}
    rig = rig_with({"defaults": {"windows": [100]}, "models": both})
    for model in both:
        rig.send(*({"model": model, "id": n, "score": score} for n, score in enumerate([0.9, 0.3, 0.6, 0.2])))
    rig.advance(2 * DAY)
    rig.send({"id": 0, "label": 1})
    rig.advance(28 * DAY)
    rig.send({"id": 2, "label": 0}, {"id": 3, "label": 0})
    assert (rig.window(model="early")["auc"], rig.window(model="mature")["auc"]) == (1, None)
    rig.advance(50 * DAY)
    rig.send({"id": 1, "label": 1})
    rig.advance(10 * DAY)
    assert rig.window(model="mature")["auc"] == 0.75


def test_old_scores_wait_out_the_grace_for_labels_uploaded_after_them(rig_with):
    rig = rig_with(labels=MATURITY | {"missing": "negative"})
    old = rig.now - 30 * DAY
    rig.send(*({"id": name, "score": 0.5, "time": old} for name in "abc"))
    rig.advance(9 * MINUTE)
    rig.send({"id": "a", "label": 1, "time": old + DAY}, {"id": "b", "label": 1, "time": old + DAY + 1})
    rig.advance(MINUTE)
    assert rig.counts() == (1, 2)


def test_after_an_outage_waits_end_no_sooner_than_the_slowest_source_allows(rig_with):
    rig = rig_with(labels=MATURITY | {"missing": "negative"})
    start = rig.now
    rig.send({"id": "a", "score": 0.9}, {"id": "b", "score": 0.1})
    rig.restart(after=5 * DAY)
    rig.recorder.sources["chargebacks"] = Progress(start + HOUR)
    rig.advance(HOUR)
    rig.send({"id": "a", "label": 1, "time": start + 2 * HOUR})
    assert rig.counts() == (0, 0)
    rig.recorder.sources.clear()
    rig.advance(1)
    assert rig.window()["auc"] == 1


def test_what_never_meets_is_counted(rig_with):
    rig = rig_with(labels={"wait": "1h"})
    rig.send({"id": "a", "score": 0.9}, {"id": "b", "label": 1})
    rig.advance(HOUR)
    report = rig.report()
    assert (report["unmatched_labels"], report["pending_labels"], report["pending_predictions"]) == (1, 0, 0)
    assert (report["versions"][0]["unlabelled_predictions"], rig.counts()) == (1, (0, 0))


@pytest.mark.parametrize(("wait", "pending"), [("30m", 0), ("3h", 1)])
def test_a_new_wait_applies_to_what_is_waiting(rig_with, wait, pending):
    rig = rig_with(labels={"wait": "2h" if pending == 0 else "20m"})
    rig.send({"id": "a", "score": 0.9})
    rig.reload({"defaults": {"labels": {"wait": wait}}})
    rig.advance(HOUR)
    assert rig.version()["pending_predictions"] == pending


def test_sampling_keeps_the_same_ids_of_scores_and_labels(rig_with):
    rig = rig_with(labels={"sample": 0.25})
    rig.send(*({"id": n, "score": 0.5} for n in range(4000)))
    rig.restart()
    rig.send(*({"id": n, "label": 1} for n in range(4000)))
    report, (kept, _) = rig.report(), rig.counts()
    assert 900 < kept < 1100
    assert (report["pending_predictions"], report["pending_labels"], report["sampled_out"]) == (0, 0, 2 * (4000 - kept))


def test_the_weight_is_the_labels_else_the_predictions_else_one(rig_with):
    rig = rig_with(weighted=True)
    rig.send({"id": 1, "score": 0.9, "weight": 2}, {"id": 2, "score": 0.2, "weight": 5}, {"id": 3, "score": 0.1})
    rig.send({"id": 1, "label": 1, "weight": 7}, {"id": 2, "label": 1}, {"id": 3, "label": 0})
    rig.send({"score": 0.5, "label": 0, "weight": 3})
    expected = roc_auc_score([1, 1, 0, 0], [0.9, 0.2, 0.1, 0.5], sample_weight=[7, 5, 1, 3])
    assert rig.window()["auc"] == pytest.approx(expected, abs=1e-15)


def test_ids_that_share_a_hash_stay_apart(rig_with, monkeypatch):
    monkeypatch.setattr("aucwatch.history.arrivals.keys_of", lambda ids: np.full(len(ids), 7 << 32, np.uint64))
    rig = rig_with()
    rig.send(*({"id": n, "score": n} for n in range(50)))
    assert rig.send(*({"id": n, "label": n >= 20} for n in reversed(range(50)))).accepted == 50
    assert (rig.counts(), rig.window()["auc"]) == ((30, 20), 1)


def test_a_rate_that_will_pass_the_limit_is_warned_of(rig_with, caplog):
    rig = rig_with({"defaults": {"labels": {"wait": "7d"}}, "limits": {"ids": 100_000}})
    rig.send(*({"id": n, "score": 0.5} for n in range(300)))
    with caplog.at_level(logging.WARNING):
        rig.advance(5 * MINUTE)
    assert "604,800 ids" in caplog.text
    assert "labels.sample" in caplog.text


def test_deleting_a_model_forgets_the_labels_that_only_it_had_a_use_for(rig_with):
    rig = rig_with()
    scores = [{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}]
    rig.send(*scores, {"id": "c", "score": 0.5}, {"id": "c", "score": 0.5, "model": "other"})
    rig.send({"id": "a", "label": 0}, {"id": "b", "label": 1}, {"id": "c", "label": 1}, {"id": "d", "label": 1})
    rig.recorder.execute(Forget(["default"]))
    assert rig.send(*scores, {"id": "a", "label": 1}, {"id": "b", "label": 0}).duplicates == 0
    assert rig.report(model="default")["windows"][0]["auc"] == 1
    assert rig.send({"id": "c", "label": 1}, {"id": "d", "label": 1}).duplicates == 2


@pytest.mark.parametrize("crowded", [False, True])
def test_the_index_finds_keys_however_they_are_spread(crowded):
    random, index = np.random.default_rng(0), Index()
    halves = np.append(random.choice(2**32 - 1, 20_000, replace=False), 2**32 - 1).astype(np.uint64)
    halves[:15_000] = np.arange(15_000) * 2 if crowded else halves[:15_000]
    rows = np.arange(1024, 1024 + len(halves))
    index.adopt(index.items(0, rows, halves << np.uint64(32)))
    sought = np.append(halves[::2], halves[:3000] + np.uint64(1))
    ((_, places, found),) = index.find(sought << np.uint64(32))
    held = dict(zip(halves.tolist(), rows.tolist(), strict=True))
    expected = {place: held[half] for place, half in enumerate(sought.tolist()) if half in held}
    assert dict(zip(places.tolist(), found.tolist(), strict=True)) == expected
