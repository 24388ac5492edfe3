"""The slices of a span, and of each incident."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import aucwatch
from tests.support.daemon import START, ClockedDaemon
from tests.support.questions import as_csv, payments

FAULT = {"country": "DE", "device": "mobile"}
DAY = 86_400
CONFIG = {"defaults": {"segments": ["country"], "tags": ["device"], "reference": {"first": 5000}, "windows": [2000]}}


def replay(frame, tmp_path, config="defaults: {reference: {first: 5000}}", **flags):
    (tmp_path / "config.yaml").write_text(config)
    return aucwatch.replay(frame, config=tmp_path / "config.yaml", **{"tag": list(FAULT)} | flags)


def named(answer):
    return [each["where"] for each in answer["slices"]]


def auc_of_fault(frame):
    own = frame[(frame.country == "DE") & (frame.device == "mobile")]
    return len(own), roc_auc_score(own.label, own.score)


def test_the_route_the_incident_and_the_alert_name_the_slice_also_after_a_restart(tmp_path):
    frame = payments(14_000, broken_from=8000)
    with ClockedDaemon(tmp_path, CONFIG) as daemon:
        daemon.post(as_csv(frame))
        [found] = daemon.get(f"/v1/slices?start={frame.time[8000]:.0f}").json["slices"]
        assert (found["where"], found["pairs"], found["auc"]) == (
            FAULT,
            *map(pytest.approx, auc_of_fault(frame[8000:])),
        )
        assert found["reference_auc"] == pytest.approx(auc_of_fault(frame[:5000])[1])
        assert daemon.get("/v1/slices").json["slices"][0]["pairs"] == auc_of_fault(frame[5000:])[0]
        assert named(daemon.get("/v1/slices?where=country=DE").json) == [{"device": "mobile"}]
        assert named(daemon.get(f"/v1/slices?end={frame.time[8000]:.0f}").json) == []

        [incident] = daemon.report()["incidents"]
        assert (named(incident), [each["segment"] for each in incident["segments"]]) == ([FAULT], ["country=DE"])
        assert incident["slices_summary"] == "It fell most where country is DE and device is mobile."
        assert "It fell most where country is DE and device has one value;" in (scrape := daemon.get("/metrics").text)
        assert "mobile" not in scrape
        daemon.restart()
        assert daemon.report()["incidents"][0]["slices"] == incident["slices"]


def test_where_all_fell_alike_it_says_so(tmp_path):
    frame = pd.concat([payments(6000), payments(6000, seed=1, auc=0.7, start=START - 30 * DAY)])
    result = replay(frame, tmp_path, tag="device", segment="country")
    [incident] = result.to_dict()["incidents"]
    assert (incident["slices"], incident["segments"]) == ([], [])
    assert "all fell alike" in incident["slices_summary"]
    assert "all fell alike" in repr(result)


def test_rows_with_no_times_are_cut_by_their_order(tmp_path):
    frame = payments(16_000, broken_from=12_000).drop(columns="time")
    [incident] = replay(frame, tmp_path).to_dict()["incidents"]
    [found] = incident["slices"]
    assert (found["where"], found["pairs"]) == (FAULT, auc_of_fault(frame[incident["onset_event"] - 1 :])[0])


def test_a_closed_incident_keeps_to_its_own_span(tmp_path):
    frame = pd.concat([payments(11_000, broken_from=6000), payments(30_000, seed=1, start=START - 30 * DAY)])
    incident = replay(frame, tmp_path, window=2000).to_dict()["incidents"][0]
    assert (incident["open"], named(incident)) == (False, [FAULT])
    assert incident["slices"][0]["pairs"] < 2000


@pytest.mark.parametrize("how", ["file", "upload"])
def test_a_supplied_reference_is_sliced_by_its_own_rows(tmp_path, how):
    reference, live = payments(5000, seed=1).drop(columns="time"), payments(4000, broken_from=0)
    reference.to_csv(tmp_path / "reference.csv", index=False)
    config = {"tags": list(FAULT)} | ({"reference": {"file": "reference.csv"}} if how == "file" else {})
    with ClockedDaemon(tmp_path, {"defaults": config}) as daemon:
        if how == "upload":
            assert daemon.request("PUT", "/v1/reference?model=default", as_csv(reference)).status == 200
        daemon.post(as_csv(live))
        daemon.restart()
        [found] = daemon.get("/v1/slices").json["slices"]
    assert (found["where"], found["reference_auc"]) == (FAULT, pytest.approx(auc_of_fault(reference)[1]))


def test_a_features_bin_is_found_and_its_name_is_a_filter(tmp_path):
    frame, rng = payments(14_000, broken_from=7000), np.random.default_rng(1)
    broken = (frame.country == "DE") & (frame.device == "mobile")
    frame = frame.assign(amount=np.where(broken, 250, rng.integers(1, 200, len(frame))), channel=frame.country)
    result = replay(frame, tmp_path, tag=None, feature=["amount", "channel"])
    assert named(result.slices()) == [{"amount": "250"}]
    rows = result.query(by_field="amount")["rows"]
    for row in rows:
        name, pairs = row["where"]["amount"], row["positives"] + row["negatives"]
        assert len(result.pairs(where={"amount": name})) == pairs
        if " to <" in name:
            low, high = map(float, name.lstrip(">").split(" to <"))
            assert pairs == frame.amount[2000:].between(low, high, "neither" if name[0] == ">" else "left").sum()
    assert [row["where"]["amount"] for row in rows[-2:]] == ["250", "(not binned)"]
    assert sum(row["positives"] for row in rows) == frame.label.sum()
    assert len(result.pairs(where={"channel": "FR"})) == (frame.country[2000:] == "FR").sum()


def test_early_is_explained_by_the_positives_so_far(tmp_path):
    frame = payments(60_000, broken_from=46_000, broken_to=0.1, start=START - 120 * DAY, step=120 * DAY / 60_000)
    # Blatant fraud is reported sooner, and in Britain everything is.
    days = (
        np.random.default_rng(1).exponential(8, len(frame))
        / np.exp(frame.score / 5)
        / (1 + 4 * (frame.country == "GB"))
    )
    labels = frame.assign(time=frame.time + days * DAY)[frame.label == 1][["id", "time", "label"]]
    config = "defaults: {reference: {first: 20000}, labels: {wait: 30d, release: on_maturity, missing: negative}}"
    result = replay([frame.drop(columns="label"), labels[labels.time < START]], tmp_path, config)
    [incident] = result.to_dict()["incidents"]
    assert (incident["signal"], named(incident)) == ("early", [FAULT])
    assert named(result.slices(start=frame.time[30_000], end=frame.time[46_000])) == []


def test_a_tag_that_the_reference_lacks_blames_no_slice_that_was_always_weak(tmp_path):
    frame = payments(12_000, broken_from=0)
    frame.loc[:4999, list(FAULT)] = None
    assert named(replay(frame, tmp_path).slices()) == []


def test_a_new_version_is_a_slice_and_a_group_is_not(tmp_path):
    frame = payments(12_000, broken_from=6000)
    broken = (frame.country == "DE") & (frame.device == "mobile")
    frame = frame.assign(
        user=np.where(broken, "ann", "bob"), version=np.where(broken & (frame.index >= 6000), "v2", "v1")
    )
    assert named(replay(frame, tmp_path, tag=None, group="user").slices()) == [{"version": "v2"}]


def test_past_its_limit_the_search_takes_a_sample_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("aucwatch.query.slices.MOST_OF_A_CLASS", 2500)
    frame = payments(20_000, broken_from=5000)
    answer = replay(frame, tmp_path).slices()
    assert named(answer) == [FAULT]
    assert answer["slices"][0]["pairs"] < auc_of_fault(frame[5000:])[0] / 2
    assert any("sample" in note for note in answer["notes"])


def test_young_predictions_are_exported_with_both_classes_or_not_at_all(tmp_path):
    scores = pd.DataFrame({"id": range(400), "score": 0.5, "time": START + np.arange(400) * DAY / 10})
    labels = scores[::10].drop(columns="score").assign(label=1)
    result = replay([scores, labels], tmp_path, "defaults: {labels: {wait: 10d, missing: negative}}", tag=[])
    assert [row["label"] for row in result.pairs()] == [1, *[0] * 9] * 30
    with pytest.raises(aucwatch.ReplayError, match="Give a short horizon"):
        result.pairs(start=START + 35 * DAY)
    assert [row["label"] for row in result.pairs(start=START + 35 * DAY, horizon="1d")] == [1, *[0] * 9] * 4
    assert len(result.pairs(start=START + 35 * DAY, order="worst")) == 5
    assert "name other fields under `tags`" in result.slices()["summary"]


@pytest.mark.parametrize(("days_of_second", "rated"), [(11, "first"), (20, "second")])
def test_while_the_serving_version_is_young_the_verdict_rates_the_last_with_enough_pairs(
    tmp_path, days_of_second, rated
):
    rng, day = np.random.default_rng(0), np.arange(200 * (31 + days_of_second)) / 200
    label, version = rng.integers(0, 2, len(day)), np.select([day < 30, day < day[-200]], ["first", "second"], "third")
    frame = pd.DataFrame({"id": range(len(day)), "version": version, "time": START + day * DAY, "label": label})
    inputs = [frame.drop(columns="label").assign(score=rng.normal(label))[::-1], frame[["id", "time", "label"]]]
    config = "defaults: {reference: {auc: 0.76}, labels: {wait: 10d, release: on_maturity, cohort: day}}"
    findings = replay(inputs, tmp_path, config, tag=[]).verdicts[0]["findings"]
    assert [f"version {rated!r}" in each for each in findings if each.startswith("In the window")] == [True]
