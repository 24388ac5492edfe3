"""Weighted models, scorecards, multiclass models and late labels, from the events to the signals."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.decode import parse_body
from aucwatch.monitor.commands import SetReference
from aucwatch.service.references import reference_pairs
from tests.support.daemon import json_lines
from tests.support.drifting import simulate
from tests.support.rig import HOUR

SMALL = {"windows": [1000], "reference": {"first": 3000}, "drift": {"scores": False}}


def events(rng, size, auc=0.85, sign=1, **fields):
    pairs = simulate(rng, size, auc, prevalence=0.3)
    columns = zip(pairs.score.tolist(), pairs.label.tolist(), strict=True)
    return [{"score": sign * score, "label": int(label)} | fields for score, label in columns]


def of_classes(rng, size, skills):
    labels = rng.integers(3, size=size)
    scores = rng.standard_normal((size, 3)) + np.eye(3)[labels] * skills
    return [{"score": row, "label": label} for row, label in zip(scores.tolist(), labels.tolist(), strict=True)]


def upload(rig, pairs):
    """The command that a PUT would now make."""
    raw = parse_body(json_lines(pairs), "", rig.config.mapping, rig.config.settings)
    return SetReference("default", reference_pairs([raw], rig.config.settings, "default")[0])


def fires(rig):
    return {(event["segment"], event["signal"]) for event in rig.report()["drift"] if event["kind"] == "fire"}


BOTH = {("", "sequential"), ("", "level")}


def test_a_weighted_scorecard_pages_when_it_falls_and_not_before(rig_with, rng):
    rig = rig_with(**SMALL, weighted=True, higher_score="negative")
    good = [event | {"weight": rng.uniform(1, 5)} for event in events(rng, 6000, sign=-1)]
    rig.send(*good)
    label, score, weight = (np.array([event[key] for event in good[:3000]]) for key in ("label", "score", "weight"))
    assert rig.window()["reference_auc"] == pytest.approx(roc_auc_score(label, -score, sample_weight=weight), abs=1e-12)
    assert not fires(rig)
    rig.send(*events(rng, 2000, 0.6, sign=-1))
    assert fires(rig) == BOTH


@pytest.mark.parametrize(("row", "score"), [(4000, -9), (100, 9)], ids=["in the window", "in the reference"])
def test_one_huge_amount_does_not_page(rig_with, rng, row, score):
    rig, pairs = rig_with(**SMALL, weighted=True), events(rng, 4500)
    pairs[row] = {"score": score, "label": 1, "weight": 1e6}
    rig.send(*pairs)
    assert rig.window()["auc_drift"] < -0.1
    assert not fires(rig)


def test_only_the_class_that_fell_pages(rig_with, rng):
    rig = rig_with(**SMALL, classes=["0", "1", "2"])
    rig.send(*of_classes(rng, 4000, [2, 2, 2]), *of_classes(rng, 2000, [2, 0.3, 2]))
    assert fires(rig) == {("class=1", "sequential"), ("class=1", "level")}


def test_a_file_sorted_by_class_serves_the_middle_class_too(rig_with, rng):
    rig = rig_with(classes=["0", "1", "2"])
    rig.recorder.execute(upload(rig, sorted(of_classes(rng, 3000, [2, 2, 2]), key=lambda event: event["label"])))
    assert [reference["margin"] is not None for reference in rig.report()["references"]] == [True] * 3


def test_chargebacks_page_once_they_mature(rig_with, rng):
    rig = rig_with(**SMALL, labels={"wait": "1h", "release": "on_maturity", "missing": "negative"})
    pairs = events(rng, 4000) + events(rng, 1500, 0.6)
    rig.send(*({"id": id_, "score": pair["score"]} for id_, pair in enumerate(pairs)))
    rig.send(*({"id": id_, "label": 1} for id_, pair in enumerate(pairs) if pair["label"]))
    assert not fires(rig)
    rig.advance(HOUR)
    assert fires(rig) == BOTH
    assert min(event["event"] for event in rig.report()["drift"]) > 4000


def test_a_release_that_is_bad_from_its_first_pair_has_an_onset(rig_with, rng):
    rig = rig_with(**SMALL)
    rig.send(*events(rng, 3000, 0.95, version="1"), *events(rng, 1000, 0.3, version="2"))
    assert [(event["onset_event"], event["onset_time"] is None) for event in rig.report()["drift"]] == [(1, False)] * 3


@pytest.mark.parametrize("checked_as", [None, ["0", "1", "2"]])
@pytest.mark.parametrize("reloaded", ["before", "after"])
def test_an_upload_does_not_outlive_a_change_of_classes(rig_with, rng, checked_as, reloaded):
    rig = rig_with(classes=checked_as)
    command = upload(rig, of_classes(rng, 300, [2, 2, 2]) if checked_as else events(rng, 300))
    if reloaded == "after":
        rig.recorder.execute(command)
    rig.reload({"defaults": {"classes": None if checked_as else ["0", "1", "2"]}})
    if reloaded == "before":
        rig.recorder.execute(command)
    assert rig.report()["references"] == []
