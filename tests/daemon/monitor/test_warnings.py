"""Scores that are not what they seem, and labels that meet nothing, are warned of once and change no figure."""

import random

import pytest

from aucwatch.export.view import View

BASE = [{"score": s, "label": y} for s, y in [(0.9, 1), (0.6, 1), (0.35, 1), (0.7, 0), (0.4, 0), (0.1, 0)]]
NOT_SCORED = [{"score": -1, "label": label} for label in (1, 0, 0)]


def noisy(shift, squeeze=lambda score: score):
    rng = random.Random(0)
    return [{"score": squeeze(rng.gauss(shift * (n % 2), 1)), "label": n % 2} for n in range(500)]


@pytest.mark.parametrize(
    ("events", "setting"),
    [
        (noisy(-1.2), "higher_score: negative"),
        (BASE + NOT_SCORED, "ignored_score: -1"),
        (BASE + NOT_SCORED + [{"score": -2, "label": 0}], "ignored_score: [-1, -2]"),
        (noisy(0, lambda score: 1 - 0.5 / (1 + abs(score))), "--predicted"),
        (noisy(1), None),
        (noisy(0), None),
        (BASE, None),
    ],
)
def test_a_warning_names_the_setting_that_settles_it(rig_with, caplog, events, setting):
    rig = rig_with(drift={"enabled": False})
    rig.send(*events)
    for _ in range(2):
        rig.advance(61)
    assert [setting in text for text in rig.version()["warnings"]] == [True] * bool(setting)
    assert (len(caplog.records), sum(rig.counts())) == (bool(setting), len(events))


def test_an_ignored_score_is_counted_and_left_out(rig_with):
    rig = rig_with(ignored_score=-1)
    assert rig.send(*BASE, *NOT_SCORED).unscored == rig.report()["unscored"] == 3
    assert (rig.window()["auc"], rig.version()["warnings"]) == (6 / 9, [])


def test_one_id_with_two_scores_is_warned_of_and_a_retry_is_not(rig_with):
    rig = rig_with()
    assert rig.send(*[{"id": 1, "score": 0.9}] * 2).warnings == rig.report()["warnings"] == []
    assert "--id" in rig.send({"id": 1, "score": 0.2}).warnings[0]
    assert "--id" in rig.report()["warnings"][0]


@pytest.mark.parametrize("named", [{}, {"model": "default"}, {"model": "slip"}])
def test_labels_that_meet_nothing_are_noticed_until_they_do(rig_with, caplog, named):
    rig = rig_with()
    rig.send(*({"id": f"tx-{n}", "score": 0.5} for n in range(40)), *({"id": n, "label": 1} | named for n in range(20)))
    rig.advance(1)
    (failure,) = View(rig.engine).join_failures
    assert (failure.label_ids, failure.prediction_ids) == (["17", "18", "19"], ["tx-37", "tx-38", "tx-39"])
    assert "almost none meet" in rig.report()["warnings"][0] and caplog.text.count("almost none meet") == 1
    rig.send(*({"id": n, "score": 0.5} | named for n in range(20)))
    assert rig.report()["warnings"] == []
