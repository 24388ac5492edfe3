"""An id that comes again, with no config."""

import random
from itertools import permutations

import pytest

import aucwatch
from aucwatch.history import rules
from tests.support.daemon import START
from tests.support.rig import DAY, HOUR

FOUR = [{"id": id, "score": score} for id, score in zip("abcd", [0.9, 0.6, 0.2, 0.3], strict=True)]
THREE_LABELS = [{"id": "a", "label": 1}, {"id": "b", "label": 0}, {"id": "c", "label": 0}]


def test_a_label_that_takes_eight_days_counts(rig_with):
    rig = rig_with()
    rig.send(*FOUR, *THREE_LABELS)
    rig.advance(8 * DAY)
    assert (rig.send({"id": "d", "label": 1}).late, rig.window()["auc"]) == (0, 0.75)


@pytest.mark.parametrize(("dated", "conflicting", "auc"), [(True, 0, 0.75), (False, 1, 1)])
def test_a_different_label_replaces_the_first_only_with_a_later_time(rig_with, dated, conflicting, auc):
    rig = rig_with()
    rig.send(*FOUR, *THREE_LABELS, {"id": "d", "label": 0})
    rig.advance(HOUR)
    receipt = rig.send({"id": "d", "label": 1} | ({"time": rig.now} if dated else {}))
    assert (receipt.conflicting, rig.window()["auc"]) == (conflicting, auc)


def test_a_correction_after_eight_days_is_applied_and_only_a_correction_replaces_it(rig_with):
    rig = rig_with()
    rig.send(*FOUR, *THREE_LABELS, {"id": "d", "label": 0})
    rig.advance(8 * DAY)
    assert (rig.send({"id": "d", "label": 1, "replace": True}).corrected, rig.window()["auc"]) == (1, 0.75)
    rig.advance(HOUR)
    assert (rig.send({"id": "d", "label": 0, "time": rig.now}).conflicting, rig.window()["auc"]) == (1, 0.75)


@pytest.mark.parametrize("correction_first", [False, True])
def test_a_correction_meets_its_pair_in_either_order(rig_with, correction_first):
    rig, events = rig_with(), [{"id": "a", "score": 0.9, "label": 0}, {"id": "a", "label": 1, "replace": True}]
    for event in events[:: -1 if correction_first else 1]:
        rig.send(event)
    assert (rig.counts(), rig.report()["pending_labels"]) == ((1, 0), 0)


@pytest.mark.parametrize("names", [({"model": "default"}, {}), ({}, {"version": "1"})])
def test_a_waiting_label_is_taken_back_whichever_of_the_two_names_more(rig_with, names):
    rig = rig_with()
    rig.send({"id": "a", "label": 1} | names[0])
    assert [rig.send({"id": "a", "label": None, "replace": True} | names[1]).corrected for _ in range(2)] == [1, 0]
    rig.send({"id": "a", "score": 0.9, "version": "1"})
    assert (rig.counts(), rig.version()["pending_predictions"]) == ((0, 0), 1)


def test_a_waiting_label_goes_before_one_that_comes_with_the_prediction(rig_with):
    rig = rig_with()
    rig.send({"id": "a", "label": 0, "replace": True})
    rig.send({"id": "a", "label": 1, "replace": True}, {"id": "a", "score": 0.9})
    assert rig.counts() == (1, 0)


def test_two_files_of_pairs_may_number_their_rows_alike(tmp_path):
    (tmp_path / "jan.csv").write_text("id,score,label\n0,0.9,1\n1,0.6,0\n")
    (tmp_path / "feb.csv").write_text("id,score,label\n0,0.2,0\n1,0.3,1\n")
    window = aucwatch.replay([tmp_path / "jan.csv", tmp_path / "feb.csv"]).windows[0]
    assert (window["positives"], window["negatives"], window["auc"]) == (2, 2, 0.75)


def months(truths, dated_labels=True):
    """A file of scores and one of labels for each month. A score is high just where its own month's label is 1."""
    for month, labels in enumerate(truths):
        time = START - (len(truths) - month) * 30 * DAY
        yield [{"id": id, "score": label + month / 100, "time": time} for id, label in enumerate(labels)]
        yield [
            {"id": id, "label": label} | {"time": time + 20 * DAY if dated_labels else None}
            for id, label in enumerate(labels)
        ]


EVERY_TURN = [[0, 0, 1, 1], [0, 1, 0, 1]]


@pytest.mark.parametrize("dated", [False, True])
def test_a_customer_who_is_scored_each_month_gets_each_months_label(rig_with, dated):
    rig = rig_with()
    for events in months(EVERY_TURN * 2):
        events = [each | {"time": rig.now if dated else None} for each in events]
        assert rig.send(*events).accepted == 4
        rig.advance(HOUR + 1)
        assert rig.send(*(each | {"time": rig.now if dated else None} for each in events)).duplicates == 4
        rig.advance(15 * DAY)
    assert (rig.counts(), rig.window()["auc"]) == ((8, 8), 1)


def test_monthly_files_may_be_sent_in_any_order(rig_with):
    rig, files = (
        rig_with(),
        list(months([[n >> bit & 1 for n in range(8)] for bit in range(3)])),
    )
    orders = list(permutations(range(6)))
    # Each order has ids of its own, so that six requests try them all.
    for turn in range(6):
        rig.send(*(each | {"id": f"{order}-{each['id']}"} for order in orders for each in files[order[turn]]))
    rig.advance(HOUR)
    assert (rig.counts(window="100000"), rig.window(window="100000")["auc"]) == ((12 * len(orders),) * 2, 1)
    assert rig.report()["pending_labels"] == 0


def test_a_year_of_monthly_files_may_be_shuffled(rig_with):
    rig, rng = rig_with(), random.Random(0)
    files = list(months([[rng.randrange(2) for _ in range(60)] for _ in range(12)]))
    for turns in zip(*(rng.sample(own, 24) for own in zip(*files, strict=True)), strict=True):
        rig.send(*turns)
    assert (sum(rig.counts()), rig.window()["auc"]) == (720, 1)


def test_monthly_files_whose_labels_have_no_time_may_be_sent_in_their_order(rig_with):
    rig = rig_with()
    for events in months(EVERY_TURN, dated_labels=False):
        assert rig.send(*events).accepted == 4
        rig.advance(1)
    assert (rig.counts(), rig.window()["auc"]) == ((4, 4), 1)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_label_that_names_its_model_beats_one_that_does_not(rig_with, order):
    rig, truths = rig_with(), {"churn": [1, 0], "fraud": [0, 1]}
    requests = [
        [{"model": model, "id": id, "score": label} for model in truths for id, label in enumerate(truths[model])],
        [{"id": 0, "label": 1}, {"id": 1, "label": 0}],
        [{"model": model, "id": id, "label": label} for model in truths for id, label in enumerate(truths[model])],
    ]
    for number in order:
        rig.send(*requests[number])
    assert [rig.window(model=model)["auc"] for model in truths] == [1, 1]


@pytest.mark.parametrize("days", [2, 20])
def test_a_label_that_is_sent_again_with_its_time_takes_it(rig_with, days):
    rig = rig_with(windows=["1d", 10], labels={"wait": "7d"})
    rig.send(*(each | {"time": START - 30 * DAY} for each in FOUR))
    rig.send(*(labels := [*THREE_LABELS, {"id": "d", "label": 1}]))
    assert rig.window(window="1d")["auc"] == 0.75
    assert rig.send(*(each | {"time": START - (30 - days) * DAY} for each in labels)).duplicates == 4
    assert (rig.counts(window="1d"), rig.counts(window="10")) == ((0, 0), (2, 2) if days < 7 else (0, 0))


@pytest.mark.parametrize("kind", ["undated", "dated", "corrections"])
@pytest.mark.parametrize("scored", [False, True])
def test_thousands_of_labels_for_one_id_are_each_judged_about_once(rig_with, monkeypatch, kind, scored):
    rig, verdicts, judge = rig_with(), [], rules.judge
    monkeypatch.setattr(rules, "judge", lambda *each: verdicts.append(found := judge(*each)) or found)
    rig.send({"id": "a" if scored else "b", "score": 0.5})
    for start in range(0, 4000, 500):
        more = [{"time": START + n / 100} if kind == "dated" else {"replace": kind != "undated"} for n in range(4000)]
        rig.send(*({"id": "a", "label": n % 2} | more[n] for n in range(start, start + 500)))
    rig.send({"id": "a", "score": 0.5})
    assert rig.counts() == ((0, 1) if kind == "undated" else (1, 0))
    assert len(verdicts) <= 8000
