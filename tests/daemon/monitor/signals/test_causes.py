"""Why the AUC fell: the mix, a feature or a segment; and what is expected before labels come."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from aucwatch.monitor.commands import SetReference
from aucwatch.service.references import reference_pairs


def events(rng, count, cut_off=-np.inf, noise=0.0, **more):
    logit = rng.normal(0, 2, 10 * count)
    logit = logit[logit > cut_off][:count]
    label = rng.random(count) < 1 / (1 + np.exp(-logit))
    score = 1 / (1 + np.exp(-(logit + noise * rng.normal(size=count)) / np.hypot(1, noise / 2)))
    income, channel = np.exp(10 + logit / 4).round(3), rng.choice(["web", "app-zq"], count)
    columns = score.tolist(), label.tolist(), income.tolist(), channel.tolist()
    return [
        dict(zip(("score", "label", "income", "channel"), row, strict=True)) | more
        for row in zip(*columns, strict=True)
    ]


def fires(rig):
    return {event["signal"]: event for event in rig.report()["drift"] if event["kind"] == "fire"}


@pytest.mark.parametrize(("change", "share"), [({"cut_off": 0}, 1), ({"noise": 2.5}, 0)])
def test_a_raised_cut_off_is_put_down_to_the_mix_and_noise_is_not(rig_with, rng, change, share):
    rig = rig_with(reference={"first": 10_000}, windows=[5000])
    rig.send(*events(rng, 15_000), *events(rng, 8000, **change))
    found, window = fires(rig), rig.window()
    assert found["level"]["drop_from_mix"] / found["level"]["drop"] == pytest.approx(share, abs=0.25)
    assert ("expected" in found) == bool(share)
    assert window["auc_at_mix"] == pytest.approx(window["auc"] if share else window["reference_auc"], abs=0.02)
    assert len(rig.report()["incidents"]) == 1


def test_a_version_borrows_the_calibration_only_if_its_scores_are_probabilities(rig_with, rng):
    rig = rig_with(reference={"first": 3000})
    rig.send(*events(rng, 4000, version="a"))
    rig.send(*({"version": "b", "id": n, "score": event["score"]} for n, event in enumerate(events(rng, 500))))
    points = [event | {"score": 600 * event["score"]} for event in events(rng, 4000, version="c")]
    rig.send(*points[:500])
    assert [row["expected_from"] for row in rig.report()["signals"]] == ["version", "model", None]
    rig.send(*points[500:])
    own = rig.report(version="c")["signals"][0]
    assert own["expected_from"] == "version"
    assert own["expected_auc_lower"] < rig.window(version="c")["auc"] < own["expected_auc_upper"]


def narrowed(rng, count, **more):
    """Calibrated scores of the same cases, from a model that lacks an input."""
    seen, unseen = rng.normal(0, [[1.2], [1.6]], (2, count))
    label = rng.random(count) < 1 / (1 + np.exp(-seen - unseen))
    score = 1 / (1 + np.exp(-seen / 1.4))
    return [{"score": s, "label": y} | more for s, y in zip(score.tolist(), label.tolist(), strict=True)]


def test_a_weaker_retrain_is_put_down_to_its_version_and_never_to_the_mix(rig_with, rng):
    rig = rig_with(reference={"first": 10_000}, windows=[5000])
    rig.send(*events(rng, 12_000, version="1"), *narrowed(rng, 6000, version="2"))
    (incident,) = rig.report()["incidents"]
    assert (incident["cause"], incident["explanation"]) == ("version", "It began with version 2.")
    assert {event["drop_from_mix"] for event in rig.report()["drift"]} == {None}
    assert rig.window(version="2")["auc_at_mix"] is None


def test_narrower_scores_within_a_version_do_not_clear_the_model(rig_with, rng):
    rig = rig_with(reference={"first": 10_000}, windows=[5000])
    rig.send(*events(rng, 12_000), *narrowed(rng, 6000))
    (incident,) = rig.report()["incidents"]
    assert rig.window()["auc_at_mix"] == pytest.approx(rig.window()["auc"], abs=0.02), "the scores foretell it all"
    assert (incident["cause"], incident["drop_from_mix"]) == ("either", None)


def test_a_version_that_inherits_a_cut_off_is_not_blamed_for_it(rig_with, rng):
    rig = rig_with(reference={"first": 10_000}, windows=[5000])
    rig.send(*events(rng, 12_000, version="1"), *events(rng, 4000, cut_off=0, version="1"))
    rig.send(*events(rng, 4000, cut_off=0, version="2"))
    assert {event["cause"] for event in rig.report(version="2")["drift"]} == {None}
    assert [each["cause"] for each in rig.report()["incidents"]] == ["mix"]


def test_a_fault_during_a_cut_off_takes_back_the_verdict(rig_with, rng):
    rig = rig_with(reference={"first": 10_000}, windows=[5000])
    rig.send(*events(rng, 12_000), *events(rng, 6000, cut_off=0))
    assert [each["cause"] for each in rig.report()["incidents"]] == ["mix"]
    rig.send(*events(rng, 6000, cut_off=0, noise=9))
    assert [each["cause"] for each in rig.report()["incidents"]] == ["either"]


@pytest.mark.parametrize("weekly", [False, True])
def test_the_size_of_an_incident_follows_a_slide_and_outlasts_the_recovery(rig_with, rng, weekly):
    rig = rig_with(reference={"first": 10_000}, windows=[4000])
    noises = [0, 0, 0, 1, 2, 4, 30, 0, 0]
    weeks = [events(rng, 4000, noise=noise, version=n * weekly) for n, noise in enumerate(noises)]
    for week in weeks:
        rig.send(*week)
        rig.advance(7200)
    healthy, *_, worst = (roc_auc_score(*zip(*((e["label"], e["score"]) for e in w), strict=True)) for w in weeks[:7])
    incident = rig.report()["incidents"][0]
    assert incident["drop"] < 0.15
    assert incident["deepest_drop"] == pytest.approx(healthy - worst, abs=0.03)
    assert incident["title"].startswith(f"AUC fell by {incident['deepest_drop']:.3f}")
    assert weekly or not incident["open"]


@pytest.mark.parametrize("together", [False, True])
def test_the_models_window_holds_its_last_pairs_over_all_versions(rig_with, rng, together):
    rig = rig_with(windows=[1000])
    sent = [
        event | {"version": n % 3 if together else n // 700, "time": rig.now - 5000 + n}
        for n, event in enumerate(events(rng, 2400))
    ]
    rig.send(*sent)
    last = pd.DataFrame(sent[-1000:])
    parts = [(roc_auc_score(p.label, p.score), p.label.sum() * (~p.label).sum()) for _, p in last.groupby("version")]
    (found,) = rig.report()["models"]
    assert (found["positives"], found["negatives"]) == (last.label.sum(), 1000 - last.label.sum())
    assert found["auc"] == pytest.approx(np.average([auc for auc, _ in parts], weights=[n for _, n in parts]))


def upload(rig, pairs):
    batch, _ = reference_pairs(rig.submission(pairs).events, rig.config.settings, "default")
    rig.recorder.execute(SetReference("default", batch, rig.now))


@pytest.mark.parametrize(("drift", "low", "high"), [({}, 1, 99), ({"scores_baseline": "own"}, 0, 0.04)])
def test_psi_is_against_the_reference_where_there_is_one(rig_with, rng, drift, low, high):
    rig = rig_with(reference={"first": 2000}, drift=drift)
    upload(rig, [{"score": n / 2000, "label": n % 2} for n in range(2000)])
    rig.send(*({"id": n, "score": score} for n, score in enumerate(rng.uniform(0.5, 1, 6000).tolist())))
    assert low < rig.report()["signals"][0]["score_psi"] < high


def test_an_episode_of_scores_keeps_its_highest_psi_and_obeys_the_threshold(rig_with, rng):
    rig = rig_with(reference={"first": 4000}, drift={"psi": 0.5})
    for shift, count in (0, 5000), (0.4, 4000), (1, 3000), (3, 3000), (0, 9000):
        rig.send(*({"score": score, "label": 1} for score in rng.normal(shift, 1, count).tolist()))
    fire, clear = rig.report()["drift"]
    assert (fire["event"] > 9000, fire["psi"] > 4, clear["psi"]) == (True, True, None)


@pytest.mark.parametrize("given", [False, True])
def test_a_feature_that_went_null_is_named_and_no_raw_value_is_stored(rig_with, rng, given):
    rig = rig_with(reference={"first": 6000}, features=["income", "channel"])
    if given:
        upload(rig, events(rng, 6000))
        rig.store.checkpoint()
    healthy = [event | {"id": n} for n, event in enumerate(events(rng, 3000 if given else 12_000))]
    rig.send(*({key: event[key] for key in event.keys() - {"label"}} for event in healthy))
    rig.restart()
    rig.send(*({"id": event["id"], "label": event["label"]} for event in healthy))
    assert not fires(rig)
    rig.send(*events(rng, 5000, noise=3, income=None))
    found = fires(rig)
    assert (found["features"]["version"], found["features"]["features"][0]["change"]) == ("*", "missing")
    rig.advance(61)
    assert {event["features"][0]["feature"] for event in fires(rig).values()} == {"income"}
    income, channel = rig.report()["features"]
    assert (income["missing"], income["reference_missing"], channel["kind"]) == (1, 0, "category")
    assert income["reference_auc"] == pytest.approx(0.86, abs=0.02)
    before = rig.report()
    rig.restart(checkpoint=True)
    assert rig.report() == before
    assert given or b"app-zq" not in b"".join(f.read_bytes() for f in rig.state.rglob("*") if f.is_file())


def test_a_segment_that_had_ended_before_the_onset_is_not_blamed(rig_with, rng):
    rig = rig_with(reference={"first": 4000}, segments=["year"], windows=[3000])
    rig.send(*events(rng, 5000, year=2015), *events(rng, 5000, year=2016), *events(rng, 150, noise=9, year=2016))
    rig.send(*events(rng, 9000, year=2017), *events(rng, 3000, noise=9, year=2017))
    last = rig.report(segment="")["incidents"][-1]
    assert (last["event"] > 19_000, last["open"], last["slices"]) == (True, True, [])


def test_a_feature_that_is_never_sent_is_named(rig_with, rng):
    rig = rig_with(features=["income", "incme"])
    rig.send(*events(rng, 2000))
    assert ["feature 'incme'" in warning for warning in rig.report()["warnings"]] == [True]


def test_numbers_in_quotes_get_a_warning_and_no_auc(rig_with, rng, caplog):
    rig = rig_with(features=["plain", "quoted"], reference={"first": 2000})
    for _ in range(3):
        rig.send(*(each | {"plain": each["score"], "quoted": str(each["score"])} for each in events(rng, 2500)))
    plain, quoted = rig.report()["features"]
    assert plain["auc"] == pytest.approx(rig.window()["auc"], abs=0.03)
    assert (quoted["auc"], quoted["reference_auc"], quoted["missing"]) == (None, None, 0)
    assert caplog.text.count("is read as a category") == caplog.text.count("'quoted' is read as a category") == 1
