"""Cohorts at their horizons, and a model as a whole."""

import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.monitor.commands import Forget
from tests.support.rig import DAY, HOUR

MATURING = {"wait": "30d", "release": "on_maturity", "missing": "negative", "cohort": "day", "horizons": ["7d"]}
SCORES = [{"id": id, "score": score} for id, score in zip("abcd", (0.9, 0.6, 0.4, 0.2), strict=True)]


def by_horizon(rig):
    return {row["horizon"]: (row["auc"], row["complete"]) for row in rig.cohorts()}


@pytest.mark.parametrize("checkpoint", [False, True])
def test_a_positive_counts_from_the_horizon_that_its_label_came_within(rig_with, checkpoint):
    rig = rig_with(labels=MATURING)
    rig.send(*SCORES)
    rig.advance(7 * DAY)
    rig.send({"id": "a", "label": 1})
    assert by_horizon(rig) == {"7d": (1, False), "30d": (1, False)}
    rig.restart(after=13 * DAY, checkpoint=checkpoint)
    rig.send({"id": "c", "label": 1}, {"id": "a", "label": 1})
    assert by_horizon(rig) == {"7d": (1, True), "30d": (0.75, False)}
    for _ in range(2):
        rig.advance(12 * DAY)
        rig.restart(checkpoint=checkpoint)
        assert by_horizon(rig) == {"7d": (1, True), "30d": (0.75, True)}
    assert rig.engine.cohorts.of("default", "")[0].cohort.closed
    assert [row["auc"] for row in rig.report()["horizons"]] == [1, 0.75]
    rig.recorder.execute(Forget(["default"]))
    assert rig.cohorts() == []


def test_a_labels_weight_takes_the_place_of_its_predictions(rig_with):
    rig = rig_with(labels=MATURING, weighted=True)
    rig.send(*(event | {"weight": 2} for event in SCORES))
    rig.send({"id": "a", "label": 1, "weight": 7}, {"id": "c", "label": 1}, {"id": "b", "label": 1, "weight": 5})
    rig.send({"id": "b", "label": None, "replace": True})
    expected = roc_auc_score([1, 0, 1, 0], [0.9, 0.6, 0.4, 0.2], sample_weight=[7, 2, 2, 2])
    assert by_horizon(rig)["7d"][0] == pytest.approx(expected)


def test_complete_pairs_have_cohorts_only_where_the_config_asks(rig_with):
    rig = rig_with({"models": {"asked": {"labels": {"cohort": "day"}}}})
    rig.send(*({"model": model, "score": 1, "label": 1} for model in ("asked", "plain")))
    assert {row["model"] for row in rig.cohorts()} == {"asked"}


def test_a_new_period_regroups_the_predictions_that_came_before_it(rig_with):
    rig = rig_with(labels=MATURING)
    rig.send(SCORES[0])
    rig.advance(HOUR)
    rig.send(SCORES[1])
    rig.reload({"defaults": {"labels": MATURING | {"cohort": "hour"}}})
    rig.send(*SCORES[2:])
    assert [row["negatives"] for row in rig.cohorts() if row["horizon"] == "7d"] == [1, 3]


def test_cohorts_have_no_limit_of_their_own(rig_with):
    rig = rig_with({"defaults": {"labels": {"wait": "1d", "cohort": "hour"}}})
    rig.send(*(event | {"label": n % 2} for n, event in enumerate(SCORES)))
    rig.advance(1)
    rig.send({"score": 1, "label": 1})
    rig.advance(3 * DAY)
    assert {(row["positives"], row["complete"]) for row in rig.cohorts()} == {(3, True)}


def test_the_model_as_a_whole_compares_only_pairs_of_one_version(rig_with):
    rig = rig_with(windows=[100])
    pairs = [("1", 0.9, 1), ("1", 0.1, 0), ("2", 30, 1), ("2", 10, 1), ("2", 20, 0), ("2", 5, 0)]
    rig.send(*({"version": version, "score": score, "label": label} for version, score, label in pairs))
    assert [(row["positives"], row["auc"]) for row in rig.report()["models"]] == [(3, 0.8)]
    assert (rig.report(version="1")["models"], rig.report(version="*")["models"][0]["auc"]) == ([], 0.8)
    rig.reload({"defaults": {"windows": [100], "champion": "2"}})
    assert rig.report()["models"][0]["auc"] == 0.75
