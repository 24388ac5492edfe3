"""Chargebacks over 30 days and a version a week, each on its own scale."""

import numpy as np
import pytest

from aucwatch.monitor.commands import ClearSignals, TakeOver
from tests.support.rig import DAY, seconds

CONFIG = {
    "windows": [5000],
    "labels": {"wait": "30d", "release": "on_maturity", "missing": "negative"},
    "reference": {"first": "21d"},
    "drift": {"scores": False},
}
BAD_DAY, A_DAY = 56, 800


def live(rig, days, separation):
    """Yields after each day. `separation` is a function of the day."""
    rng, labels = np.random.default_rng(3), {}
    rig.advance(-rig.now % DAY + 1)
    for day in range(days):
        positive = rng.random(A_DAY) < 0.15
        score = (rng.normal(size=A_DAY) + separation(day) * positive) * (1 + day // 7) + 10 * (day // 7)
        for row in np.flatnonzero(positive).tolist():
            labels.setdefault(day + int(rng.lognormal(2, 0.7)), []).append({"id": f"{day}-{row}", "label": 1})
        rig.send(*({"id": f"{day}-{row}", "version": day // 7, "score": s} for row, s in enumerate(score.tolist())))
        rig.send(*labels.pop(day, []), {"id": "spare", "label": 1})
        rig.advance(DAY)
        yield day


def whole(rig):
    return rig.report()["model_signals"][0]


def test_a_bad_retrain_is_named_within_days_and_again_at_maturity(rig_with):
    rig = rig_with(**CONFIG)
    first = rig.now // DAY * DAY + DAY
    for day in live(rig, 95, lambda day: 1.8 if day < BAD_DAY else 0.9):
        if day == 5:
            ready = {name: (seconds(why["ready"]) - first) / DAY for name, why in whole(rig)["unarmed"].items()}
            assert ready == {"early": 21, "sequential": pytest.approx(51, abs=1)}
        elif day == BAD_DAY - 1:
            assert (whole(rig)["firing"], rig.report()["drift"]) == ({"sequential": False, "early": False}, [])
            assert rig.report()["references"][0]["auc"] == rig.report()["models"][0]["reference_auc"] > 0.85
            unarmed = [each["unarmed"]["sequential"] for each in rig.report()["signals"]]
            assert {(why["reason"][:33], why["ready"]) for why in unarmed} == {
                ("no version has served long enough", None)
            }
            (projection,) = rig.report()["projections"]
        elif day == BAD_DAY + 4:
            rig.restart()
        elif day == BAD_DAY + 12:
            before = rig.report()
            rig.restart(checkpoint=True)
            assert rig.report() == before
    spanned = [row for row in rig.cohorts() if projection["from"] <= row["start"] < projection["to"]]
    matured = [row for row in spanned if row["horizon"] == "30d" and not row["segment"]]
    auc = np.average([row["auc"] for row in matured], weights=[row["positives"] * row["negatives"] for row in matured])
    assert projection["auc_lower"] < auc < projection["auc_upper"] < projection["auc_lower"] + 0.1
    early, sequential = rig.report(version="*")["drift"]
    assert (early["signal"], sequential["signal"], early["cause"]) == ("early", "sequential", "version")
    assert (seconds(early["time"]) - first) / DAY < BAD_DAY + 10
    for fire in early, sequential:
        assert fire["versions"][0] == str(BAD_DAY // 7)
        assert (seconds(fire["onset_scored_time"]) - first) / DAY == pytest.approx(BAD_DAY, abs=2)
    assert (seconds(sequential["onset_time"]) - first) / DAY == pytest.approx(BAD_DAY + 30, abs=2)
    assert [(each["signals"], each["open"]) for each in rig.report()["incidents"]] == [(["early", "sequential"], True)]


QUICK = CONFIG | {
    "labels": CONFIG["labels"] | {"wait": "6d", "cohort": "day"},
    "reference": {"first": "8d"},
    "segments": ["shop"],
}


def one_shop_breaks(rig, days):
    """Two versions at a time, a new pair every five days. From day 20, the scores of shop b tell nothing."""
    rng = np.random.default_rng(5)
    rig.advance(-rig.now % DAY + 1)
    for day in range(days):
        positive, shop = rng.random(A_DAY) < 0.15, rng.choice(["a", "b", "c"], A_DAY)
        score = rng.normal(size=A_DAY) + 1.8 * positive * ((shop != "b") | (day < 20))
        rows = enumerate(zip(score.tolist(), shop.tolist(), strict=True))
        rig.send(
            *({"id": f"{day}-{n}", "version": f"{day // 5}-{n % 2}", "score": s, "shop": at} for n, (s, at) in rows)
        )
        rig.advance(DAY)
        rig.send(*({"id": f"{day}-{row}", "label": 1} for row in np.flatnonzero(positive).tolist()))


def test_the_model_as_a_whole_names_the_segment_that_fell(rig_with):
    rig = rig_with(**QUICK)
    one_shop_breaks(rig, 31)
    fires = rig.report(version="*", segment="")["drift"]
    assert [fire["signal"] for fire in fires] == ["early", "sequential"]
    for fire in fires:
        # A separation of 1.8 is an AUC of 0.9, and none is 0.5.
        assert fire["segments"] == [{"segment": "shop=b", "drop": pytest.approx(0.4, abs=0.1)}]


def test_with_nothing_to_judge_it_is_not_armed_and_projects_nothing(rig_with):
    rig = rig_with(**QUICK)
    one_shop_breaks(rig, 25)
    assert whole(rig)["firing"] == {"sequential": False, "early": True}
    assert rig.report()["projections"]
    rig.reload({"defaults": QUICK | {"champion": "misspelt"}})
    rig.advance(3600)
    assert whole(rig)["unarmed"].keys() == {"early", "sequential"}
    assert all("version 'misspelt', has sent no prediction" in why["reason"] for why in whole(rig)["unarmed"].values())
    assert rig.report()["projections"] == []
    assert [event["kind"] for event in rig.report(version="*", segment="")["drift"]] == ["fire", "clear"]


def test_a_nightly_batch_of_labels_does_not_clear_a_fall_that_goes_on(rig_with):
    rig = rig_with(**QUICK)
    one_shop_breaks(rig, 25)
    for _ in range(6):  # The last day's labels have all come at once, sooner than its age lets one expect.
        rig.advance(3600)
    assert [event["kind"] for event in rig.report(version="*", segment="")["drift"]] == ["fire"]


@pytest.mark.parametrize("change", [{"windows": [300]}, {"labels": QUICK["labels"] | {"wait": "7d"}}])
@pytest.mark.parametrize("looks_between", [False, True])
@pytest.mark.parametrize("is_takeover", [True, False])
def test_a_recompute_keeps_the_evidence_after_a_takeover_but_not_after_a_clear(
    rig_with, is_takeover, looks_between, change
):
    rig = rig_with(**QUICK)
    one_shop_breaks(rig, 25)
    rig.advance(DAY)
    model = whole(rig)["model"]
    rig.recorder.execute(TakeOver(rig.recorder.clock(), [model]) if is_takeover else ClearSignals(model, rig.now))
    if looks_between:
        rig.advance(1)
        assert whole(rig)["firing"]["early"] == is_takeover
    rig.reload({"defaults": QUICK | change})
    assert whole(rig)["firing"]["early"] == is_takeover
