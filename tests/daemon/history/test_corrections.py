"""Corrections, against a plain table in which the right label came first."""

import random

import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.commit.watermark import Progress
from aucwatch.monitor.commands import ClearSignals
from tests.support.rig import DAY, HOUR, MINUTE, seconds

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


@pytest.mark.parametrize(("correct_for", "held"), [("0s", 0), ("1d", 6)])
def test_ids_are_kept_for_corrections_only_as_long_as_asked(rig_with, correct_for, held):
    rig = rig_with(labels={"wait": "1h", "release": "on_maturity", "correct_for": correct_for})
    rig.send(*SCORES, *LABELS)
    rig.advance(2 * HOUR)
    assert rig.engine.ledger.held == held
    assert (rig.send(fix("a", 1)).corrected, rig.window()["auc"]) == ((1, 1) if held else (0, 0.5))
    rig.advance(DAY)
    rig.advance(DAY)
    assert rig.engine.ledger.held == 0


def test_the_operator_can_clear_evidence_that_rested_on_wrong_labels(rig_with):
    rig, rng = rig_with(reference={"first": 2000}, windows=[1000]), random.Random(0)
    events = [{"id": n, "score": rng.gauss(2 * (n % 2), 1), "label": n % 2} for n in range(4000)]
    rig.send(*events[:3000], *(event | {"label": 1 - event["label"]} for event in events[3000:]))
    rig.send(*(fix(event["id"], event["label"]) for event in events[3000:]))
    before = rig.report()
    assert before["signals"][0]["firing"]["sequential"] and before["windows"][0]["auc"] > 0.9
    rig.recorder.execute(ClearSignals("default", rig.now))
    rig.restart()
    assert not any(rig.report()["signals"][0]["firing"].values())
    assert rig.report()["references"] == before["references"]
    assert not any(incident["open"] for incident in rig.report()["incidents"])


WAIT, CORRECT_FOR = 3 * HOUR, 2 * HOUR


class Table:
    """One row for each id, with the label that stands and when it was given."""

    def __init__(self, matures, negative):
        self.matures, self.negative, self.rows = matures, negative, {}

    def label(self, id, label, now, replace):
        row = self.rows[id]
        if replace and now <= row["time"] + WAIT + CORRECT_FOR:
            row["labelled"] = min(now, row["time"] + WAIT) if row["label"] is None else row["labelled"]
            row["label"] = label
        elif not replace and now <= row["time"] + WAIT and row["label"] is None:
            row["label"], row["labelled"] = label, now

    def released(self, now):
        for row in self.rows.values():
            mature = row["time"] + WAIT <= now
            label = 0 if row["label"] is None and mature and self.negative else row["label"]
            if label in (0, 1) and (mature or not self.matures):
                yield row, label

    def at_horizon(self, horizon):
        for row in self.rows.values():
            within = row["label"] is not None and row["labelled"] - row["time"] <= horizon
            if row["label"] != "void" and (within or self.matures):
                yield row, row["label"] if within else 0


def figures(found, **wanted):
    found = [(row, label) for row, label in found if wanted.items() <= row.items()]
    labels = [label for _, label in found]
    both = 0 < sum(labels) < len(labels)
    auc = pytest.approx(roc_auc_score(labels, [row["score"] for row, _ in found]), abs=1e-12) if both else None
    return sum(labels), len(labels) - sum(labels), auc


@pytest.mark.parametrize("rules", [{}, {"release": "on_maturity"}, {"release": "on_maturity", "missing": "negative"}])
def test_windows_and_cohorts_are_as_if_the_right_label_had_come_first(rig_with, rules):
    labels = {"wait": "3h", "correct_for": "2h", "grace": "0s", "horizons": ["1h"]} | rules
    rig = rig_with(labels=labels, windows=[10_000, "30d"], segments=["shop"], ignored_label=["void"])
    rng, table = random.Random(1), Table(bool(rules), "missing" in rules)
    for turn in range(60):
        events = []
        for _ in range(25):
            id = rng.choice(list(table.rows)[-150:]) if table.rows and rng.random() < 0.7 else f"{turn}-{len(events)}"
            if id not in table.rows:
                events.append({"id": id, "score": rng.randrange(12), "shop": rng.choice("xy")})
                table.rows[id] = events[-1] | {"time": rig.now, "hour": rig.now // HOUR, "label": None}
            elif (replace := rng.random() < 0.6) or table.rows[id]["label"] is None:
                events.append({"id": id, "label": rng.choice([0, 1, 1, "void", *[None] * replace]), "replace": replace})
                table.label(id, events[-1]["label"], rig.now, replace)
        rig.send(*events)
        rig.advance(17 * MINUTE + 1)
        if rng.random() < 0.3:
            rig.restart(checkpoint=rng.random() < 0.5)
        if turn % 6 != 5:
            continue
        for found in rig.report()["windows"]:
            shop = {"shop": found["segment"][-1]} if found["segment"] else {}
            assert (found["positives"], found["negatives"], found["auc"]) == figures(table.released(rig.now), **shop)
    assert rig.report()["corrected"] > 100
    version = rig.version()
    assert version["ignored_predictions"] + version["labelled_predictions"] == sum(
        row["label"] is not None and (not rules or row["time"] + WAIT <= rig.now) for row in table.rows.values()
    )
    cohorts = rig.cohorts(segment="")
    assert len(cohorts) >= 30
    for found in cohorts:
        rows, hour = table.at_horizon({"1h": HOUR, "3h": WAIT}[found["horizon"]]), seconds(found["start"]) // HOUR
        assert (found["positives"], found["negatives"], found["auc"]) == figures(rows, hour=hour), found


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
