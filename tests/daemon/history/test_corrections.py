"""Corrections. The state machine sets many more beside a plain table."""

import random

import pytest

from aucwatch.commit.watermark import Progress
from aucwatch.monitor.commands import Choose, ClearSignals, Forget
from aucwatch.monitor.policy import Policy
from tests.support.rig import HOUR

SCORES = [{"id": "a", "score": 0.9}, {"id": "b", "score": 0.1}, {"id": "c", "score": 0.5}]
LABELS = [{"id": "a", "label": 0}, {"id": "b", "label": 0}, {"id": "c", "label": 1}]


def fix(id, label, **more):
    return {"id": id, "label": label, "replace": True, **more}


@pytest.mark.parametrize(
    "events", [SCORES + LABELS, LABELS + SCORES, [a | b for a, b in zip(SCORES, LABELS, strict=True)]]
)
def test_a_second_label_conflicts_and_a_correction_is_applied_once(rig_with, events):
    rig = rig_with()
    rig.send(*events)
    receipt = rig.send({"id": "a", "label": 1}, {"id": "b", "label": "no"})
    assert (receipt.duplicates, receipt.conflicting, rig.window()["auc"]) == (2, 1, 0.5)
    for corrected in 1, 0:
        assert (rig.send(fix("a", 1)).corrected, rig.window()["auc"]) == (corrected, 1)
        rig.restart(checkpoint=bool(corrected))
    rig.send(fix("c", None))
    assert (rig.counts(), rig.window()["auc"], rig.version()["pending_predictions"]) == ((1, 1), 1, 1)
    assert (rig.report()["corrected"], rig.report()["conflicting"]) == (2, 1)


def test_a_correction_may_come_before_its_prediction(rig_with):
    rig = rig_with()
    rig.send(*LABELS)
    assert rig.send({"id": "a", "label": 1}).conflicting == 1
    assert [rig.send(fix("a", 1), fix("c", None)).corrected for _ in range(2)] == [2, 0]
    assert rig.report()["pending_labels"] == 2
    rig.send(*SCORES)
    assert (rig.counts(), rig.window()["auc"], rig.version()["pending_predictions"]) == ((1, 1), 1, 1)


def test_a_pair_without_an_id_corrects_nothing_and_says_so(rig_with):
    receipt = rig_with().send({"score": 0.9, "label": 0}, {"score": 0.9, "label": 1, "replace": True})
    assert (receipt.accepted, receipt.corrected, "corrects nothing" in receipt.warnings[0]) == (2, 0, True)


def test_a_prediction_that_was_kept_gets_its_label_after_the_sample_is_lowered(rig_with):
    rig = rig_with()
    rig.send(*({"id": n, "score": n} for n in range(100)))
    rig.reload({"defaults": {"labels": {"sample": 0.1}}})
    rig.send(*({"id": n, "label": n % 2} for n in range(200)))
    assert rig.counts() == (50, 50)
    assert rig.report()["pending_labels"] < 25


def test_a_label_dated_past_its_wait_is_late(rig_with):
    rig = rig_with(labels={"wait": "1h"})
    rig.send({"id": "a", "score": 0.9, "time": rig.now - 3 * HOUR})
    receipt = rig.send({"id": "a", "label": 1, "time": rig.now - HOUR})
    assert (receipt.accepted, receipt.late, rig.counts()) == (1, 1, (0, 0))


def test_the_operator_can_clear_evidence_that_rested_on_wrong_labels(rig_with):
    rig, rng = rig_with(reference={"first": 2000}, windows=[1000]), random.Random(0)
    events = [{"id": n, "score": rng.gauss(2 * (n % 2), 1), "label": n % 2} for n in range(4000)]
    rig.send(*events[:3000], *(event | {"label": 1 - event["label"]} for event in events[3000:]))
    before = rig.report()
    assert before["signals"][0]["firing"]["sequential"]
    rig.recorder.execute(ClearSignals("default", rig.now))
    rig.restart()
    assert not any(rig.report()["signals"][0]["firing"].values())
    assert rig.report()["references"] == before["references"]
    assert not any(incident["open"] for incident in rig.report()["incidents"])


def test_a_matured_pair_keeps_its_place_when_its_label_is_taken_back_while_time_is_held(rig_with):
    labels = {"wait": "1h", "release": "on_maturity", "missing": "negative", "correct_for": "1d"}
    rig = rig_with(windows=[2], labels=labels)
    rig.send(*SCORES, {"id": "a", "label": 1}, {"id": "c", "label": 1})
    rig.advance(2 * HOUR)
    rig.restart()
    rig.recorder.sources["forwarders"] = Progress()
    assert (rig.send(fix("a", None)).corrected, rig.version()["pending_predictions"]) == (1, 0)
    rig.recorder.sources.clear()
    rig.advance(HOUR)
    assert rig.window()["auc"] == 1


@pytest.mark.parametrize(
    "waiting",
    [
        [{"model": "other", "label": 0}, {"version": "1", "label": 1}],
        [{"version": "1", "label": 1}, {"label": 0}, {"label": None, "replace": True, "version": "2"}],
    ],
)
def test_taking_back_reaches_every_label_that_waits_and_outlasts_a_deletion(rig_with, waiting):
    rig = rig_with()
    rig.send({"model": "gone", "score": 0.5}, *({"id": "a"} | each for each in waiting))
    assert [rig.send(fix("a", None)).corrected for _ in range(2)] == [1, 0]
    assert rig.report()["pending_labels"] == 0
    rig.recorder.execute(Forget(["gone"], None))
    rig.send({"id": "a", "score": 0.5, "version": "1"})
    assert (rig.counts(), rig.version()["pending_predictions"]) == ((0, 0), 1)


def test_a_waiting_label_is_taken_back_however_old_it_is(rig_with):
    rig = rig_with()
    then = rig.now - 30 * 24 * HOUR
    rig.send({"id": "a", "label": 1, "time": then})
    assert rig.send(fix("a", None, model="m")).corrected == 1
    rig.send(*({"id": "a", "score": 0.5, "model": model, "time": then} for model in "mn"))
    assert (rig.counts(model="m"), rig.counts(model="n")) == ((0, 0), (1, 0))


def test_a_waiting_label_that_lost_does_not_pass_for_the_one_that_stands(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "label": 0})
    assert rig.send({"id": "a", "label": 1, "time": rig.now - 60}).conflicting == 1
    assert rig.send(fix("a", 1)).corrected == 1


def test_a_deleted_version_takes_the_labels_that_no_other_can_use(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "version": "2", "label": 1})
    rig.send(*({"id": "a", "score": 0.5, "version": version} for version in "12"))
    rig.recorder.execute(Forget(["default"], "2"))
    rig.send({"id": "a", "score": 0.5, "version": "2"})
    assert rig.counts(version="2") == (0, 0)


@pytest.mark.parametrize("order", [1, -1])
def test_a_label_in_time_counts_where_one_that_names_its_model_is_late(rig_with, order):
    rig = rig_with({"defaults": {"labels": {"wait": "1h"}}})
    rig.send({"id": "a", "model": "m", "score": 0.5, "time": rig.now - 3 * HOUR})
    labels = [{"label": 0, "time": rig.now - 2.5 * HOUR}, {"label": 1, "model": "m", "time": rig.now}]
    for label in labels[::order]:
        rig.send({"id": "a"} | label)
    assert rig.counts() == (0, 1)


def test_a_correction_of_a_late_label_is_counted_within_one_request(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1h"}}})
    rig.send({"id": "a", "score": 0.5})
    rig.advance(2 * HOUR)
    receipt = rig.send({"id": "a", "label": 1}, {"id": "a", "label": 1, "time": rig.now - 60}, fix("a", 1))
    assert (receipt.late, receipt.duplicates, receipt.corrected, rig.counts()) == (1, 1, 1, (1, 0))


@pytest.mark.parametrize("scope", [{}, {"model": "m"}])
def test_a_chosen_policy_does_not_decide_between_waiting_labels(rig_with, scope):
    rig = rig_with()
    rig.recorder.execute(Choose("m", Policy("biased", HOUR, True)))
    rig.send({"id": "a", "label": 0} | scope)
    rig.advance(1)
    assert rig.send({"id": "a", "label": 1} | scope).conflicting == 1
